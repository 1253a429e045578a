package proxmox

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/pveapi"
)

// numbered describes blocks whose key is a prefix and their id, or else their position.
func numbered(name, prefix string, count int, description string, args ...*arg) *section {
	id := number("id", "The device's number. Default: the block's position.").checked(isBetween(0, count-1)).
		orElse(func(d *device) any { return strings.TrimPrefix(d.key, prefix) })
	return &section{
		name: name, description: description, max: count, isHardware: true, args: append([]*arg{id}, args...),
		locate: func(d *device, index int) {
			if d.isUndecided = d.values.IsUnknown("id"); !d.isUndecided {
				d.key = prefix + cmp.Or(d.values.Text("id"), strconv.Itoa(index))
			}
		},
	}
}

// slotted describes a tree such as usbs { usb0 { port {} } }, where each slot holds one of the contents.
func slotted(name, prefix string, count int, description string, contents ...*section) *section {
	s := &section{name: name + "s", max: 1, description: description}
	for _, content := range contents {
		content.max, content.isHardware = 1, true
	}
	for i := range count {
		s.children = append(s.children, &section{
			name: fmt.Sprint(name, i), max: 1, description: "One slot, with one of these blocks in it.",
			children: contents, locate: at(fmt.Sprint(prefix, i)),
		})
	}
	return s
}

func at(key string) func(*device, int) { return func(d *device, _ int) { d.key = key } }

func networkSection() *section {
	return numbered("network", "net", 32, "A network interface.",
		text("model", "The model, such as `virtio` or `e1000`.").is("model").checked(isNICModel).required(),
		bridgeArg("The bridge or VNet; `nat` is QEMU's own NAT. Unset keeps what the NIC has, and is `nat` for a new one.").kept(),
		macArg("macaddr", "The MAC address. Unset keeps what the NIC has; `repeatable` derives one from `vmid`."),
		number("tag", "The VLAN; 0 or -1 is none. Unset is none, but keeps the NIC's while `bridge` is unset too.").is("tag").as(positive).checked(isBetween(-1, 4094)).orElse(defaultVLAN),
		flag("firewall", "Apply Proxmox's firewall.").is("firewall").as(offField).or("false"),
		flag("link_down", "Unplug the cable.").is("link_down").as(offField).or("false"),
		number("mtu", "The MTU of a virtio NIC; 1 takes the bridge's.").is("mtu").as(positive).checked(isBetween(-1, 65520)),
		number("queues", "Packet queues.").is("queues").as(positive).checked(isBetween(-1, 64)),
		fraction("rate", "A limit in MB a second.").is("rate").as(positive),
	)
}

var isNICModel = isLike(`virtio|vmxnet3|rtl8139|pcnet|(e1000|i825|ne2k_)[\w-]*`, "write a model in lower case, such as virtio, e1000, rtl8139 or vmxnet3")

func topLevelNIC() *section {
	return flattened("net0", "",
		text("nic", "Older way to give `net0` a model.").is("model").checked(isNICModel).kept(),
		bridgeArg("Older way to give `net0` a bridge.").kept(),
		macArg("mac", "Older way to give `net0` a MAC address."),
		number("vlan", "Older way to give `net0` a VLAN.").is("tag").as(positive).checked(isBetween(-1, 4094)).orElse(defaultVLAN),
	)
}

func bridgeArg(description string) *arg {
	return text("bridge", description).is("bridge").as(unless("nat"))
}

// defaultVLAN keeps the VLAN together with the bridge that it belongs to.
func defaultVLAN(d *device) any {
	switch {
	case d.given.IsUnknown("bridge"):
		return tfresource.Unknown
	case d.given.Text("bridge") == "":
		return fromVM
	}
	return nil
}

const repeatableMAC = "repeatable"

func macArg(name, description string) *arg {
	isMAC := isLike(repeatableMAC+`|(?i)[0-9a-f][02468ace]([:-][0-9a-f]{2}){5}`, "write a unicast address, such as 02:00:00:00:00:01")
	return text(name, description).is("macaddr").as(caseless).checked(isMAC).kept().claiming(func(b binding, mac string) pveapi.Props {
		if mac == repeatableMAC {
			index, _ := strconv.Atoi(strings.TrimPrefix(b.key(), "net"))
			suffix := b.root.Int("vmid")<<5 | index
			mac = fmt.Sprintf("00:18:59:%02x:%02x:%02x", byte(suffix>>16), byte(suffix>>8), byte(suffix))
		}
		return pveapi.Props{"macaddr": caseless.write(strings.ReplaceAll(mac, "-", ":"))}
	})
}

func serialSection() *section {
	s := numbered("serial", "serial", 4, "A serial port.", text("type", "`socket`, or the path of a device of the node.").is("").or("socket"))
	s.nesting = tfresource.AsSet
	// A set has no positions.
	s.args[0].required().Description = "The port's number."
	return s
}

func vgaSection() *section {
	return &section{name: "vga", description: "The display.", nesting: tfresource.AsSet, max: 1, locate: at("vga"), args: []*arg{
		text("type", "The kind, such as `qxl` or `serial0`.").is("type").as(assuming("std")).or("std").
			checked(isLike(`std|cirrus|vmware|none|qxl[2-4]?|serial[0-3]|virtio(-\w+)?`, "write std, cirrus, vmware, qxl, virtio, serial0 or none")),
		number("memory", "Video memory in MiB.").is("memory").as(positive),
	}}
}

func rngSection() *section {
	const urandom = "/dev/urandom"
	return &section{name: "rng", description: "A random number generator.", max: 1, isHardware: true, locate: at("rng0"), args: []*arg{
		text("source", "The device of the node that feeds it.").is("source").as(codec{assuming(urandom).parse, same}).
			checked(isOneOf(urandom, "/dev/random", "/dev/hwrng")).or(urandom),
		number("limit", "Bytes in each period; 0 is no limit.").is("max_bytes").as(assuming("1024")).or("1024"),
		number("period", "The period, in milliseconds.").is("period").as(positive),
	}}
}

func startupSection() *section {
	return &section{name: "startup_shutdown", description: "The VM's place when its node starts and stops. -1 is \"not set\".", max: 1, locate: at("startup"), args: []*arg{
		number("order", "Lower starts sooner, and stops later.").is("order").as(ordinal).or("-1"),
		number("startup_delay", "Seconds before the next VM starts.").is("up").as(ordinal).or("-1"),
		number("shutdown_timeout", "Seconds to wait for the VM to stop.").is("down").as(ordinal).or("-1"),
	}}
}

var smbiosTexts = []string{"family", "manufacturer", "product", "serial", "sku", "version"}

func smbiosSection() *section {
	s := &section{name: "smbios", description: "What the firmware says about the machine.", max: 1, locate: at("smbios1"), args: []*arg{
		text("uuid", "The machine's UUID. Unset keeps what the VM has.").is("uuid").as(codec{strings.ToLower, same}).kept(),
	}}
	for _, name := range smbiosTexts {
		s.args = append(s.args, text(name, "Any text.").is(name).claiming(claimSMBIOS).reading(readSMBIOS))
	}
	return s
}

func claimSMBIOS(b binding, value string) pveapi.Props {
	if value == "" {
		return pveapi.Props{b.field: ""}
	}
	return pveapi.Props{b.field: base64.StdEncoding.EncodeToString([]byte(value)), "base64": "1"}
}

func readSMBIOS(b binding, fields pveapi.Props) string {
	if decoded, err := base64.StdEncoding.DecodeString(fields[b.field]); err == nil && fields["base64"] == "1" {
		return strings.ToValidUTF8(string(decoded), "?")
	}
	return fields[b.field]
}

func pciOptions(more ...*arg) []*arg {
	return append(more,
		flag("pcie", "Attach it as PCI Express, which needs the q35 machine.").is("pcie").as(offField),
		flag("primary_gpu", "Make it the primary display.").is("x-vga").as(offField).or("false"),
		flag("rombar", "Show the guest its ROM.").is("rombar").as(onField).or("true"),
		text("mdev", "The type of a mediated device.").is("mdev"),
		text("vendor_id", "The vendor id that the guest sees.").is("vendor-id").as(hexID),
		text("device_id", "The device id that the guest sees.").is("device-id").as(hexID),
		text("sub_vendor_id", "The subsystem vendor id that the guest sees.").is("sub-vendor-id").as(hexID),
		text("sub_device_id", "The subsystem device id that the guest sees.").is("sub-device-id").as(hexID),
	)
}

func pciAddress(name string) *arg {
	return text(name, "The device's address on the node, such as `0000:01:00.0`. Only root@pam may set it.").is("host")
}

func mappingArg() *arg { return text("mapping_id", "The name of a resource mapping.").is("mapping") }

func pciSection() *section {
	return numbered("pci", "hostpci", 16, "A PCI device of the node, by `mapping_id` or `raw_id`.", pciOptions(mappingArg(), pciAddress("raw_id"))...)
}

func pcisSection() *section {
	return slotted("pci", "hostpci", 16, "PCI devices of the node, by slot.",
		&section{name: "mapping", description: "A mapped device.", args: pciOptions(mappingArg().required())},
		&section{name: "raw", description: "A device by its address.", args: pciOptions(pciAddress("raw_id").required())})
}

func hostPCISection() *section {
	return numbered("hostpci", "hostpci", 16, "Older form of `pci`.",
		pciAddress("host"),
		number("pcie", "1 attaches it as PCI Express.").is("pcie").as(numeric(offField)).checked(isBetween(0, 1)),
		number("rombar", "0 hides its ROM.").is("rombar").as(numeric(onField)).unsentZero().checked(isBetween(0, 1)))
}

const spiceUSB = "spice"

// usbHost is an arg for the values of the field "host" that have the given mark.
func usbHost(name, description string, marks ...string) *arg {
	return text(name, description).is("host").as(codec{unless(spiceUSB).write, func(host string) string {
		if slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(host, mark) }) {
			return host
		}
		return ""
	}})
}

func usbDevice() *arg { return usbHost("device_id", "Vendor and product, such as `046d:c52b`.", ":") }

func usbPort() *arg { return usbHost("port_id", "Bus and port, such as `1-2`.", "-") }

func usb3() *arg { return flag("usb3", "Attach it as USB 3.").is("usb3").as(offField).or("false") }

func usbSection() *section {
	return numbered("usb", "usb", 5, "A USB device of the node. With none named, it is a SPICE port.",
		usbDevice(), usbPort(), mappingArg(), usbHost("host", "Older name of `device_id` and `port_id`.", ":", "-"), usb3())
}

func usbsSection() *section {
	return slotted("usb", "usb", 5, "USB devices of the node, by slot.",
		&section{name: "device", description: "A device by its vendor and product.", args: []*arg{usbDevice().required(), usb3()}},
		&section{name: "port", description: "Whatever is in a port.", args: []*arg{usbPort().required(), usb3()}},
		&section{name: "mapping", description: "A mapped device.", args: []*arg{mappingArg().required(), usb3()}},
		&section{name: "spice", description: "A SPICE port.", args: []*arg{usb3()}})
}
