package telmate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"
)

// Plan implements tfresource.Resource.
func (r *vmResource) Plan(ctx context.Context, change *tfresource.Change) (_ []tfresource.Path, diags tfresource.Diagnostics) {
	if change.Prior != nil {
		if err := r.checkCluster(ctx, change); err != nil && !errors.Is(err, cluster.ErrUnreachable) {
			diags.Error(nil, "Cannot plan "+label(change.Prior), describe(err))
			return nil, diags
		}
		r.remember(tfresource.State{Values: change.Prior, Private: change.Private}, change.Prior.Clone(), true)
	}
	if change.Planned == nil {
		return nil, r.planDeletion(ctx, change)
	}
	p, err := parsePrivate(change.Private, change.Prior)
	if err != nil {
		diags.Error(nil, "Cannot plan "+label(change.Planned), err.Error())
		return nil, diags
	}
	p.Replaces = cmp.Or(change.Prior.Text("id"), p.Replaces)
	if ignoresAll(change) {
		change.Planned, change.Private = change.Prior, p.bytes()
		return nil, nil
	}
	req := r.complete(change.Planned, change.Prior, change.Config, p)
	req.private.Placement = placementOf(req.spec())
	req.private.isPlacedAsBefore = req.private.Placement == p.Placement
	if req.isCreation() {
		var obstacles []diag.Message
		diags, obstacles = r.planCreation(ctx, req, r.predecessor(change.Config, p))
		req.private.Successor = &successor{Tainted: p.Replaces == ""}
		if !req.Root.Bool("force_create") {
			req.private.Successor.VMID = req.Root.Int("vmid")
		}
		if err := diag.Refusal(obstacles); err != nil {
			req.private.Successor.Obstacle = describe(err)
		}
		change.Private = req.private.bytes()
		return nil, diags
	}
	change.Private = req.private.bytes()
	if replacing := req.replacements(); len(replacing) > 0 {
		// Terraform now plans the new VM by itself, but shows the warnings of this call only.
		diags, _ = r.planCreation(ctx, r.complete(change.Config.Clone(), nil, change.Config, p), r.predecessor(change.Config, p))
		return replacing, diags
	}
	diags = r.planUpdate(ctx, req)
	return nil, append(diags, req.planVolumes()...)
}

// checkCluster comes ahead of every plan, since a refresh can be skipped.
func (r *vmResource) checkCluster(ctx context.Context, change *tfresource.Change) error {
	if r.cluster.Engine == nil {
		return nil
	}
	ctx, cancel := within(ctx, change.Prior, tfkit.Read)
	defer cancel()
	_, _, _, err := r.open(ctx, change.Private, change.Prior)
	return err
}

// planVolumes leaves the lists of disks open where an update may change them.
// Without an update there is no preview, so it tells of outgrown disks itself.
func (r request) planVolumes() (diags tfresource.Diagnostics) {
	wanted := r.spec().Drives
	if !r.Root.IsUnknown(privateCopy) {
		for _, volume := range r.prior.Root.Blocks("volumes") {
			size, _ := pveapi.ParseSize(volume.Text("size")) // an unknown size outgrows nothing
			diags = append(diags, r.report(vm.Outgrown(label(r.Root), volume.Text("slot"), size, wanted[volume.Text("slot")]))...)
		}
		return diags
	}
	before := r.priorSpec().Drives
	sameDisk := func(a, b storage.Drive) bool { return a.Kind == b.Kind && a.Size == b.Size }
	if r.Root.IsUnknown("unused_disk") || !maps.EqualFunc(before, wanted, sameDisk) {
		r.Root["volumes"] = tfresource.Unknown
		if len(r.prior.Root.Blocks("unused_disk")) > 0 {
			r.Root["unused_disk"] = tfresource.Unknown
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
func (r *vmResource) complete(planned, prior, config tfresource.Object, p privateState) request {
	if prior == nil {
		// The record stays for the deletion of a VM that this one replaces.
		p = privateState{Record: p.Record}
	}
	switch {
	case prior != nil && binding.IsBlank(planned["vmid"]):
		planned["vmid"] = prior["vmid"]
	case !planned.Has("vmid"):
		planned["vmid"] = tfresource.Unknown
	}
	req := request{r.LayOut(planned), r.LayOut(prior), config, p}
	req.private.Left = req.Complete(req.prior, req.history())
	return req
}

// planCreation also returns what is no error yet, but must stop the deletion of a VM that this one replaces.
func (r *vmResource) planCreation(ctx context.Context, req request, old *knownVM) (_ tfresource.Diagnostics, obstacles []diag.Message) {
	for _, a := range r.Args {
		if a.Mode == tfresource.Computed {
			req.Root[a.Name] = tfresource.Unknown
		}
	}
	spec := req.spec()
	diags := slices.Concat(req.checkNewValues(), req.report(vm.Check(spec)))
	if diags.HasError() || r.cluster.Engine == nil {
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
func (r *vmResource) preview(ctx context.Context, req request, spec vm.Spec, ref *guest.Ref) (*guest.Plan, tfresource.Diagnostics) {
	if r.cluster.Engine == nil {
		return nil, nil
	}
	ctx, cancel := within(ctx, req.Root, tfkit.Read)
	defer cancel()
	plan, err := r.askEngine(ctx, spec, ref)
	if err != nil {
		// A dead node must not stop the plan of the other VMs.
		isFatal := !errors.Is(err, cluster.ErrUnreachable)
		return nil, tfresource.Diagnostics{{IsError: isFatal, Summary: "Cannot check the plan of " + label(req.Root),
			Detail: describe(err)}}
	}
	if ref != nil && req.private.isPlacedAsBefore {
		postponeDrift(plan.Notes, spec)
	}
	return &plan, req.report(plan.Notes)
}

func (r *vmResource) askEngine(ctx context.Context, spec vm.Spec, ref *guest.Ref) (guest.Plan, error) {
	if ref == nil {
		return r.cluster.Engine.Preview(ctx, spec, nil)
	}
	observed, err := r.cluster.Engine.Observe(ctx, *ref, &spec)
	if err != nil || observed.BeingMade() {
		return guest.Plan{}, err
	}
	return r.cluster.Engine.Preview(ctx, spec, observed)
}

// A destroy begins with an ordinary plan, and tfkit.LetDestroy cannot recognise every one, such as that
// of `tofu test`. So a refusal that only drift has caused is left to the apply, which makes it before any write.

// placementOf sums up the claims that a change by hand can make impossible.
func placementOf(spec vm.Spec) string {
	sum := sha256.Sum256(fmt.Append(nil, spec.Drives, spec.Nodes, spec.Options["boot"]))
	return fmt.Sprintf("%x", sum[:8])
}

// postponeDrift turns the refusals of those claims into warnings.
func postponeDrift(notes []diag.Message, spec vm.Spec) {
	for i, note := range notes {
		kind := spec.Drives[note.Key].Kind
		if note.Severity == diag.Error && (kind != "" && kind != storage.Native || note.Key == "node" || note.Key == "boot") {
			notes[i].Severity, notes[i].Detail = diag.Warning, note.Detail+"\nUntil then, the update fails before it changes anything."
		}
	}
}
