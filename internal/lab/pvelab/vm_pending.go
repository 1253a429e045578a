package pvelab

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/pvelab/schema"
)

// applyPending applies the pending changes of a VM that is off. Those that fail stay pending.
func (c *call) applyPending(v *instance) (schema.Problems, error) {
	defer v.tidy()
	problems := schema.Problems{}
	for _, key := range sortedKeys(v.deletions) {
		if err := c.letGo(v, key); err != nil {
			problems[key] = "unable to apply pending change " + key + " : " + err.Error() + "\n"
			continue
		}
		delete(v.config, key)
		delete(v.deletions, key)
	}
	v.dropIdlePending()
	newDrive := v.pending.cloudInitDrive() != ""
	for _, key := range sortedKeys(v.pending) {
		if schema.IsDrive(key) && v.config.has(key) {
			c.detach(v, v.config.drive(key))
		}
		v.config[key] = v.pending[key]
		delete(v.pending, key)
	}
	if newDrive {
		return problems, c.writeCloudInit(v)
	}
	return problems, nil
}

// letGo deals with the volume of an option that is deleted.
func (c *call) letGo(v *instance, key string) error {
	if !schema.IsDrive(key) || !v.config.has(key) {
		return nil
	}
	if force := v.deletions[key]; !force {
		c.detach(v, v.config.drive(key))
		return nil
	}
	if err := c.requireOnVM("VM.Config.Disk"); err != nil {
		return err
	}
	return c.destroyDisk(v, v.config.drive(key))
}

// appliesAtOnce is true of options that QEMU never sees.
func appliesAtOnce(key string) bool {
	return schema.IsCloudInit(key) || slices.Contains(strings.Fields(
		"description hookscript lock migrate_downtime migrate_speed name onboot protection shares startup tags vmstatestorage"), key)
}

// hotplug applies what it can of the given pending changes to a running VM.
func (c *call) hotplug(v *instance, keys map[string]bool) schema.Problems {
	problems := schema.Problems{}
	features := schema.Hotplug(v.config["hotplug"])
	for _, key := range slices.Concat(sortedKeys(v.deletions), sortedKeys(v.pending)) {
		if !keys[key] && !appliesAtOnce(key) {
			continue
		}
		switch err := c.hotplugOption(v, key, features); {
		case errors.Is(err, errNeedsRestart):
		case err != nil:
			problems[key] = "hotplug problem - " + err.Error() + "\n"
		default:
			v.commit(key)
		}
	}
	if slices.Contains(features, "cloudinit") && len(v.inDrive) > 0 {
		if err := c.writeCloudInit(v); err != nil {
			problems["cloudinit"] = "hotplug problem - " + err.Error() + "\n"
		}
	}
	return problems
}

// commit makes a pending change current, and remembers what the cloud-init drive still holds.
func (v *instance) commit(key string) {
	if schema.IsCloudInit(key) || key == "name" || schema.Family(key) == "net" {
		if !v.inDrive.has(key) {
			v.inDrive[key] = v.config[key]
		}
		if v.inDrive[key] == v.pending[key] {
			delete(v.inDrive, key)
		}
	}
	delete(v.config, key)
	if v.pending.has(key) {
		v.config[key] = v.pending[key]
	}
	delete(v.pending, key)
	delete(v.deletions, key)
}

func (c *call) hotplugOption(v *instance, key string, features []string) error {
	can := func(feature string) bool { return slices.Contains(features, feature) }
	old, next := v.config[key], v.pending[key]
	if schema.IsDrive(key) {
		return c.hotplugDrive(v, key, can("disk"))
	}
	switch schema.Family(key) {
	case "cpulimit", "cpuunits":
		return nil
	case "hotplug":
		return unless(!strings.Contains(old+next, "cpu") && !strings.Contains(old+next, "memory"))
	case "tablet":
		return unless(can("usb"))
	case "usb":
		return unless(can("usb") && slices.Contains([]string{"l26", "win8", "win10", "win11"}, v.config["ostype"]))
	case "vcpus":
		if can("cpu") && atoi(next) > v.config.cpus() {
			return refuse("you can't add more vcpus than maxcpus")
		}
		return unless(can("cpu"))
	case "memory":
		if can("memory") && v.pending.memoryMiB() < staticMemory {
			return refuse("memory can't be lower than %d MB", staticMemory)
		}
		return unless(can("memory"))
	case "balloon":
		return unless((old == "0") == (next == "0"))
	case "agent":
		return unless(old != "" && next != "" && !differ(v.config.props(key), v.pending.props(key), "enabled", "type", "freeze-fs"))
	case "net":
		return c.hotplugNIC(v, key, can("network"))
	}
	return unless(appliesAtOnce(key))
}

// hotplugNIC changes the configuration alone: the guest meets a new card at its next start.
func (c *call) hotplugNIC(v *instance, key string, allowed bool) error {
	old, next := v.config.props(key), v.pending.props(key)
	if differ(old, next, "model", "macaddr", "queues", "mtu") || old["bridge"] == "" || next["bridge"] == "" {
		if !allowed {
			return errNeedsRestart
		}
		if v.config.has(key) && c.strikes(FailHotplug) {
			return errStillBusy(key)
		}
	}
	return cmp.Or(c.checkBridge(next), c.checkVLAN(next))
}

func errStillBusy(key string) error {
	return refuse("error on hot-unplugging device '%s' - still busy in guest?", key)
}

func (c *call) hotplugDrive(v *instance, key string, allowed bool) error {
	old, next := v.config.drive(key), v.pending.drive(key)
	allowed = allowed && old.hotPluggable()
	if !v.pending.has(key) {
		if !allowed {
			return errNeedsRestart
		}
		if err := c.unplug(v, key); err != nil {
			return err
		}
		return c.letGo(v, key)
	}
	if !next.onBus() {
		return errNeedsRestart
	}
	if next.isCloudInit() {
		if err := c.fillCloudInit(v, next); err != nil {
			return err
		}
	}
	switch {
	case !v.config.has(key):
	case old.isCDROM() != next.isCDROM():
		return refuse("unable to change media type")
	case old.isCDROM():
		if old.isCloudInit() && next.file() == "none" {
			defer c.detach(v, old)
		}
		return c.plug(v, next)
	case old.file() == next.file():
		return unless(!differ(old.props, next.props, "aio", "cache", "discard", "iothread", "product", "queues", "ro", "ssd", "vendor"))
	case allowed:
		if err := c.unplug(v, key); err != nil {
			return err
		}
		c.detach(v, old)
	}
	if !allowed {
		return errNeedsRestart
	}
	return c.plug(v, next)
}

// plug gives a running guest a drive, or a new medium in one.
func (c *call) plug(v *instance, d drive) error {
	attached, err := c.guestDrive(v.config, d)
	if err != nil {
		return err
	}
	if v.running() {
		delete(v.process.unplugged, d.key)
	}
	return c.withGuest(v, func(g guest.Guest) error { return g.Attach(attached) })
}

func (c *call) unplug(v *instance, key string) error {
	p := v.process
	if p != nil && p.unplugged[key] {
		return nil
	}
	if order := v.config.bootOrder(); slices.Contains(order, key) || len(order) == 0 && v.config["bootdisk"] == key {
		return refuse("can't unplug bootdisk '%s'", key)
	}
	if c.strikes(FailHotplug) {
		return errStillBusy(key)
	}
	err := c.withGuest(v, func(g guest.Guest) error { return g.Detach(guest.Bus(schema.Family(key)), schema.Index(key)) })
	if err == nil {
		p.unplugged[key] = true
	}
	return err
}
