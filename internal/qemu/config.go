package qemu

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strconv"
)

// Config is the hardware of a guest.
type Config struct {
	UUID      string
	MemoryMiB int // default: 768
	Drives    []Drive
	NICs      []NIC
	// Network lets the cards reach what the host reaches. Without it they get a
	// DHCP lease, and nothing else.
	Network bool
	Agent   bool // a channel for the QEMU guest agent
	// Console, when set, gives the guest a serial port, and receives its output from
	// power-on. It is closed after the last of it, as are the Ports.
	Console io.WriteCloser
	// Ports receive what the guest writes to /dev/virtio-ports/NAME.
	Ports map[string]io.WriteCloser
	// Files are written into the guest at each boot, by systemd 252 or later.
	Files []File
}

// File is a file to put in the guest. Its path holds no space.
type File struct {
	Path    string
	Mode    uint32
	Content string
}

// NIC is a virtio network card.
type NIC struct {
	MAC   string       // optional
	Lease netip.Prefix // optional: the address that DHCP offers, and its network
}

// Bus is how a drive is wired.
type Bus string

// The buses, with slots numbered as Proxmox VE numbers them.
const (
	IDE    Bus = "ide"
	SATA   Bus = "sata"
	SCSI   Bus = "scsi"
	Virtio Bus = "virtio"
)

// Directory is the Format of a Disk that shows a directory of the host as a
// read-only FAT filesystem with the label CIDATA.
const Directory = "vvfat"

// Slot is a drive's place.
type Slot struct {
	Bus   Bus
	Index int
}

// Drive is an image in a slot.
type Drive struct {
	Slot
	Disk     Disk // the zero Disk leaves a CD-ROM drive empty
	CDROM    bool
	ReadOnly bool
	Serial   string
	Boot     int // its place in the boot order, from 1; 0 is never booted
}

// node describes the drive's image to QEMU.
func (d Drive) node(name string) object {
	node := object{"node-name": name, "driver": d.Disk.Format, "read-only": d.ReadOnly || d.CDROM}
	if d.Disk.Format == Directory {
		node["dir"], node["label"] = d.Disk.Path, "CIDATA"
	} else {
		// No guest of ours needs to survive a crash of the host.
		node["file"] = object{"driver": "file", "filename": d.Disk.Path, "cache": object{"no-flush": true}}
	}
	return node
}

// device describes the drive itself. node is empty for an empty drive.
func (d Drive) device(id, node string) object {
	const firstVirtioSlot = 0x10
	kind := map[bool]string{true: "cd", false: "hd"}[d.CDROM]
	var device object
	switch d.Bus {
	case IDE:
		device = object{"driver": "ide-" + kind, "bus": fmt.Sprintf("ide.%d", d.Index/2), "unit": d.Index % 2}
	case SATA:
		device = object{"driver": "ide-" + kind, "bus": fmt.Sprintf("ahci.%d", d.Index)}
	case SCSI:
		device = object{"driver": "scsi-" + kind, "bus": "scsi.0", "scsi-id": d.Index}
	default:
		device = object{"driver": "virtio-blk-pci", "addr": fmt.Sprintf("%#x", firstVirtioSlot+d.Index)}
	}
	device["id"] = id
	if node != "" {
		device["drive"] = node
	}
	if d.Serial != "" {
		device["serial"] = d.Serial
	}
	if d.Boot > 0 {
		device["bootindex"] = d.Boot
	}
	return device
}

// commandLine is QEMU's arguments. Users' text enters them only as JSON.
type commandLine []string

func (c *commandLine) add(words ...string) { *c = append(*c, words...) }

func (c *commandLine) describe(option string, value object) {
	encoded, _ := json.Marshal(value) // holds only text and numbers
	c.add(option, string(encoded))
}

// board returns the arguments for all but the drives and the channels.
func (c Config) board() commandLine {
	line := commandLine{
		"-nodefaults", "-no-user-config", "-display", "none", "-machine", "pc", "-boot", "strict=on",
		"-m", strconv.Itoa(cmp.Or(c.MemoryMiB, 768)), "-device", "virtio-scsi-pci,id=scsi",
	}
	if Accelerated() {
		line.add("-accel", "kvm", "-accel", "tcg", "-cpu", "max")
	} else {
		// The oldest x86-64-v2 processor: newer instructions are slow to emulate.
		line.add("-accel", "tcg", "-cpu", "Nehalem")
	}
	if c.UUID != "" {
		line.add("-uuid", c.UUID)
	}
	if slices.ContainsFunc(c.Drives, func(d Drive) bool { return d.Bus == SATA }) {
		line.add("-device", "ahci,id=ahci")
	}
	for i, nic := range c.NICs {
		nic.plug(&line, fmt.Sprintf("net%d", i), c.Network)
	}
	if c.Network && len(c.NICs) > 0 {
		// With a static address, systemd-resolved would not learn of the only name server there is.
		line.add("-smbios", "type=11,value=io.systemd.credential:network.dns="+c.NICs[0].nameServer().String())
	}
	if len(c.Files) > 0 {
		line.add("-smbios", "type=11,value=io.systemd.credential.binary:tmpfiles.extra="+encode(tmpfiles(c.Files)))
	}
	return line
}

func (n NIC) lease() netip.Prefix { return cmp.Or(n.Lease, netip.MustParsePrefix("10.0.2.15/24")) }

func (n NIC) gateway() netip.Addr { return n.lease().Masked().Addr().Next().Next() }

func (n NIC) nameServer() netip.Addr { return n.gateway().Next() }

func (n NIC) plug(line *commandLine, id string, routeOut bool) {
	restrict := "on"
	if routeOut {
		restrict = "off"
	}
	line.add("-netdev", fmt.Sprintf("user,id=%s,restrict=%s,ipv6=off,net=%s,host=%s,dns=%s,dhcpstart=%s",
		id, restrict, n.lease().Masked(), n.gateway(), n.nameServer(), n.lease().Addr()))
	card := object{"driver": "virtio-net-pci", "netdev": id, "romfile": ""}
	if n.MAC != "" {
		card["mac"] = n.MAC
	}
	line.describe("-device", card)
}

// tmpfiles returns the lines of tmpfiles.d(5) that write the files.
func tmpfiles(files []File) string {
	var lines []byte
	for _, file := range files {
		lines = fmt.Appendf(lines, "f+~ %s %04o - - - %s\n", file.Path, file.Mode, encode(file.Content))
	}
	return string(lines)
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
