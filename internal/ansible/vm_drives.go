package ansible

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"
)

var (
	lacksStorage = regexp.MustCompile(`^\s*([\d.]+|cloudinit)\s*(,|$)`)
	sizeWithUnit = regexp.MustCompile(`(?i)^([^:]+:)?[\d.]+\s*[KMGT]i?B?$`)
	nativeOwner  = regexp.MustCompile(`vm-(\d+)-cloudinit`)
)

// parseDrive refuses what Proxmox would refuse only once the VM exists.
func (t *vmTask) parseDrive(text string) (storage.Drive, error) {
	if lacksStorage.MatchString(text) {
		if t.Storage == "" {
			return storage.Drive{}, fmt.Errorf("it names no storage: write it like STORAGE:%s", strings.TrimSpace(text))
		}
		text = t.Storage + ":" + strings.TrimSpace(text)
	}
	// A volume that is named counts as foreign until the VM shows it in that slot.
	drive := storage.ParseDrive(text, 0)
	owner := nativeOwner.FindStringSubmatch(drive.Volume)
	switch {
	case drive.Kind == storage.Native && owner != nil && t.id() != 0 && owner[1] != strconv.Itoa(t.id()):
		return drive, fmt.Errorf("%s is the cloud-init drive of VM %s: write %s:cloudinit for one of this VM's own",
			drive.Volume, owner[1], drive.Storage)
	case drive.Kind != storage.Passthrough:
		return drive, nil
	case drive.Volume == "":
		return drive, errors.New("it names no volume: write it like rbd:32, or remove a drive with the argument delete")
	case sizeWithUnit.MatchString(drive.Volume):
		return drive, fmt.Errorf("%s has a unit, but the size of a new disk is a bare number of GiB, as in rbd:32", drive.Volume)
	case strings.Contains(drive.Volume, ":iso/"):
		return drive, errors.New("an ISO needs media=cdrom")
	case drive.Storage == "" && !strings.HasPrefix(drive.Volume, "/"):
		return drive, fmt.Errorf("%q is no volume: write it like rbd:32, rbd:cloudinit or local:iso/debian.iso,media=cdrom", drive.Volume)
	}
	return drive, nil
}

// usesStorage reports a drive that relies on the argument storage.
func (t *vmTask) usesStorage() bool {
	for _, argument := range numberedSettings {
		entries, _ := t.given[argument].(map[string]string)
		for key, text := range entries {
			if config.IsDriveKey(key) && lacksStorage.MatchString(text) {
				return true
			}
		}
	}
	return false
}

// drivesOf lets a disk that is named by its volume grow to the size that stands beside the name.
func drivesOf(vm *vm.VM, wanted map[string]storage.Drive) map[string]storage.Drive {
	drives := maps.Clone(wanted)
	for slot, have := range vm.Drives() {
		if want := drives[slot]; want.Kind == storage.Passthrough && have.Kind == storage.Disk && have.Volume == want.Volume {
			want.Kind = storage.Disk
			drives[slot] = want
		}
	}
	return drives
}

type efiDisk struct {
	Storage, Format, EFIType string
	PreEnrolledKeys          *bool `json:"pre_enrolled_keys"`
}

type tpmState struct{ Storage, Version string }

func (t *vmTask) firmwareDrives() map[string]storage.Drive {
	drives := map[string]storage.Drive{}
	if efi := t.EFIDisk; efi != nil {
		fields := pveapi.Props{}
		if efi.EFIType != "" {
			fields["efitype"] = efi.EFIType
		}
		if efi.PreEnrolledKeys != nil {
			fields["pre-enrolled-keys"] = pveapi.FormatBool(*efi.PreEnrolledKeys)
		}
		drives["efidisk0"] = storage.Drive{Kind: storage.Disk, Storage: efi.Storage, Format: efi.Format, Fields: fields}
	}
	if tpm := t.TPMState; tpm != nil {
		drives["tpmstate0"] = storage.Drive{Kind: storage.Disk, Storage: tpm.Storage, Fields: pveapi.Props{"version": "v" + tpm.Version}}
	}
	return drives
}
