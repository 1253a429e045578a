package pvelab

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

// checkContainerPrivileges judges options that are set over the old ones, and options that are deleted.
// Proxmox takes them in no fixed order, so which missing privilege it names first varies.
func (c *call) checkContainerPrivileges(old, set config, deleted []string) error {
	if c.isRoot() {
		return nil
	}
	for _, key := range slices.Backward(slices.Concat(sortedKeys(set), deleted)) {
		if err := c.checkContainerPrivilege(key, old, set); err != nil {
			return err
		}
	}
	return nil
}

func onlyForRoot(what string) error { return forbidden(what + " is only allowed for root@pam") }

func (c *call) checkContainerPrivilege(key string, old, set config) error {
	switch schema.Family(key) {
	case "cores", "cpulimit", "cpuunits":
		return c.requireOnVM("VM.Config.CPU")
	case "memory", "swap":
		return c.requireOnVM("VM.Config.Memory")
	case "hostname", "nameserver", "searchdomain":
		return c.requireOnVM("VM.Config.Network")
	case "net":
		return cmp.Or(c.requireOnVM("VM.Config.Network"), c.checkBridgeAccess(old.veth(key)), c.checkBridgeAccess(set.veth(key)))
	case "rootfs", "mp":
		if err := c.requireOnVM("VM.Config.Disk"); err != nil || !set.has(key) {
			return err
		}
		return c.checkMountAccess(set.drive(key))
	case "features":
		return c.checkFeatureAccess(old, set)
	case "dev":
		return onlyForRoot("configuring device passthrough")
	case "hookscript":
		return onlyForRoot("changing the hookscript")
	case "tags":
		// This check knows nothing of the pool that a new container is to join.
		return c.require(vmPath(c.vmid()), "VM.Config.Options")
	}
	return c.requireOnVM("VM.Config.Options")
}

func (c *call) checkMountAccess(d drive) error {
	if d.mountType() != volumeMount {
		return onlyForRoot("mount point type " + d.mountType())
	}
	if _, isNew := d.asksForMount(); isNew {
		return c.require("/storage/"+d.storageName(), "Datastore.AllocateSpace")
	}
	return c.checkUseOf(d.file(), "images", "rootdir")
}

// checkUseOf is checkVolumeAccess for a volume that must have some content, which the refusal may call otherwise.
func (c *call) checkUseOf(volid, content, called string) error {
	if !strings.Contains(volid, ":") || volid[0] == '/' {
		return c.checkPathAccess()
	}
	name, err := c.parseVolume(volid)
	return cmp.Or(
		err,
		refuseIf(name.content != content, "unable to use volume %s - content type needs to be '%s'", volid, called),
		c.checkVolumeAccess(volid, c.vmid()),
	)
}

// checkFeatureAccess counts a feature as changed when it goes from absent to 0, too.
func (c *call) checkFeatureAccess(old, set config) error {
	if old["unprivileged"] != "1" {
		return onlyForRoot("changing feature flags for privileged container")
	}
	before, after := old.props("features"), set.props("features")
	nestingChanged := differ(before, after, "nesting")
	delete(before, "nesting")
	delete(after, "nesting")
	switch {
	case !maps.Equal(before, after):
		return onlyForRoot("changing feature flags (except nesting)")
	case nestingChanged:
		return c.requireOnVM("VM.Allocate")
	}
	return nil
}
