package pvelab

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"firstboot/internal/lab/pvelab/schema"
)

// backup is the content of an archive.
type backup struct {
	vmid   int
	config config
	disks  map[string]*volume // by drive; they lie on no storage
}

// storeBackup makes an archive of a VM or a container as it is now.
func (s *Server) storeBackup(n *node, name volumeName, vmid int) error {
	if v := s.find(lxc, vmid); v != nil {
		return s.backUpContainer(n, name, v)
	}
	v := s.find(qemu, vmid)
	if v == nil {
		return refuse("there is no VM %d to back up", vmid)
	}
	b := &backup{vmid: vmid, config: maps.Clone(v.config), disks: map[string]*volume{}}
	maps.DeleteFunc(b.config, func(key, _ string) bool {
		return slices.Contains([]string{"lock", "parent", "unused", "vmstate"}, schema.Family(key)) || v.config.props(key)["backup"] == "0"
	})
	return s.asRoot(v.node).archive(n, name, b, slices.DeleteFunc(b.config.drives(), drive.isMedium))
}

// archive copies the drives into a backup, and stores that on a node.
func (c *call) archive(n *node, name volumeName, b *backup, drives []drive) error {
	archive := &volume{volumeName: name, created: time.Now(), backup: b}
	for _, d := range drives {
		source, err := c.existing(d.file())
		if err != nil {
			return err
		}
		b.disks[d.key] = &volume{volumeName: source.volumeName, size: source.size}
		if err := c.copyContent(b.disks[d.key], source.data); err != nil {
			return err
		}
		archive.fileSize += source.size
	}
	archive.putOn(n)
	return nil
}

// restoreVM is the create call with an archive. Its options override the archive's.
func (c *call) restoreVM(options config) (any, error) {
	if drives := options.drives(); len(drives) > 0 {
		return nil, badParameter(drives[0].key, "option conflicts with option 'archive'")
	}
	archive, err := c.existing(c.text("archive"))
	if err != nil {
		return nil, err
	}
	if archive.backup == nil {
		return nil, refuse("unable to use volume %s - content type needs to be 'backup'", c.text("archive"))
	}
	if at := "/storage/" + archive.storage.Name; !c.may(at, "Datastore.Allocate") {
		err = cmp.Or(c.require(at, "Datastore.AllocateSpace"), c.require(vmPath(archive.backup.vmid), "VM.Backup"))
	}
	id, failure := c.vmid(), fmt.Sprintf("unable to restore VM %d - ", c.vmid())
	v, undo := c.instances[id], func() {}
	switch {
	case err != nil:
		return nil, err
	case v == nil:
		v, undo = c.addInstance(qemu, id, c.node, config{"lock": "create"}), func() { delete(c.instances, id) }
	case !c.flag("force") || v.node != c.node || v.kind != qemu:
		return nil, within(failure, c.checkIDFree(id))
	case v.config.has("lock"):
		return nil, within(failure, c.checkLock(v))
	}
	return c.forkOrUndo("qmrestore", undo, func(c *call) error {
		if err := c.withInstance(func(v *instance) error { return within(failure, c.restore(v, archive.backup, options)) }); err != nil {
			return err
		}
		c.finishCreate(v)
		return nil
	})
}

func (c *call) restore(v *instance, b *backup, overrides config) error {
	if err := cmp.Or(
		refuseIf(v.config["protection"] == "1", "protection mode enabled"),
		refuseIf(v.running(), "vm is running"),
	); err != nil {
		return err
	}
	if err := c.workLocked(v, "create", c.timing.FullClone); err != nil {
		return err
	}
	c.freeVolumesOf(v)
	options := maps.Clone(b.config)
	if c.flag("unique") {
		options.renewIdentity()
	}
	options["vmgenid"] = newUUID()
	var made []*volume
	for _, key := range sortedKeys(b.disks) {
		vol, err := c.restoreDisk(v, options.drive(key), b.disks[key])
		if err != nil {
			discardAll(made)
			return err
		}
		made, options[key] = append(made, vol), options.drive(key).pointedAt(vol, vol.size).String()
	}
	maps.Copy(options, overrides)
	v.config, v.pending, v.deletions, v.snapshots = options, config{}, map[string]bool{}, map[string]*snapshot{}
	if v.isTemplate() {
		c.makeBases(v, "")
	}
	return nil
}

func (c *call) restoreDisk(v *instance, d drive, saved *volume) (*volume, error) {
	st, err := c.storageOn(c.node, cmp.Or(c.text("storage"), saved.storage.Name))
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(c.require("/storage/"+st.Name, "Datastore.AllocateSpace"), st.requireImages()); err != nil {
		return nil, err
	}
	a := allocation{storage: st, owner: v.id}
	if d.isCloudInit() {
		return c.emptyCloudInit(saved, a)
	}
	return c.fullCopy(saved, "", a, 0)
}
