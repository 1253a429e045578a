package pvelab

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/pvelab/schema"
)

var qemu = &kind{
	noun: "VM", path: "qemu", service: "vm", directory: "qemu-server", content: "images",
	lockFile: "/var/lock/qemu-server/lock-%d.conf", taskPrefix: "qm", migrateTask: "qmigrate", driver: qemuDriver{},
}

// vmMemory is what the cluster remembers of a VM beyond its options.
type vmMemory struct {
	// inDrive has, for options changed since the cloud-init drive was written,
	// the value that the drive holds: "" for none.
	inDrive    config
	hibernated *process // while it is suspended to disk
}

// qemuProcess is the part of a process that only a VM has.
type qemuProcess struct {
	guest guest.Guest
	// unplugged are drives that QEMU no longer has, whatever the configuration says.
	unplugged map[string]bool
	reboot    bool // it is to be started again when it ends
}

type qemuDriver struct{}

func (qemuDriver) typed(key, value string) any {
	switch kind := schema.VMOptions[key].Type; {
	case key == "cipassword":
		return hiddenPassword
	case kind == "integer", kind == "boolean", key == "snaptime":
		return atoi(value)
	}
	return value
}

func (qemuDriver) tidy(v *instance) {
	v.config["description"] = strings.TrimRightFunc(v.config["description"], unicode.IsSpace)
	if v.config["description"] == "" {
		delete(v.config, "description")
	}
	if v.config["sshkeys"] == " " {
		delete(v.config, "sshkeys")
	}
	if v.config.has("smp") && !v.config.has("sockets") {
		v.config["sockets"] = v.config["smp"]
		delete(v.config, "cores")
	}
	delete(v.config, "smp")
	v.pruneUnused()
}

func (qemuDriver) statistics(s *Server, v *instance) object {
	o := s.usage(v)
	o["maxcpu"], o["template"], o["diskread"], o["diskwrite"] = v.config.cpus(), digit(v.isTemplate()), 0, 0
	if v.paused() {
		o["status"] = v.process.state
	}
	return o
}

func (qemuDriver) requestStart(c *call) (any, error) { return c.startVM() }
func (qemuDriver) start(c *call, v *instance) error  { return c.start(v) }

func (qemuDriver) stopForHA(c *call, v *instance, limit time.Duration) error {
	return c.shutDown(v, limit, true)
}

func (qemuDriver) moveForHA(c *call, target *node) error {
	c.params.Set("force", "1")
	c.params.Set("with-local-disks", "1")
	return c.migrate(target)
}

// presentVM is instance for the calls that first ask whether the VM runs, which words its absence differently.
func (c *call) presentVM() (*instance, error) {
	v, err := c.instance()
	return v, refuseIf(err != nil, "unable to find configuration file for VM %d on node '%s'", c.vmid(), c.node.Name)
}

func (o config) cpus() int {
	return cmp.Or(atoi(o["cores"]), 1) * cmp.Or(atoi(o["sockets"]), atoi(o["smp"]), 1)
}

func (o config) agentEnabled() bool { return o.props("agent")["enabled"] == "1" }

func (o config) isWindows() bool { return strings.HasPrefix(o["ostype"], "w") }

func (o config) bootOrder() []string { return schema.SplitList(o.props("boot")["order"]) }

// printBootOrder gives one space for no device, since the file cannot hold an empty value.
func printBootOrder(devices []string) string {
	if len(devices) == 0 {
		return " "
	}
	return "order=" + strings.Join(devices, ";")
}

// defaultBootOrder is the first disk, the first CD-ROM drive and the first network card.
func (o config) defaultBootOrder() []string {
	var order []string
	for _, cdrom := range []bool{false, true} {
		drives := o.drives()
		if i := slices.IndexFunc(drives, func(d drive) bool { return d.isCDROM() == cdrom && d.onBus() }); i >= 0 {
			order = append(order, drives[i].key)
		}
	}
	if nics := o.family("net"); len(nics) > 0 {
		order = append(order, slices.MinFunc(nics, func(a, b string) int { return schema.Index(a) - schema.Index(b) }))
	}
	return order
}

func (o config) bootDevices() []string {
	if order := o.bootOrder(); len(order) > 0 {
		return order
	}
	if disk := o["bootdisk"]; disk != "" {
		return append([]string{disk}, o.defaultBootOrder()...)
	}
	return o.defaultBootOrder()
}

// renewIdentity gives a copy of a VM its own MAC addresses and SMBIOS UUID.
func (o config) renewIdentity() {
	for _, key := range o.family("net") {
		nic := o.props(key)
		nic["macaddr"] = newMAC()
		o[key] = schema.Print(key, nic)
	}
	identity := o.props("smbios1")
	identity["uuid"] = newUUID()
	o["smbios1"] = schema.Print("smbios1", identity)
}
