package xo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/xo/xoapi"
)

// Removal is the plan to destroy a VM.
type Removal struct {
	Steps []Step
	// Deleted go with the VM, as its seeds do. Kept are only detached.
	Deleted, Kept []Drive
	// Blocked is set if the VM is protected against deletion.
	Blocked error
}

// PlanRemoval deletes a VM with its declared disks, those that came with its template,
// and its seed. What others attached, or use too, is kept. It is a pure function.
func PlanRemoval(vm *Observed, declared []DiskRef) (r Removal) {
	if _, blocked := vm.BlockedOperations["destroy"]; blocked {
		r.Blocked = fmt.Errorf(`the VM is protected against deletion: its blocked_operations has "destroy". `+
			"If the configuration has that, take it out and apply. If an administrator set it, they can lift it under Advanced, "+
			"or with `xo-cli vm.set id=%s blockedOperations=json:'{\"destroy\":null}'`", vm.ID)
	}
	var detach []Step
	for _, drive := range vm.Disks {
		isOwn := slices.Contains(drive.Tags, inheritedTag(vm.ID)) || slices.ContainsFunc(declared, func(ref DiskRef) bool {
			found := vm.Disk(ref)
			return found != nil && found.ID == drive.ID
		})
		if isOwn && len(drive.VBDs) <= 1 {
			r.Deleted = append(r.Deleted, drive)
			continue
		}
		r.Kept = append(r.Kept, drive)
		detach = append(detach, Step{
			What:  fmt.Sprintf("detach disk %q, which is not this VM's to delete", drive.Name),
			Needs: administrateVM, run: calling("vbd.delete", xoapi.Params{"id": drive.VBD}),
		})
	}
	// A forced stop passes a block on shutdowns, which vm.delete does not.
	if _, blocked := vm.BlockedOperations["hard_shutdown"]; vm.Power != xoapi.Halted && (blocked || len(detach) > 0) {
		r.Steps = []Step{{What: "stop it", Needs: operateVM, run: calling("vm.stop", xoapi.Params{"id": vm.ID, "force": true})}}
	}
	r.Steps = append(r.Steps, detach...)
	return r
}

// Notes list the disks, with their sizes.
func (r Removal) Notes(name string) (notes []diag.Message) {
	if len(r.Deleted) > 0 {
		notes = append(notes, diag.Warningf("The disks of "+name+" will be deleted",
			"These go with the VM, with all their data: %s.", listDrives(r.Deleted)))
	}
	if len(r.Kept) > 0 {
		notes = append(notes, diag.Warningf(name+" has disks that are kept",
			"Something else attached these or uses them, so they are detached and stay on their SR: %s. No new VM gets them.",
			listDrives(r.Kept)))
	}
	return notes
}

func listDrives(drives []Drive) string {
	var texts []string
	for _, drive := range drives {
		texts = append(texts, fmt.Sprintf("%q (%s, VDI %s)", drive.Name, sizeText(drive.Size), drive.ID))
	}
	return strings.Join(texts, ", ")
}

// PreviewDestroy says what Destroy would do. For a VM that is gone or has yet to appear, that is nothing.
func (e *Engine) PreviewDestroy(ctx context.Context, ref Ref, declared []DiskRef) (Removal, error) {
	vm, err := e.Observe(ctx, ref)
	if errors.Is(err, ErrStillCloning) {
		return Removal{}, nil
	} else if vm == nil {
		return Removal{}, err
	}
	return e.removal(ctx, vm, ref.Template, declared)
}

// removal allows for a VM that was never finished, of whose disks the caller may know none.
func (e *Engine) removal(ctx context.Context, vm *Observed, templateID string, declared []DiskRef) (Removal, error) {
	if _, marked := vm.marker(); marked {
		template, err := e.observeTemplate(ctx, templateID)
		if err != nil {
			return Removal{}, err
		}
		declared = append(vm.clonedFrom(template), declared...)
	}
	return PlanRemoval(vm, declared), nil
}

// clonedFrom returns the disks that vm.create made: the first, and those in the places of the template's, which may be nil.
func (o *Observed) clonedFrom(template *Observed) (refs []DiskRef) {
	for _, drive := range o.Disks {
		if drive.Position == 0 || template != nil && template.DiskAt(drive.Position) != nil {
			refs = append(refs, drive.ref())
		}
	}
	return refs
}

// Destroy carries out a VM's removal.
func (e *Engine) Destroy(ctx context.Context, ref Ref, declared []DiskRef) (err error) {
	var vm *Observed
	if marker, pending := strings.CutPrefix(ref.ID, pendingPrefix); !pending {
		vm, err = e.Observe(ctx, ref)
	} else {
		if err := e.poolIsListed(ctx, ref.Witnesses); err != nil {
			return err
		}
		vm, err = e.awaitMarked(ctx, marker, ref.Template, func(o *Observed) bool { return len(o.NICs) > 0 })
	}
	if vm == nil || err != nil {
		return err
	}
	removal, err := e.removal(ctx, vm, ref.Template, declared)
	if err != nil {
		return err
	}
	return e.destroy(ctx, vm, removal)
}

func (e *Engine) destroy(ctx context.Context, vm *Observed, removal Removal) error {
	if removal.Blocked != nil {
		return removal.Blocked
	}
	for _, step := range removal.Steps {
		if err := step.run(ctx, e); err != nil {
			return step.failure(err)
		}
	}
	if err := e.write(ctx, "vm.delete", xoapi.Params{"id": vm.ID, "deleteDisks": true}); err != nil && !errors.Is(err, xoapi.ErrReplyLost) {
		return err
	}
	return e.awaitDeletion(ctx, vm, slices.Concat(removal.Deleted, vm.Seeds))
}

// awaitDeletion looks at the disks too: Xen Orchestra only logs a failure to delete them.
func (e *Engine) awaitDeletion(ctx context.Context, vm *Observed, own []Drive) error {
	// A disk that another VM shares is meant to stay.
	ids := []string{vm.ID}
	for _, drive := range own {
		if len(drive.VBDs) == 1 {
			ids = append(ids, drive.ID)
		}
	}
	ids, err := e.awaitUnlisted(ctx, ids, vm.Pool)
	if errors.Is(err, errNotShown) && len(ids) > 0 && ids[0] != vm.ID {
		return fmt.Errorf("the VM is deleted, but Xen Orchestra left a disk behind: delete it with `xo-cli vdi.delete id=%s`", ids[0])
	}
	return err
}
