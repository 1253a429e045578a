package ct

import (
	"maps"
	"path"
	"slices"
	"strconv"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

const rootSlot = "rootfs"

// Kind is that of containers.
var Kind = &guest.Kind{
	Noun: "container", Tool: "pct", Type: "lxc", Service: "ct", Tasks: "vz", NameKey: "hostname", MigrateTask: "vzmigrate",
	JournalTag: "lxc/", Unpacks: true, DisksKeepPaths: true, TrustsVolumeIDs: true, ChecksNICsLate: true,
	GiveDisk: "pct move-volume %d %s --target-vmid OTHER", DeleteDisk: "pct set %d --delete %s (a mount point turns into an unusedN first)",
	Keys: config.Container, IsDrive: config.IsMountKey, ParseDrive: ParseMount,
	SystemDisk: func(*guest.Guest) string { return rootSlot },
	SeedName:   func(*guest.Guest) string { return "" },
	Identity:   identity, AnswersTo: answersTo, IdentityName: "identity",
}

// ParseMount reads a mount point in Proxmox's syntax, such as "local-lvm:8,mp=/srv". A volume is a Disk if the container vmid owns it.
func ParseMount(text string, vmid int) storage.Drive {
	drive := storage.ParseDrive(text, vmid)
	drive.Format = ""
	if config.IsHostPath(drive.Volume) {
		drive.Kind = storage.Passthrough
	}
	return drive
}

// pathOf is where a mount point is in the container, or "" if it does not say.
func pathOf(d storage.Drive) string {
	if d.Fields["mp"] == "" {
		return ""
	}
	return path.Join("/", d.Fields["mp"])
}

// Container is one as it was observed.
type Container struct{ *guest.Guest }

func asContainer(g *guest.Guest) *Container {
	if g == nil {
		return nil
	}
	return &Container{g}
}

// Unprivileged reports a container whose root is not the host's.
func (c *Container) Unprivileged() bool { return c.Config["unprivileged"] == "1" }

// Matches reports whether the key already means what this entry of Spec.Options claims.
// For what does not read back, see Unmet.
func (c *Container) Matches(key, want string) bool {
	_, differs := applyClaim(key, c.Config[key], want, false)
	return !differs || slices.Contains(hiddenKeys, key)
}

// Drives returns the root and the mount points, declared or not.
func (c *Container) Drives() map[string]storage.Drive {
	drives := maps.Clone(c.Attached)
	for slot, drive := range drives {
		// A resize does not reach the value that is pending.
		if live := ParseMount(c.Live[slot], c.VMID); live.Volume == drive.Volume && live.Size > drive.Size {
			drive.Size = live.Size
			drives[slot] = drive
		}
	}
	return drives
}

// DriveMatches reports whether the slot already is what want claims. A disk may be larger.
func (c *Container) DriveMatches(slot string, want storage.Drive) bool {
	have := c.Drives()[slot]
	switch {
	case want.Kind == storage.Ignored:
		return true
	case !have.Holds(want), want.Kind == storage.Disk && (have.NeedsMove(want) || have.CompareSize(slot, want) < 0):
		return false
	}
	return config.Container.Same(slot, c.Config[slot], mountValue(c.Config[slot], want, false))
}

// mountValue applies the options that want claims to a mount point's property string.
func mountValue(have string, want storage.Drive, whole bool) string {
	present, claim := config.MountFormat.Parse(have), config.MountFormat.Parse(want.Fields.String())
	if wanted := pathOf(want); wanted == "" || wanted == pathOf(storage.Drive{Fields: present}) {
		delete(claim, "mp")
	}
	return config.MountFormat.Text(config.MountFormat.Merge(present, claim, whole))
}

// applyClaim is config.Table.Apply, with what Proxmox demands of some keys of a container.
func applyClaim(key, have, claim string, whole bool) (value string, differs bool) {
	row, fields := config.Container.Row(key), config.Container.Fields(key, claim)
	switch {
	case row.Essential && claim == "" && row.Default == "":
		return have, false
	case row.Essential && claim == "":
		claim = row.Default
	case key == "features" && len(fields) == 0:
		// One that is spelt out as off stays, since only root may take it away.
		claim, whole = "nesting=0", true
	case config.IsNIC(key) && len(fields) > 0:
		maps.DeleteFunc(fields, func(field, value string) bool { return value == "" && (field == "hwaddr" || field == "name") })
		if fields["name"] == "" && have == "" {
			fields["name"] = "eth" + strconv.Itoa(config.Index(key))
		}
		fields["type"] = "veth" // keeps a claim from being empty
		claim = fields.String()
	}
	return config.Container.Apply(key, have, claim, whole)
}

// nicsOf lists the keys of the NICs by their numbers.
func nicsOf(values map[string]string) []string {
	return slices.DeleteFunc(config.Container.Slots("net"), func(key string) bool { return values[key] == "" })
}
