package pvelab

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

// drive is a parsed disk or CD-ROM option, a container's mount point, or an unused volume.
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
	if o.has("rootfs") {
		drives = append(drives, o.drive("rootfs"))
	}
	mounts := o.family("mp")
	slices.SortFunc(mounts, func(a, b string) int { return schema.Index(a) - schema.Index(b) })
	for _, key := range mounts {
		drives = append(drives, o.drive(key))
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

func (d drive) fileKey() string {
	if schema.IsMount(d.key) {
		return "volume"
	}
	return "file"
}

func (d drive) String() string { return schema.Print(d.key, d.props) }

func (d drive) file() string      { return d.props[d.fileKey()] }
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
	props[d.fileKey()] = v.volid()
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
		if c.flag("destroy-unreferenced-disks") && st.holds(v.kind.content) && st.usableOn(c.node) == nil {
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
			d.props[d.fileKey()] = vol.volid()
			v.config[d.key] = d.String()
		}
	}
}

// uses tells whether a volume is attached.
func (o config) uses(volid string) bool {
	return slices.ContainsFunc(o.drives(), func(d drive) bool { return d.file() == volid })
}

func (v *instance) snapshotsUse(volid string) bool {
	for _, s := range v.snapshots {
		if s.config.uses(volid) {
			return true
		}
	}
	return false
}

var errNoDestination = badParameters(schema.Problems{"storage": noDestination, "target-vmid": noDestination})

const noDestination = "both 'storage' and 'target-vmid' missing, either needs to be set"

// askedSize reads the size of a resize call, which may be an increase.
func (c *call) askedSize(vol *volume) int64 {
	if amount, relative := strings.CutPrefix(c.text("size"), "+"); relative {
		return vol.size + schema.ParseSize(amount)
	}
	return schema.ParseSize(c.text("size"))
}

// grow is the slow step of a resize.
func (c *call) grow(vol *volume, size int64) error {
	if err := c.work(c.timing.OtherTasks); err != nil {
		return err
	}
	grown := roundUp(size, vol.storage.granule)
	if data := vol.data; data != nil && data.Size() < grown {
		if err := c.unlocked(func() error { return data.Grow(grown) }); err != nil {
			return err
		}
	}
	vol.size = grown
	return nil
}
