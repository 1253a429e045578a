package pvelab

import (
	"cmp"

	"firstboot/internal/lab/pvelab/schema"
)

// containerCloning is a clone call. Unlike a VM's, it takes the new id and
// locks its source before it answers, so a source has one clone under way at most.
type containerCloning struct {
	*call
	source, clone *instance
	mounts        []drive
	full          bool
	target        *node
}

func (c *call) cloneContainer() (any, error) {
	target, _, err := c.cloneDestination()
	if err := cmp.Or(c.checkPoolExists(), err); err != nil {
		return nil, err
	}
	k := &containerCloning{call: c, target: target}
	if err := c.withInstance(k.lockSource); err != nil {
		return nil, err
	}
	undo := func() {
		delete(k.source.config, "lock")
		if k.clone != nil {
			delete(c.instances, k.clone.id)
		}
	}
	if err := k.prepare(); err != nil {
		undo()
		return nil, err
	}
	return c.forkOrUndo("vzclone", undo, func(c *call) error {
		k.call = c
		return within("clone failed: ", k.run())
	})
}

func (k *containerCloning) lockSource(v *instance) error {
	if err := k.checkLock(v); err != nil {
		return err
	}
	k.source, v.config["lock"] = v, "disk"
	k.full = k.flag("full") || !k.has("full") && !v.isTemplate()
	return nil
}

// prepare takes the new id, and writes all of the clone's configuration but its volumes.
func (k *containerCloning) prepare() (err error) {
	k.clone, err = k.reserveID(k.number("newid"))
	if err != nil {
		return err
	}
	source, missing := k.source.configAt(k.text("snapname"))
	if err := cmp.Or(refuseIf(k.has("storage") && !k.full, "parameter 'storage' not allowed for linked clones"), missing); err != nil {
		return err
	}
	options, local := config{}, false
	for _, key := range sortedKeys(source) {
		switch schema.Family(key) {
		case "unused", "parent", "snaptime", "template":
		case "rootfs", "mp":
			st, err := k.checkMount(source.drive(key))
			if err != nil {
				return err
			}
			k.mounts, local = append(k.mounts, source.drive(key)), local || !st.Shared
		case "net":
			nic := source.veth(key)
			if err := k.checkBridgeAccess(nic); err != nil {
				return err
			}
			delete(nic, "hwaddr")
			options.setVeth(key, nic)
		default:
			options[key] = source[key]
		}
	}
	for _, key := range []string{"hostname", "description"} {
		if k.text(key) != "" {
			options[key] = k.text(key)
		}
	}
	options["lock"] = "create"
	k.clone.config = options
	k.clone.tidy()
	return refuseIf(local && k.target != k.node, "can't clone CT to node '%s' (CT uses local storage)", k.target.Name)
}

// checkMount returns the storage that the volume's copy is to lie on.
func (k *containerCloning) checkMount(d drive) (*storage, error) {
	if d.mountType() != volumeMount {
		return nil, refuse("unable to clone mountpoint '%s' (type %s)", d.key, d.mountType())
	}
	st, err := k.storage(cmp.Or(k.text("storage"), d.storageName()))
	if err != nil {
		return nil, err
	}
	vol, missing := k.existing(d.file())
	linkable := missing == nil && vol.canLinkMount(k.text("snapname"))
	return st, cmp.Or(
		k.require("/storage/"+st.Name, "Datastore.AllocateSpace"),
		refuseIf(k.full && k.source.running() && !k.has("snapname"), "Full clone of a running container is only possible from a snapshot"),
		refuseIf(!k.full && !linkable, "Linked clone feature for '%s' is not available", d.file()),
	)
}

// run copies in the order of the keys, where Proxmox has none. So the root need not become disk 0.
func (k *containerCloning) run() error {
	k.logf("creating a clone of container %d with ID %d", k.source.id, k.clone.id)
	var made []*volume
	for _, d := range k.mounts {
		vol, err := k.copy(d)
		if err != nil {
			discardAll(made)
			return err
		}
		made = append(made, vol)
		k.clone.config[d.key] = d.pointedAt(vol, 0).String()
	}
	takes := k.timing.LinkedClone
	if k.full {
		takes = k.timing.FullClone
	}
	if k.work(takes) != nil {
		discardAll(made)
		return refuse("interrupted by signal")
	}
	k.joinPool(k.clone.id)
	delete(k.source.config, "lock")
	delete(k.clone.config, "lock")
	k.clone.node = k.target
	return nil
}

func (k *containerCloning) copy(d drive) (*volume, error) {
	if k.full {
		k.logf("create full clone of mountpoint %s (%s)", d.key, d.file())
		return k.copyMount(d, k.text("snapname"), cmp.Or(k.text("storage"), d.storageName()), k.clone.id)
	}
	k.logf("create linked clone of mount point %s (%s)", d.key, d.file())
	base, err := k.existing(d.file())
	if err != nil {
		return nil, err
	}
	return k.linkedClone(base, k.text("snapname"), k.clone.id)
}
