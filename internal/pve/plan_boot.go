package pve

import (
	"slices"
	"strings"
)

// planBootOrder comes after the drives, since Proxmox edits the order when they come and go.
func (p *planner) planBootOrder() {
	claim, claimed := p.spec.Options["boot"]
	switch {
	case p.spec.undecided("boot"):
		return
	case claimed:
		if claim = withoutDevices(claim, p.shown); len(p.spec.Undecided) == 0 {
			claim = p.withoutMissingDevices(claim)
		}
	case p.Creating && !p.bootsFromDrive() && !p.spec.inheritsBootOrder():
		claim = formatBootOrder(p.defaultBootOrder())
	default:
		p.bootFromReturningDisk()
		return
	}
	before := len(p.edits)
	p.planOption("boot", claim)
	if len(p.edits) > before && slices.ContainsFunc(p.edits, func(e edit) bool { return IsDriveKey(e.key) || family(e.key) == "netN" }) {
		p.edits[before].wave = waveLast
	}
}

// claimedBootDrive returns what a declared boot order boots from instead of a slot, if it leaves that out.
func (p *planner) claimedBootDrive(wanted map[string]Drive, instead string) string {
	order := bootOrder(p.spec.Options["boot"])
	if len(order) == 0 || slices.Contains(order, instead) {
		return ""
	}
	if i := slices.IndexFunc(order, func(slot string) bool { return wanted[slot].Kind == Disk }); i >= 0 {
		return order[i]
	}
	return order[0]
}

// bootFromReturningDisk puts back what Proxmox took out of the order when it detached the disk.
// It shares the disk's write, since no later plan could tell that it is owed.
func (p *planner) bootFromReturningDisk() {
	order, live := bootOrder(p.config["boot"]), p.VM.live["boot"]
	for _, slot := range p.returning {
		switch {
		case slices.Contains(order, slot):
		case slices.Contains(bootOrder(live), slot):
			p.planOption("boot", withoutMissing(live, p.config))
			return
		case slot == p.bootDisk() && (len(order) > 0 || p.config["boot"] == ""):
			p.planOption("boot", formatBootOrder(slices.Insert(order, 0, slot)))
			return
		}
	}
}

// withoutMissingDevices lets an order name a device that the VM lacks, as Proxmox
// does at creation and at no other time, unless that would cost the boot.
func (p *planner) withoutMissingDevices(claim string) string {
	missing := slices.DeleteFunc(bootOrder(claim), func(device string) bool { return p.config[device] != "" })
	if _, differs := applyClaim("boot", p.config["boot"], claim, false); !differs || len(missing) == 0 {
		return claim
	}
	rest := withoutMissing(claim, p.config)
	names, order := strings.Join(missing, " and no "), bootOrder(rest)
	skipsDisks := p.bootDisk() != "" && slices.ContainsFunc(missing, IsDriveKey) &&
		!slices.ContainsFunc(order, func(slot string) bool { return p.drives[slot].bootable() && p.drives[slot].Kind != CDROM })
	if len(order) == 0 || skipsDisks {
		p.refuse("boot", "The boot order names a missing device", "%s has no %s. Declare it, or take it out of %q.", p.VM, names, claim)
	} else if _, differs := applyClaim("boot", p.config["boot"], rest, false); differs || p.Creating {
		p.warn("boot", "The boot order names a missing device", "%s has no %s, so its boot order is %q.", p.VM, names, rest)
	}
	return rest
}

// withoutMissing takes out of a boot order the devices that config lacks.
func withoutMissing(boot string, config map[string]string) string {
	order := bootOrder(boot)
	if len(order) == 0 {
		return boot
	}
	return formatBootOrder(slices.DeleteFunc(order, func(device string) bool { return config[device] == "" }))
}

// withoutDevices drops slots from a boot order.
func withoutDevices(boot string, slots map[string]Drive) string {
	order := bootOrder(boot)
	if len(order) == 0 {
		return boot
	}
	return formatBootOrder(slices.DeleteFunc(order, func(device string) bool { return slots[device].Kind != "" }))
}

func (p *planner) bootsFromDrive() bool {
	order := bootOrder(p.config["boot"])
	if len(order) == 0 {
		return p.config["boot"] != "" && p.config["bootdisk"] != ""
	}
	return slices.ContainsFunc(order, func(slot string) bool { return p.drives[slot].bootable() })
}

func (d Drive) bootable() bool {
	return d.Kind != "" && d.Kind != Native && !d.isOwnSeed() && !d.isSeedDisk() && d.Volume != "none"
}

// defaultBootOrder is Proxmox's own for a new VM: a disk, a CD-ROM, a NIC.
func (p *planner) defaultBootOrder() []string {
	order := []string{p.bootDisk(), firstDrive(p.drives, func(d Drive) bool { return d.Kind == CDROM })}
	for _, key := range sortedKeys(p.config) {
		if family(key) == "netN" {
			order = append(order, key)
			break
		}
	}
	return slices.DeleteFunc(order, func(device string) bool { return device == "" })
}

func (p *planner) bootDisk() string { return bootDiskOf(p.config, p.drives) }

func bootDiskOf(config map[string]string, drives map[string]Drive) string {
	isDisk := func(d Drive) bool { return d.bootable() && d.Kind != CDROM }
	for _, slot := range append(bootOrder(config["boot"]), config["bootdisk"]) {
		if isDisk(drives[slot]) {
			return slot
		}
	}
	if slot := firstDrive(drives, func(d Drive) bool { return d.Image != "" }); slot != "" {
		return slot
	}
	return firstDrive(drives, isDisk)
}

// firstDrive searches the bootable drives in the order in which Proxmox does.
func firstDrive(drives map[string]Drive, test func(Drive) bool) string {
	for _, bus := range []string{"ide", "scsi", "virtio", "sata"} {
		for _, slot := range slotsOf(bus) {
			if drive := drives[slot]; drive.bootable() && test(drive) {
				return slot
			}
		}
	}
	return ""
}
