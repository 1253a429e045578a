package pvelab

import (
	"cmp"
	"slices"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

func (s *Server) missingStorages(v *instance, n *node) []string {
	var missing []string
	for _, d := range v.config.drives() {
		if _, err := s.storageOn(n, d.storageName()); err != nil && d.hasVolume() {
			missing = append(missing, d.storageName())
		}
	}
	return sortedSet(missing)
}

// localDevices are the options that tie a VM to its node's hardware.
func (o config) localDevices() []string {
	devices := []string{}
	for _, key := range sortedKeys(o) {
		switch host := o.props(key)["host"]; schema.Family(key) {
		case "hostpci", "usb":
			if host != "" && host != "spice" {
				devices = append(devices, key)
			}
		case "serial", "parallel", "ivshmem":
			if o[key] != "socket" {
				devices = append(devices, key)
			}
		}
	}
	return devices
}

func (c *call) migrationPreconditions(v *instance) (any, error) {
	allowed, barred, disks := []string{}, object{}, []object{}
	for _, n := range c.nodes {
		if missing := c.missingStorages(v, n); n != c.node && len(missing) > 0 {
			barred[n.Name] = object{"unavailable_storages": missing}
		} else if n != c.node {
			allowed = append(allowed, n.Name)
		}
	}
	for _, l := range c.localVolumes(v) {
		unused := schema.Family(l.key) == "unused"
		disks = append(disks, object{
			"volid": l.file(), "drivename": l.key, "size": l.size(), "cdrom": digit(l.isCDROM()), "shared": 0,
			"is_attached": digit(!unused), "is_unused": digit(unused), "is_cloudinit": digit(l.isCloudInit()),
			"is_tpmstate": digit(l.key == "tpmstate0"), "is_vmstate": 0, "replicate": digit(l.props["replicate"] != "0"),
		})
	}
	answer := object{
		"running": digit(v.running()), "local_disks": disks, "local_resources": v.config.localDevices(),
		"mapped-resources": []string{},
	}
	if !v.running() || c.since(schema.V84) {
		answer["allowed_nodes"], answer["not_allowed_nodes"] = allowed, barred
	}
	if c.since(schema.V92) {
		answer["mapped-resource-info"], answer["has-dbus-vmstate"] = object{}, 1
	}
	return answer, c.checkLock(v)
}

func (c *call) migrateVM() (any, error) {
	target, err := c.migrationTarget()
	v, missing := c.instance()
	if err := cmp.Or(err, c.rootOnly("force", "migration_type", "migration_network"), missing); err != nil {
		return nil, err
	}
	if err := cmp.Or(
		c.checkLock(v),
		refuseIf(v.running() && !c.flag("online"), "can't migrate running VM without --online"),
		c.checkTargetStorages(v, target),
	); err != nil {
		return nil, err
	}
	if c.ha.manages(v.id) {
		return c.askHAToMove(target)
	}
	return c.fork("qmigrate", c.text("vmid"), func(c *call) error { return c.migrate(target) })
}

func (c *call) checkTargetStorages(v *instance, target *node) error {
	for _, d := range slices.DeleteFunc(v.config.drives(), func(d drive) bool { return !d.hasVolume() }) {
		st, err := c.storage(d.storageName())
		if err != nil {
			return err
		}
		if name := c.targetStorage(st.Name); !st.Shared && name != st.Name {
			st, err = c.storage(name)
			if err != nil {
				return err
			}
			err = cmp.Or(c.requireOnVM("VM.Config.Disk"), c.require("/storage/"+name, "Datastore.AllocateSpace"),
				refuseIf(!st.holds("images"), "storage '%s' does not support vm images", name))
		}
		if err := cmp.Or(st.usableOn(target), err); err != nil {
			return err
		}
	}
	return nil
}

// migrate holds the lock in the configuration, and gives the reasons for a refusal in its log alone.
func (c *call) migrate(target *node) error {
	var v *instance
	if err := c.withInstance(func(found *instance) error {
		v = found
		err := cmp.Or(
			c.checkLock(v),
			refuseIf(len(v.config.localDevices()) > 0 && (v.running() || !c.flag("force")),
				"can't migrate VM which uses local devices: %s", strings.Join(v.config.localDevices(), ", ")),
		)
		if err == nil {
			v.config["lock"] = "migrate"
		}
		return err
	}); err != nil {
		return err
	}
	defer delete(v.config, "lock")
	c.logf("starting migration of VM %d to node '%s' (%s)", v.id, target.Name, target.ip)
	err := cmp.Or(refuseIf(target.Down, "Can't connect to destination address using public key"), c.checkLocalVolumes(v))
	if err == nil {
		err = c.work(c.timing.Migrate)
	}
	if err == nil {
		err = c.carryVolumes(v, target)
	}
	if err != nil {
		c.logf("ERROR: migration aborted: %v", err)
		return refuse("migration aborted")
	}
	v.node = target
	c.logf("migration finished successfully")
	return nil
}

func (c *call) checkLocalVolumes(v *instance) error {
	var err error
	for _, l := range c.localVolumes(v) {
		attached := schema.Family(l.key) != "unused" && !l.isCloudInit() && l.key != "tpmstate0"
		var reason string
		switch vol := l.volume; {
		case l.isMedium():
			reason = "local cdrom image"
		case vol == nil:
			reason = "unable to determine size for volume '" + l.file() + "'"
		case vol.owner != v.id:
			reason = "owned by other VM"
		case len(vol.snapshots) > 0 && v.running():
			reason = "online storage migration not possible if non-replicated snapshot exists"
		case len(vol.snapshots) > 0 && l.storage.Type != "zfspool" && vol.format != "qcow2":
			reason = "non-migratable snapshot exists"
		case vol.hasClones():
			reason = "referenced by linked clone(s)"
		case v.running() && attached && !c.flag("with-local-disks"):
			reason = "can't live migrate attached local disks without with-local-disks option"
		case vol.base != nil:
			err = cmp.Or(err, refuse("can't migrate '%s' as it's a clone of '%s'", l.file(), vol.base.name))
		}
		if reason != "" {
			c.logf("can't migrate local disk '%s': %s", l.file(), reason)
			err = refuse("can't migrate VM - check log")
		}
	}
	return within("Problem found while scanning volumes - ", err)
}
