package pvelab

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"firstboot/internal/lab/pvelab/schema"
)

// briefLockLimit is how long create and clone wait for a lock file.
func (c *call) briefLockLimit() time.Duration { return min(time.Second, c.lockLimit()) }

func (c *call) createVM() (any, error) {
	id, options := c.vmid(), c.options()
	if err := c.checkCreate(options); err != nil {
		return nil, err
	}
	if c.has("archive") {
		return c.restoreVM(options)
	}
	failure := fmt.Sprintf("unable to create VM %d - ", id)
	v, err := c.reserveID(id)
	if err != nil {
		return nil, within(failure, err)
	}
	// The id is taken before the task starts.
	return c.forkOrUndo("qmcreate", func() { delete(c.instances, id) }, func(c *call) error {
		if err := c.withLockFile(id, exclusive, c.briefLockLimit(), func() error {
			if err := c.work(c.timing.Create); err != nil {
				return within(failure, err)
			}
			return within(failure, c.furnish(v, options))
		}); err != nil {
			return err
		}
		c.finishCreate(v)
		return nil
	})
}

func (c *call) finishCreate(v *instance) {
	c.joinPool(v.id)
	if c.flag("ha-managed") {
		c.manageWithHA(v, c.flag("start"))
	}
	if c.flag("start") {
		c.logf("Execute autostart")
		c.startSeparately(v)
	}
}

func (c *call) checkCreate(options config) error {
	var extras error
	if c.has("storage") {
		extras = c.require("/storage/"+c.text("storage"), "Datastore.AllocateSpace")
	}
	if c.flag("ha-managed") {
		extras = cmp.Or(extras, c.require("/", "Sys.Console"))
	}
	if c.flag("start") {
		extras = cmp.Or(extras, c.requireOnVM("VM.PowerMgmt"))
	}
	if c.requireOnVM("VM.Allocate") != nil {
		extras = cmp.Or(extras, forbidden(""))
	}
	return cmp.Or(
		options.normalise(),
		c.checkPoolExists(),
		extras,
		c.checkStorageAccess(options),
		c.checkOptionPrivileges(sortedKeys(options)),
		c.checkValues(options, "serial", "usb", "hostpci", "rng", "virtiofs", "net"),
		c.normaliseDrives(options),
	)
}

// furnish makes a new VM's disks, and then writes its whole configuration at once.
func (c *call) furnish(v *instance, options config) (err error) {
	var made []*volume
	defer func() {
		if err != nil {
			discardAll(made)
		}
	}()
	draft := &instance{id: v.id, config: config{"template": options["template"]}}
	for _, asked := range options.drives() {
		d, vol, err := c.realise(draft, asked)
		if err != nil {
			return err
		}
		if vol != nil {
			made = append(made, vol)
		}
		draft.config[d.key], options[d.key] = d.String(), d.String()
	}
	if options.has("tags") && c.since(schema.V92) {
		// This check knows nothing of the pool that the VM is to join.
		if err := c.require(vmPath(v.id), "VM.Config.Options"); err != nil {
			return err
		}
		options["tags"] = uniqueTags(options["tags"])
	}
	if err := options.checkHardware(); err != nil {
		return err
	}
	if machine := c.pinnedMachine(options); machine != "" {
		options["machine"] = machine
	}
	if cmp.Or(options["boot"], " ") == " " {
		options["boot"] = printBootOrder(options.defaultBootOrder())
	}
	options["meta"] = fmt.Sprintf("creation-qemu=%s,ctime=%d", c.release.qemu, time.Now().Unix())
	options["smbios1"] = cmp.Or(options["smbios1"], "uuid="+newUUID())
	options["vmgenid"] = cmp.Or(options["vmgenid"], newUUID())
	v.config = options
	v.tidy()
	return nil
}

func (c *call) destroyVM(v *instance) (any, error) {
	if err := cmp.Or(c.rootOnly("skiplock"), c.checkDestroy(v)); err != nil {
		return nil, err
	}
	return c.forkOnInstance("qmdestroy", func(c *call, v *instance) error {
		locked := c.checkLock(v)
		if v.hibernated != nil {
			locked = nil
		}
		if err := cmp.Or(c.checkDestroy(v), locked, c.checkNoClones(v)); err != nil {
			return err
		}
		if err := c.work(c.timing.Destroy); err != nil {
			return err
		}
		if err := c.dropHibernated(v); err != nil {
			return err
		}
		c.freeVolumesOf(v)
		c.forget(v)
		return nil
	})
}

func (c *call) checkDestroy(v *instance) error {
	return cmp.Or(
		v.checkProtection("can't remove VM %d", v.id),
		c.checkHAAllowsRemoval(v),
		refuseIf(v.running(), "VM %d is running - destroy failed", v.id),
	)
}

func (c *call) checkNoClones(v *instance) error {
	for _, d := range v.config.drivesAndUnused() {
		if vol, err := c.existing(d.file()); err == nil && v.isTemplate() && !d.isCDROM() && vol.hasClones() {
			return refuse("base volume '%s' is still in use by linked cloned", d.file())
		}
	}
	return nil
}

func (c *call) freeVolumesOf(v *instance) {
	for _, volid := range c.volumesToDestroy(v) {
		if err := c.free(volid); err != nil {
			c.warnf("Could not remove disk '%s', check manually: %v", volid, err)
		}
	}
}

func (c *call) makeTemplate(v *instance) (any, error) {
	check := func(c *call, v *instance) error {
		return cmp.Or(
			c.checkLock(v),
			refuseIf(len(v.snapshots) > 0, "unable to create template, because VM contains snapshots"),
			refuseIf(v.isTemplate() && !c.has("disk"), "you can't convert a template to a template"),
			refuseIf(v.running(), "you can't convert a VM to template if VM is running"),
		)
	}
	if err := check(c, v); err != nil {
		return nil, err
	}
	return c.forkOnInstance("qmtemplate", func(c *call, v *instance) error {
		if err := check(c, v); err != nil {
			return err
		}
		// The flag comes first, so a template may be seen before it can be cloned.
		v.config["template"] = "1"
		if err := c.work(c.timing.OtherTasks); err != nil {
			return err
		}
		c.makeBases(v, c.text("disk"))
		return nil
	})
}

func (c *call) snapshotVM(v *instance) (any, error) {
	name := c.text("snapname")
	if name == "current" || strings.EqualFold(name, "pending") {
		return nil, refuse("unable to use snapshot name '%s' (reserved name)", strings.ToLower(name))
	}
	if c.flag("vmstate") && v.running() {
		return nil, notModelled("snapshots of memory")
	}
	return c.forkOnInstance("qmsnapshot", (*call).takeSnapshot)
}
