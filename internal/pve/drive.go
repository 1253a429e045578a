package pve

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/pve/pveapi"
)

// Storages round a volume up to their allocation unit, of which LVM's is the largest.
const allocationUnit = 4 << 20

var (
	driveKey     = regexp.MustCompile(`^(ide|sata|scsi|virtio|efidisk|tpmstate)\d+$`)
	nativeVolume = regexp.MustCompile(`[:/](vm-\d+-)?cloudinit(\.\w+)?$`)
	newVolume    = regexp.MustCompile(`^([^:/]+):(\d+(?:\.\d+)?)$`)
	// ownedVolume has the owner's id in one of its groups: LINSTOR puts it last.
	ownedVolume = regexp.MustCompile(`[:/](?:vm|base)-(\d+)-[^/]+$|:pm-[0-9a-f]{8}_(\d+)$`)
)

// IsDriveKey reports whether a configuration key is a drive's slot.
func IsDriveKey(key string) bool { return driveKey.MatchString(key) }

// ParseDrive reads a drive in Proxmox's syntax, such as "local-lvm:32,ssd=1" or
// "rbd:cloudinit". A volume counts as a Disk when it belongs to the VM vmid.
func ParseDrive(text string, vmid int) Drive {
	fields := driveFormat.parse(text)
	drive := Drive{Kind: Passthrough, Volume: fields["file"], Format: fields["format"], Image: fields["import-from"]}
	drive.Size, _ = pveapi.ParseSize(fields["size"]) // absent on CD-ROMs and new disks
	drive.Storage = storageOf(drive.Volume)

	owner, allocation := ownedVolume.FindStringSubmatch(drive.Volume), newVolume.FindStringSubmatch(drive.Volume)
	switch {
	case nativeVolume.MatchString(drive.Volume):
		drive.Kind = Native
	case fields["media"] == "cdrom", drive.Volume == "none", drive.Volume == "cdrom":
		drive.Kind = CDROM
	case allocation != nil:
		gibibytes, _ := strconv.ParseFloat(allocation[2], 64) // the pattern admits numbers alone
		drive.Kind, drive.Volume, drive.Size = Disk, "", int64(gibibytes*(1<<30))
	case owner != nil && owner[1]+owner[2] == strconv.Itoa(vmid):
		drive.Kind, drive.Format = Disk, cmp.Or(formatOf(drive.Volume), "raw")
	}
	for _, field := range []string{"file", "format", "import-from", "media", "size"} {
		delete(fields, field)
	}
	drive.Fields = fields
	return drive
}

// storageOf returns "" for a host path, "none" and "cdrom".
func storageOf(volume string) string {
	if storage, _, ok := strings.Cut(volume, ":"); ok && !strings.HasPrefix(volume, "/") {
		return storage
	}
	return ""
}

// formatOf returns "" for a volume on block storage, which is raw whatever was asked.
func formatOf(volume string) string {
	if format := strings.TrimPrefix(path.Ext(volume), "."); slices.Contains([]string{"raw", "qcow2", "vmdk"}, format) {
		return format
	}
	return ""
}

// isFirmwareState reports the slots whose size Proxmox chooses.
func isFirmwareState(slot string) bool { return slot == "efidisk0" || slot == "tpmstate0" }

// holds reports whether the attached drive is the one that is wanted, whatever
// its options, size and place.
func (d Drive) holds(want Drive) bool {
	if want.Kind == Passthrough {
		return d.Volume == want.Volume && d.Kind != CDROM
	}
	return d.Kind == want.Kind
}

func (d Drive) needsMove(want Drive) bool {
	otherFormat := want.Kind == Disk && want.Format != "" && formatOf(d.Volume) != "" && want.Format != d.Format
	return otherFormat || (want.Storage != "" && want.Storage != d.Storage)
}

// compareSize is negative when the disk must grow, and positive when it is too large.
func (d Drive) compareSize(slot string, want Drive) int {
	if excess := d.Size - want.Size; want.Size == 0 || isFirmwareState(slot) || (excess >= 0 && excess < allocationUnit) {
		return 0
	}
	return cmp.Compare(d.Size, want.Size)
}

// claim gives the fields that the drive's property string must have.
func (d Drive) claim() pveapi.Props {
	claim := driveFormat.parse(d.Fields.String())
	if d.Kind == CDROM {
		// A seed disk's id carries a serial number after the volume.
		maps.Copy(claim, driveFormat.parse(cmp.Or(d.Volume, "none")))
		claim["media"] = "cdrom"
	}
	return claim
}

// applyDriveClaim is applyClaim for a drive that stays in its slot.
func applyDriveClaim(have string, want Drive, whole bool) (value string, changed []string) {
	present, claim := driveFormat.parse(have), want.claim()
	if file, named := claim["file"]; named && file != present["file"] {
		claim["size"] = ""
		if claim["serial"] == "" && stamp(present["serial"]).isValid() {
			claim["serial"] = ""
		}
	}
	merged := driveFormat.merge(present, claim, whole)
	return driveFormat.format(merged), driveFormat.changedFields(present, merged)
}
