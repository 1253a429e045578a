package vm

import (
	"cmp"
	"slices"
	"strings"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

// planBootOrder comes after the drives, since Proxmox edits the order when they come and go.
func (p *planner) planBootOrder() {
	claim, claimed := p.spec.Options["boot"]
	switch {
	case p.spec.Undecided.Has("boot"):
		return
	case claimed:
		claim = withoutDevices(claim, p.stoodIn)
		if !p.spec.Undecided.Any() {
			claim = p.withoutMissingDevices(claim)
		}
	case p.Creating && !p.bootsFromDrive() && !p.spec.inheritsBootOrder():
		claim = config.FormatBootOrder(p.defaultBootOrder())
	default:
		p.bootFromReturningDisk()
		return
	}
	before := len(p.edits)
	p.planOption("boot", claim)
	if len(p.edits) > before && (p.editsSome(config.IsDriveKey) || p.editsSome(config.IsNIC)) {
		p.edits[before].wave = waveLast
	}
}

// claimedBootDrive returns what a declared boot order boots from instead of a slot, if it leaves that out.
func (p *planner) claimedBootDrive(wanted map[string]storage.Drive, instead string) string {
	order := config.BootOrder(p.spec.Options["boot"])
	if len(order) == 0 || slices.Contains(order, instead) {
		return ""
	}
	if i := slices.IndexFunc(order, func(slot string) bool { return wanted[slot].Kind == storage.Disk }); i >= 0 {
		return order[i]
	}
	return order[0]
}

// bootFromReturningDisk puts back what Proxmox took out of the order when it detached the disk.
// It shares the disk's write, since no later plan could tell that it is owed.
func (p *planner) bootFromReturningDisk() {
	order, live := config.BootOrder(p.config["boot"]), p.VM.Live["boot"]
	for _, slot := range p.returning {
		switch {
		case slices.Contains(order, slot):
		case slices.Contains(config.BootOrder(live), slot):
			p.planOption("boot", withoutMissing(live, p.config))
			return
		case slot == p.bootDisk() && (len(order) > 0 || p.config["boot"] == ""):
			p.planOption("boot", config.FormatBootOrder(slices.Insert(order, 0, slot)))
			return
		}
	}
}

// withoutMissingDevices lets an order name a device that the VM lacks, as Proxmox
// does at creation and at no other time, unless that would cost the boot.
func (p *planner) withoutMissingDevices(claim string) string {
	missing := slices.DeleteFunc(config.BootOrder(claim), func(device string) bool { return p.config[device] != "" })
	if _, differs := config.VM.Apply("boot", p.config["boot"], claim, false); !differs || len(missing) == 0 {
		return claim
	}
	rest := withoutMissing(claim, p.config)
	names, order := strings.Join(missing, " and no "), config.BootOrder(rest)
	skipsDisks := p.bootDisk() != "" && slices.ContainsFunc(missing, config.IsDriveKey) &&
		!slices.ContainsFunc(order, func(slot string) bool { return isBootableDisk(p.drives[slot]) })
	if len(order) == 0 || skipsDisks {
		p.Refuse("boot", "The boot order names a missing device", "%s has no %s. Declare it, or take it out of %q.", p.VM, names, claim)
	} else if _, differs := config.VM.Apply("boot", p.config["boot"], rest, false); differs || p.Creating {
		p.Warn("boot", "The boot order names a missing device", "%s has no %s, so its boot order is %q.", p.VM, names, rest)
	}
	return rest
}

// withoutMissing takes out of a boot order the devices that the values lack.
func withoutMissing(boot string, values map[string]string) string {
	return config.BootOrderWithout(boot, func(device string) bool { return values[device] == "" })
}

// withoutDevices drops slots from a boot order.
func withoutDevices(boot string, slots map[string]storage.Drive) string {
	return config.BootOrderWithout(boot, func(device string) bool { return slots[device].Kind != "" })
}

func (p *planner) bootsFromDrive() bool {
	order := config.BootOrder(p.config["boot"])
	if len(order) == 0 {
		return p.config["boot"] != "" && p.config["bootdisk"] != ""
	}
	return slices.ContainsFunc(order, func(slot string) bool { return p.drives[slot].Bootable() })
}

// defaultBootOrder is Proxmox's own for a new VM: a disk, a CD-ROM, a NIC.
func (p *planner) defaultBootOrder() []string {
	order := []string{p.bootDisk(), firstDrive(p.drives, storage.Drive.IsCDROM)}
	if nics := config.KeysWhere(p.config, config.IsNIC); len(nics) > 0 {
		order = append(order, nics[0])
	}
	return slices.DeleteFunc(order, func(device string) bool { return device == "" })
}

func (p *planner) bootDisk() string { return bootDiskOf(p.config, p.drives) }

func bootDiskOf(values map[string]string, drives map[string]storage.Drive) string {
	for _, slot := range append(config.BootOrder(values["boot"]), values["bootdisk"]) {
		if isBootableDisk(drives[slot]) {
			return slot
		}
	}
	return cmp.Or(firstDrive(drives, func(d storage.Drive) bool { return d.Image != "" }), firstDrive(drives, isBootableDisk))
}

func isBootableDisk(d storage.Drive) bool { return d.Bootable() && !d.IsCDROM() }

// firstDrive searches the bootable drives in the order in which Proxmox does.
func firstDrive(drives map[string]storage.Drive, test func(storage.Drive) bool) string {
	for _, bus := range []string{"ide", "scsi", "virtio", "sata"} {
		for _, slot := range config.VM.Slots(bus) {
			if drive := drives[slot]; drive.Bootable() && test(drive) {
				return slot
			}
		}
	}
	return ""
}

// inheritsBootOrder reports a copy that is given no drive to boot from, so that even an order without one stays.
func (s Spec) inheritsBootOrder() bool {
	return s.Piecemeal && s.Source != (guest.Source{}) && storage.FindSlot(s.Drives, storage.Drive.Bootable) == ""
}
