package telmate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/vmkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
)

// numbered describes blocks whose key is a prefix and their id, or else their position.
func numbered(name, prefix string, count int, description string, args ...*arg) *section {
	id := number("id", "The device's number. Default: the block's position.").Between(0, count-1).
		DefaultFrom(func(d *binding.Device) any { return strings.TrimPrefix(d.Key, prefix) })
	return &section{
		Name: name, Description: description, Max: count, IsHardware: true, KeyLike: prefix + "0", Args: append([]*arg{id}, args...),
		Locate: func(d *binding.Device) {
			d.IsUndecided = d.Values.IsUnknown("id")
			if !d.IsUndecided {
				d.Key = prefix + cmp.Or(d.Values.Text("id"), strconv.Itoa(d.Index))
			}
		},
	}
}

// slotted describes a tree such as usbs { usb0 { port {} } }, where each slot holds one of the contents.
func slotted(name, prefix string, count int, description string, contents ...*section) *section {
	s := &section{Name: name + "s", Max: 1, Description: description}
	for _, content := range contents {
		content.Max, content.IsHardware = 1, true
	}
	for i := range count {
		s.Children = append(s.Children, &section{
			Name: fmt.Sprint(name, i), Max: 1, Description: "One slot, with one of these blocks in it.",
			Children: contents, Key: fmt.Sprint(prefix, i),
		})
	}
	return s
}

func networkSection() *section {
	return numbered("network", "net", len(config.VM.Slots("net")), "A network interface.",
		vmkit.NICModel("model", "The model, such as `virtio` or `e1000`.").Required(),
		bridgeArg("The bridge or VNet; `nat` is QEMU's own NAT. Unset keeps what the NIC has, and is `nat` for a new one.").KeptIfUnset(),
		macArg("macaddr", "The MAC address. Unset keeps what the NIC has; `repeatable` derives one from `vmid`."),
		vlanArg("tag", "The VLAN; 0 or -1 is none. Unset is none, but keeps the NIC's while `bridge` is unset too."),
		flag("firewall", "Apply Proxmox's firewall.").SetsField("firewall").AsSwitch().Default("false"),
		flag("link_down", "Unplug the cable.").SetsField("link_down").AsSwitch().Default("false"),
		number("mtu", "The MTU of a virtio NIC; 1 takes the bridge's.").SetsField("mtu").WrittenAs(binding.Positive).Between(-1, 65520),
		number("queues", "Packet queues.").SetsField("queues").WrittenAs(binding.Positive).Between(-1, 64),
		fraction("rate", "A limit in MB a second.").SetsField("rate").WrittenAs(binding.Positive),
	)
}

func topLevelNIC() *section {
	return flattened("net0", "",
		vmkit.NICModel("nic", "Older way to give `net0` a model.").KeptIfUnset(),
		bridgeArg("Older way to give `net0` a bridge.").KeptIfUnset(),
		macArg("mac", "Older way to give `net0` a MAC address."),
		vlanArg("vlan", "Older way to give `net0` a VLAN."),
	)
}

func bridgeArg(description string) *arg {
	return text("bridge", description).SetsField("bridge").WrittenAs(binding.Omitting("nat"))
}

func vlanArg(name, description string) *arg {
	return number(name, description).SetsField("tag").WrittenAs(binding.Positive).Between(-1, 4094).DefaultFrom(defaultVLAN)
}

// defaultVLAN keeps the VLAN together with the bridge that it belongs to.
func defaultVLAN(d *binding.Device) any {
	switch {
	case d.Given.IsUnknown("bridge"):
		return tfresource.Unknown
	case d.Given.Text("bridge") == "":
		return binding.FromGuest
	}
	return nil
}

const repeatableMAC = "repeatable"

func macArg(name, description string) *arg {
	return text(name, description).SetsField("macaddr").WrittenAs(binding.Caseless).KeptIfUnset().ClaimedBy(claimMAC).
		Matching(repeatableMAC+`|(?i)[0-9a-f][02468ace]([:-][0-9a-f]{2}){5}`, "write a unicast address, such as 02:00:00:00:00:01")
}

func claimMAC(b binding.Bound, mac string) pveapi.Props {
	if mac == repeatableMAC {
		index, _ := strconv.Atoi(strings.TrimPrefix(b.Key(), "net"))
		suffix := b.Root.Int("vmid")<<5 | index
		mac = fmt.Sprintf("00:18:59:%02x:%02x:%02x", byte(suffix>>16), byte(suffix>>8), byte(suffix))
	}
	return pveapi.Props{"macaddr": strings.ToUpper(strings.ReplaceAll(mac, "-", ":"))}
}

func serialSection() *section {
	s := numbered("serial", "serial", len(config.VM.Slots("serial")),
		"A serial port.", text("type", "`socket`, or the path of a device of the node.").SetsField("").Default("socket"))
	s.Nesting = tfresource.AsSet
	// A set has no positions.
	s.Args[0].Required().Description = "The port's number."
	return s
}

func vgaSection() *section {
	return &section{Name: "vga",
		Description: "The display.", Nesting: tfresource.AsSet, Max: 1, Key: "vga", OutlivesBlock: true, Args: []*arg{
			text("type", "The kind, such as `qxl` or `serial0`.").SetsField("type").AbsentIsDefault().Default("std").
				Matching(`std|cirrus|vmware|none|qxl[2-4]?|serial[0-3]|virtio(-\w+)?`,
					"write std, cirrus, vmware, qxl, virtio, serial0 or none"),
			number("memory", "Video memory in MiB.").SetsField("memory").WrittenAs(binding.Positive),
		}}
}

func rngSection() *section {
	const urandom = "/dev/urandom"
	return &section{Name: "rng", Description: "A random number generator.", Max: 1, IsHardware: true, Key: "rng0", Args: []*arg{
		text("source", "The device of the node that feeds it.").
			SetsField("source").WrittenAs(binding.Codec{Write: binding.Omitting(urandom).Parse, Parse: binding.Same}).
			OneOf(urandom, "/dev/random", "/dev/hwrng").Default(urandom),
		number("limit", "Bytes in each period; 0 is no limit.").SetsField("max_bytes").AbsentIsDefault().Default("1024"),
		number("period", "The period, in milliseconds.").SetsField("period").WrittenAs(binding.Positive),
	}}
}

func startupSection() *section {
	return &section{Name: "startup_shutdown",
		Description: "The VM's place when its node starts and stops. -1 is \"not set\".", Max: 1, Key: "startup", Args: []*arg{
			number("order", "Lower starts sooner, and stops later.").SetsField("order").WrittenAs(binding.Ordinal).Default("-1"),
			number("startup_delay", "Seconds before the next VM starts.").SetsField("up").WrittenAs(binding.Ordinal).Default("-1"),
			number("shutdown_timeout", "Seconds to wait for the VM to stop.").SetsField("down").WrittenAs(binding.Ordinal).Default("-1"),
		}}
}

var hexID = binding.Codec{Write: func(id string) string {
	if id == "" {
		return ""
	}
	return "0x" + strings.TrimPrefix(strings.ToLower(id), "0x")
}, Parse: binding.Same}

func pciOptions(more ...*arg) []*arg {
	return append(more,
		flag("pcie", "Attach it as PCI Express, which needs the q35 machine.").SetsField("pcie").AsSwitch(),
		flag("primary_gpu", "Make it the primary display.").SetsField("x-vga").AsSwitch().Default("false"),
		flag("rombar", "Show the guest its ROM.").SetsField("rombar").AsSwitch().Default("true"),
		text("mdev", "The type of a mediated device.").SetsField("mdev"),
		text("vendor_id", "The vendor id that the guest sees.").SetsField("vendor-id").WrittenAs(hexID),
		text("device_id", "The device id that the guest sees.").SetsField("device-id").WrittenAs(hexID),
		text("sub_vendor_id", "The subsystem vendor id that the guest sees.").SetsField("sub-vendor-id").WrittenAs(hexID),
		text("sub_device_id", "The subsystem device id that the guest sees.").SetsField("sub-device-id").WrittenAs(hexID),
	)
}

func pciAddress(name string) *arg {
	return text(name, "The device's address on the node, such as `0000:01:00.0`. Only root@pam may set it.").SetsField("host")
}

func mappingArg() *arg {
	return text("mapping_id", "The name of a resource mapping.").SetsField("mapping")
}

func pciSection() *section {
	return numbered("pci", "hostpci", len(config.VM.Slots("hostpci")),
		"A PCI device of the node, by `mapping_id` or `raw_id`.", pciOptions(mappingArg(), pciAddress("raw_id"))...)
}

func pcisSection() *section {
	return slotted("pci", "hostpci", len(config.VM.Slots("hostpci")), "PCI devices of the node, by slot.",
		&section{Name: "mapping", Description: "A mapped device.", Args: pciOptions(mappingArg().Required())},
		&section{Name: "raw", Description: "A device by its address.", Args: pciOptions(pciAddress("raw_id").Required())})
}

func hostPCISection() *section {
	return numbered("hostpci", "hostpci", len(config.VM.Slots("hostpci")), "Older form of `pci`.",
		pciAddress("host"),
		number("pcie", "1 attaches it as PCI Express.").SetsField("pcie").AsSwitch().Between(0, 1),
		number("rombar", "0 hides its ROM.").SetsField("rombar").AsSwitch().FormerlyIgnored("0").Between(0, 1))
}

const usbSlots = 5 // as many as Telmate has

// usbHost is an arg for the values of the field "host" that have the given mark.
func usbHost(name, description string, marks ...string) *arg {
	return text(name, description).SetsField("host").
		WrittenAs(binding.Codec{Write: binding.Omitting(vmkit.SpiceUSB).Write, Parse: func(host string) string {
			if slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(host, mark) }) {
				return host
			}
			return ""
		}})
}

func usbDevice() *arg { return usbHost("device_id", "Vendor and product, such as `046d:c52b`.", ":") }

func usbPort() *arg { return usbHost("port_id", "Bus and port, such as `1-2`.", "-") }

func usb3() *arg {
	return flag("usb3", "Attach it as USB 3.").SetsField("usb3").AsSwitch().Default("false")
}

func usbSection() *section {
	return numbered("usb", "usb", usbSlots, "A USB device of the node. With none named, it is a SPICE port.",
		usbDevice(), usbPort(), mappingArg(), usbHost("host", "Older name of `device_id` and `port_id`.", ":", "-"), usb3())
}

func usbsSection() *section {
	return slotted("usb", "usb", usbSlots, "USB devices of the node, by slot.",
		&section{Name: "device", Description: "A device by its vendor and product.", Args: []*arg{usbDevice().Required(), usb3()}},
		&section{Name: "port", Description: "Whatever is in a port.", Args: []*arg{usbPort().Required(), usb3()}},
		&section{Name: "mapping", Description: "A mapped device.", Args: []*arg{mappingArg().Required(), usb3()}},
		&section{Name: "spice", Description: "A SPICE port.", Args: []*arg{usb3()}})
}
