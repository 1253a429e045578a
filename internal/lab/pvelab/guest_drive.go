package pvelab

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

// drive is a parsed disk or CD-ROM option, or an unused disk.
type drive struct {
	key   string
	props schema.Props
}

func (o config) drive(key string) drive { return drive{key, o.props(key)} }

// drives come in Proxmox's order.
func (o config) drives() []drive {
	var drives []drive
	for _, key := range schema.DriveKeys {
		if o[key] != "" {
			drives = append(drives, o.drive(key))
		}
	}
	return drives
}

func (o config) drivesAndUnused() []drive {
	drives := o.drives()
	for _, key := range o.family("unused") {
		drives = append(drives, o.drive(key))
	}
	return drives
}

var (
	cloudInitVolume = regexp.MustCompile(`[:/](?:vm-\d+-)?cloudinit(?:\.(?:raw|qcow2|vmdk))?$`)
	newDiskForm     = regexp.MustCompile(`^(?:([^/:\s]+):)?(\d+(?:\.\d+)?)$`)
)

func (d drive) String() string { return schema.Print(d.key, d.props) }

func (d drive) file() string      { return d.props["file"] }
func (d drive) isCDROM() bool     { return d.props["media"] == "cdrom" }
func (d drive) isCloudInit() bool { return cloudInitVolume.MatchString(d.file()) }

// isMedium is true of a CD-ROM drive whose content the VM does not own.
func (d drive) isMedium() bool { return d.isCDROM() && !d.isCloudInit() }

func (d drive) hasVolume() bool { return strings.Contains(d.file(), ":") && d.file()[0] != '/' }

func (d drive) storageName() string {
	name, _, _ := strings.Cut(d.file(), ":")
	return name
}

func (d drive) size() int64 { return schema.ParseSize(d.props["size"]) }

// asksForDisk reads STORAGE:GiB.
func (d drive) asksForDisk() (size int64, asks bool) {
	m := newDiskForm.FindStringSubmatch(d.file())
	if m == nil {
		return 0, false
	}
	return roundUp(schema.ParseSize(m[2]+"G"), 1<<10), true
}

// pointedAt is the drive with another volume, whose format needs no stating.
func (d drive) pointedAt(v *volume, size int64) drive {
	props := maps.Clone(d.props)
	delete(props, "format")
	delete(props, "import-from")
	props["file"] = v.volid()
	if schema.Family(d.key) != "unused" && size > 0 {
		props["size"] = schema.FormatSize(size)
	}
	return drive{d.key, props}
}

func (s *Server) ownedBy(v *instance, d drive) bool {
	name, err := s.parseVolume(d.file())
	return err == nil && name.owner == v.id
}

func (v *instance) addUnused(volid string) {
	if slices.ContainsFunc(v.config.family("unused"), func(key string) bool { return v.config[key] == volid }) {
		return
	}
	if i := slices.IndexFunc(schema.UnusedKeys, func(key string) bool { return !v.config.has(key) }); i >= 0 {
		v.config[schema.UnusedKeys[i]] = volid
	}
}

// usesElsewhere tells whether another drive or a snapshot refers to a drive's volume.
func (v *instance) usesElsewhere(d drive) bool {
	others := slices.DeleteFunc(v.config.drives(), func(other drive) bool { return other.key == d.key })
	for _, s := range v.snapshots {
		others = append(others, s.config.drives()...)
	}
	return slices.ContainsFunc(others, func(other drive) bool { return other.file() == d.file() && !other.isMedium() })
}

func (c *call) volumesToDestroy(v *instance) []string {
	var volids []string
	if v.config.has("vmstate") {
		volids = append(volids, v.config["vmstate"])
	}
	for _, d := range append(v.config.drivesAndUnused(), v.pending.drives()...) {
		if !d.isMedium() && c.ownedBy(v, d) {
			volids = append(volids, d.file())
		}
	}
	for _, st := range c.storages {
		if c.flag("destroy-unreferenced-disks") && st.holds("images") && st.usableOn(c.node) == nil {
			for at, vol := range st.volumes {
				if vol.owner == v.id && at == st.place(c.node, vol.name) {
					volids = append(volids, vol.volid())
				}
			}
		}
	}
	return sortedSet(volids)
}

// makeBases renames one of a template's disks, or with "" all of them.
func (c *call) makeBases(v *instance, only string) {
	for _, d := range v.config.drives() {
		if vol, err := c.existing(d.file()); err == nil && !d.isCDROM() && slices.Contains([]string{"", d.key}, only) {
			vol.makeBase(c.node)
			d.props["file"] = vol.volid()
			v.config[d.key] = d.String()
		}
	}
}

// uses tells whether a volume is attached.
func (o config) uses(volid string) bool {
	return slices.ContainsFunc(o.drives(), func(d drive) bool { return d.file() == volid })
}
