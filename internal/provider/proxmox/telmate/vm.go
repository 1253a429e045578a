package telmate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/vm"
)

// vmResource is proxmox_vm_qemu.
type vmResource struct {
	*section
	cluster *connection.Cluster

	mu sync.Mutex
	// known are the VMs that this run has refreshed or planned, by id.
	known map[string]*knownVM
	// taken are the ids that this run has given to resources with force_create.
	taken sync.Map
}

// Read implements tfresource.Resource.
func (r *vmResource) Read(ctx context.Context, current tfresource.State) (tfresource.State, tfresource.Diagnostics) {
	stored := current.Values.Clone()
	state, diags := r.read(ctx, current)
	if state.Values != nil && !diags.HasError() {
		state.Private = r.withDeclaredSizes(state.Private, stored)
		r.remember(state, stored, false)
	}
	return state, diags
}

func (r *vmResource) read(ctx context.Context, current tfresource.State) (_ tfresource.State, diags tfresource.Diagnostics) {
	values := current.Values
	if r.cluster.Engine == nil {
		return current, nil
	}
	ctx, cancel := within(ctx, values, tfkit.Read)
	defer cancel()
	p, machine, err := r.find(ctx, current.Private, values)
	switch {
	case errors.Is(err, guest.ErrGone):
		diags.Warn(nil, "The VM is gone", fmt.Sprintf("%s: %v.", label(values), err))
		return tfresource.State{}, diags
	case errors.Is(err, cluster.ErrUnreachable):
		diags.Warn(nil, "The VM cannot be reached", fmt.Sprintf("%s: %s. Its state is kept as it was.", label(values), describe(err)))
		return current, diags
	case err != nil:
		diags.Error(nil, "Cannot read "+label(values), describe(err))
		return current, diags
	case machine.BeingMade():
		return current, nil
	}
	p.AwaitsVerdict = r.cluster.Engine.PeekAtVerdict(ctx, firstBootOf(values).Policy, machine)
	r.refreshState(values, &p, machine)
	if addresses, from := r.cluster.Engine.Addresses(ctx, machine, addressWaitOf(values)); from != vm.Unknown {
		maps.Copy(values, addressFacts(addresses))
	}
	return tfresource.State{Values: values, Private: p.bytes()}, nil
}

// open reads a state, and has the engine confirm that it is this cluster's. It returns the VM if it had to read it for that.
func (r *vmResource) open(ctx context.Context, stored []byte, values tfresource.Object) (privateState, guest.Ref, *vm.VM, error) {
	var machine *vm.VM
	p, ref, err := parseState(stored, values)
	err = cmp.Or(err, r.cluster.Check())
	switch {
	case err != nil:
	case values == nil:
		ref.Record.Cluster, err = r.cluster.Engine.ClusterID(ctx)
	default:
		ref.Record.Cluster, err = r.cluster.Engine.Vouch(ctx, clusterOf(ref, values), func() (_ bool, err error) {
			machine, err = r.cluster.Engine.Observe(ctx, ref, nil)
			if errors.Is(err, guest.ErrGone) {
				return false, nil
			}
			return err == nil, err
		})
	}
	return p, ref, machine, err
}

func (r *vmResource) find(ctx context.Context, stored []byte, values tfresource.Object) (privateState, *vm.VM, error) {
	p, ref, vm, err := r.open(ctx, stored, values)
	if err == nil && vm == nil {
		vm, err = r.cluster.Engine.Observe(ctx, ref, nil)
	}
	if err == nil {
		vm.Record.Cluster = ref.Record.Cluster
		r.cluster.Engine.Track(vm.Guest)
	}
	return p, vm, err
}

// refreshState makes state, both public and private, say what the VM is.
func (r *vmResource) refreshState(values tfresource.Object, p *privateState, vm *vm.VM) {
	seen := observe(vm)
	maps.Copy(values, seen.facts())
	if !vm.BeingMade() {
		r.LayOut(values).Refresh(seen, p.history())
		seen.refreshNodes(values)
	}
	if record := vm.Verdict(); record.Status != "" {
		maps.Copy(values, verdictFacts(record))
	}
	p.Record, p.NeedsRepair = vm.Record.Bytes(), vm.Unfinished || vm.SeedDrifted()
}

// Apply implements tfresource.Resource.
func (r *vmResource) Apply(ctx context.Context, change *tfresource.Change) (_ tfresource.State, diags tfresource.Diagnostics) {
	// With create_before_destroy and force_create, the new VM is the old one.
	if _, isNew := r.taken.Load(change.Prior.Int("vmid")); isNew && change.Planned == nil {
		diags.Warn(nil, label(change.Prior)+" is not deleted", "This run has just taken it over with force_create.")
		return tfresource.State{}, diags
	}
	unchanged := tfresource.State{Values: change.Prior, Private: ownPrivate(change)}
	p, ref, _, err := r.open(ctx, change.Private, change.Prior)
	if err != nil {
		diags.Error(nil, "Cannot change "+label(change.Prior), describe(err))
		return unchanged, diags
	}
	if change.Planned == nil {
		diags = r.delete(ctx, change.Prior, ref, p.Successor)
		if diags.HasError() {
			return unchanged, diags
		}
		return tfresource.State{}, diags
	}
	req := request{r.LayOutFinal(change.Planned), r.LayOut(change.Prior), change.Config, p}
	verb, result, err := r.converge(ctx, req, ref)
	diags = req.report(result.Notes)
	if failure, judged := diag.Find(err, diag.FirstBoot); judged {
		diags = append(diags, req.report([]diag.Message{failure})...)
	} else if err != nil {
		diags.Error(nil, "Cannot "+string(verb)+" "+label(change.Planned), describe(err))
	}
	if result.VM == nil {
		return unchanged, diags
	}
	result.VM.Record.Cluster = ref.Record.Cluster
	if err == nil {
		diags = append(diags, forbiddenRestart(req, result)...)
	}
	if req.isCreation() && req.Root.Bool("force_create") {
		r.taken.Store(result.VM.VMID, true)
	}
	return r.outcome(req, result), diags
}

func (r *vmResource) converge(ctx context.Context, req request, ref guest.Ref) (verb tfkit.Operation, result vm.Result, err error) {
	verb = tfkit.Update
	if req.isCreation() {
		verb = tfkit.Create
	}
	ctx, cancel := within(ctx, req.Root, verb)
	defer cancel()
	spec := req.spec()
	if !req.Root.IsUnknown("first_boot_status") {
		// A verdict that the plan did not leave open could not be stored. The next refresh takes it up.
		spec.FirstBoot.When = vm.Never
	}
	if req.isCreation() {
		result, err = r.cluster.Engine.Create(ctx, spec, nil)
	} else {
		result, err = r.cluster.Engine.Update(ctx, spec, ref)
	}
	return verb, result, tfkit.ExplainTimeout(ctx, err, verb)
}

// outcome is the state after an apply that left a VM behind.
func (r *vmResource) outcome(req request, result vm.Result) tfresource.State {
	p, vm := req.private, result.VM
	p.AwaitsVerdict = vm.AwaitsVerdict()
	if !result.Converged && !req.isCreation() {
		// What cannot be read back, such as a document, keeps its old value, so that the next plan tries again.
		r.refreshState(req.prior.Root, &p, vm)
		req.prior.Root[privateCopy] = string(p.bytes())
		return tfresource.State{Values: req.prior.Root, Private: p.bytes()}
	}
	seen := observe(vm)
	req.FillUnknown(seen)
	p.Applied, p.Record, p.NeedsRepair = true, vm.Record.Bytes(), !result.Converged
	facts := seen.facts()
	maps.Copy(facts, addressFacts(result.Addresses))
	maps.Copy(facts, verdictFacts(verdictAfter(req, result)))
	facts[privateCopy] = string(p.bytes())
	for name, value := range facts {
		if req.Root[name] == tfresource.Unknown {
			req.Root[name] = value
		}
	}
	return tfresource.State{Values: req.Root, Private: p.bytes()}
}

func verdictFacts(record verdict.Record) tfresource.Object {
	return tfresource.Object{"first_boot_status": string(record.Status), "first_boot_detail": Spelling.Text(record.Detail)}
}

// verdictAfter is never blank, as an attribute that was planned as unknown may not be.
func verdictAfter(req request, result vm.Result) verdict.Record {
	switch record := result.VM.Verdict(); {
	case req.isCreation() && !result.Converged:
		return verdict.Record{Status: verdict.Unverified, Detail: "The VM was not finished."}
	case record.Status != "":
		return record
	}
	return verdict.Record{Status: verdict.Unverified, Detail: "The VM was not created by this provider."}
}

// forbiddenRestart fails the apply whose own changes wait for a restart, and no later one.
func forbiddenRestart(req request, result vm.Result) (diags tfresource.Diagnostics) {
	if !result.RestartNeeded || req.Root.Text("automatic_reboot_severity") != "error" {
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
		diags.Error(tfresource.Path{"automatic_reboot"}, label(req.Root)+" needs a restart", fmt.Sprintf(
			"The changes are saved, but these wait for a restart, which automatic_reboot = false forbids: %s. Restart the VM through "+
				"Proxmox, or set automatic_reboot = true. With automatic_reboot_severity = \"warning\" this is no error.",
			strings.Join(slices.Compact(waiting), ", ")))
	}
	return diags
}

// within bounds an operation on a VM.
func within(ctx context.Context, root tfresource.Object, operation tfkit.Operation) (context.Context, context.CancelFunc) {
	const roomToClone = 5 * time.Minute
	fallback := max(connection.DefaultTimeout, firstBootOf(root).Timeout+roomToClone)
	return context.WithTimeout(ctx, tfkit.Timeout(root.Block("timeouts").Text, operation, fallback))
}

// label names a VM in a message.
func label(root tfresource.Object) string {
	if name := cmp.Or(root.Text("name"), root.Text("id")); name != "" {
		return "VM " + name
	}
	return "the VM"
}
