package pve

import (
	"cmp"
	"context"
	"maps"

	"firstboot/internal/pve/pveapi"
)

// DiskRecord is a disk that came with the VM or was declared. It outlasts a detachment.
type DiskRecord struct {
	// Value is the drive as Proxmox last showed it.
	Value string `json:"value"`
	// Size is as last declared, which tells a lowered size from a disk that was grown elsewhere.
	Size int64 `json:"size,omitempty"`
}

func (d DiskRecord) volume() string { return driveFormat.parse(d.Value)["file"] }

// holdsData reports a disk of the VM's own, other than a seed.
func (d Drive) holdsData() bool { return d.Kind == Disk && !d.isOwnSeed() }

// noteDisks keeps the record in step with the volumes, whose names change when they move.
func (vm *VM) noteDisks() {
	if vm.Blank() {
		return
	}
	before, disks := vm.Record.Disks, map[string]DiskRecord{}
	for slot, disk := range before {
		if vm.refersTo(disk.volume()) {
			disks[slot] = disk
		}
	}
	isBeingMade := vm.Record.Marker != "" && !vm.Record.Managed && !vm.Record.TakenOver
	for _, slot := range sortedKeys(vm.drives) {
		drive := vm.drives[slot]
		was, known := before[slot]
		_, stays := disks[slot]
		// Of a VM that was made before there was a record, only the system disk is sure to have come with it.
		cameWithIt := isBeingMade || before == nil && slot == bootDiskOf(vm.config, vm.drives)
		if drive.holdsData() && (cameWithIt || vm.Record.declared(slot) || known && (!stays || was.volume() == drive.Volume)) {
			maps.DeleteFunc(disks, func(_ string, disk DiskRecord) bool { return disk.volume() == drive.Volume })
			disks[slot] = DiskRecord{vm.config[slot], was.Size}
		}
	}
	vm.Record.Disks = disks
}

// rememberDisks notes the disks of a Spec that now holds.
func (vm *VM) rememberDisks(spec Spec) {
	vm.noteDisks()
	for slot, want := range spec.Drives {
		if disk, known := vm.Record.Disks[slot]; known && want.Kind == Disk {
			disk.Size = cmp.Or(want.Size, vm.drives[slot].Size)
			vm.Record.Disks[slot] = disk
		}
	}
}

// recorded finds a volume among the VM's own disks.
func (r Record) recorded(volume string) (DiskRecord, bool) {
	for _, slot := range sortedKeys(r.Disks) {
		if r.Disks[slot].volume() == volume {
			return r.Disks[slot], true
		}
	}
	return DiskRecord{}, false
}

// unusedSizes gives the size of each detached volume, or 0 where the storage does not tell.
func (e *Engine) unusedSizes(ctx context.Context, vm *VM) map[string]int64 {
	sizes := map[string]int64{}
	for _, volume := range vm.Unused() {
		sizes[volume] = 0
		listed, _ := shared[[]struct {
			VolID string
			Size  pveapi.Int
		}](ctx, e.lists, e.lists.sinceChange(), pveapi.Path("nodes", vm.Node, "storage", storageOf(volume), "content"), pveapi.Params{"vmid": vm.id()})
		for _, entry := range listed {
			if entry.VolID == volume {
				sizes[volume] = int64(entry.Size)
			}
		}
	}
	return sizes
}

// mayHoldData is false for a detached volume as small as a seed that a snapshot kept.
func mayHoldData(size int64) bool { return size == 0 || size > 2*allocationUnit }
