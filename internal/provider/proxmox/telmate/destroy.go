package telmate

import (
	"cmp"
	"context"
	"errors"

	"firstboot/internal/diag"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/guest"
)

// planDeletion lists the disks that go. Nothing that it finds, or cannot find, is an error.
func (r *vmResource) planDeletion(ctx context.Context, change *tfresource.Change) (diags tfresource.Diagnostics) {
	if r.cluster.Engine == nil {
		return nil
	}
	ctx, cancel := within(ctx, change.Prior, tfkit.Read)
	defer cancel()
	var plan guest.Plan
	_, ref, err := parseState(change.Private, change.Prior)
	if err == nil {
		plan, err = r.cluster.Engine.PreviewDestroy(ctx, r.withDeclaredDisks(ref, change.Prior))
	}
	if err != nil {
		diags.Warn(nil, "Cannot list the disks of "+label(change.Prior), describe(err))
	}
	return append(diags, r.LayOut(nil).Report(Spelling, plan.Notes)...)
}

// delete checks once more before a VM makes way for another, since the plan may be old, or may not have known of the VM.
func (r *vmResource) delete(ctx context.Context, root tfresource.Object, ref guest.Ref, next *successor) (diags tfresource.Diagnostics) {
	ctx, cancel := within(ctx, root, tfkit.Delete)
	defer cancel()
	ref = r.withDeclaredDisks(ref, root)
	if next != nil {
		old := guest.Replaced{Ref: ref, Tainted: next.Tainted}
		plan, err := r.cluster.Engine.PreviewReplaced(ctx, old, next.VMID)
		err = cmp.Or(err, diag.Refusal(plan.Notes))
		if err == nil && next.Obstacle != "" {
			err = errors.New(next.Obstacle)
		}
		if err != nil {
			diags.Error(nil, "Cannot replace "+label(root), describe(err)+"\nNothing was deleted.")
		}
		if err != nil || old.Stays() {
			return diags
		}
	}
	notes, err := r.cluster.Engine.Destroy(ctx, ref, guest.Removal{})
	diags = r.LayOut(nil).Report(Spelling, notes)
	if err != nil {
		diags.Error(nil, "Cannot destroy "+label(root), describe(tfkit.ExplainTimeout(ctx, err, tfkit.Delete)))
	}
	return diags
}

// withDeclaredDisks lets state say which disks are the VM's own, where no apply has recorded that.
func (r *vmResource) withDeclaredDisks(ref guest.Ref, root tfresource.Object) guest.Ref {
	if !ref.Record.Managed && ref.Record.Marker == "" {
		ref.Record.Managed, ref.Record.Declared = true, r.LayOut(root).DeclaredKeys()
	}
	return ref
}

// ownPrivate is the private state of a VM that was not deleted, rather than that of its successor.
func ownPrivate(change *tfresource.Change) []byte {
	given, _ := parsePrivate(change.Private, change.Prior) // Apply reports an error
	own, err := parsePrivate(nil, change.Prior)
	if change.Planned != nil || given.Successor == nil || err != nil {
		return change.Private
	}
	if len(given.Record) > 0 {
		own.Record = given.Record
	}
	return own.bytes()
}
