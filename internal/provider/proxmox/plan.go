package proxmox

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
	"firstboot/internal/pve/pveapi"
)

// Plan implements tfresource.Resource.
func (l *lifecycle) Plan(ctx context.Context, change *tfresource.Change) (replacing []tfresource.Path, diags tfresource.Diagnostics) {
	if diags := l.checkCluster(ctx, change); diags.HasError() {
		return nil, diags
	}
	if change.Prior != nil {
		l.note(tfresource.State{Values: change.Prior, Private: change.Private}, change.Prior.Clone(), true)
	}
	if change.Planned == nil {
		return nil, l.planDeletion(ctx, change)
	}
	m, err := recall(change.Private, change.Prior)
	if err != nil {
		diags.Error(nil, "Cannot plan "+label(change.Planned), err.Error())
		return nil, diags
	}
	if change.Prior != nil {
		m.Replaces = change.Prior.Text("id")
	}
	if ignoresAll(change) {
		change.Planned, change.Private = change.Prior, m.bytes()
		return nil, nil
	}
	req := l.complete(change.Planned, change.Prior, change.Config, m)
	req.memory.Placement = placementOf(req.spec())
	req.memory.isPlacedAsBefore = req.memory.Placement == m.Placement
	if req.isCreation() {
		var obstacles []diag.Message
		diags, obstacles = l.planCreation(ctx, req, l.predecessor(change.Config, m))
		req.memory.Successor = &successor{Tainted: m.Replaces == ""}
		if !req.root.Bool("force_create") {
			req.memory.Successor.VMID = req.root.Int("vmid")
		}
		if err := diag.Refusal(obstacles); err != nil {
			req.memory.Successor.Obstacle = describe(err)
		}
		change.Private = req.memory.bytes()
		return nil, diags
	}
	change.Private = req.memory.bytes()
	if replacing = req.replacements(); len(replacing) > 0 {
		// Terraform now plans the new VM by itself, but shows the warnings of this call only.
		diags, _ = l.planCreation(ctx, l.complete(change.Config.Clone(), nil, change.Config, m), l.predecessor(change.Config, m))
		return replacing, diags
	}
	diags = l.planUpdate(ctx, req)
	return nil, append(diags, req.planVolumes()...)
}

// planVolumes leaves the lists of disks open where an update may change them.
// Without an update there is no preview, so it tells of outgrown disks itself.
func (r request) planVolumes() (diags tfresource.Diagnostics) {
	wanted := r.spec().Drives
	if !r.root.IsUnknown(memoryCopy) {
		for _, volume := range r.prior.root.Blocks("volumes") {
			size, _ := pveapi.ParseSize(volume.Text("size")) // an unknown size outgrows nothing
			diags = append(diags, r.report(pve.Outgrown(label(r.root), volume.Text("slot"), size, wanted[volume.Text("slot")]))...)
		}
		return diags
	}
	before := request{r.prior, r.prior, r.config, r.memory}.spec().Drives
	sameDisk := func(a, b pve.Drive) bool { return a.Kind == b.Kind && a.Size == b.Size }
	if r.root.IsUnknown("unused_disk") || !maps.EqualFunc(before, wanted, sameDisk) {
		r.root["volumes"] = tfresource.Unknown
		if len(r.prior.root.Blocks("unused_disk")) > 0 {
			r.root["unused_disk"] = tfresource.Unknown
		}
	}
	return nil
}

// ignoresAll recognises ignore_changes = all, which blanks every argument that
// the provider may fill. Validate refuses a real configuration without a node.
func ignoresAll(change *tfresource.Change) bool {
	return change.Prior != nil && !change.Config.Has("target_node") && !change.Config.Has("target_nodes")
}

// complete fills in the arguments of planned that the configuration leaves unset.
func (r *vmResource) complete(planned, prior, config tfresource.Object, m memory) request {
	if prior == nil {
		// The record stays for the deletion of a VM that this one replaces.
		m = memory{Record: m.Record}
	}
	switch {
	case prior != nil && isBlank(planned["vmid"]):
		planned["vmid"] = prior["vmid"]
	case !planned.Has("vmid"):
		planned["vmid"] = tfresource.Unknown
	}
	req := request{r.layOut(planned), r.layOut(prior), config, m}
	req.memory.Left = settle(req.layout, req.prior, m)
	return req
}

// planCreation also returns what is no error yet, but must stop the deletion of a VM that this one replaces.
func (r *vmResource) planCreation(ctx context.Context, req request, old *knownVM) (_ tfresource.Diagnostics, obstacles []diag.Message) {
	for _, a := range r.args {
		if a.Mode == tfresource.Computed {
			req.root[a.Name] = tfresource.Unknown
		}
	}
	spec := req.spec()
	diags := slices.Concat(req.checkNewValues(), req.report(pve.Check(spec)))
	if diags.HasError() || r.cluster.engine == nil {
		return diags, nil
	}
	if old != nil {
		notes, obstacles := r.previewReplacement(ctx, req, old)
		return append(diags, req.report(notes)...), obstacles
	}
	plan, notes := r.preview(ctx, req, spec, nil)
	if plan != nil {
		for _, note := range plan.Notes {
			if note.Code == diag.Missing {
				detail, _, _ := strings.Cut(note.Detail, "\n")
				obstacles = append(obstacles, diag.Errorf(note.Summary, "%s", detail))
			}
		}
	}
	return append(diags, notes...), obstacles
}

// preview returns no plan where the cluster cannot be asked yet. It never
// changes a planned value, because Terraform needs the same ones again at apply.
func (r *vmResource) preview(ctx context.Context, req request, spec pve.Spec, ref *pve.Ref) (*pve.Plan, tfresource.Diagnostics) {
	if r.cluster.engine == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(req.root, "read"))
	defer cancel()
	plan, err := r.cluster.engine.Preview(ctx, spec, ref)
	if err != nil {
		// A dead node must not stop the plan of the other VMs.
		isFatal := !errors.Is(err, pve.ErrUnreachable)
		return nil, tfresource.Diagnostics{{IsError: isFatal, Summary: "Cannot check the plan of " + label(req.root), Detail: describe(err)}}
	}
	if ref != nil && req.memory.isPlacedAsBefore {
		postponeDrift(plan.Notes, spec)
	}
	return &plan, req.report(plan.Notes)
}
