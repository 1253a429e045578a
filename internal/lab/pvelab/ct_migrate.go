package pvelab

import (
	"cmp"
	"fmt"
	"strings"
)

// containerPreconditions looks at no storage and no mount point, so it allows moves that will fail.
func (c *call) containerPreconditions(v *instance) (any, error) {
	allowed := []string{}
	for _, n := range c.nodes {
		if n != c.node {
			allowed = append(allowed, n.Name)
		}
	}
	answer := object{"running": digit(v.running()), "allowed-nodes": allowed, "not-allowed-nodes": object{}}
	if c.ha.manages(v.id) {
		answer["dependent-ha-resources"] = []string{}
	}
	return answer, c.checkLock(v)
}

func (c *call) migrateContainer() (any, error) {
	target, err := c.migrationTarget()
	_, missing := c.instance()
	if err := cmp.Or(err, missing); err != nil {
		return nil, err
	}
	if err := cmp.Or(
		refuseIf(c.runsHere() && !c.flag("online") && !c.flag("restart"), "can't migrate running container without --online or --restart"),
		c.checkStorageMap(target),
	); err != nil {
		return nil, err
	}
	if c.ha.manages(c.vmid()) {
		return c.askHAToMove(target)
	}
	return c.fork("vzmigrate", c.text("vmid"), func(c *call) error { return c.relocate(target) })
}

func (c *call) checkStorageMap(target *node) error {
	for _, entry := range c.list("target-storage") {
		if entry == "1" {
			continue
		}
		name := entry[strings.Index(entry, ":")+1:]
		st, unusable := c.storageOn(target, name)
		if err := cmp.Or(c.requireOnVM("VM.Config.Disk"), unusable, c.require("/storage/"+name, "Datastore.AllocateSpace")); err != nil {
			return err
		}
		if !st.holds("rootdir") {
			return refuse("storage '%s' does not support CT rootdirs", name)
		}
	}
	return nil
}

// relocate is a migration's task, which gives the reason for a refusal in its log alone.
// A container that ran is started again: on its new node, or after a failure on its old one.
func (c *call) relocate(target *node) error {
	var stopped *instance
	err := c.withInstance(func(v *instance) error {
		if err := c.checkRelocation(v, target); err != nil {
			return err
		}
		if v.running() {
			c.logf("shutdown CT %d", v.id)
			stopped = v
		}
		if err := c.halt(v); err != nil {
			return err
		}
		return c.carryContainer(v, target)
	})
	var restart error
	if stopped != nil && !stopped.node.Down {
		restart = c.restartAfterMove(stopped)
	}
	switch {
	case err != nil:
		c.logf("ERROR: migration aborted: %v", err)
		return refuse("migration aborted")
	case restart != nil:
		c.logf("ERROR: %v", restart)
		return refuse("migration problems")
	}
	c.logf("migration finished successfully")
	return nil
}

func (c *call) restartAfterMove(v *instance) error {
	c.logf("start container on node '%s'", v.node.Name)
	there := c.about(v)
	there.node = v.node
	return there.withInstance(there.checkAndBoot)
}

func (c *call) checkRelocation(v *instance, target *node) error {
	err := cmp.Or(
		c.checkLock(v),
		refuseIf(v.running() && c.flag("online"), "lxc live migration is currently not implemented"),
		refuseIf(v.running() && !c.flag("restart"), "running container can only be migrated in restart mode"),
	)
	for _, d := range v.config.drivesAndUnused() {
		err = cmp.Or(err, c.checkMountReaches(d, target))
	}
	return cmp.Or(err, refuseIf(target.Down, "Can't connect to destination address using public key"))
}

func (c *call) checkMountReaches(d drive, target *node) error {
	if d.mountType() != volumeMount {
		return refuseIf(d.props["shared"] != "1", "cannot migrate local %s mount point '%s'", d.mountType(), d.key)
	}
	from, err := c.storageOn(c.node, d.storageName())
	if err != nil {
		return err
	}
	name := from.Name
	if !from.Shared {
		name = c.targetStorage(name)
	}
	to, err := c.storageOn(target, name)
	if err != nil {
		return err
	}
	return cmp.Or(
		refuseIf(!from.holds("rootdir"), "content type 'rootdir' is not available on storage '%s'", from.Name),
		refuseIf(!to.holds("rootdir"), "%s: content type 'rootdir' is not available on storage '%s'", d.file(), to.Name),
	)
}

func (c *call) carryContainer(v *instance, target *node) error {
	c.logf("starting migration of CT %d to node '%s' (%s)", v.id, target.Name, target.ip)
	var err error
	for _, l := range c.localVolumes(v) {
		if reason := l.pinsContainer(v); reason != "" {
			c.logf("can't migrate local volume '%s': %s", l.file(), reason)
			err = refuse("can't migrate CT - check log")
		}
	}
	if err != nil {
		return err
	}
	if err := c.workLocked(v, "migrate", c.timing.Migrate); err != nil {
		return err
	}
	if err := c.carryVolumes(v, target); err != nil {
		return err
	}
	v.node = target
	return nil
}

// pinsContainer says why a volume cannot leave its node, if it cannot.
func (l localVolume) pinsContainer(v *instance) string {
	switch vol := l.volume; {
	case vol == nil:
		return "volume '" + l.file() + "' does not exist"
	case vol.owner != v.id:
		return fmt.Sprintf("owned by other guest (owner = %d)", vol.owner)
	case v.snapshotsUse(l.file()) && l.storage.Type != "zfspool" && l.storage.Type != "btrfs":
		return "non-migratable snapshot exists"
	case vol.base != nil:
		return "clone of '" + vol.base.name + "'"
	case vol.hasClones():
		return "base volume '" + vol.name + "' is still in use by linked clones"
	}
	return ""
}
