package proxmox

import (
	"cmp"
	"context"
	"errors"

	"firstboot/internal/diag"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
)

// planDeletion lists the disks that go. Nothing that it finds, or cannot find, is an error.
func (r *vmResource) planDeletion(ctx context.Context, change *tfresource.Change) (diags tfresource.Diagnostics) {
	if r.cluster.engine == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(change.Prior, "read"))
	defer cancel()
	var ref pve.Ref
	var plan pve.Plan
	m, err := recall(change.Private, change.Prior)
	if err == nil {
		ref, err = m.ref(change.Prior)
	}
	if err == nil {
		plan, err = r.cluster.engine.PreviewDestroy(ctx, r.withDeclaredDisks(ref, change.Prior))
	}
	if err != nil {
		diags.Warn(nil, "Cannot list the disks of "+label(change.Prior), describe(err))
	}
	return append(diags, r.layOut(nil).report(plan.Notes)...)
}

// checkDeletion is the last word before a VM makes way for another, since the plan
// may be old, or may not have known of the VM. It reports one that only leaves state.
func (l *lifecycle) checkDeletion(ctx context.Context, change *tfresource.Change) (spares bool, diags tfresource.Diagnostics) {
	// With create_before_destroy and force_create, the new VM is the old one.
	if _, isNew := l.taken.Load(change.Prior.Int("vmid")); isNew {
		diags.Warn(nil, label(change.Prior)+" is not deleted", "This run has just taken it over with force_create.")
		return true, diags
	}
	m, memoryErr := recall(change.Private, change.Prior)
	ref, refErr := m.ref(change.Prior)
	if m.Successor == nil || cmp.Or(memoryErr, refErr, l.cluster.check()) != nil {
		return false, nil // Apply reports the error
	}
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(change.Prior, "delete"))
	defer cancel()
	old := pve.Replaced{Ref: l.withDeclaredDisks(ref, change.Prior), Tainted: m.Successor.Tainted}
	plan, err := l.cluster.engine.PreviewReplaced(ctx, old, m.Successor.VMID)
	if err = cmp.Or(err, diag.Refusal(plan.Notes)); err == nil && m.Successor.Obstacle != "" {
		err = errors.New(m.Successor.Obstacle)
	}
	if err != nil {
		diags.Error(nil, "Cannot replace "+label(change.Prior), describe(err)+"\nNothing was deleted.")
	}
	return old.Stays(), diags
}

// withDeclaredDisks lets state say which disks are the VM's own, where no apply has recorded that.
func (r *vmResource) withDeclaredDisks(ref pve.Ref, vm tfresource.Object) pve.Ref {
	if !ref.Record.Managed && ref.Record.Marker == "" {
		ref.Record.Managed, ref.Record.Declared = true, r.layOut(vm).declaredKeys()
	}
	return ref
}

func (r *vmResource) destroy(ctx context.Context, prior tfresource.Object, ref pve.Ref) tfresource.Diagnostics {
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(prior, "delete"))
	defer cancel()
	notes, err := r.cluster.engine.Destroy(ctx, r.withDeclaredDisks(ref, prior))
	diags := r.layOut(nil).report(notes)
	if err != nil {
		diags.Error(nil, "Cannot destroy "+label(prior), describe(explainTimeout(ctx, err, "delete")))
	}
	return diags
}
