package proxmox

import (
	"context"
	"errors"
	"slices"

	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
)

// Plan implements tfresource.Resource.
func (r *vmResource) Plan(ctx context.Context, change *tfresource.Change) (replacing []tfresource.Path, diags tfresource.Diagnostics) {
	if ignoresAll(change) {
		change.Planned = change.Prior
		return nil, nil
	}
	m, err := recall(change.Private, change.Prior)
	if err != nil {
		diags.Error(nil, "Cannot plan "+label(change.Planned), err.Error())
		return nil, diags
	}
	req := r.complete(change.Planned, change.Prior, change.Config, m)
	change.Private = req.memory.bytes()
	if req.isCreation() {
		return nil, r.planCreation(ctx, req)
	}
	if replacing = req.replacements(); len(replacing) > 0 {
		// Terraform now plans the new VM by itself, but shows the warnings of this call only.
		return replacing, r.planCreation(ctx, r.complete(change.Config.Clone(), nil, change.Config, m))
	}
	return nil, r.planUpdate(ctx, req)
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

func (r *vmResource) planCreation(ctx context.Context, req request) tfresource.Diagnostics {
	for _, a := range r.args {
		if a.Mode == tfresource.Computed {
			req.root[a.Name] = tfresource.Unknown
		}
	}
	spec := req.spec()
	diags := slices.Concat(req.checkNewValues(), req.report(pve.Check(spec)))
	if diags.HasError() {
		return diags
	}
	_, notes := r.preview(ctx, req, spec, nil)
	return append(diags, notes...)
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
	return &plan, req.report(plan.Notes)
}
