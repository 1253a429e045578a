package proxmox

import (
	"context"
	"sync"

	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
)

// lifecycle ties together the calls that make up a replacement. Terraform plans
// the new VM without the old one's state, and does not say that there is one.
type lifecycle struct {
	*vmResource

	mu sync.Mutex
	// known are the VMs that this run has refreshed or planned, by id.
	known map[string]*knownVM
	// taken are the ids that this run has given to resources with force_create.
	taken sync.Map
}

type knownVM struct {
	// values are those from before the refresh, until it is planned.
	values tfresource.Object
	memory memory
	ref    pve.Ref
	// isPlanned is set once Terraform has shown its state to Plan, as it never does for a tainted VM.
	isPlanned bool
}

func (l *lifecycle) note(state tfresource.State, values tfresource.Object, isPlanned bool) {
	m, err := recall(state.Private, state.Values)
	if err != nil {
		return // the call itself reports it
	}
	if ref, err := m.ref(state.Values); err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.known[state.Values.Text("id")] = &knownVM{values, m, ref, isPlanned}
	}
}

// predecessor finds the VM that a creation replaces. After -replace the private
// state leads to it. A tainted one can be told only by its id or its name.
func (l *lifecycle) predecessor(config tfresource.Object, m memory) *knownVM {
	l.mu.Lock()
	defer l.mu.Unlock()
	if m.Replaces != "" {
		return l.known[m.Replaces]
	}
	var namesakes []*knownVM
	for _, vm := range l.known {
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

// Read implements tfresource.Resource.
func (l *lifecycle) Read(ctx context.Context, current tfresource.State) (tfresource.State, tfresource.Diagnostics) {
	stored := current.Values.Clone()
	state, diags := l.vmResource.Read(ctx, current)
	if state.Values != nil && !diags.HasError() {
		state.Private = l.withDeclaredSizes(state.Private, stored)
		l.note(state, stored, false)
	}
	return state, diags
}

// withDeclaredSizes completes a record of version 1, which left the sizes to state.
func (l *lifecycle) withDeclaredSizes(private []byte, stored tfresource.Object) []byte {
	m, memoryErr := recall(private, stored)
	record, recordErr := pve.ParseRecord(m.Record)
	if memoryErr != nil || recordErr != nil || !m.Applied || m.Placement != "" {
		return private
	}
	before := l.layOut(stored)
	for slot, want := range (request{before, before, nil, m}).spec().Drives {
		if disk, known := record.Disks[slot]; known && disk.Size == 0 {
			disk.Size = want.Size
			record.Disks[slot] = disk
		}
	}
	m.Record = record.Bytes()
	return m.bytes()
}

// Apply implements tfresource.Resource.
func (l *lifecycle) Apply(ctx context.Context, change *tfresource.Change) (tfresource.State, tfresource.Diagnostics) {
	if change.Planned != nil {
		state, diags := l.vmResource.Apply(ctx, change)
		if change.Prior == nil && change.Planned.Bool("force_create") && state.Values != nil {
			l.taken.Store(state.Values.Int("vmid"), true)
		}
		return state, diags
	}
	spares, diags := l.checkDeletion(ctx, change)
	if !spares && !diags.HasError() {
		_, diags = l.vmResource.Apply(ctx, change)
	}
	if diags.HasError() {
		return tfresource.State{Values: change.Prior, Private: ownPrivate(change)}, diags
	}
	return tfresource.State{}, diags
}

// ownPrivate is the private state of a VM that was not deleted, rather than that of its successor.
func ownPrivate(change *tfresource.Change) []byte {
	given, _ := recall(change.Private, change.Prior) // the deletion has reported an error
	own, err := recall(nil, change.Prior)
	if given.Successor == nil || err != nil {
		return change.Private
	}
	if len(given.Record) > 0 {
		own.Record = given.Record
	}
	return own.bytes()
}
