package pvelab

import (
	"cmp"
	"fmt"
	"regexp"
	"time"

	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/pvelab/schema"
)

func powerEndpoints() []*endpoint {
	const status = vmRoot + "/status/"
	var (
		power   = onVM("VM.PowerMgmt")
		timeout = schema.Object{"timeout": schema.Integer.Min(0)}
	)
	return []*endpoint{
		api("GET"+status+"current", onVM("VM.Audit"), ofInstance((*call).currentStatus)).inWorker(),
		api("POST"+status+"start", power, (*call).startVM, skipLock, timeout, migrationParams, schema.Object{
			"force-cpu": schema.String, "machine": schema.VMOptions["machine"],
			"migratedfrom": nodeField, "stateuri": schema.String.Length(128),
		}).lacking("nets-host-mtu"),
		api("POST"+status+"stop", power, (*call).stopVM, skipLock, timeout,
			schema.Each(schema.Boolean, "keepActive overrule-shutdown"), schema.Object{"migratedfrom": nodeField}),
		api("POST"+status+"shutdown", power, (*call).shutdownVM, skipLock, timeout, schema.Each(schema.Boolean, "forceStop keepActive")),
		api("POST"+status+"reboot", power, whileRunning((*call).rebootVM), timeout),
		api("POST"+status+"reset", power, whileRunning((*call).resetVM), skipLock),
		api("POST"+status+"suspend", power, whileRunning((*call).suspendVM), skipLock,
			schema.Object{"statestorage": storageField.Needs("todisk"), "todisk": schema.Boolean}),
		api("POST"+status+"resume", power, (*call).resumeVM, skipLock, schema.Object{"nocheck": schema.Boolean}),
	}
}

func whileRunning(handle func(*call, *instance) (any, error)) handler {
	return func(c *call) (any, error) {
		v, err := c.presentVM()
		if err := cmp.Or(c.rootOnly("skiplock", "nocheck"), err); err != nil {
			return nil, err
		}
		if !v.running() {
			return nil, refuse("VM %d not running", v.id)
		}
		return handle(c, v)
	}
}

func (c *call) startVM() (any, error) {
	err := c.rootOnly("skiplock", "stateuri", "migratedfrom", "migration_type", "migration_network", "targetstorage", "force-cpu")
	if err != nil {
		return nil, err
	}
	if c.ha.manages(c.vmid()) {
		return c.askHAToStart()
	}
	return c.forkOnInstance("qmstart", (*call).start)
}

// forkToStop runs a task that ends a guest and applies what was pending. A VM that is off is left alone.
func (c *call) forkToStop(kind string, before func(*call), stop func(*call, *instance) error) (any, error) {
	return c.fork(kind, c.text("vmid"), func(c *call) error {
		if _, err := c.presentVM(); err != nil {
			return err
		}
		if before != nil {
			before(c)
		}
		return c.withInstance(func(v *instance) error {
			if !v.running() {
				return nil
			}
			if err := c.checkLock(v); err != nil {
				return err
			}
			if err := stop(c, v); err != nil {
				return err
			}
			_, err := c.applyPending(v)
			return err
		})
	})
}

func (c *call) stopVM() (any, error) {
	if err := c.rootOnly("skiplock", "keepActive", "migratedfrom"); err != nil {
		return nil, err
	}
	if c.ha.manages(c.vmid()) {
		return c.askHAToKill()
	}
	return c.forkToStop("qmstop", (*call).overruleShutdowns, func(c *call, v *instance) error {
		if err := c.work(c.timing.OtherTasks); err != nil {
			return err
		}
		return c.powerOff(v)
	})
}

var shutdownDelay = regexp.MustCompile(`down=(\d+)`)

func (c *call) shutdownLimit(v *instance) time.Duration {
	seconds := 60
	if m := shutdownDelay.FindStringSubmatch(v.config["startup"]); m != nil {
		seconds = cmp.Or(atoi(m[1]), seconds)
	}
	return time.Duration(c.numberOr("timeout", seconds)) * time.Second
}

func (v *instance) paused() bool { return v.running() && v.process.state != "running" }

func (c *call) shutdownVM() (any, error) {
	v, missing := c.instance()
	paused := missing == nil && v.paused()
	if err := cmp.Or(
		c.rootOnly("skiplock", "keepActive"),
		refuseIf(paused && !c.flag("forceStop"), "VM is paused - cannot shutdown"),
	); err != nil {
		return nil, err
	}
	if c.ha.manages(c.vmid()) {
		return c.askHAToStop(time.Duration(c.numberOr("timeout", 60)) * time.Second)
	}
	return c.forkToStop("qmshutdown", nil, func(c *call, v *instance) error {
		if paused {
			return c.powerOff(v)
		}
		return c.shutDown(v, c.shutdownLimit(v), c.flag("forceStop"))
	})
}

// rebootVM's task covers the shutdown alone.
func (c *call) rebootVM(v *instance) (any, error) {
	if v.paused() {
		return nil, refuse("VM is paused - cannot shutdown")
	}
	return c.forkToStop("qmreboot", nil, func(c *call, v *instance) error {
		p := v.process
		p.reboot = true
		err := c.shutDown(v, c.shutdownLimit(v), false)
		if err != nil {
			p.reboot = false
		}
		return err
	})
}

// forkOnGuest runs a task that acts on the guest, and leaves it in a state.
func (c *call) forkOnGuest(kind, state string, act func(guest.Guest) error) (any, error) {
	return c.forkOnInstance(kind, func(c *call, v *instance) error {
		p := v.process
		if err := c.checkLock(v); err != nil {
			return err
		}
		if err := c.withGuest(v, act); err != nil {
			return err
		}
		p.state = cmp.Or(state, p.state)
		return nil
	})
}

func (c *call) resetVM(*instance) (any, error) {
	return c.forkOnGuest("qmreset", "", guest.Guest.Reset)
}

func (c *call) resumeVM() (any, error) {
	if v, err := c.instance(); err == nil && v.hibernated != nil {
		return c.forkOnInstance("qmresume", (*call).start)
	}
	return whileRunning(func(c *call, _ *instance) (any, error) {
		return c.forkOnGuest("qmresume", "running", guest.Guest.Resume)
	})(c)
}

func (c *call) suspendVM(v *instance) (any, error) {
	if c.flag("todisk") {
		return c.hibernate(v)
	}
	return c.forkOnGuest("qmpause", "paused", guest.Guest.Pause)
}

// usage is the part of a VM's status that the statistics loop reports too.
func (s *Server) usage(v *instance) object {
	o := object{
		"name": cmp.Or(v.config["name"], fmt.Sprint("VM ", v.id)), "status": "stopped", "uptime": 0,
		"cpu": 0, "disk": 0, "mem": 0, "netin": 0, "netout": 0, "maxmem": v.config.memoryMiB() << 20, "maxdisk": 0,
	}
	if s.since(schema.V92) {
		o["memhost"] = 0
	}
	for _, key := range v.config.bootOrder() {
		if d := v.config.drive(key); schema.IsDrive(key) && !d.isCDROM() && v.config.has(key) {
			o["maxdisk"] = d.size()
			break
		}
	}
	if len(v.config.bootOrder()) == 0 && v.config.has("bootdisk") {
		o["maxdisk"] = v.config.drive(v.config["bootdisk"]).size()
	}
	if v.running() {
		o["status"], o["uptime"] = "running", int(time.Since(v.process.started).Seconds())
	}
	return o
}

func (s *Server) status(v *instance, full bool) object {
	o := s.usage(v)
	o["vmid"], o["cpus"] = v.id, cmp.Or(atoi(v.config["vcpus"]), v.config.cpus())
	setIf(o, "template", digit(v.isTemplate()))
	setIf(o, "serial", digit(len(v.config.family("serial")) > 0))
	setIf(o, "lock", v.config["lock"])
	setIf(o, "tags", v.config["tags"])
	if full {
		o["qmpstatus"] = "stopped"
	}
	if !v.running() {
		return o
	}
	o["pid"] = v.process.pid
	s.addPressure(o, 0)
	if full {
		o["qmpstatus"] = v.process.state
		nics := object{}
		for _, key := range v.config.family("net") {
			nics[fmt.Sprintf("tap%di%d", v.id, schema.Index(key))] = object{"netin": 0, "netout": 0}
			o["nics"] = nics
		}
	}
	return o
}

func (c *call) currentStatus(v *instance) (any, error) {
	o := c.status(v, true)
	o["ha"] = c.haStatusOf(v)
	setIf(o, "agent", digit(v.config.agentEnabled()))
	if v.config.has("vga") {
		o["clipboard"] = nil
		setIf(o, "clipboard", v.config.props("vga")["clipboard"])
	}
	return o, nil
}

func (c *call) listVMs() (any, error) {
	return c.listGuests(func(v *instance) object { return c.status(v, c.flag("full")) }), nil
}
