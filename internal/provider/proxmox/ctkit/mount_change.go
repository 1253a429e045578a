package ctkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"firstboot/internal/diag"
	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/guest"
)

// A mount point is never replaced. Terraform would detach it ahead of its container's replacement, which refuses to
// delete a detached volume. So another container, or a new one with the same id, is an update: one mountChange for each.

// mountChange is a change to one container.
type mountChange struct {
	ct.Mount
	ref guest.Ref
}

func (r *mountResource) mountOf(req lifecycle.Request) ct.Mount {
	m := ct.Mount{Slot: slotOf(req.Root), Former: slotOf(req.Prior.Root), NoRestart: subjectOf(req).Text(r.names.Restart) == "false"}
	if req.Root == nil {
		return m
	}
	claimed, _ := req.Claims(req.Prior, req.Private.History())
	ref, _ := ParseID(req.Root.Text("container")) // validation has read it, if it is known
	m.Drive = driveOf(claimed[AnySlot], formerMount(req, AnySlot), ref.VMID)
	return m
}

// changesOf ends with the one that makes the request hold. Any before it detaches from the former container.
func (r *mountResource) changesOf(ctx context.Context, req lifecycle.Request) ([]mountChange, error) {
	m := r.mountOf(req)
	_, former, _, err := r.Open(ctx, req.Private.Bytes(), req.Prior.Root)
	if err != nil || req.Root == nil {
		return []mountChange{{m, former}}, err
	}
	next, err := r.Ref(req.Root, guest.Record{Cluster: former.Record.Cluster})
	if err == nil && next.VMID == former.VMID {
		_, err = engineOf(r.Cluster).Observe(ctx, former, nil)
		if !errors.Is(err, guest.ErrGone) {
			return []mountChange{{m, former}}, err
		}
		err = nil
	}
	var changes []mountChange
	if !req.IsCreation() {
		changes = append(changes, mountChange{ct.Mount{Former: m.Former, NoRestart: m.NoRestart}, former})
	}
	m.Former = ""
	return append(changes, mountChange{m, next}), err
}

// Plan implements tfresource.Resource.
func (r *mountResource) Plan(ctx context.Context, change *tfresource.Change) (_ []tfresource.Path, diags tfresource.Diagnostics) {
	planned, prior := change.Planned, change.Prior
	p, err := lifecycle.ParsePrivate(change.Private, nil)
	if err != nil {
		return nil, r.fail(tfkit.Plan, prior, err)
	}
	if prior == nil {
		// The record stays for the deletion after -replace.
		p = lifecycle.Private{Record: p.Record}
	}
	req := lifecycle.Request{Layout: r.table.LayOut(planned), Prior: r.table.LayOut(prior), Private: p}
	history := p.History()
	history.IgnoredValues = true
	req.Private.Left = req.Complete(req.Prior, history)
	if planned != nil {
		change.Private = req.Private.Bytes()
	}
	keepsVolume := false
	_, undecided := req.Claims(req.Prior, history)
	if len(undecided) == 0 && !planned.IsUnknown("container", "slot", r.names.Restart) && len(req.UnknownBlocks) == 0 {
		keepsVolume, diags = r.preview(ctx, req)
	}
	if planned != nil {
		planned.Set("id", prior["id"])
		req.MarkUnknown(!keepsVolume, "id")
		req.MarkUnknown(!keepsVolume && !change.Config.Has("volume"), "volume")
	}
	return nil, diags
}

func (r *mountResource) preview(ctx context.Context, req lifecycle.Request) (keepsVolume bool, diags tfresource.Diagnostics) {
	root, before, after := subjectOf(req), r.mountOf(req.Before()), r.mountOf(req)
	isEdited := !reflect.DeepEqual(before, after)
	keepsVolume = !movesVolume(before.Drive, after.Drive) && req.Root["container"] == req.Prior.Root["container"]
	if notes := ct.CheckMount(after); isEdited && diag.Refusal(notes) != nil {
		return keepsVolume, req.Report(r.names.Spelling, notes)
	}
	if r.Cluster.Engine == nil {
		return keepsVolume, nil
	}
	ctx, cancel := r.within(ctx, root, tfkit.Read)
	defer cancel()
	changes, err := r.changesOf(ctx, req)
	if err != nil {
		return keepsVolume, r.fail(tfkit.Plan, root, err)
	}
	for _, change := range changes {
		if !isEdited && len(changes) == 1 {
			break
		}
		plan, err := engineOf(r.Cluster).PreviewMount(ctx, change.Mount, change.ref)
		// The same run may yet make the container.
		if err != nil && !errors.Is(err, guest.ErrGone) {
			return keepsVolume, r.fail(tfkit.Plan, root, err)
		}
		diags = append(diags, req.Report(r.names.Spelling, plan.Notes)...)
	}
	for i := range diags {
		// Of warnings with one summary Terraform shows only the first. And nothing that drifted may block the plan of a destroy.
		diags[i].Summary += fmt.Sprintf(" (%s of %s)", slotOf(root), root.Text("container"))
		diags[i].IsError = diags[i].IsError && req.Root != nil
	}
	return keepsVolume && len(changes) == 1, diags
}

// Apply implements tfresource.Resource.
func (r *mountResource) Apply(ctx context.Context, change *tfresource.Change) (_ tfresource.State, diags tfresource.Diagnostics) {
	p, _ := lifecycle.ParsePrivate(change.Private, nil) // the plan has read it
	req := lifecycle.Request{Layout: r.table.LayOutFinal(change.Planned), Prior: r.table.LayOut(change.Prior), Private: p}
	root, verb := subjectOf(req), tfkit.Update
	switch {
	case change.Planned == nil:
		verb = tfkit.Delete
	case req.IsCreation():
		verb = tfkit.Create
	}
	ctx, cancel := r.within(ctx, root, verb)
	defer cancel()
	var result ct.Result
	changes, err := r.changesOf(ctx, req)
	for i := 0; i < len(changes) && err == nil; i++ {
		result, err = engineOf(r.Cluster).ApplyMount(ctx, changes[i].Mount, changes[i].ref)
		diags = append(diags, req.Report(r.names.Spelling, result.Notes)...)
	}
	switch {
	case err != nil:
		// The next refresh finds what an update has done, and the next creation takes up a volume at its path.
		diags = append(diags, r.fail(verb, root, tfkit.ExplainTimeout(ctx, err, verb))...)
		return tfresource.State{Values: change.Prior, Private: change.Private}, diags
	case change.Planned == nil:
		return tfresource.State{}, diags
	}
	c := result.Container
	req.FillUnknown(inSlot(c, slotOf(root)))
	root["id"] = cmp.Or(root.Text("id"), c.Attached[slotOf(root)].Volume)
	p.Applied, p.Record = true, c.Record.Bytes()
	return tfresource.State{Values: root, Private: p.Bytes()}, diags
}
