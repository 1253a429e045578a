package pvelab

import (
	"cmp"
	"slices"
	"time"
)

func (c *call) runsHere() bool {
	v, err := c.instance()
	return err == nil && v.running()
}

func (c *call) checkContainerRuns() error {
	return refuseIf(!c.runsHere(), "CT %d not running", c.vmid())
}

// checkPowerLock lets a container start and stop while an administrator has it mounted.
func (c *call) checkPowerLock(v *instance) error {
	if v.config["lock"] == "mounted" {
		return nil
	}
	return c.checkLock(v)
}

func (c *call) startContainer() (any, error) {
	if err := cmp.Or(c.rootOnly("skiplock"), refuseIf(c.runsHere(), "CT %d already running", c.vmid())); err != nil {
		return nil, err
	}
	if c.ha.manages(c.vmid()) {
		return c.askHAToStart()
	}
	return c.forkOnInstance("vzstart", (*call).checkAndBoot)
}

func (c *call) checkAndBoot(v *instance) error {
	quotas := slices.ContainsFunc(v.config.drives(), func(d drive) bool { return d.props["quota"] == "1" })
	if err := cmp.Or(
		refuseIf(v.isTemplate(), "you can't start a CT if it's a template"),
		c.checkPowerLock(v),
		refuseIf(quotas && v.unprivileged(), "Quotas are not supported by unprivileged containers."),
	); err != nil {
		return err
	}
	return c.boot(v)
}

// boot leaves a running container alone, as systemd does its unit.
func (c *call) boot(v *instance) error {
	if v.running() {
		return nil
	}
	c.applyAllPending(v)
	if err := cmp.Or(c.checkRunnable(v), c.checkVolumesExist(v.config)); err != nil {
		return err
	}
	if err := c.work(c.timing.Start); err != nil {
		return err
	}
	if err := c.checkBootable(v); err != nil {
		c.logf("%v", err)
		return refuse("startup for container '%d' failed", v.id)
	}
	c.writeHostname(v)
	v.process = &process{pid: c.newPID(), started: time.Now(), state: "running", cards: v.config.bootCards()}
	v.starts++
	return nil
}

// checkBootable finds what only LXC notices.
func (c *call) checkBootable(v *instance) error {
	var err error
	for _, d := range v.config.drives() {
		err = cmp.Or(err, c.checkMountable(d))
	}
	if root := c.fileSystemOf(v.config.drive("rootfs")); root != nil {
		err = cmp.Or(err, refuseIf(root.origin.template == "", `No such file or directory - Failed to exec "/sbin/init"`))
	}
	named := map[string]bool{}
	for _, key := range v.config.family("net") {
		nic := v.config.veth(key)
		taken := refuseIf(named[nic["name"]], `File exists - Failed to rename network device to "%s"`, nic["name"])
		err, named[nic["name"]] = cmp.Or(err, c.checkVLAN(nic), taken), true
	}
	return err
}

// halt ends a container, which always obeys, and applies what was pending.
func (c *call) halt(v *instance) error {
	if !v.running() {
		return nil
	}
	if err := c.work(c.timing.OtherTasks); err != nil {
		return err
	}
	err := c.powerOff(v)
	c.applyAllPending(v)
	return err
}

func (c *call) stopContainer() (any, error) {
	if err := cmp.Or(c.rootOnly("skiplock"), c.checkContainerRuns()); err != nil {
		return nil, err
	}
	if c.ha.manages(c.vmid()) {
		return c.askHAToKill()
	}
	return c.fork("vzstop", c.text("vmid"), func(c *call) error {
		c.overruleShutdowns()
		return c.withInstance(func(v *instance) error {
			if err := c.checkPowerLock(v); err != nil {
				return err
			}
			return c.halt(v)
		})
	})
}

func (c *call) shutdownContainer() (any, error) {
	if err := c.checkContainerRuns(); err != nil {
		return nil, err
	}
	if c.ha.manages(c.vmid()) {
		return c.askHAToStop(time.Duration(c.numberOr("timeout", 60)) * time.Second)
	}
	return c.forkOnInstance("vzshutdown", func(c *call, v *instance) error {
		if err := c.checkLock(v); err != nil {
			return err
		}
		return c.halt(v)
	})
}

// rebootContainer's task covers the start too, unlike a VM's, and never asks the HA manager.
func (c *call) rebootContainer() (any, error) {
	if !c.runsHere() {
		return nil, refuse("VM %d not running", c.vmid())
	}
	return c.forkOnInstance("vzreboot", func(c *call, v *instance) error {
		if !v.running() {
			return nil
		}
		if err := c.halt(v); err != nil {
			return err
		}
		if err := c.checkLock(v); err != nil {
			c.logf("%v", err)
			return refuse("startup for container '%d' failed", v.id)
		}
		return c.boot(v)
	})
}
