package pvelab

import (
	"cmp"

	"firstboot/internal/lab/pvelab/schema"
)

func (c *call) resizeDisk() (any, error) {
	if err := c.rootOnly("skiplock"); err != nil {
		return nil, err
	}
	return c.forkOnInstance("resize", (*call).resize)
}

func (c *call) resize(v *instance) error {
	d := v.config.drive(c.text("disk"))
	vol, err := c.existing(d.file())
	if err := cmp.Or(
		c.checkVMDigest(v),
		c.checkLock(v),
		refuseIf(!v.config.has(d.key), "disk '%s' does not exist", d.key),
		err,
		refuseIf(d.isCDROM(), "you can't resize a cdrom"),
		c.require("/storage/"+d.storageName(), "Datastore.AllocateSpace"),
	); err != nil {
		return err
	}
	size := c.askedSize(vol)
	if size <= vol.size {
		return refuseIf(size < vol.size, "shrinking disks is not supported")
	}
	if vol.format == "vmdk" {
		return refuse("can't resize this image format")
	}
	if err := c.grow(vol, size); err != nil {
		return err
	}
	d.props["size"] = schema.FormatSize(size)
	v.config[d.key] = d.String()
	return nil
}

func (c *call) moveDisk(v *instance) (any, error) {
	if !c.has("storage") {
		return nil, errNoDestination
	}
	if _, _, err := c.checkMove(v); err != nil {
		return nil, err
	}
	return c.forkOnInstance("qmmove", (*call).move)
}

func (c *call) checkMove(v *instance) (*volume, *storage, error) {
	d := v.config.drive(c.text("disk"))
	source, missing := c.existing(d.file())
	target, unusable := c.storageOn(c.node, c.text("storage"))
	if err := cmp.Or(
		c.require("/storage/"+c.text("storage"), "Datastore.AllocateSpace"),
		c.checkLock(v),
		c.checkDigest(v.digest()),
		refuseIf(!v.config.has(d.key), "disk '%s' does not exist", d.key),
		refuseIf(d.isMedium(), "you can't move a cdrom"),
		missing,
		unusable,
	); err != nil {
		return nil, nil, err
	}
	return source, target, cmp.Or(
		refuseIf(target == source.storage && cmp.Or(c.text("format"), source.format) == source.format,
			"you can't move to the same storage with same format"),
		target.requireImages(),
		refuseIf(v.usesElsewhere(d) && c.flag("delete"), "you can't move a disk with snapshots and delete the source"),
	)
}

// checkMirror is QEMU's demand of a live copy. Proxmox sees to it for the EFI disk alone.
func (s *Server) checkMirror(d drive, source, target int64) error {
	job := "drive-" + d.key
	if s.since(schema.V92) { // machines of version 10 use blockdev-mirror
		job = "mirror-" + d.key
	}
	return refuseIf(source != target && d.key != "efidisk0",
		"block job (mirror) error: %s: Source and target image have different sizes (io-status: ok)", job)
}

func (c *call) move(v *instance) error {
	source, target, err := c.checkMove(v)
	if err != nil {
		return err
	}
	d := v.config.drive(c.text("disk"))
	c.logf("copying volume '%s' from current storage '%s' to target storage '%s'", d.file(), source.storage.Name, target.Name)
	a := allocation{storage: target, owner: v.id, format: c.text("format")}
	var moved *volume
	switch {
	case v.running() && d.key == "tpmstate0":
		err = refuse("cannot move TPM state while VM is running")
	case d.isCloudInit():
		moved, err = c.emptyCloudInit(source, a)
	default:
		moved, err = c.fullCopy(source, "", a, c.timing.Import)
	}
	if err == nil && v.running() && !d.isCloudInit() {
		err = c.checkMirror(d, source.size, moved.size)
		if err != nil {
			moved.discard()
		}
	}
	if err != nil {
		return within("storage migration failed: ", err)
	}
	if v.running() {
		// The guest goes on writing to what it has open, so that becomes the new volume.
		moved.data, source.data = source.data, moved.data
	}
	v.config[d.key] = d.pointedAt(moved, moved.size).String()
	if v.isTemplate() {
		c.makeBases(v, d.key)
	}
	if !c.flag("delete") {
		v.addUnused(d.file())
	} else if err := c.free(d.file()); err != nil {
		c.logf("%v", err)
	}
	return nil
}
