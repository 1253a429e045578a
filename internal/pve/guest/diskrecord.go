package guest

import (
	"cmp"
	"context"
	"maps"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/storage"
)

// DiskRecord is a disk that came with the guest or was declared. It outlasts a detachment.
type DiskRecord struct {
	// Value is the drive as Proxmox last showed it.
	Value string `json:"value"`
	// Size is as last declared, which tells a lowered size from a disk that was grown elsewhere.
	Size int64 `json:"size,omitempty"`
}

// Volume is its id.
func (d DiskRecord) Volume() string { return storage.VolumeIn(d.Value) }

// noteDisks keeps the record in step with the volumes, whose names change when they move.
func (g *Guest) noteDisks() {
	if g.BeingMade() {
		return
	}
	before, disks := g.Record.Disks, map[string]DiskRecord{}
	for slot, disk := range before {
		if g.RefersTo(disk.Volume()) {
			disks[slot] = disk
		}
	}
	isBeingMade := g.Record.Marker != "" && !g.Record.Managed && !g.Record.TakenOver
	for _, slot := range config.SortedKeys(g.Attached) {
		drive := g.Attached[slot]
		was, known := before[slot]
		_, stays := disks[slot]
		// Of a guest that was made before there was a record, only the system disk is sure to have come with it.
		cameWithIt := isBeingMade || before == nil && slot == g.Kind.SystemDisk(g)
		if drive.HoldsData() && (cameWithIt || g.Record.Declares(slot) || known && (!stays || was.Volume() == drive.Volume)) {
			if g.Kind.DisksKeepPaths {
				was = g.yieldSlot(disks, slot, was)
			}
			maps.DeleteFunc(disks, func(_ string, disk DiskRecord) bool { return disk.Volume() == drive.Volume })
			disks[slot] = DiskRecord{g.Config[slot], was.Size}
		}
	}
	g.Record.Disks = disks
}

// yieldSlot keeps the record of a disk whose slot another has now. It returns the record of that other, if it has one.
func (g *Guest) yieldSlot(disks map[string]DiskRecord, slot string, was DiskRecord) DiskRecord {
	volume := g.Attached[slot].Volume
	if former, stays := disks[slot]; stays && former.Volume() != volume {
		disks[former.Volume()], was = former, DiskRecord{}
	}
	own, _ := g.Record.Recorded(volume)
	return cmp.Or(own, was)
}

// rememberDisks notes the disks of a Spec that now holds.
func (g *Guest) rememberDisks(spec Spec) {
	g.noteDisks()
	for slot, want := range spec.Drives {
		if disk, known := g.Record.Disks[slot]; known && want.Kind == storage.Disk {
			disk.Size = cmp.Or(want.Size, g.Attached[slot].Size)
			g.Record.Disks[slot] = disk
		}
	}
}

// Recorded finds a volume among the guest's own disks.
func (r Record) Recorded(volume string) (DiskRecord, bool) {
	for _, slot := range config.SortedKeys(r.Disks) {
		if r.Disks[slot].Volume() == volume {
			return r.Disks[slot], true
		}
	}
	return DiskRecord{}, false
}

// unusedSizes gives the size of each detached volume, or 0 where the storage does not tell.
func (e *Engine) unusedSizes(ctx context.Context, g *Guest) map[string]int64 {
	sizes := map[string]int64{}
	for _, volume := range g.Unused() {
		sizes[volume] = e.Files.SizeOf(ctx, g.Node, volume, g.VMID)
	}
	return sizes
}
