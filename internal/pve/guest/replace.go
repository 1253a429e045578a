package guest

import (
	"context"
	"errors"
	"slices"
	"time"

	"firstboot/internal/diag"
	"firstboot/internal/pve/cluster"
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
func (r *Run) PreviewReplacement(ctx context.Context, old Replaced) (Plan, error) {
	spec := r.Spec
	needsID := spec.VMID
	if spec.Source.TakeOver {
		needsID = 0
	}
	removal, err := r.PreviewReplaced(ctx, old, needsID)
	if err != nil {
		return removal, err
	}
	freesID := spec.VMID == old.VMID && !old.Stays()
	spec.Source.TakeOver = spec.Source.TakeOver && !freesID
	c, err := r.planCreation(ctx)
	if err != nil {
		return Plan{}, err
	}
	if c.Template != nil && c.Template.VMID == old.VMID && !old.Stays() {
		c.Plan.Notes = append(c.Plan.Notes, diag.Errorf("A "+r.Kind.Noun+" cannot be replaced by its own clone", "%s would be deleted before it is cloned. Clone another VM or template.", c.Template).About("clone"))
	}
	c.Plan.Notes = append(c.Plan.Notes, r.checkRightsToCreate(ctx, c.Plan.Steps)...)
	if spec.Undecided.Source || spec.Undecided.Nodes {
		c.Plan.Notes = append(c.Plan.Notes, diag.Warningf("The replacement cannot be checked yet",
			"The template or the node of %s is not known until VM %d is deleted. To have it checked, first apply what it depends on.", r.Kind.Subject(*spec), old.VMID))
	}
	for i, n := range c.Plan.Notes {
		if n.Code == diag.Missing {
			c.Plan.Notes[i].Detail += "\nA replacement deletes the VM first, so this must exist beforehand."
		}
	}
	if diag.Refusal(c.Plan.Notes) != nil && diag.Refusal(removal.Notes) == nil {
		return c.Plan, nil
	}
	c.Plan.Steps, c.Plan.Notes, c.Plan.Deletes = slices.Concat(removal.Steps, c.Plan.Steps), slices.Concat(removal.Notes, c.Plan.Notes), removal.Deletes
	return c.Plan, nil
}

// checkRightsToCreate covers the privileges whose path is certain before the VM has an id and a pool.
func (e *Engine) checkRightsToCreate(ctx context.Context, steps []Step) (notes []diag.Message) {
	checked := map[cluster.Need]bool{cluster.StorageNeed("", "Datastore.AllocateSpace"): true}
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
	g, err := e.Look(ctx, old.Ref, time.Time{})
	switch {
	case errors.Is(err, ErrGone):
		return plan, nil
	case err != nil:
		return plan, err
	case old.Stays():
		plan.Notes = append(plan.Notes, diag.Warningf(g.String()+" is not deleted", "It was taken over, and not made, by the creation that failed. It keeps its disks and their data."))
	default:
		plan = planReplaced(e.condemn(ctx, g))
	}
	if needsID == 0 || (needsID == old.VMID && !old.Stays()) {
		return plan, nil
	}
	free, err := e.IsFree(ctx, needsID)
	if err == nil && !free {
		refusals := slices.DeleteFunc(plan.Notes, func(n diag.Message) bool { return n.Severity != diag.Error })
		plan = Plan{Notes: append(refusals, diag.Errorf("The id is taken", "The VM that replaces %s cannot get the id %d, which is in use. Choose a free one.", g, needsID).About("vmid"))}
	}
	return plan, err
}
