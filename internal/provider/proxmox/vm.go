package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
)

// vmResource is proxmox_vm_qemu.
type vmResource struct {
	*section
	cluster *cluster
}

// Read implements tfresource.Resource.
func (r *vmResource) Read(ctx context.Context, current tfresource.State) (_ tfresource.State, diags tfresource.Diagnostics) {
	values := current.Values
	if r.cluster.engine == nil {
		return current, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(values, "read"))
	defer cancel()
	m, vm, err := r.find(ctx, current)
	switch {
	case errors.Is(err, pve.ErrGone):
		diags.Warn(nil, "The VM is gone", fmt.Sprintf("%s: %v.", label(values), err))
		return tfresource.State{}, diags
	case errors.Is(err, pve.ErrUnreachable):
		diags.Warn(nil, "The VM cannot be reached", fmt.Sprintf("%s: %s. Its state is kept as it was.", label(values), describe(err)))
		return current, diags
	case err != nil:
		diags.Error(nil, "Cannot read "+label(values), describe(err))
		return current, diags
	case vm.Blank():
		return current, nil
	}
	m.AwaitsVerdict = r.cluster.engine.Glance(ctx, firstBootOf(values).Policy, vm)
	r.absorb(values, &m, vm)
	if addresses, ok := r.cluster.engine.Addresses(ctx, vm, addressWaitOf(values)); ok {
		maps.Copy(values, addressFacts(addresses))
	}
	return tfresource.State{Values: values, Private: m.bytes()}, nil
}

func refOf(state tfresource.State) (memory, pve.Ref, error) {
	m, err := recall(state.Private, state.Values)
	if err != nil {
		return m, pve.Ref{}, err
	}
	ref, err := m.ref(state.Values)
	return m, ref, err
}

func (r *vmResource) find(ctx context.Context, state tfresource.State) (memory, *pve.VM, error) {
	m, ref, err := refOf(state)
	if err != nil {
		return m, nil, err
	}
	vm, err := r.vouch(ctx, &ref, state.Values)
	if err == nil && vm == nil {
		vm, err = r.cluster.engine.Observe(ctx, ref)
	}
	if err == nil {
		vm.Record.Cluster = ref.Record.Cluster
		r.cluster.engine.Track(vm)
	}
	return m, vm, err
}

// absorb makes state, both public and private, say what the VM is.
func (r *vmResource) absorb(values tfresource.Object, m *memory, vm *pve.VM) {
	seen := observe(vm)
	maps.Copy(values, seen.facts())
	if !vm.Blank() {
		seen.refresh(r.layOut(values), *m)
	}
	if record := vm.Verdict(); record.Status != "" {
		maps.Copy(values, verdictFacts(record))
	}
	m.Record, m.NeedsRepair = vm.Record.Bytes(), vm.Unfinished || vm.SeedDrifted()
}

// Apply implements tfresource.Resource.
func (r *vmResource) Apply(ctx context.Context, change *tfresource.Change) (_ tfresource.State, diags tfresource.Diagnostics) {
	unchanged := tfresource.State{Values: change.Prior, Private: change.Private}
	m, err := recall(change.Private, change.Prior)
	var ref pve.Ref
	if err == nil && change.Prior != nil {
		ref, err = m.ref(change.Prior)
	}
	if err = cmp.Or(err, r.cluster.check()); err == nil && change.Prior != nil {
		_, err = r.vouch(ctx, &ref, change.Prior)
	} else if err == nil {
		ref.Record.Cluster, err = r.cluster.engine.ClusterID(ctx)
	}
	if err != nil {
		diags.Error(nil, "Cannot change "+label(change.Prior), describe(err))
		return unchanged, diags
	}
	if change.Planned == nil {
		if diags = r.destroy(ctx, change.Prior, ref); diags.HasError() {
			return unchanged, diags
		}
		return tfresource.State{}, diags
	}

	req := request{r.layOutFinal(change.Planned), r.layOut(change.Prior), change.Config, m}
	verb, result, err := r.converge(ctx, req, ref)
	diags = req.report(result.Notes)
	if failure, judged := diag.Find(err, diag.FirstBoot); judged {
		diags = append(diags, req.report([]diag.Message{failure})...)
	} else if err != nil {
		diags.Error(nil, "Cannot "+verb+" "+label(change.Planned), describe(err))
	}
	if result.VM == nil {
		return unchanged, diags
	}
	result.VM.Record.Cluster = ref.Record.Cluster
	if err == nil {
		diags = append(diags, forbiddenRestart(req, result)...)
	}
	return r.outcome(req, result), diags
}

func (r *vmResource) converge(ctx context.Context, req request, ref pve.Ref) (verb string, result pve.Result, err error) {
	verb = "update"
	if req.isCreation() {
		verb = "create"
	}
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(req.root, verb))
	defer cancel()
	spec := req.spec()
	if !req.root.IsUnknown("first_boot_status") {
		// A verdict that the plan did not leave open could not be stored. The next refresh takes it up.
		spec.FirstBoot.When = pve.Never
	}
	if req.isCreation() {
		result, err = r.cluster.engine.Create(ctx, spec)
	} else {
		result, err = r.cluster.engine.Update(ctx, spec, ref)
	}
	return verb, result, explainTimeout(ctx, err, verb)
}

// outcome is the state after an apply that left a VM behind.
func (r *vmResource) outcome(req request, result pve.Result) tfresource.State {
	m, vm := req.memory, result.VM
	m.AwaitsVerdict = vm.AwaitsVerdict()
	if !result.Converged && !req.isCreation() {
		// What cannot be read back, such as a document, keeps its old value, so that the next plan tries again.
		r.absorb(req.prior.root, &m, vm)
		req.prior.root[memoryCopy] = string(m.bytes())
		return tfresource.State{Values: req.prior.root, Private: m.bytes()}
	}
	seen := observe(vm)
	seen.resolve(req.layout)
	m.Applied, m.Record, m.NeedsRepair = true, vm.Record.Bytes(), !result.Converged
	for _, facts := range []tfresource.Object{seen.facts(), addressFacts(result.Addresses), verdictFacts(verdictAfter(req, result)), {memoryCopy: string(m.bytes())}} {
		for name, value := range facts {
			if req.root[name] == tfresource.Unknown {
				req.root[name] = value
			}
		}
	}
	return tfresource.State{Values: req.root, Private: m.bytes()}
}

func verdictFacts(record verdict.Record) tfresource.Object {
	return tfresource.Object{"first_boot_status": string(record.Status), "first_boot_detail": spelling.Text(record.Detail)}
}

// verdictAfter is never blank, as an attribute that was planned as unknown may not be.
func verdictAfter(req request, result pve.Result) verdict.Record {
	switch record := result.VM.Verdict(); {
	case req.isCreation() && !result.Converged:
		return verdict.Record{Status: verdict.Unverified, Detail: "The VM was not finished."}
	case record.Status != "":
		return record
	}
	return verdict.Record{Status: verdict.Unverified, Detail: "The VM was not created by this provider."}
}

// forbiddenRestart fails the apply whose own changes wait for a restart, and no later one.
func forbiddenRestart(req request, result pve.Result) (diags tfresource.Diagnostics) {
	if !result.RestartNeeded || req.root.Text("automatic_reboot_severity") != "error" {
		return nil
	}
	var waiting []string
	for _, step := range result.Steps {
		for _, change := range step.Changes {
			if slices.Contains(result.VM.Pending(), change.Key) {
				waiting = append(waiting, change.Key)
			}
		}
		if step.Reruns {
			waiting = append(waiting, "cloud-init")
		}
	}
	if len(waiting) > 0 {
		diags.Error(tfresource.Path{"automatic_reboot"}, label(req.root)+" needs a restart", fmt.Sprintf(
			"The changes are saved, but these wait for a restart, which automatic_reboot = false forbids: %s. Restart the VM through Proxmox, "+
				"or set automatic_reboot = true. With automatic_reboot_severity = \"warning\" this is no error.", strings.Join(slices.Compact(waiting), ", ")))
	}
	return diags
}

func timeoutOf(vm tfresource.Object, operation string) time.Duration {
	timeouts := vm.Block("timeouts")
	const roomToClone = 5 * time.Minute
	return cmp.Or(durationOf(timeouts, operation), durationOf(timeouts, "default"), max(defaultTimeout, cmp.Or(firstBootOf(vm).Timeout, verdict.DefaultTimeout)+roomToClone))
}

func explainTimeout(ctx context.Context, err error, operation string) error {
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%w\n\nThe time limit ran out. Raise it with timeouts { %s = \"...\" }", err, operation)
	}
	return err
}

// label names a VM in a message.
func label(vm tfresource.Object) string {
	if name := cmp.Or(vm.Text("name"), vm.Text("id")); name != "" {
		return "VM " + name
	}
	return "the VM"
}
