package xo

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"firstboot/internal/diag"
	"firstboot/internal/xo/xoapi"
)

// reclaim finds, for each declaration that has no disk yet, the one that it stands for, so
// that no blank takes the place of data: the disk that it once had, or else the VM's own of that name.
func (e *Engine) reclaim(ctx context.Context, o *Observed, spec *Spec) (notes []diag.Message, obstacles []error, err error) {
	spec.Disks = slices.Clone(spec.Disks)
	isFree := func(d Drive) bool {
		is := func(ref DiskRef) bool { found := o.Disk(ref); return found != nil && found.ID == d.ID }
		declares := func(disk Disk) bool { return disk.Ref != nil && is(*disk.Ref) }
		return !slices.ContainsFunc(spec.Drop.Disks, is) && !slices.ContainsFunc(spec.Disks, declares)
	}
	for i := range spec.Disks {
		disk := &spec.Disks[i]
		if disk.Ref != nil {
			continue
		}
		title := fmt.Sprintf("Disk %q of VM %s", disk.Name, spec.Name)
		former := first(o.Disks, func(d Drive) bool { return disk.Former != nil && d.ID == disk.Former.VDI && isFree(d) })
		if drive := cmp.Or(former, first(o.Disks, func(d Drive) bool { return d.Name == disk.Name && isFree(d) })); drive != nil {
			disk.Ref = new(drive.ref())
			notes = append(notes, diag.Warningf(title+" is there already",
				"The VM has %s. That is used, and from now on goes with the VM.", listDrives([]Drive{*drive})))
			continue
		}
		if disk.Former == nil {
			continue
		}
		disk.returning, err = xoapi.Get[xoapi.VDI](ctx, e.API, disk.Former.VDI)
		switch {
		case err != nil:
			return nil, nil, err
		case disk.returning == nil:
			notes = append(notes, diag.Warningf(title+" will be blank",
				"VDI %s, which it once was, no longer exists. If it was moved, attach it to the VM first.", disk.Former.VDI))
		case len(disk.returning.VBDs) > 0:
			obstacles = append(obstacles, fmt.Errorf("disk %q was VDI %s, which another VM has now: "+
				"detach it there to bring it back, or give the disk another name to get a blank one", disk.Name, disk.Former.VDI))
		default:
			notes = append(notes, diag.Warningf(title+" comes back", "VDI %s was detached from the VM, "+
				"and is attached again with its data. For a blank disk, use another name.", disk.Former.VDI))
		}
	}
	return notes, obstacles, nil
}

// bringBack grows the disk first, since that would take a shutdown once it is attached.
func (p *planner) bringBack(disk Disk) {
	vdi := disk.returning
	attach := xoapi.Params{"vm": p.o.ID, "vdi": vdi.ID, "position": fmt.Sprint(disk.position), "bootable": disk.position == 0}
	run := plugLater("vm.attachDisk", attach)
	if vdi.Size < disk.Size {
		run = inTurn(calling("vdi.set", xoapi.Params{"id": vdi.ID, "size": disk.Size}), run)
	}
	p.add(Step{What: fmt.Sprintf("attach disk %q again", disk.Name), Needs: useOfSR, phase: phaseReturn, awake: true, run: run})
}
