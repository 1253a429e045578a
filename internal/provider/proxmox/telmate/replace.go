package telmate

import (
	"context"
	"maps"
	"slices"

	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/diag"
	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/vm"
)

// knownVM ties together the calls that make up a replacement. Terraform plans
// the new VM without the old one's state, and does not say that there is one.
type knownVM struct {
	// values are those from before the refresh, until it is planned.
	values  tfresource.Object
	private privateState
	ref     guest.Ref
	// isPlanned is set once Terraform has shown its state to Plan, as it never does for a tainted VM.
	isPlanned bool
}

// remember passes over a state that is damaged, which the call itself reports.
func (r *vmResource) remember(state tfresource.State, values tfresource.Object, isPlanned bool) {
	if p, ref, err := parseState(state.Private, state.Values); err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.known[state.Values.Text("id")] = &knownVM{values, p, ref, isPlanned}
	}
}

// predecessor finds the VM that a creation replaces. After -replace the private
// state leads to it. A tainted one can be told only by its id or its name.
func (r *vmResource) predecessor(config tfresource.Object, p privateState) *knownVM {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.Replaces != "" {
		return r.known[p.Replaces]
	}
	var namesakes []*knownVM
	for _, vm := range r.known {
		switch {
		case vm.isPlanned:
		case vm.ref.VMID == config.Int("vmid"):
			return vm
		case config.Text("name") != "" && vm.values.Text("name") == config.Text("name"):
			namesakes = append(namesakes, vm)
		}
	}
	if len(namesakes) != 1 {
		return nil
	}
	return namesakes[0]
}

// previewReplacement checks the creation while the old VM is still there.
//
// A destroy begins with an ordinary plan, in which a tainted VM is to be replaced
// although nobody edited it. So what would stop even the configuration in state is
// no error here, but an obstacle, which fails the replacement before it deletes anything.
func (r *vmResource) previewReplacement(ctx context.Context, req request, old *knownVM) (notes, obstacles []diag.Message) {
	ctx, cancel := within(ctx, req.Root, tfkit.Read)
	defer cancel()
	preview := func(spec vm.Spec) []diag.Message {
		replaced := guest.Replaced{Ref: r.withDeclaredDisks(old.ref, old.values), Tainted: !old.isPlanned}
		plan, err := r.cluster.Engine.PreviewReplacement(ctx, spec, replaced)
		if err != nil {
			return []diag.Message{diag.Errorf("Cannot check the replacement of "+label(old.values), "%v", err)}
		}
		return plan.Notes
	}
	notes = preview(req.spec())
	if old.isPlanned || diag.Refusal(notes) == nil {
		return notes, nil
	}
	drift := preview(request{r.LayOut(old.values), r.LayOut(nil), req.config, old.private}.spec())
	for i, note := range notes {
		isSame := func(d diag.Message) bool { return d.Summary == note.Summary && d.Key == note.Key }
		if note.Severity == diag.Error && slices.ContainsFunc(drift, isSame) {
			obstacles = append(obstacles, note)
			notes[i].Severity = diag.Warning
			notes[i].Detail += "\nUntil then, the replacement of " + label(old.values) + " fails before it deletes anything."
		}
	}
	return notes, obstacles
}

// replacements returns the arguments whose change cannot be made to the VM that exists.
func (r request) replacements() (paths []tfresource.Path) {
	planned, prior := r.Root, r.prior.Root
	names := []string{"vmid", "clone", "clone_id", "force_recreate_on_change_of"}
	if !binding.IsBlank(prior["clone"]) || !binding.IsBlank(prior["clone_id"]) {
		names = append(names, "full_clone")
	}
	for _, name := range names {
		was, now := prior[name], planned[name]
		differs := was != now &&
			(!binding.IsBlank(was) || !binding.IsBlank(now) || name == "force_recreate_on_change_of" && was != nil && now != nil)
		// How a VM was made cannot be read back, so an import does not know it.
		if isComparable := r.private.Applied || !binding.IsBlank(was) && !binding.IsBlank(now); differs && isComparable {
			paths = append(paths, tfresource.Path{name})
		}
	}
	for _, s := range r.Settings {
		if was := r.prior.Counterpart(s); was != nil && !r.private.Left.Has(s.Name) && isFixed(s.Holder(prior), was.Holder(nil)) {
			paths = append(paths, changedPath(s.Holder(prior), prior))
		}
	}
	if now, was := planned.Block("cloud_init"), prior.Block("cloud_init"); now.Text("on_change") == "replace" && was != nil {
		for _, name := range documentNames {
			if now.IsUnknown(name) || userdata.Canonical(now.Text(name)) != userdata.Canonical(was.Text(name)) {
				paths = append(paths, tfresource.Path{"cloud_init", 0, name})
			}
		}
	}
	return paths
}

// isFixed reports a change to a setting that is decided when its disk, or the template, is made.
func isFixed(now, was binding.Bound) bool {
	differs := now.Value() == tfresource.Unknown || !maps.Equal(now.Claim(), was.Claim())
	switch {
	case now.Key() == extraTemplate.Name():
		return differs && was.Text() == "true"
	case now.Field == extraImage.Name():
		return differs && was.Text() != "" && !now.AsksNothing()
	case now.Key() == "efidisk0", now.Key() == "tpmstate0":
		return differs && now.Field != extraStorage.Name() && now.Field != extraFormat.Name()
	}
	return false
}

// changedPath returns a path at which Terraform will see a difference, without which it would not replace.
func changedPath(b binding.Bound, prior tfresource.Object) tfresource.Path {
	if prior.At(b.Path()) == b.Value() || prior.At(b.Device.Path()) == nil {
		return b.Path()[:1]
	}
	return b.Path()
}
