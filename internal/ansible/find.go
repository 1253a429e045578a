package ansible

import (
	"context"
	"errors"
	"fmt"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/vm"
)

// find returns nil only when the VM is known not to exist.
func (j *job) find(ctx context.Context) (*vm.VM, error) {
	t := j.task
	ref := &guest.Ref{VMID: t.id(), Node: t.home()}
	if ref.VMID == 0 {
		var err error
		ref, err = j.findByName(ctx)
		if ref == nil {
			return nil, err
		}
	}
	vm, err := j.engine.Observe(ctx, *ref, &t.spec)
	if errors.Is(err, guest.ErrGone) {
		return nil, nil
	}
	if err == nil && t.id() == 0 && t.place() != "" && vm.Node != t.place() {
		err = j.acceptMoved(vm)
	}
	if err != nil {
		return nil, err
	}
	if !vm.Unfinished {
		j.engine.Track(vm.Guest)
	}
	return vm, nil
}

// place is the node on which the task says that its VM is, or "". With migrate, node is where it is to go.
func (t *task) place() string {
	if t.Migrate && t.State != absent {
		return ""
	}
	return t.home()
}

// idArgument names the argument that holds the id of the task's VM.
func (t *task) idArgument() string {
	if t.Clone != "" {
		return "newid"
	}
	return "vmid"
}

func (j *job) findByName(ctx context.Context) (*guest.Ref, error) {
	t, place := j.task, j.task.place()
	// A clone may have the name of its source.
	seen, err := j.engine.Search(ctx, t.Name, place, t.spec.Source.VMID)
	if err != nil {
		return nil, err
	}
	found := seen.Found
	// Nothing on another node is deleted, so there it does not matter what cannot be seen.
	hereAlone := t.State == absent && place != ""
	for _, node := range config.SortedKeys(seen.Unseen) {
		if !hereAlone || node == place {
			return nil, fmt.Errorf("cannot tell which VM is named %s, if any: %w. Give %s, or the node of a VM that exists",
				t.Name, seen.Unseen[node], t.idArgument())
		}
	}
	if hereAlone {
		found = nil
		for _, ref := range seen.Found {
			if ref.Node == place {
				found = append(found, ref)
			} else {
				j.warn("VM %d on node %s is named %s, and is not deleted, since the task says %s. "+
					"If it is the one and has moved, give its node or its %s.", ref.VMID, ref.Node, t.Name, place, t.idArgument())
			}
		}
	}
	switch {
	case len(found) > 1:
		return nil, fmt.Errorf("VMs %d and %d are both named %s: give the id of the one that is meant",
			found[0].VMID, found[1].VMID, t.Name)
	case len(found) == 1:
		return &found[0].Ref, nil
	case t.State != absent && !t.creates():
		return nil, nil // which fails the task
	}
	if err := j.engine.SeesAll(ctx, t.Pool); errors.Is(err, cluster.ErrUnreachable) {
		return nil, fmt.Errorf("no VM named %s is visible. If there is one, %w\n"+
			"Or give %s, or a pool on which these credentials have VM.Audit", t.Name, err, t.idArgument())
	} else if err != nil {
		return nil, err
	}
	return nil, nil
}

// acceptMoved decides on the only VM of the name, which is not on the task's node. HA or a migration may
// have moved it, or it may be a stranger. So nothing is made in its place, and nothing is done that could harm it.
func (j *job) acceptMoved(vm *vm.VM) error {
	t := j.task
	// A clone of local disks begins on its template's node.
	if vm.Unfinished && t.Clone != "" && t.creates() && vm.Power == guest.Stopped && vm.Verdict().Status == "" {
		return nil
	}
	harmless := t.State == current || t.in(present, started) && !t.Update && t.Delete+t.Revert == "" && (!vm.Unfinished || !t.creates())
	advice := fmt.Sprintf("If it has moved, give %s: %d, or its node. For another VM of that name, give a free %[1]s",
		t.idArgument(), vm.VMID)
	if !harmless {
		return fmt.Errorf("no VM named %s is on node %s, and %s on node %s may be another, so it is left alone. %s",
			t.Name, t.place(), vm, vm.Node, advice)
	}
	j.warn("%s is on node %s, not on %s. %s.", vm, vm.Node, t.place(), advice)
	return nil
}
