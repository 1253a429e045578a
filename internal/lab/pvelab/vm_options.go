package pvelab

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

// options returns the VM options among a call's parameters.
func (c *call) options() config {
	options := config{}
	for key := range c.params {
		if _, isOption := schema.VMOptions[key]; isOption {
			options[key] = c.text(key)
		}
	}
	if medium := options["cdrom"]; medium != "" {
		if !strings.Contains(medium, "media=") {
			medium += ",media=cdrom"
		}
		options["ide2"] = medium
	}
	delete(options, "cdrom")
	return options
}

// normalise rewrites what Proxmox does not store as it was sent, drives aside.
func (o config) normalise() error {
	for _, key := range o.family("net") {
		nic := o.props(key)
		nic["macaddr"] = cmp.Or(nic["macaddr"], newMAC())
		o[key] = schema.Print(key, nic)
	}
	for key, value := range o {
		if key == "description" {
			continue
		}
		stored, err := asStored(schema.VMOptions[key], value)
		if err != nil {
			return within("unable to parse value of '"+key+"' - ", err)
		}
		o[key] = stored
	}
	if o["vmgenid"] == "1" {
		o["vmgenid"] = newUUID()
	}
	if atoi(o["cpuunits"]) > maxCPUUnits {
		o["cpuunits"] = strconv.Itoa(maxCPUUnits)
	}
	return checkSSHKeys(o.sshKeys())
}

var (
	storedNumbers = map[string]*regexp.Regexp{"integer": regexp.MustCompile(`^\d+$`), "number": regexp.MustCompile(`^\d+(\.\d+)?$`)}
	quotedText    = regexp.MustCompile(`^"(.*)"$`)
)

// asStored applies the rules of the configuration file, which are narrower than the API's.
func asStored(option schema.Field, value string) (string, error) {
	switch form := storedNumbers[option.Type]; {
	case strings.ContainsAny(value, "\r\n"):
		return "", refuse("property contains a line feed")
	case form != nil && !form.MatchString(value):
		return "", refuse("type check ('%s') failed - got '%s'", option.Type, value)
	case option.Type == "integer":
		value = cmp.Or(strings.TrimLeft(value, "0"), "0")
	case option.Format == "":
		value = quotedText.ReplaceAllString(value, "$1")
	}
	// The file keeps no space around a value, and one space of an empty one.
	return cmp.Or(strings.TrimSpace(value), " "), nil
}

func (o config) sshKeys() []string { return keyLines(unescape(o["sshkeys"])) }

// pinnedMachine is the machine option that a Windows guest gets for an unversioned one.
func (s *Server) pinnedMachine(o config) string {
	machine := o.props("machine")
	if kind, unversioned := map[string]string{"": "i440fx", "pc": "i440fx", "q35": "q35"}[machine["type"]]; unversioned && o.isWindows() {
		machine["type"] = "pc-" + kind + "-" + s.release.qemu[:strings.LastIndex(s.release.qemu, ".")]
	}
	return schema.Print("machine", machine)
}

var vncClipboardTypes = regexp.MustCompile(`^($|std|cirrus|vmware|virtio|qxl)`)

// checkHardware refuses combinations within an option.
func (o config) checkHardware() error {
	machine, vga := o.props("machine"), o.props("vga")
	return cmp.Or(
		refuseIf(machine["viommu"] == "intel" && !strings.Contains(machine["type"], "q35"),
			"to use Intel vIOMMU please set the machine type to q35"),
		refuseIf(machine["viommu"] == "intel" && !slices.Contains([]string{"", "39", "48"}, machine["aw-bits"]),
			"Intel vIOMMU supports only 39 or 48 bits as address width"),
		refuseIf(machine["aw-bits"] != "" && machine["viommu"] == "", "cannot set aw-bits if no vIOMMU is configured"),
		refuseIf(vga["clipboard"] == "vnc" && !vncClipboardTypes.MatchString(vga["type"]),
			"vga type %s is not compatible with VNC clipboard", vga["type"]),
	)
}

// optionClasses gives the privileges, any of which sets an option or a family of them.
// Those with none are checked by their value. Those not listed are root's.
var optionClasses = []struct{ options, privileges string }{
	{"cores cpu cpulimit cpuunits numa smp sockets vcpus", "VM.Config.CPU"},
	{"allow-ksm balloon memory shares", "VM.Config.Memory"},
	{"acpi audio hotplug kvm machine rng scsihw smbios tablet vga watchdog", "VM.Config.HWType"},
	{"agent autostart bios description keyboard localtime migrate_downtime migrate_speed name onboot ostype " +
		"protection reboot startdate startup tdf template", "VM.Config.Options"},
	{"freeze", "VM.PowerMgmt"},
	{"boot bootdisk vmstatestorage", "VM.Config.Disk"},
	{"net", "VM.Config.Network"},
	{"cicustom cipassword citype ciupgrade ciuser ipconfig nameserver searchdomain sshkeys", "VM.Config.Cloudinit VM.Config.Network"},
	{"efidisk hostpci ide sata scsi serial tags tpmstate unused usb virtio virtiofs", ""},
}

func (c *call) checkOptionPrivileges(keys []string) error {
	for _, key := range keys {
		if err := c.checkOptionPrivilege(key); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) checkOptionPrivilege(key string) error {
	for _, class := range optionClasses {
		switch {
		case !slices.Contains(strings.Fields(class.options), schema.Family(key)):
		case class.privileges == "":
			return nil
		case key == "startup":
			return cmp.Or(c.requireOnVM(class.privileges), c.require("/", "Sys.Modify"))
		default:
			return c.requireOnVM(strings.Fields(class.privileges)...)
		}
	}
	return refuseIf(!c.isRoot(), "only root can set '%s' config", key)
}

// checkValuePrivileges covers the options whose privileges depend on what they name.
// The verb is the one in the refusal of a real serial port.
func (c *call) checkValuePrivileges(verb, key, value string) error {
	if c.isRoot() || value == "" {
		return nil
	}
	props := schema.Parse(key, value)
	hardware := c.requireOnVM("VM.Config.HWType")
	switch schema.Family(key) {
	case "serial":
		return cmp.Or(refuseIf(value != "socket", "only root can %s '%s' config for real devices", verb, key), hardware)
	case "usb":
		if strings.EqualFold(props["host"], "spice") {
			return hardware
		}
		return cmp.Or(
			hardware,
			refuseIf(props["host"] != "", "only root can set '%s' config for real devices", key),
			c.checkMapping("usb", props["mapping"]),
		)
	case "hostpci":
		err := cmp.Or(
			refuseIf(props["host"] != "", "only root can set '%s' config for non-mapped devices", key),
			c.checkMapping("pci", props["mapping"]),
			hardware,
		)
		if err == nil && props["romfile"] != "" && c.since(schema.V84) {
			return badParameter(key, "only root@pam can set 'romfile' option")
		}
		return err
	case "virtiofs":
		return cmp.Or(c.requireOnVM("VM.Config.Disk"), c.checkMapping("dir", props["dirid"]))
	case "rng":
		if props["source"] == "/dev/hwrng" {
			return c.require("/mapping/hwrng", "Mapping.Use")
		}
	case "net":
		return c.checkBridgeAccess(props)
	}
	return nil
}

func (c *call) checkMapping(kind, name string) error {
	return cmp.Or(refuseIf(name == "", "either 'host' or 'mapping' must be set."), c.require("/mapping/"+kind+"/"+name, "Mapping.Use"))
}

// checkValues applies checkValuePrivileges to the options of some families.
func (c *call) checkValues(options config, families ...string) error {
	var err error
	for _, family := range families {
		for _, key := range options.family(family) {
			err = cmp.Or(err, c.checkValuePrivileges("set", key, options[key]))
		}
	}
	return err
}

func (c *call) checkDrivePrivileges(d drive) error {
	switch {
	case d.isCloudInit():
		return cmp.Or(c.requireOnVM("VM.Config.Cloudinit"), c.requireOnVM("VM.Config.CDROM"))
	case d.isCDROM():
		return c.requireOnVM("VM.Config.CDROM")
	}
	return c.requireOnVM("VM.Config.Disk")
}

func (c *call) checkHookScript(options config) error {
	if !options.has("hookscript") {
		return nil
	}
	if err := c.checkScript(options["hookscript"]); err != nil {
		return badParameter("hookscript", "%v\n", err)
	}
	return nil
}
