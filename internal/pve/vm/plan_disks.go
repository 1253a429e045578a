package vm

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

// These rules keep a blank disk from taking the place of one with data.

// planSlotChanges gives a newly declared disk the volume of one that is no longer declared.
func (p *planner) planSlotChanges(wanted map[string]storage.Drive) {
	leaving := config.KeysWhere(p.VM.Record.Disks, func(slot string) bool { return p.givesUp(slot, wanted) })
	fresh := config.KeysWhere(wanted, func(slot string) bool {
		_, returns := p.detachedFrom(slot)
		return wanted[slot].Kind == storage.Disk && !config.IsFirmwareState(slot) && !p.drives[slot].HoldsData() && !returns
	})
	// A clone that is to boot from a disk which would be empty gets the template's there, as it had before a replacement.
	system := p.bootDisk()
	if p.Creating && p.spec.Exclusive && !p.spec.Declares(system) && p.recordedDrive(system).Kind == storage.Disk {
		if to := p.claimedBootDrive(wanted, system); slices.Contains(fresh, to) && wanted[to].Image == "" {
			p.changeSlot(system, to, wanted[to])
			return
		}
	}
	alike := func(from, to string) bool {
		have := p.recordedDrive(from)
		return cmp.Or(p.VM.Record.Disks[from].Size, have.Size) == wanted[to].Size && !have.NeedsMove(wanted[to])
	}
	sameNumber := func(from, to string) bool { return config.Index(from) == config.Index(to) }
	for _, fits := range []func(from, to string) bool{alike, sameNumber, func(string, string) bool { return true }} {
		for _, from := range slices.Clone(leaving) {
			targets := slices.DeleteFunc(slices.Clone(fresh), func(to string) bool { return !fits(from, to) })
			isRival := func(other string) bool { return other != from && fits(other, targets[0]) }
			if len(targets) != 1 || slices.ContainsFunc(leaving, isRival) {
				continue
			}
			p.changeSlot(from, targets[0], wanted[targets[0]])
			leaving = slices.DeleteFunc(leaving, func(slot string) bool { return slot == from })
			fresh = slices.DeleteFunc(fresh, func(slot string) bool { return slot == targets[0] })
		}
	}
	if len(leaving) > 0 && len(fresh) > 0 {
		p.Refuse(fresh[0], "It is unclear which disk goes where",
			"%s no longer declares %s, and newly declares %s. Change one slot at a time. "+
				"To detach disks and add empty ones, apply the removal first.",
			p.VM, strings.Join(leaving, ", "), strings.Join(fresh, ", "))
	}
}

func (p *planner) recordedDrive(slot string) storage.Drive {
	return storage.ParseDrive(p.VM.Record.Disks[slot].Value, p.VM.VMID)
}

// givesUp reports a disk that was declared until now, and that no slot is to keep.
func (p *planner) givesUp(slot string, wanted map[string]storage.Drive) bool {
	isIt, kind := storage.WithVolume(p.VM.Record.Disks[slot].Volume()), wanted[slot].Kind
	at := p.VM.FindDrive(isIt)
	return p.OnceDeclared(slot) && !config.IsFirmwareState(slot) && kind != storage.Disk && kind != storage.Ignored &&
		(at == "" || at == slot) && storage.FindSlot(wanted, isIt) == ""
}

// busFields are the options of a drive that some bus lacks.
var busFields = []string{"ssd", "iothread", "ro", "queues", "wwn", "model", "product", "vendor", "scsiblock"}

// changeSlot is one write, so that no failure leaves the disk detached or out of the boot order.
func (p *planner) changeSlot(from, to string, want storage.Drive) {
	have := p.recordedDrive(from)
	switch {
	case p.drives[to].Kind != "":
		p.Refuse(to, "The slot is not free",
			"The disk in %s of %s cannot move to %s, which holds %s. Free that slot first.", from, p.VM, to, p.drives[to].Volume)
	case !p.Creating && p.VM.Config["protection"] == "1" && p.config["protection"] == "1":
		p.Refuse(to, "The VM is protected", "Protection forbids taking %s out of %s, even for another slot. Turn it off first.", from, p.VM)
	case p.StaysUp() && p.spec.NoRestart:
		p.Refuse(to, "The change needs a restart",
			"The disk in %s of %s cannot move to %s while it runs. Stop the VM, or set %s.", from, p.VM, to, diag.AllowRestart)
	case p.LowersSize(to, have, want):
		p.Refuse(to, "A disk cannot shrink", "The disk in %s of %s has %s, and would move to %s, which is declared with %s. "+
			"Declare %[3]s or more. To detach it and add an empty one, apply the removal first.",
			from, p.VM, pveapi.FormatSize(have.Size), to, pveapi.FormatSize(want.Size))
	}
	p.Warn(to, "A disk changes its slot", "%s (%s) of %s moves from %s to %s, with its data. The guest may know it by another name then.",
		have.Volume, pveapi.FormatSize(have.Size), p.VM, from, to)

	first, needs := len(p.edits), p.driveNeeds(have)
	if p.drives[from].Volume == have.Volume {
		p.edit(edit{key: from, needs: needs})
	}
	fields := config.DriveFormat.Parse(p.VM.Record.Disks[from].Value)
	maps.DeleteFunc(fields, func(field, _ string) bool { return slices.Contains(busFields, field) })
	p.edit(edit{key: to, to: config.DriveFormat.Text(config.DriveFormat.Merge(fields, want.Claim(), false)), needs: needs})
	p.drives[to] = have
	if order := config.BootOrder(p.config["boot"]); slices.Contains(order, from) {
		order[slices.Index(order, from)] = to
		p.edit(edit{key: "boot", to: config.FormatBootOrder(order), needs: needs})
	} else if len(order) == 0 && p.config["bootdisk"] == from {
		p.edit(edit{key: "bootdisk", to: to, needs: needs})
	}

	edits := slices.Clone(p.edits[first:])
	step := newStep("change a disk's slot", changesOf(edits), needs, configure{edits: edits})
	p.edits, p.slotSteps = p.edits[:first], append(p.slotSteps, step)
	if p.StaysUp() {
		p.RestartFor = append(p.RestartFor, to)
	}
}

// detachedFrom returns the disk that a slot had, while the VM keeps it in no slot.
func (p *planner) detachedFrom(slot string) (storage.Drive, bool) {
	have := p.recordedDrive(slot)
	return have, have.Kind == storage.Disk && !p.VM.Has(storage.WithVolume(have.Volume))
}

// bringBack attaches the disk that a slot had, if there is one.
func (p *planner) bringBack(slot string, want storage.Drive) bool {
	have, detached := p.detachedFrom(slot)
	value, changed := storage.ApplyDriveClaim(p.VM.Record.Disks[slot].Value, want, p.spec.WholeValues)
	if !detached || slices.ContainsFunc(changed, isBuiltIn) {
		return false
	}
	e := edit{key: slot, to: value, needs: p.driveNeeds(have)}
	if p.edited(slot) {
		e.wave = waveReuse
	}
	p.Warn(slot, "A detached disk comes back",
		"%s (%s) returns to %s of %s, with its data. For an empty disk, delete that unused one first.",
		have.Volume, pveapi.FormatSize(have.Size), slot, p.VM)
	p.edit(e)
	p.drives[slot], p.returning = have, append(p.returning, slot)
	p.placeDisk(slot, have, want)
	return true
}

// checkNotInPlaceOfData refuses a new disk while the VM has one that may be meant, and that no record ties to the slot.
func (p *planner) checkNotInPlaceOfData(slot string, want storage.Drive) {
	if p.Creating || config.IsFirmwareState(slot) {
		return
	}
	// A rollback or a hand can have moved the slot's own disk, or one that was on its way there.
	for _, from := range config.SortedKeys(p.VM.Record.Disks) {
		was := p.VM.Record.Disks[from].Volume()
		at := p.VM.FindDrive(storage.WithVolume(was))
		if at != "" && !p.spec.Declares(at) && (from == slot || at != from && p.OnceDeclared(from)) {
			p.Refuse(slot, "The disk is in another slot",
				"%s was in %s of %s, and is now in %s. Declare it there, or move it back.", was, from, p.VM, at)
		}
	}
	if p.Survey == nil {
		return
	}
	unused := p.VM.Unused()
	for _, key := range config.SortedKeys(unused) {
		volume := unused[key]
		size, surveyed := p.Survey.Unused[volume]
		isIt := storage.WithVolume(volume)
		if !surveyed || !storage.MayHoldData(size) || p.willHave(isIt) || storage.FindSlot(p.spec.Drives, isIt) != "" {
			continue
		}
		// A rollback detaches declared disks, whatever has become of their storage and size since.
		unlike := storage.Of(volume) != want.Storage || (want.Size != 0 && size >= want.Size+storage.AllocationUnit)
		if _, known := p.VM.Record.Recorded(volume); known || unlike && p.VM.Config["parent"] == "" {
			p.Warn(slot, "A new disk is added beside a detached one",
				"%s of %s is a new disk. %s stays detached, as %s.", slot, p.VM, volume, key)
			continue
		}
		p.Refuse(slot, "A detached disk may be the one that is meant",
			"%s of %s would be a new disk, but the VM has %s as %s, and nothing says which slot that had. "+
				"Run one of these on node %s, and try again.\n"+
				"  To bring it back:          qm set %[6]d --%[1]s %[3]s\n"+
				"  To add an empty disk:      qm set %[6]d --%[1]s %[7]s:%[8]d\n"+
				"  To delete it and its data: qm set %[6]d --delete %[4]s",
			slot, p.VM, volume, key, p.VM.Node, p.VM.VMID, want.Storage, max(want.Size>>30, 1))
	}
}
