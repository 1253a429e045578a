package pvelab

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

// volumeMount is the type of a mount point on a storage. The others are "bind" and "device".
const volumeMount = "volume"

func (d drive) mountType() string {
	switch {
	case strings.HasPrefix(d.file(), "/dev/"):
		return "device"
	case strings.HasPrefix(d.file(), "/"):
		return "bind"
	}
	return volumeMount
}

// asksForMount reads STORAGE:GiB, which for a container counts in whole MiB.
func (d drive) asksForMount() (size int64, asks bool) {
	size, asks = d.asksForDisk()
	return size >> 20 << 20, asks && d.hasVolume()
}

// canLinkMount leaves out the storages whose linked clones are qcow2, which a container cannot mount.
func (v *volume) canLinkMount(snapshot string) bool {
	return v.canLink(snapshot) && !v.storage.linksAsQcow2()
}

// allocateMount makes an empty file system: in a subvolume on ZFS and for size 0 in a directory, and otherwise in a raw image.
func (c *call) allocateMount(storageName string, owner int, size int64) (*volume, error) {
	st, err := c.storage(storageName)
	if err != nil {
		return nil, err
	}
	a := allocation{storage: st, owner: owner, size: size, format: "raw"}
	switch {
	case st.Type == "zfspool", st.files && size == 0 && st.holds("rootdir"):
		a.format = subvol
	case !st.holds("rootdir"):
		return nil, refuse("content type 'rootdir' is not available or configured on storage '%s'", st.Name)
	}
	vol, err := c.allocate(a)
	if err != nil {
		return nil, err
	}
	vol.replaceData(newFileSystem(vol.size))
	return vol, nil
}

// realiseMount reprints a mount point, with a new volume if it asks for one. An existing volume is taken on trust.
func (c *call) realiseMount(owner int, d drive) (_ drive, made []*volume, _ error) {
	size, isNew := d.asksForMount()
	if !isNew {
		if d.props["size"] != "" {
			d.props["size"] = schema.FormatSize(d.size())
		}
		return d, nil, nil
	}
	vol, err := c.allocateMount(d.storageName(), owner, size)
	if err != nil {
		return d, nil, err
	}
	d.props["size"] = schema.FormatSize(size)
	return d.pointedAt(vol, 0), []*volume{vol}, nil
}

// copyMount copies a volume's files, or those of a snapshot, and notes its true size in the mount point.
func (c *call) copyMount(d drive, snapshot, storageName string, owner int) (*volume, error) {
	if d.mountType() != volumeMount {
		return nil, refuse("cannot copy volumes of type %s", d.mountType())
	}
	source, err := c.existing(d.file())
	if err := cmp.Or(err, c.checkMountable(d)); err != nil {
		return nil, err
	}
	vol, err := c.allocateMount(storageName, owner, source.size)
	if err != nil {
		return nil, err
	}
	data := source.data
	if snapshot != "" {
		data = source.snapshots[snapshot]
	}
	if err := c.copyContent(vol, data); err != nil {
		vol.discard()
		return nil, err
	}
	d.props["size"] = schema.FormatSize(source.size)
	return vol, nil
}

func (c *call) checkVolumesExist(options config) error {
	for _, d := range options.drives() {
		if _, err := c.existing(d.file()); err != nil && d.mountType() == volumeMount {
			return err
		}
	}
	return nil
}

// checkMountable takes any directory or device of the host for granted.
func (c *call) checkMountable(d drive) error {
	if d.mountType() != volumeMount {
		return nil
	}
	vol, err := c.existing(d.file())
	if err != nil {
		return err
	}
	return refuseIf(c.fileSystemOf(d) == nil, "command 'mount %s' failed: exit code 32", vol.path())
}

// detachMount keeps a mount point's volume as unused, whoever owns it.
func (v *instance) detachMount(key string) {
	if d := v.config.drive(key); d.hasVolume() {
		v.addUnused(d.file())
	}
}

// mount finds a mount point. Proxmox parses an absent one as empty text.
func (v *instance) mount(key string) (drive, error) {
	if v.config.has(key) {
		return v.config.drive(key), nil
	}
	const missing = "property is missing and it is not optional"
	fields := schema.Problems{"mp": missing, "volume": missing}
	return drive{}, &refusal{status: http.StatusInternalServerError, message: "format error", fields: fields}
}

func (c *call) resizeMount(v *instance) (any, error) {
	if _, _, err := c.checkResize(v); err != nil {
		return nil, err
	}
	return c.forkOnInstance("resize", func(c *call, v *instance) error {
		vol, size, err := c.checkResize(v)
		if err != nil {
			return err
		}
		if vol.format == subvol && vol.storage.files {
			return refuse("can't resize this image format")
		}
		if err := c.grow(vol, size); err != nil {
			return err
		}
		d := v.config.drive(c.text("disk"))
		v.config[d.key] = d.pointedAt(vol, size).String()
		return nil
	})
}

func (c *call) checkResize(v *instance) (*volume, int64, error) {
	d, absent := v.mount(c.text("disk"))
	vol, missing := c.existing(d.file())
	// Proxmox takes the parameter "disk" for an option, and so asks for the privilege of options.
	if err := cmp.Or(c.checkLock(v), c.requireOnVM("VM.Config.Options"), c.checkDigest(v.digest()), absent, missing); err != nil {
		return nil, 0, err
	}
	size := c.askedSize(vol)
	return vol, size, cmp.Or(
		refuseIf(vol.owner != v.id, "can't resize mount point owned by another container (%d)", vol.owner),
		c.require("/storage/"+vol.storage.Name, "Datastore.AllocateSpace"),
		refuseIf(size < vol.size, "unable to shrink disk size"),
		refuseIf(size == vol.size, "disk is already at specified size"),
	)
}

// moveMount serves move_volume, which gives a volume either another storage or another container.
func (c *call) moveMount() (any, error) {
	switch {
	case c.has("storage") && c.has("target-vmid"):
		return nil, refuse("either set storage or target-vmid, but not both")
	case c.has("target-vmid"):
		return c.reassignMount()
	case !c.has("storage"):
		return nil, errNoDestination
	}
	if err := c.require("/storage/"+c.text("storage"), "Datastore.AllocateSpace"); err != nil {
		return nil, err
	}
	if err := c.withInstance(c.lockForMove); err != nil {
		return nil, err
	}
	v := c.instances[c.vmid()]
	return c.forkOrUndo("move_volume", func() { delete(v.config, "lock") }, func(c *call) error { return c.moveToStorage(v) })
}

func (c *call) lockForMove(v *instance) error {
	key := c.text("volume")
	d, absent := v.mount(key)
	err := cmp.Or(
		c.checkLock(v),
		refuseIf(v.running(), "cannot move volumes of a running container"),
		refuseIf(schema.Family(key) == "unused", "cannot move volume '%s', only configured volumes can be moved to another storage", key),
		absent,
		refuseIf(c.flag("delete") && v.snapshotsUse(d.file()), "you can't move a volume with snapshots and delete the source"),
		c.checkDigest(v.digest()),
	)
	if err == nil {
		v.config["lock"] = "disk"
	}
	return err
}

func (c *call) moveToStorage(v *instance) error {
	d := v.config.drive(c.text("volume"))
	moved, err := c.copyMount(d, "", c.text("storage"), v.id)
	if err != nil {
		return err
	}
	if err := c.work(c.timing.Import); err != nil {
		moved.discard()
		return err
	}
	if v.isTemplate() {
		moved.makeBase(c.node)
	}
	v.config[d.key] = d.pointedAt(moved, 0).String()
	if !c.flag("delete") {
		v.addUnused(d.file())
	} else if err := c.free(d.file()); err != nil {
		c.logf("%v", err)
		v.addUnused(d.file())
	}
	delete(v.config, "lock")
	v.tidy()
	return nil
}

func (c *call) targetVolume() string { return cmp.Or(c.text("target-volume"), c.text("volume")) }

// reassignMount also moves a volume to another key of the same container.
func (c *call) reassignMount() (any, error) {
	targetID := c.number("target-vmid")
	if err := c.require(vmPath(targetID), "VM.Config.Disk"); err != nil {
		return nil, err
	}
	if _, _, err := c.checkReassignMount(); err != nil {
		return nil, err
	}
	return c.fork("move_volume", fmt.Sprintf("%d-%s>%d-%s", c.vmid(), c.text("volume"), targetID, c.targetVolume()), func(c *call) error {
		return c.withInstance(func(v *instance) error {
			if targetID == v.id {
				return c.handOver(v)
			}
			return c.withLockFile(targetID, exclusive, c.lockLimit(), func() error { return c.handOver(v) })
		})
	})
}

func (c *call) checkReassignMount() (target *instance, vol *volume, err error) {
	key, targetKey, targetID := c.text("volume"), c.targetVolume(), c.number("target-vmid")
	unused := schema.Family(key) == "unused"
	v, absent := c.instance()
	target = c.find(lxc, targetID)
	if err := cmp.Or(
		refuseIf(key == "rootfs" || targetKey == "rootfs", "Cannot move to/from 'rootfs'"),
		refuseIf(unused && schema.Family(targetKey) != "unused", "Moving an unused volume to a used one is not possible"),
		refuseIf(c.instances[c.vmid()] == nil, "could not find CT %d", c.vmid()),
		refuseIf(target == nil, "could not find CT %d", targetID),
		absent,
	); err != nil {
		return nil, nil, err
	}
	d := v.config.drive(key)
	vol, missing := c.existing(d.file())
	renamable := missing == nil && (vol.format != subvol || !vol.storage.files)
	return target, vol, cmp.Or(
		refuseIf(target.node != v.node, "Both containers need to be on the same node (%s != %s)", v.node.Name, target.node.Name),
		c.checkLock(v),
		c.checkLock(target),
		refuseIf(v.isTemplate() || target.isTemplate(), "Can't move volumes from or to template CT"),
		within(fmt.Sprintf("Container %d: ", v.id), c.checkDigest(v.digest())),
		within(fmt.Sprintf("Container %d: ", targetID), checkUnchanged(c.text("target-digest"), target.digest())),
		refuseIf(!v.config.has(key), "volume '%s' for container '%d' does not exist", key, v.id),
		refuseIf(target.config.has(targetKey), "Target volume key '%s' is already in use for container '%d'", targetKey, targetID),
		refuseIf(v.snapshotsUse(d.file()), "Cannot move volume used by a snapshot to another container"),
		refuseIf(!renamable, "Storage does not support moving of this disk to another container"),
		refuseIf(v.running() && !unused, "Cannot move in-use volume while the source CT is running - detach or shutdown first"),
		c.require("/storage/"+d.storageName(), "Datastore.AllocateSpace"),
	)
}

// handOver renames the volume first. If the target then refuses it, no configuration names it.
func (c *call) handOver(v *instance) error {
	if err := c.work(c.timing.OtherTasks); err != nil {
		return err
	}
	target, vol, err := c.checkReassignMount()
	if err != nil {
		return err
	}
	d, key := v.config.drive(c.text("volume")), c.targetVolume()
	c.logf("moving volume '%s' from container '%d' to '%d'", d.key, v.id, target.id)
	vol.giveTo(c.node, target.id)
	c.logf("removing volume '%s' from container '%d' config", d.key, v.id)
	delete(v.config, d.key)
	if schema.Family(key) == "unused" {
		target.config[key] = vol.volid()
	} else if err := c.attachMount(target, drive{key, d.props}.pointedAt(vol, 0)); err != nil {
		return err
	}
	c.logf("target container '%d' updated with '%s'", target.id, key)
	return nil
}

func (c *call) attachMount(v *instance, d drive) error {
	e := c.edit(v)
	if err := e.change(config{d.key: d.String()}, nil); err != nil {
		return err
	}
	for _, problem := range e.problems {
		c.warnf("%s", strings.TrimSpace(problem))
	}
	e.save()
	return c.checkRunnable(v)
}
