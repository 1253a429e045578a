package bpg

import (
	"fmt"
	"strconv"

	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/vmkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/config"
)

const nics = "network_device"

func deviceSections() []*section {
	return []*section{
		nicSection(), hostPCISection(), numaSection(), vgaSection(), sevSection(),
		byPosition("serial_device", "serial", "A serial port.",
			text("device", "`socket`, or the path of a device of the node.").SetsField("").Default("socket")),
		byPosition("usb", "usb", "A USB device of the node, by `host` or `mapping`.",
			orElse(text("host", "Vendor and product, such as `046d:c52b`; bus and port, such as `1-2`; or `spice`."), "").SetsField("host"),
			mappingArg(), option("usb3", "usb3", "Attach it as USB 3.", false)),
		byPosition("virtiofs", "virtiofs", "A directory of the node.",
			text("mapping", "The name of a directory mapping.").SetsField("dirid").Required(),
			text("cache", "`auto`, `always`, `metadata` or `never`.").SetsField("cache").WrittenAs(binding.Omitting("auto")).
				OneOf("auto", "always", "metadata", "never").Default("auto"),
			option("direct_io", "direct-io", "Honour O_DIRECT.", false),
			option("expose_acl", "expose-acl", "Show POSIX ACLs.", false),
			option("expose_xattr", "expose-xattr", "Show extended attributes.", false)),
		byPosition("rng", "rng", "A random number generator.",
			text("source", "The device of the node that feeds it.").SetsField("source").Required(),
			number("max_bytes", "Bytes in each period; 0 is no limit.").SetsField("max_bytes").AbsentIsDefault().Default("1024"),
			number("period", "The period, in milliseconds.").SetsField("period").WrittenAs(binding.Positive).AbsentIsDefault().
				Default("1000")),
		switchable(byPosition("audio_device", "audio", "A sound card.",
			text("device", "`intel-hda`, `ich9-intel-hda` or `AC97`.").SetsField("device").Default("intel-hda"),
			text("driver", "`spice` or `none`.").SetsField("driver").AbsentIsDefault().Default("spice")), true),
		switchable(&section{Name: "watchdog", Description: "A watchdog.", Max: 1, IsHardware: true, Key: "watchdog", Args: []*arg{
			text("model", "`i6300esb` or `ib700`.").SetsField("model").OneOf("i6300esb", "ib700").Default("i6300esb"),
			text("action", "What it does when the guest stops answering, such as `reset`.").SetsField("action").Default("none"),
		}}, false),
	}
}

// option is a boolean field of a block's key.
func option(name, field, description string, fallback bool) *arg {
	return flag(name, description).SetsField(field).AsSwitch().Default(strconv.FormatBool(fallback))
}

// amount is a numeric field of which 0 means "not set".
func amount(kind func(name, description string) *arg, name, field, description string) *arg {
	return kind(name, description).SetsField(field).WrittenAs(unlessZero).Default("0")
}

// byPosition describes blocks whose key is a stem and their position.
func byPosition(name, stem, description string, args ...*arg) *section {
	return &section{
		Name: name, Description: description, Max: len(config.VM.Slots(stem)), IsHardware: true, KeyLike: stem + "0", Args: args,
		Locate: func(d *binding.Device) { d.Key = stem + strconv.Itoa(d.Index) },
	}
}

// byDevice describes blocks whose argument device is their key.
func byDevice(name, stem, description string, args ...*arg) *section {
	s := byPosition(name, stem, description)
	advice := fmt.Sprintf("write %s0 to %[1]s%d", stem, s.Max-1)
	s.Args = append([]*arg{text("device", "The slot, such as `"+stem+"0`.").Required().Matching(stem+`(\d|1[0-5])`, advice)}, args...)
	s.Locate = func(d *binding.Device) { d.Key, d.IsUndecided = d.Values.Text("device"), d.Values.IsUnknown("device") }
	return s
}

// switchedOff marks the key of a block with enabled = false, which describes no device.
const switchedOff = "off:"

// switchable adds the argument enabled.
func switchable(s *section, fallback bool) *section {
	locate := s.Locate
	s.Args = append(s.Args, flag("enabled", "Whether the VM has this device.").Default(strconv.FormatBool(fallback)))
	s.Locate = func(d *binding.Device) {
		if locate != nil {
			locate(d)
		}
		d.IsUndecided = d.Values.IsUnknown("enabled")
		if isOn := d.Values.Bool("enabled") || fallback && !d.Values.Has("enabled"); !isOn {
			d.Key = binding.Extra(switchedOff + d.Key).Name()
		}
	}
	return s
}

func nicSection() *section {
	s := switchable(byPosition(nics, "net",
		"A network interface. With none of these blocks the VM keeps the NICs that it has; `network_device = []` removes them.",
		vmkit.NICModel("model", "The model, such as `virtio` or `e1000`.").Default("virtio"),
		text("bridge", "The bridge or VNet.").SetsField("bridge").Default("vmbr0"),
		text("mac_address", "The MAC address. Unset keeps what the NIC has.").SetsField("macaddr").KeptIfUnset().
			WrittenAs(binding.Codec{Write: binding.Caseless.Write, Parse: binding.Same}).ClaimsNothingIf(binding.IsEmpty).
			Matching(`(?i)[0-9a-f][02468ace](:[0-9a-f]{2}){5}`, "write a unicast address, such as 02:00:00:00:00:01"),
		amount(number, "vlan_id", "tag", "The VLAN; 0 is none.").Between(0, 4094),
		orElse(text("trunks", "VLANs that pass, such as `10;20`."), "").SetsField("trunks"),
		option("firewall", "firewall", "Apply Proxmox's firewall.", false),
		option("disconnected", "link_down", "Unplug the cable.", false),
		amount(number, "mtu", "mtu", "The MTU of a virtio NIC; 1 takes the bridge's.").Between(0, 65520),
		amount(number, "queues", "queues", "Packet queues.").Between(0, 64),
		amount(fraction, "rate_limit", "rate", "A limit in MB a second."),
	), true)
	s.Nesting = tfresource.AsAttribute
	return s
}

func mappingArg() *arg {
	return orElse(text("mapping", "The name of a resource mapping."), "").SetsField("mapping")
}

func hostPCISection() *section {
	return byDevice("hostpci", "hostpci", "A PCI device of the node, by `id` or `mapping`.",
		orElse(text("id", "The device's address on the node, such as `0000:01:00.0`. Only root@pam may set it."), "").SetsField("host"),
		mappingArg(),
		orElse(text("mdev", "The type of a mediated device."), "").SetsField("mdev"),
		orElse(text("rom_file", "A ROM under `/usr/share/kvm/` of the node."), "").SetsField("romfile"),
		option("pcie", "pcie", "Attach it as PCI Express, which needs the q35 machine.", false),
		option("rombar", "rombar", "Show the guest its ROM.", false),
		option("xvga", "x-vga", "Make it the primary display.", false))
}

func numaSection() *section {
	return byDevice("numa", "numa", "A NUMA node of the guest.",
		text("cpus", "Its cores, such as `0-3;8`.").SetsField("cpus").Required(),
		number("memory", "Its memory in MiB.").SetsField("memory").Required(),
		orElse(text("hostnodes", "The host's nodes that it uses."), "").SetsField("hostnodes"),
		text("policy", "`preferred`, `bind` or `interleave`.").SetsField("policy").OneOf("preferred", "bind", "interleave").
			Default("preferred"))
}

func vgaSection() *section {
	return &section{Name: "vga", Description: "The display.", Max: 1, Key: "vga", OutlivesBlock: true, Args: []*arg{
		text("type", "The kind, such as `qxl` or `serial0`.").SetsField("type").AbsentIsDefault().Default("std"),
		number("memory", "Video memory in MiB.").SetsField("memory").WrittenAs(binding.Positive).Default("16"),
		orElse(text("clipboard", "`vnc` shares the clipboard with the console."), "").SetsField("clipboard").OneOf("vnc"),
		flag("enabled", "For no display, write `type = \"none\"`.").DoesNothing().KeptIfUnset(),
	}}
}

func sevSection() *section {
	return &section{Name: "amd_sev", Description: "AMD's encryption of memory.", Max: 1, IsHardware: true, Key: "amd-sev", Args: []*arg{
		text("type", "`std`, `es` or `snp`.").SetsField("type").OneOf("std", "es", "snp").Default("std"),
		option("allow_smt", "allow-smt", "Allow simultaneous multithreading.", true),
		option("kernel_hashes", "kernel-hashes", "Measure the kernel at launch.", false),
		option("no_debug", "no-debug", "Forbid debugging.", false),
		option("no_key_sharing", "no-key-sharing", "Share no key with other guests.", false),
	}}
}
