package pve

import (
	"context"
	"errors"
	"slices"
	"time"

	"firstboot/internal/diag"
)

// Replaced is a VM that is to make way for a new one.
type Replaced struct {
	Ref
	// Tainted says that its creation failed, and is being tried again.
	Tainted bool
}

// Stays reports a VM that must not be destroyed: the failed creation only took it over.
func (r Replaced) Stays() bool { return r.Tainted && r.Record.TakenOver }

// PreviewReplacement plans a deletion and then a creation. Whatever the creation lacks is an error.
func (e *Engine) PreviewReplacement(ctx context.Context, spec Spec, old Replaced) (Plan, error) {
	needsID := spec.VMID
	if spec.Source.TakeOver {
		needsID = 0
	}
	removal, err := e.PreviewReplaced(ctx, old, needsID)
	if err != nil {
		return removal, err
	}
	freesID := spec.VMID == old.VMID && !old.Stays()
	spec.Source.TakeOver = spec.Source.TakeOver && !freesID
	c, err := e.planCreation(ctx, spec)
	if err != nil {
		return Plan{}, err
	}
	if c.template != nil && c.template.VMID == old.VMID && !old.Stays() {
		c.plan.Notes = append(c.plan.Notes, diag.Errorf("A VM cannot be replaced by its own clone", "%s would be deleted before it is cloned. Clone another VM or template.", c.template).About("clone"))
	}
	c.plan.Notes = append(c.plan.Notes, e.checkRightsToCreate(ctx, c.plan.Steps)...)
	if spec.undecided(UndecidedSource) || spec.undecided(UndecidedNodes) {
		c.plan.Notes = append(c.plan.Notes, diag.Warningf("The replacement cannot be checked yet",
			"The template or the node of %s is not known until VM %d is deleted. To have it checked, first apply what it depends on.", spec.subject(), old.VMID))
	}
	for i, n := range c.plan.Notes {
		if n.Code == diag.Missing {
			c.plan.Notes[i].Detail += "\nA replacement deletes the VM first, so this must exist beforehand."
		}
	}
	if diag.Refusal(c.plan.Notes) != nil && diag.Refusal(removal.Notes) == nil {
		return c.plan, nil
	}
	c.plan.Steps, c.plan.Notes, c.plan.Deletes = slices.Concat(removal.Steps, c.plan.Steps), slices.Concat(removal.Notes, c.plan.Notes), removal.Deletes
	return c.plan, nil
}

// checkRightsToCreate covers the privileges whose path is certain before the VM has an id and a pool.
func (e *Engine) checkRightsToCreate(ctx context.Context, steps []Step) (notes []diag.Message) {
	checked := map[Need]bool{storageNeed("", "Datastore.AllocateSpace"): true}
	for _, step := range steps {
		for _, need := range step.Needs {
			if checked[need] || (need.Privilege != "VM.Clone" && need.Privilege != "Datastore.AllocateSpace") {
				continue
			}
			checked[need] = true
			if err := e.RequirePrivileges(ctx, need.Path, []string{need.Privilege}); err != nil {
				notes = append(notes, diag.Errorf("The new VM could not be made", "%v", err))
			}
		}
	}
	return notes
}

// PreviewReplaced is the first half of PreviewReplacement. needsID is the id that the new VM must find free, or 0.
func (e *Engine) PreviewReplaced(ctx context.Context, old Replaced, needsID int) (plan Plan, err error) {
	vm, err := e.look(ctx, old.Ref, time.Time{})
	switch {
	case errors.Is(err, ErrGone):
		return plan, nil
	case err != nil:
		return plan, err
	case old.Stays():
		plan.Notes = append(plan.Notes, diag.Warningf(vm.String()+" is not deleted", "It was taken over, and not made, by the creation that failed. It keeps its disks and their data."))
	default:
		plan = planReplaced(doomed{VM: vm, disks: vm.volumes(e.unusedSizes(ctx, vm))})
	}
	if needsID == 0 || (needsID == old.VMID && !old.Stays()) {
		return plan, nil
	}
	free, err := e.isFree(ctx, needsID)
	if err == nil && !free {
		refusals := slices.DeleteFunc(plan.Notes, func(n diag.Message) bool { return n.Severity != diag.Error })
		plan = Plan{Notes: append(refusals, diag.Errorf("The id is taken", "The VM that replaces %s cannot get the id %d, which is in use. Choose a free one.", vm, needsID).About("vmid"))}
	}
	return plan, err
}
