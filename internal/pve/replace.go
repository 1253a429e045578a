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
	removal, err := e.PreviewReplaced(ctx, old)
	if err != nil {
		return removal, err
	}
	freesID := spec.VMID == old.VMID && !old.Stays()
	spec.Source.TakeOver = spec.Source.TakeOver && !freesID
	c, err := e.planCreation(ctx, spec)
	if err != nil {
		return Plan{}, err
	}
	refuse := func(key, summary, detail string, args ...any) {
		c.plan.Notes = append(c.plan.Notes, diag.Errorf(summary, detail, args...).About(key))
	}
	if c.template != nil && c.template.VMID == old.VMID && !old.Stays() {
		refuse("clone", "A VM cannot be replaced by its own clone", "%s would be deleted before it is cloned. Clone another VM or template.", c.template)
	}
	if spec.VMID != 0 && !freesID && !spec.Source.TakeOver {
		if free, err := e.isFree(ctx, spec.VMID); err != nil {
			return Plan{}, err
		} else if !free {
			refuse("vmid", "The id is taken", "%s cannot get the id %d, which another guest has. Choose a free one.", spec.subject(), spec.VMID)
		}
	}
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

// PreviewReplaced is the first half of PreviewReplacement.
func (e *Engine) PreviewReplaced(ctx context.Context, old Replaced) (Plan, error) {
	vm, err := e.look(ctx, old.Ref, time.Time{})
	switch {
	case errors.Is(err, ErrGone):
		return Plan{}, nil
	case err != nil:
		return Plan{}, err
	case old.Stays():
		return Plan{Notes: []diag.Message{diag.Warningf(vm.String()+" is not deleted", "It was taken over, and not made, by the creation that failed. It keeps its disks and their data.")}}, nil
	}
	return planReplaced(doomed{VM: vm, disks: vm.volumes(e.unusedSizes(ctx, vm))}), nil
}
