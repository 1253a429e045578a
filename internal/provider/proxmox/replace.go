package proxmox

import (
	"context"
	"maps"
	"slices"

	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/diag"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
)

// previewReplacement checks the creation while the old VM is still there.
//
// A destroy begins with an ordinary plan, in which a tainted VM is to be replaced
// although nobody edited it. So what would stop even the configuration in state is
// no error here, but an obstacle, which fails the replacement before it deletes anything.
func (r *vmResource) previewReplacement(ctx context.Context, req request, old *knownVM) (notes, obstacles []diag.Message) {
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(req.root, "read"))
	defer cancel()
	preview := func(spec pve.Spec) []diag.Message {
		plan, err := r.cluster.engine.PreviewReplacement(ctx, spec, pve.Replaced{Ref: r.withDeclaredDisks(old.ref, old.values), Tainted: !old.isPlanned})
		if err != nil {
			return []diag.Message{diag.Errorf("Cannot check the replacement of "+label(old.values), "%v", err)}
		}
		return plan.Notes
	}
	if notes = preview(req.spec()); old.isPlanned || diag.Refusal(notes) == nil {
		return notes, nil
	}
	drift := preview(request{r.layOut(old.values), r.layOut(nil), req.config, old.memory}.spec())
	for i, note := range notes {
		if note.Severity == diag.Error && slices.ContainsFunc(drift, func(d diag.Message) bool { return d.Summary == note.Summary && d.Key == note.Key }) {
			obstacles = append(obstacles, note)
			notes[i].Severity, notes[i].Detail = diag.Warning, note.Detail+"\nUntil then, the replacement of "+label(old.values)+" fails before it deletes anything."
		}
	}
	return notes, obstacles
}

// replacements returns the arguments whose change cannot be made to the VM that exists.
func (r request) replacements() (paths []tfresource.Path) {
	planned, prior := r.root, r.prior.root
	names := []string{"vmid", "clone", "clone_id", "force_recreate_on_change_of"}
	if !isBlank(prior["clone"]) || !isBlank(prior["clone_id"]) {
		names = append(names, "full_clone")
	}
	for _, name := range names {
		was, now := prior[name], planned[name]
		differs := was != now && (!isBlank(was) || !isBlank(now) || name == "force_recreate_on_change_of" && was != nil && now != nil)
		// How a VM was made cannot be read back, so an import does not know it.
		if isComparable := r.memory.Applied || !isBlank(was) && !isBlank(now); differs && isComparable {
			paths = append(paths, tfresource.Path{name})
		}
	}
	for _, s := range r.settings {
		if was := r.prior.counterpart(s); was != nil && !r.memory.leaves(s.name) && isFixed(s.holder(prior), was.holder(nil)) {
			paths = append(paths, changedPath(s.holder(prior), prior))
		}
	}
	if now, was := planned.Block("cloud_init"), prior.Block("cloud_init"); now.Text("on_change") == "replace" && was != nil {
		for _, name := range []string{"user_data", "user_data_wo_version", "vendor_data", "meta_data", "network_config"} {
			if now.IsUnknown(name) || userdata.Canonical(now.Text(name)) != userdata.Canonical(was.Text(name)) {
				paths = append(paths, tfresource.Path{"cloud_init", 0, name})
			}
		}
	}
	return paths
}

// isFixed reports a change to a setting that is decided when its disk, or the template, is made.
func isFixed(now, was binding) bool {
	differs := now.value() == tfresource.Unknown || !maps.Equal(now.claims(now.value()), was.claims(was.value()))
	switch {
	case now.key() == keyTemplate:
		return differs && was.text() == "true"
	case now.field == fieldImage:
		return differs && was.text() != "" && !now.asksNothing(now.value())
	case now.key() == "efidisk0", now.key() == "tpmstate0":
		return differs && now.field != fieldStorage && now.field != fieldFormat
	}
	return false
}

// changedPath returns a path at which Terraform will see a difference, without which it would not replace.
func changedPath(b binding, prior tfresource.Object) tfresource.Path {
	if prior.At(b.path()) == b.value() || prior.At(b.device.path()) == nil {
		return b.path()[:1]
	}
	return b.path()
}
