package pvelab

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

// checkStartable refuses what Proxmox stores without a word, and cannot make a QEMU of.
func (c *call) checkStartable(o config) error {
	err := cmp.Or(
		c.checkPlatform(o),
		refuseIf(o.cpus() > c.node.cpus(), "MAX %d vcpus allowed per VM on this node", c.node.cpus()),
		o.checkMemory(),
	)
	for _, d := range o.drives() {
		if name, unknown := c.parseVolume(d.file()); unknown == nil {
			err = cmp.Or(err, name.storage.usableOn(c.node),
				refuseIf(!name.storage.holds(name.content),
					"storage '%s' does not support content-type '%s'", name.storage.Name, name.content))
		}
		if d.props["iothread"] == "1" && schema.Family(d.key) == "scsi" && o["scsihw"] != "virtio-scsi-single" {
			c.warnf("iothread is only valid with virtio disk or virtio-scsi-single controller, ignoring")
		}
	}
	for _, key := range o.family("net") {
		err = cmp.Or(err, c.checkBridge(o.props(key)))
	}
	if o["bios"] == "ovmf" && !o.has("efidisk0") {
		c.warnf("no efidisk configured! Using temporary efivars disk.")
	}
	if err != nil {
		return err
	}
	return refuseIf(c.qemuComplains(o), "start failed: QEMU exited with code 1")
}

// qemuComplains logs what Proxmox lets through, and QEMU or its network script does not.
func (c *call) qemuComplains(o config) bool {
	if atoi(o["vcpus"]) > o.cpus() {
		c.logf("kvm: Invalid CPU topology: maxcpus must be equal to or greater than smp")
		return true
	}
	for _, key := range o.family("net") {
		if err := c.checkVLAN(o.props(key)); err != nil {
			const script = "/usr/libexec/qemu-server/pve-bridge"
			c.logf("%v", err)
			device := fmt.Sprintf("type=tap,id=%s,ifname=tap%di%d", key, c.vmid(), schema.Index(key))
			c.logf("kvm: -netdev %s,script=%s,downscript=%[2]sdown: network script %[2]s failed with status 65280", device, script)
			return true
		}
	}
	return false
}

var (
	majorAndMinor = regexp.MustCompile(`(\d+)\.(\d+)`)
	cpusOf32Bits  = strings.Fields("486 athlon coreduo kvm32 pentium pentium2 pentium3 qemu32")
)

// qemuVersion is nil for text without a version.
func qemuVersion(text string) []int {
	if m := majorAndMinor.FindStringSubmatch(text); m != nil {
		return []int{atoi(m[1]), atoi(m[2])}
	}
	return nil
}

func (c *call) checkPlatform(o config) error {
	machine := o.props("machine")["type"]
	inFull := machine
	if !strings.Contains(machine, "+pve") {
		inFull += "+pve0"
	}
	needsPCIe := slices.ContainsFunc(o.family("hostpci"), func(key string) bool { return o.props(key)["pcie"] == "1" })
	return cmp.Or(
		refuseIf(slices.Compare(qemuVersion(machine), qemuVersion(c.release.qemu)) > 0,
			"Installed QEMU version '%s' is too old to run machine type '%s', please upgrade node '%s'",
			c.release.qemu, inFull, c.node.Name),
		refuseIf(o["bios"] == "ovmf" && slices.Contains(cpusOf32Bits, o.props("cpu")["cputype"]),
			"OVMF (UEFI) BIOS is not supported on 32-bit CPU types"),
		refuseIf(needsPCIe && !strings.Contains(machine, "q35"), "q35 machine model is not enabled"),
	)
}

// staticMemory is the part, in MiB, that a VM with memory hotplug cannot give up.
const staticMemory = 1024

func (o config) checkMemory() error {
	memory, numa := o.memoryMiB(), o["numa"] == "1"
	if slices.Contains(schema.Hotplug(o["hotplug"]), "memory") {
		plugged, module := plugModules(memory)
		return cmp.Or(
			refuseIf(!numa, "NUMA needs to be enabled for memory hotplug"),
			refuseIf(len(o.family("numa")) > 0, "cannot enable memory hotplugging with custom NUMA topology"),
			refuseIf(memory < staticMemory, "minimum memory must be %dMB", staticMemory),
			refuseIf(len(o.family("virtiofs")) > 0, "Memory hotplug does not work in combination with virtio-fs."),
			refuseIf(plugged != memory, "memory size (%d) must be aligned to %d for hotplugging", memory, module),
		)
	}
	if !numa {
		return refuseIf(o.has("hugepages"), "numa needs to be enabled to use hugepages")
	}
	total := 0
	for _, key := range o.family("numa") {
		share := atoi(o.props(key)["memory"])
		total += share
		if share == 0 {
			return refuse("missing NUMA node%d memory value", schema.Index(key))
		}
	}
	return refuseIf(total != 0 && total != memory, "total memory for NUMA nodes must be equal to vm static memory")
}

// plugModules adds memory modules, which double in size after every 32, until there is enough.
func plugModules(memory int) (plugged, lastModule int) {
	plugged = staticMemory
	for n := 0; plugged < memory; n++ {
		lastModule = 512 << (n / 32)
		plugged += lastModule
	}
	return plugged, lastModule
}
