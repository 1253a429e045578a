package pvelab

import (
	"cmp"
	"fmt"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

const (
	cloudInitSize = 4 << 20
	tpmStateSize  = 4 << 20
)

// normaliseDrives checks the drives that a call gives, and reprints them.
func (c *call) normaliseDrives(options config) error {
	for _, d := range options.drives() {
		if err := cmp.Or(c.resolvePath(d), c.checkDrive(d)); err != nil {
			return err
		}
		for _, way := range []string{"", "_rd", "_wr"} {
			if d.props["bps"+way] != "" {
				// Proxmox means to convert the limit, and loses its value on the way.
				d.props["mbps"+way] = "0.000"
				delete(d.props, "bps"+way)
			}
		}
		if d.props["size"] != "" {
			d.props["size"] = schema.FormatSize(d.size())
		}
		if d.file() == "none" || d.file() == "cdrom" {
			d.props["media"] = cmp.Or(d.props["media"], "cdrom")
		}
		options[d.key] = d.String()
	}
	return nil
}

// resolvePath turns a path outside /dev into the id of the volume that lies there.
func (c *call) resolvePath(d drive) error {
	if !strings.HasPrefix(d.file(), "/") || strings.HasPrefix(d.file(), "/dev/") {
		return nil
	}
	vol := c.volumeAt(d.file())
	if vol == nil {
		return badParameter(d.key, "unable to associate path '%s' to any storage", d.file())
	}
	d.props["file"] = vol.volid()
	if vol.content == "iso" {
		d.props["media"] = cmp.Or(d.props["media"], "cdrom")
	}
	return nil
}

func (c *call) volumeAt(path string) *volume {
	for _, st := range c.storages {
		for _, vol := range st.volumesOn(c.node) {
			if vol.path() == path {
				return vol
			}
		}
	}
	return nil
}

func (c *call) checkDrive(d drive) error {
	if !d.consistent() {
		return badParameter(d.key, "unable to parse drive options")
	}
	size, isNew := d.asksForDisk()
	if d.props["import-from"] != "" {
		if !isNew || size != 0 {
			return badParameter(d.key, "'import-from' requires special syntax - use <storage ID>:0,import-from=<source>")
		}
		for _, needed := range map[string][]string{"efidisk0": {"efitype", "pre-enrolled-keys"}, "tpmstate0": {"version"}}[d.key] {
			if d.props[needed] == "" {
				return badParameter(d.key, "need to specify '%s' when using 'import-from'", needed)
			}
		}
	}
	if !d.hasVolume() || isNew || d.asksForCloudInit() {
		return nil
	}
	name, err := c.parseVolume(d.file())
	if name.content == "iso" && !d.isCDROM() && c.since(schema.V84) {
		return badParameter(d.key, "explicit 'media=cdrom' is required for iso images")
	}
	return err
}

func (c *call) checkStorageAccess(options config) error {
	for _, d := range options.drivesAndUnused() {
		if err := cmp.Or(c.checkDriveAccess(d), c.checkImportAccess(d)); err != nil {
			return err
		}
	}
	if name := options["vmstatestorage"]; name != "" {
		return c.require("/storage/"+name, "Datastore.AllocateSpace")
	}
	return nil
}

func (c *call) checkDriveAccess(d drive) error {
	switch _, isNew := d.asksForDisk(); {
	case schema.Family(d.key) == "unused":
		name, err := c.parseVolume(d.file())
		return cmp.Or(err, refuseIf(name.content != "images", "unable to use volume %s - content type needs to be 'images'", d.file()),
			c.checkVolumeAccess(d.file(), c.vmid()))
	case d.file() == "none", d.asksForCloudInit():
		return nil
	case d.file() == "cdrom":
		return c.require("/", "Sys.Console")
	case isNew && !d.isCDROM():
		st, err := c.storage(d.storageName())
		if err := cmp.Or(c.require("/storage/"+d.storageName(), "Datastore.AllocateSpace"), err); err != nil {
			return err
		}
		return st.requireImages()
	}
	if err := c.checkVolumeAccess(d.file(), c.vmid()); err != nil || !d.hasVolume() {
		return err
	}
	if name, _ := c.parseVolume(d.file()); name.content != "images" && name.content != "iso" {
		return badParameter(d.key, "content type needs to be 'images' or 'iso'")
	}
	return nil
}

func (c *call) checkImportAccess(d drive) error {
	source := d.props["import-from"]
	if source == "" {
		return nil
	}
	name, err := c.parseVolume(source)
	switch {
	case err != nil: // a path, or an error that the last check repeats
	case name.content == "images":
		return c.require(vmPath(name.owner), "VM.Clone")
	case !c.since(schema.V84):
		return badParameter(d.key, "%s has wrong type '%s' - not an image", source, name.content)
	case name.content != "import":
		return badParameter(d.key, "%s has wrong type '%s' - needs to be 'images' or 'import'", source, name.content)
	}
	return c.checkVolumeAccess(source, c.vmid())
}

// realise turns a drive as a call gives it into one that the configuration can
// hold. It also returns the volume, if it made one.
func (c *call) realise(v *instance, d drive) (drive, *volume, error) {
	if d.isCloudInit() {
		for _, key := range []string{v.config.cloudInitDrive(), v.pending.cloudInitDrive()} {
			if key != "" && key != d.key {
				return d, nil, refuse("%s - cloud-init drive is already attached at '%s'", d.key, key)
			}
		}
	}
	size, isNew := d.asksForDisk()
	if !isNew && !d.asksForCloudInit() {
		return d, nil, c.measure(d)
	}
	st, err := c.storage(d.storageName())
	if err != nil {
		return d, nil, err
	}
	a := allocation{storage: st, owner: v.id, format: d.props["format"], size: size}
	var made *volume
	switch source := d.props["import-from"]; {
	case source != "":
		made, err = c.importDisk(source, a)
		if err == nil {
			size = made.size
		}
	case d.asksForCloudInit():
		d.props["media"] = "cdrom"
		made, err = c.allocateBlank(cloudInitAllocation(a))
	default:
		a.size = cmp.Or(fixedSize(d), size)
		size = a.size
		made, err = c.allocateBlank(a)
	}
	if err != nil {
		return d, nil, err
	}
	// Of imports, only one from a path becomes a base volume.
	if source := d.props["import-from"]; v.isTemplate() && isNew && (source == "" || source[0] == '/') {
		made.makeBase(c.node)
	}
	if d.key == "efidisk0" && d.props["import-from"] == "" {
		size = made.size
		if d.props["efitype"] == "4m" && d.props["pre-enrolled-keys"] == "1" && c.since(schema.V84) {
			d.props["ms-cert"] = "2023k"
		}
	}
	d = d.pointedAt(made, size)
	c.logf("%s: successfully created disk '%s'", d.key, d)
	return d, made, nil
}

func cloudInitAllocation(a allocation) allocation {
	a.name, a.size = fmt.Sprintf("vm-%d-cloudinit", a.owner), cloudInitSize
	if a.storage.files {
		if a.format == "" && a.storage.linksAsQcow2() {
			a.format = "qcow2"
		}
		a.format = cmp.Or(a.format, "raw")
		a.name += "." + a.format
	}
	return a
}

// fixedSize is the size of firmware state, whatever was asked for. It is 0 for other disks.
func fixedSize(d drive) int64 {
	switch {
	case d.key == "tpmstate0":
		return tpmStateSize
	case d.key == "efidisk0" && d.props["efitype"] == "4m":
		return 528 << 10
	case d.key == "efidisk0":
		return 128 << 10
	}
	return 0
}

// measure notes the true size of a drive's existing volume.
func (c *call) measure(d drive) error {
	if d.file() == "none" || d.file() == "cdrom" {
		delete(d.props, "size")
		return nil
	}
	if !d.hasVolume() {
		return refuse("volume %s does not exist", d.file())
	}
	vol, err := c.existing(d.file())
	if err != nil {
		return err
	}
	if format := d.props["format"]; format != "" && format != vol.format {
		return refuse("drive '%s' - volume '%s' - 'format=%s' option different from storage format '%s'",
			d.key, d.file(), format, vol.format)
	}
	d.props["size"] = schema.FormatSize(vol.size)
	return refuseIf(vol.size == 0, "volume %s does not exist", d.file())
}

func (c *call) importDisk(source string, a allocation) (*volume, error) {
	from, err := c.importSource(source)
	if err != nil {
		return nil, err
	}
	owner := c.instances[from.owner]
	err = cmp.Or(
		refuseIf(cloudInitVolume.MatchString(source), "cannot import from cloudinit disk"),
		refuseIf(from.size == 0, "could not get size of %s", source),
		refuseIf(owner != nil && owner.node != c.node, "owner VM %d not on local node", from.owner),
	)
	if err == nil {
		c.logf("create full clone of drive (%s)", source)
		from, err = c.fullCopy(from, "", a, c.timing.Import)
	}
	return from, within("cannot import from '"+source+"' - ", err)
}

// importSource also takes the path of a volume, which root may give.
func (c *call) importSource(source string) (*volume, error) {
	if !strings.HasPrefix(source, "/") {
		name, err := c.parseVolume(source)
		if err == nil && name.content == "import" && name.on(c.node) == nil {
			return nil, refuse("failed to stat '%s'", name.path())
		}
		return c.existing(source)
	}
	vol := c.volumeAt(source)
	return vol, refuseIf(vol == nil, "can't find file '%s'", source)
}
