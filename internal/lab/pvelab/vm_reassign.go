package pvelab

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"

	"firstboot/internal/lab/pvelab/schema"
)

// moveOrReassign serves move_disk, which gives a disk either another storage or another VM.
func (c *call) moveOrReassign(v *instance) (any, error) {
	if !c.has("target-vmid") {
		return c.moveDisk(v)
	}
	if c.has("storage") {
		const problem = "either set 'storage' or 'target-vmid', but not both"
		return nil, badParameters(schema.Problems{"storage": problem, "target-vmid": problem})
	}
	targetID := c.number("target-vmid")
	if err := c.require(vmPath(targetID), "VM.Config.Disk"); err != nil {
		return nil, err
	}
	if targetID == v.id {
		return nil, badParameter("target-vmid", "must be different than source VMID to reassign disk")
	}
	if _, _, err := c.checkReassign(v); err != nil {
		return nil, err
	}
	return c.fork("qmmove", fmt.Sprintf("%d-%s>%d-%s", v.id, c.text("disk"), targetID, c.targetDisk()), func(c *call) error {
		return c.withInstance(c.reassign)
	})
}

func (c *call) targetDisk() string { return cmp.Or(c.text("target-disk"), c.text("disk")) }

func (c *call) checkReassign(v *instance) (*instance, *volume, error) {
	target := c.find(qemu, c.number("target-vmid"))
	if target == nil {
		return nil, nil, refuse("could not find target VM %s", c.text("target-vmid"))
	}
	d := v.config.drive(c.text("disk"))
	vol, missing := c.existing(d.file())
	unchanged := func(v *instance, digest string) error {
		return refuseIf(digest != "" && digest != v.digest(),
			"VM %d: detected modified configuration - file changed by other user? Try again.", v.id)
	}
	return target, vol, cmp.Or(
		refuseIf(target.node != v.node, "Both VMs need to be on the same node (%s != %s)", v.node.Name, target.node.Name),
		c.checkLock(v),
		c.checkLock(target),
		unchanged(v, c.text("digest")),
		unchanged(target, c.text("target-digest")),
		refuseIf(!v.config.has(d.key), "Disk '%s' for VM '%d' does not exist", d.key, v.id),
		refuseIf(target.config.has(c.targetDisk()), "Target disk key '%s' is already in use for VM '%d'", c.targetDisk(), target.id),
		refuseIf(d.isMedium(), "CD drive contents can't be moved to another VM"),
		missing,
		refuseIf(v.usesElsewhere(d), "Can't move disk used by a snapshot to another VM"),
		refuseIf(v.running() && schema.Family(d.key) != "unused",
			"Cannot move disk to another VM while the source VM is running - detach first"),
		c.require("/storage/"+d.storageName(), "Datastore.AllocateSpace"),
	)
}

// reassign renames the volume for its new owner, whoever owned it before.
func (c *call) reassign(v *instance) error {
	target, vol, err := c.checkReassign(v)
	if err != nil {
		return err
	}
	d, key := v.config.drive(c.text("disk")), c.targetDisk()
	c.logf("reassign disk '%s' from VM '%d' as '%s' to VM '%d'", d.key, v.id, key, target.id)
	vol.giveTo(c.node, target.id)

	if order := v.config.bootOrder(); slices.Contains(order, d.key) {
		c.logf("removing disk '%s' from boot order config", d.key)
		v.config["boot"] = printBootOrder(slices.DeleteFunc(order, func(device string) bool { return device == d.key }))
	}
	c.logf("removing disk '%s' from VM '%d' config", d.key, v.id)
	delete(v.config, d.key)
	if schema.Family(key) == "unused" {
		target.config[key] = vol.volid()
		return nil
	}
	moved := drive{key, d.props}.pointedAt(vol, 0)
	c.logf("update VM %d: -%s %s", target.id, key, moved)
	attach := *c
	attach.params = url.Values{"vmid": {c.text("target-vmid")}, key: {moved.String()}}
	_, err = attach.updateConfig()
	return err
}
