package vm

import (
	"cmp"

	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

// A seed is kept like the boot disk, so that it can go wherever that can, and never costs the VM its snapshots.

// seedFormat is the format of a seed on a storage, or "" where there is no choice.
func (p *planner) seedFormat(storage string) string {
	slot := p.bootDisk()
	boot := p.drives[slot]
	switch {
	case !p.Storage(storage).OffersFormats():
		return ""
	case p.Storage(boot.Storage).OffersFormats() && cmp.Or(p.spec.Drives[slot].Format, boot.Format) == "raw":
		return "raw"
	}
	return "qcow2"
}

// seedStorage is where an attached seed belongs.
func (p *planner) seedStorage(have storage.Drive) string {
	slot, documents := p.bootDisk(), p.spec.CloudInit
	switch boot := p.drives[slot]; {
	case documents != nil && documents.Storage != "":
		return documents.Storage
	case boot.Kind != storage.Disk || boot.Storage == "" || p.snapshotOf(have) != "":
		return have.Storage
	case documents != nil && p.spec.Exclusive, p.VM.Attached[slot].Storage == have.Storage, p.Migrates() && !p.canHoldDisks(have.Storage):
		return boot.Storage
	}
	return have.Storage
}

func (p *planner) canHoldDisks(storage string) bool {
	return p.Survey == nil || p.Survey.StorageProblem(p.Node, storage, "images") == ""
}

// keepSeed moves the attached seed as it is, so that nothing of it runs again.
// It goes ahead of the boot disk, which after its own move no longer shows that the two belong together.
func (p *planner) keepSeed(slot string, claimed bool) {
	have := p.drives[slot]
	if have.Kind != storage.Disk {
		return
	}
	want := storage.Drive{Kind: storage.Disk, Storage: p.seedStorage(have)}
	if want.Storage != have.Storage || (claimed || p.spec.Drives[p.bootDisk()].Format != "") && p.snapshotOf(have) == "" && !p.VM.Template {
		want.Format = p.seedFormat(want.Storage)
	}
	if want.Storage == have.Storage && cmp.Or(want.Format, have.Format) == have.Format {
		return
	}
	others := p.diskSteps
	p.diskSteps = nil
	p.moveDisk(slot, want)
	p.diskSteps = append(p.diskSteps, others...)
}

// padSeed grows a small seed ahead of a live copy, whose target must have exactly the same size.
func (p *planner) padSeed() []guest.Step {
	slot := p.VM.FindDrive(storage.Drive.IsOwnSeed)
	have := p.VM.Attached[slot]
	store := p.Storage(have.Storage)
	// On LVM it has whole units, whatever the configuration says.
	if have.Kind != storage.Disk || !p.StaysUp() || have.Size == storage.WholeUnits(have.Size) || store.Type == "lvm" || store.Type == "lvmthin" {
		return nil
	}
	if !p.moves(slot) && (!p.Migrates() || store.Shared) {
		return nil
	}
	pad := growToWholeUnits(slot, have)
	return []guest.Step{{Summary: "pad the seed", Changes: guest.Changing(slot, have.Volume, pad.Size), Needs: p.driveNeeds(have), Action: pad}}
}
