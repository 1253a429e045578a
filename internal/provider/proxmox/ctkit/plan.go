package ctkit

import (
	"context"
	"reflect"
	"slices"
	"strconv"

	"firstboot/internal/diag"
	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

func (r *resource) CheckCreation(req lifecycle.Request) tfresource.Diagnostics {
	return append(r.dialect.Review(req), req.Report(r.Spelling, ct.Check(r.spec(req)))...)
}

func (r *resource) Replacements(req lifecycle.Request) (paths []tfresource.Path) {
	planned, prior := req.Root, req.Prior.Root
	ref, _ := ParseID(prior.Text("id")) // the plan has read it
	if vmid := planned[r.names.VMID]; !binding.IsBlank(vmid) && vmid != strconv.Itoa(ref.VMID) {
		paths = append(paths, tfresource.Path{r.names.VMID})
	}
	changes := func(path tfresource.Path) bool {
		return isUnknownAt(planned, path) || textAt(planned, path) != textAt(prior, path)
	}
	// How a container was made cannot be read back, so an import does not know it. And one that names no source could not be made.
	hasSource := r.knowsSource(planned) || isUnknownAt(planned, r.names.OSTemplate) || isUnknownAt(planned, r.names.Clone)
	isClone := textAt(prior, r.names.Clone) != ""
	if r.knowsSource(prior) && hasSource && changes(r.names.Clone) {
		paths = append(paths, r.names.Clone)
	}
	if r.knowsSource(prior) && hasSource && !isClone && changes(r.names.OSTemplate) {
		paths = append(paths, r.names.OSTemplate)
	}
	if r.names.Unprivileged != nil && hasSource && !isClone && changes(r.names.Unprivileged) {
		paths = append(paths, r.names.Unprivileged)
	}
	if template := req.ByName[lifecycle.Template.Name()].First(); prior.Bool(template.Name) && template.Value() != "true" {
		paths = append(paths, template.Path())
	}
	return paths
}

func (r *resource) PlanUpdate(ctx context.Context, req lifecycle.Request) tfresource.Diagnostics {
	p, diags := req.Private, r.dialect.Review(req)
	before, after := r.spec(req.Before()), r.spec(req)
	restarts := p.Applied && req.Prior.Root.Bool("reboot_required") && !after.NoRestart
	if p.Applied && !p.NeedsRepair && len(p.Added) == 0 && !restarts && reflect.DeepEqual(before, after) {
		return append(diags, req.Report(r.Spelling, p.Reminders)...)
	}
	r.markOutputsUnknown(req, before, after)

	known := ct.Check(before)
	notes := slices.DeleteFunc(ct.Check(after), func(note diag.Message) bool { return slices.Contains(known, note) })
	diags = append(diags, req.Report(r.Spelling, notes)...)
	if diags.HasError() {
		return diags
	}
	return append(diags, r.PreviewUpdate(ctx, req)...)
}

// markOutputsUnknown makes unknown each computed value that the update can change.
func (r *resource) markOutputsUnknown(req lifecycle.Request, before, after ct.Spec) {
	prior, repairs := req.Prior.Root, req.Private.NeedsRepair
	req.MarkUnknown(true, lifecycle.PrivateCopy)
	req.MarkUnknown(repairs || after.NoRestart || !req.Private.Applied || prior.Bool("reboot_required") ||
		req.Root.IsUnknown(r.names.Restart), "reboot_required")

	migrates := req.Root[r.names.Node] != prior[r.names.Node]
	if migrates {
		r.planMigration(req, after)
	}
	dropsNIC := slices.ContainsFunc(req.Private.Added, func(key string) bool { return config.IsNIC(key) && !after.Declares(key) })
	for name := range r.dialect.Addresses(nil) {
		req.MarkUnknown(repairs || dropsNIC || !prior.Has(name) || changesAddresses(before, after, migrates), name)
	}

	renamesVolumes := repairs || migrates || after.Undecided.Hardware || before.Template != after.Template
	moves := func(slot string) bool {
		was, now := before.Drives[slot], after.Drives[slot]
		return renamesVolumes || after.Undecided.Has(slot) || movesVolume(was, now)
	}
	changesVolumes := renamesVolumes || !prior.Has("volumes") || slices.ContainsFunc(req.Private.Added, config.IsMountKey)
	for _, slot := range config.SortedKeys(before.Drives, after.Drives) {
		changesVolumes = changesVolumes || moves(slot) || before.Drives[slot].Size != after.Drives[slot].Size
	}
	req.MarkUnknown(changesVolumes, "volumes")
	req.MarkUnknown(changesVolumes && r.names.Unused != "", r.names.Unused)
	for _, s := range req.Settings {
		b := s.First()
		if b.Kind == Mounted && isExtra(b.Field) && req.Private.Left[s.Name] == binding.Unspecified &&
			b.Given[b.Name] == nil && moves(b.Key()) {
			b.Set(tfresource.Unknown)
		}
	}
}

// movesVolume reports a change after which a slot may hold a volume of another name.
func movesVolume(was, now storage.Drive) bool {
	return was.Kind != now.Kind || was.Storage != now.Storage || was.Volume != now.Volume || was.Fields["mp"] != now.Fields["mp"]
}

// planMigration keeps the id known where it can, so that what depends on it is not replaced.
func (r *resource) planMigration(req lifecycle.Request, after ct.Spec) {
	ref, _ := ParseID(req.Prior.Root.Text("id")) // the plan has read it
	ref.Node = req.Root.Text(r.names.Node)
	if id := r.dialect.ID(ref); id != req.Prior.Root.Text("id") {
		req.Root["id"] = id
		req.MarkUnknown(after.Undecided.Nodes, "id")
	}
	if r.names.CurrentNode != "" {
		req.Root[r.names.CurrentNode] = req.Root[r.names.Node]
	}
}

// changesAddresses is false for any change that leaves a container's static addresses as they are.
func changesAddresses(before, after ct.Spec, migrates bool) bool {
	outputs := ct.MayChange(before, after)
	if !outputs.OnlyStatic {
		return outputs.Addresses || migrates
	}
	return slices.ContainsFunc(config.Container.Slots("net"), func(nic string) bool {
		was, now := config.Container.Fields(nic, before.Options[nic]), config.Container.Fields(nic, after.Options[nic])
		return was["name"] != now["name"] || was["ip"] != now["ip"] || was["ip6"] != now["ip6"]
	})
}

func (r *resource) Preview(ctx context.Context, req lifecycle.Request, ref *guest.Ref) (guest.Plan, error) {
	engine, spec := engineOf(r.Cluster), r.spec(req)
	if ref == nil {
		plan, err := engine.Preview(ctx, spec, nil)
		for i, note := range plan.Notes {
			if note.Code == ct.SourceRuns {
				plan.Notes[i].Severity = diag.Warning
				plan.Notes[i].Detail += "\nUnless this run stops it, or makes it a template, this fails before it changes anything."
			}
		}
		return plan, err
	}
	c, err := engine.Observe(ctx, *ref, &spec)
	if err != nil || c.BeingMade() {
		return guest.Plan{}, err
	}
	plan, err := engine.Preview(ctx, spec, c)
	adviseOnUnmet(c, plan.Notes)
	return plan, err
}

// adviseOnUnmet gives the engine's warnings Terraform's way out.
func adviseOnUnmet(c *ct.Container, notes []diag.Message) {
	for i, note := range notes {
		if note.Code == ct.OnlyAtCreation {
			notes[i] = unmet(c, note.Key)
		}
	}
}

func (r *resource) PreviewReplacement(ctx context.Context, req lifecycle.Request, old guest.Replaced) (guest.Plan, error) {
	return engineOf(r.Cluster).PreviewReplacement(ctx, r.spec(req), old)
}
