package ansible

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

const rootSlot = "rootfs"

// volume is the root or a mount point, spelt as a dictionary.
type volume struct {
	ID, Storage, Volume, Mountpoint string
	HostPath                        string `json:"host_path"`
	Size                            *int
	Options                         map[string]string
}

// text gives the volume in Proxmox's syntax, which is the other spelling.
func (v volume) text() (string, error) {
	fields := pveapi.Props{}
	for name, value := range v.Options {
		// That is how a YAML boolean arrives.
		fields[name] = cmp.Or(map[string]string{"True": "1", "False": "0"}[value], value)
	}
	if v.Mountpoint != "" {
		fields["mp"] = v.Mountpoint
	}
	source := v.Volume
	switch {
	case v.HostPath != "" && (v.Storage+v.Volume != "" || v.Size != nil):
		return "", errors.New("host_path excludes storage, volume and size")
	case v.HostPath != "":
		source = v.HostPath
	case v.Volume == "" && v.Size == nil:
		return "", errors.New("give size, volume or host_path")
	case v.Volume == "":
		source = strconv.Itoa(*v.Size)
	case v.Size != nil:
		fields["size"] = fmt.Sprint(*v.Size, "G")
	}
	if v.Storage != "" {
		source = v.Storage + ":" + strings.TrimPrefix(source, v.Storage+":")
	}
	fields["volume"] = source
	for _, name := range config.SortedKeys(fields) {
		if strings.Contains(fields[name], ",") {
			return "", fmt.Errorf("%s cannot hold a comma; a list of mount options takes semicolons", name)
		}
	}
	return fields.Format("volume"), nil
}

// drives reads the root and the mount points, in either spelling.
func (t *containerTask) drives() (map[string]storage.Drive, error) {
	drives := map[string]storage.Drive{}
	var errs []error
	add := func(argument, slot, text string, err error) {
		_, isTaken := drives[slot]
		switch {
		case err != nil:
		case strings.HasPrefix(argument, "mount") && !slices.Contains(config.Container.Slots("mp"), slot):
			err = errors.New("it is not a key like mp0")
		case isTaken:
			err = errors.New("it is given twice")
		default:
			drives[slot], err = t.parseVolume(slot, text)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %s: %w", argument, slot, err))
		}
	}
	if t.DiskVolume != nil {
		text, err := t.DiskVolume.text()
		add("disk_volume", rootSlot, text, err)
	} else if t.Disk != "" {
		add("disk", rootSlot, t.Disk, nil)
	}
	for _, slot := range config.SortedKeys(t.Mounts) {
		add("mounts", slot, t.Mounts[slot], nil)
	}
	for _, v := range t.MountVolumes {
		text, err := v.text()
		add("mount_volumes", v.ID, text, err)
	}
	return drives, errors.Join(errs...)
}

var bareSize = regexp.MustCompile(`^\d+(\.\d+)?$`)

func lacksOwnStorage(text string) bool {
	return bareSize.MatchString(config.MountFormat.Parse(text)["file"])
}

func (t *containerTask) parseVolume(slot, text string) (storage.Drive, error) {
	fields, isBare := config.MountFormat.Parse(text), lacksOwnStorage(text)
	if isBare {
		if t.Storage == "" && slot != rootSlot {
			return storage.Drive{}, fmt.Errorf("it names no storage: write it like rbd:%s, or give storage", fields["file"])
		}
		fields["file"] = cmp.Or(t.Storage, "local") + ":" + fields["file"]
	}
	if size := fields["size"]; bareSize.MatchString(size) {
		fields["size"] += "G"
	} else if _, err := pveapi.ParseSize(size); size != "" && err != nil {
		return storage.Drive{}, err
	}
	// A volume that is named counts as foreign until the container shows it in that slot.
	drive := ct.ParseMount(config.MountFormat.Text(fields), 0)
	switch {
	case isBare && slot == rootSlot:
		// The argument storage places a new root, and moves none.
		drive.Storage = ""
	case drive.Kind == storage.Disk:
	case drive.Volume == "":
		return drive, errors.New("it names no volume: write it like rbd:8,mp=/srv, or detach one with the argument delete")
	case sizeWithUnit.MatchString(drive.Volume):
		return drive, fmt.Errorf("%s has a unit, but the size of a new volume is a bare number of GiB, as in rbd:8", drive.Volume)
	}
	return drive, nil
}

// mountsUseStorage reports a mount point that relies on the argument storage.
func (t *containerTask) mountsUseStorage() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(t.Mounts)), lacksOwnStorage) ||
		slices.ContainsFunc(t.MountVolumes, func(v volume) bool { return v.Storage+v.Volume+v.HostPath == "" })
}

// volumesOf lets a volume that is named grow to the size beside its name, once it is where the task wants it.
// Until then it must be known by that name, since a disk without one would follow its path.
func volumesOf(c *ct.Container, wanted map[string]storage.Drive) map[string]storage.Drive {
	drives := maps.Clone(wanted)
	for slot, have := range c.Drives() {
		want := drives[slot]
		staysPut := want.Fields["mp"] == "" || path.Clean(want.Fields["mp"]) == path.Clean(have.Fields["mp"])
		if want.Kind == storage.Passthrough && have.Kind == storage.Disk && have.Volume == want.Volume && staysPut {
			want.Kind = storage.Disk
			drives[slot] = want
		}
	}
	return drives
}
