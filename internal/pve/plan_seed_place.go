package pve

import "cmp"

// A seed is kept like the boot disk, so that it can go wherever that can, and never costs the VM its snapshots.

// seedFormat is the format of a seed on a storage, or "" where there is no choice.
func (p *planner) seedFormat(storage string) string {
	slot := p.bootDisk()
	boot := p.drives[slot]
	switch {
	case !p.storage(storage).offersFormats():
		return ""
	case p.storage(boot.Storage).offersFormats() && cmp.Or(p.spec.Drives[slot].Format, boot.Format) == "raw":
		return "raw"
	}
	return "qcow2"
}

// seedStorage is where an attached seed belongs.
func (p *planner) seedStorage(have Drive) string {
	slot, documents := p.bootDisk(), p.spec.CloudInit
	switch boot := p.drives[slot]; {
	case documents != nil && documents.Storage != "":
		return documents.Storage
	case boot.Kind != Disk || boot.Storage == "" || p.snapshotOf(have) != "":
		return have.Storage
	case documents != nil && p.spec.Exclusive, p.VM.drives[slot].Storage == have.Storage, p.migrates() && !p.canHoldDisks(have.Storage):
		return boot.Storage
	}
	return have.Storage
}

func (p *planner) canHoldDisks(storage string) bool {
	return p.Cluster == nil || p.Cluster.storageProblem(p.node, storage, "images") == ""
}

// keepSeed moves the attached seed as it is, so that nothing of it runs again.
// It goes ahead of the boot disk, which after its own move no longer shows that the two belong together.
func (p *planner) keepSeed(slot string, claimed bool) {
	have := p.drives[slot]
	if have.Kind != Disk {
		return
	}
	want := Drive{Kind: Disk, Storage: p.seedStorage(have)}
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

// wholeUnits is a size that no storage rounds up.
func wholeUnits(size int64) int64 {
	return (size + allocationUnit - 1) / allocationUnit * allocationUnit
}

// padSeed grows a small seed ahead of a live copy, whose target must have exactly the same size.
func (p *planner) padSeed() []Step {
	slot := p.VM.findDrive(Drive.isOwnSeed)
	have := p.VM.drives[slot]
	storage := p.storage(have.Storage)
	// On LVM it has whole units, whatever the configuration says.
	if have.Kind != Disk || !p.staysUp() || have.Size == wholeUnits(have.Size) || storage.Type == "lvm" || storage.Type == "lvmthin" {
		return nil
	}
	if !p.moves(slot) && (!p.migrates() || storage.Shared) {
		return nil
	}
	pad := growToWholeUnits(slot, have)
	return []Step{{Summary: "pad the seed", Changes: []Change{{slot, have.Volume, pad.size}}, Needs: p.driveNeeds(have), action: pad}}
}
