package pve

import (
	"context"
	"errors"
	"time"
)

// planTakeOver plans a creation on the VM that has the wanted id. It reports false if there is none to take.
func (e *Engine) planTakeOver(ctx context.Context, cluster *Cluster, spec Spec) (Plan, bool, error) {
	if !spec.Source.TakeOver || spec.VMID == 0 {
		return Plan{}, false, nil
	}
	vm, err := e.Examine(ctx, spec, Ref{VMID: spec.VMID})
	if errors.Is(err, ErrGone) {
		return Plan{}, false, nil
	} else if err != nil {
		return Plan{}, false, err
	}
	vm.Power, vm.Record.TakenOver = Stopped, true
	vm.claimSeed()
	observed := Observed{VM: vm, Cluster: cluster, Creating: true}
	if err := e.surveyFor(ctx, cluster, spec, vm, destination(observed, spec)); err != nil {
		return Plan{}, false, err
	}
	planner := newPlanner(observed, spec)
	planner.warn("vmid", vm.String()+" will be taken over", "It is on node %s, and is stopped and configured as %s. Nothing is cloned. It keeps its disks:%s",
		vm.Node, spec.subject(), listVolumes(vm.Volumes()))
	return planner.plan(), true, nil
}

// claimSeed keeps a seed that the guest has booted with from being taken for a template's.
func (vm *VM) claimSeed() {
	if vm.findDrive(Drive.isOwnSeed) != "" {
		seed := vm.seed()
		seed.Generation = max(seed.Generation, 1)
		vm.Record.Seed = &seed
	}
}

// takeOver adopts the VM that has the wanted id, where the Spec allows that.
func (r *run) takeOver(ctx context.Context, record Record) (bool, error) {
	if !r.spec.Source.TakeOver || r.spec.VMID == 0 {
		return false, nil
	}
	record.Marker, record.BlankDisk, record.TakenOver = "", false, true
	vm, err := r.look(ctx, Ref{VMID: r.spec.VMID, Record: record}, time.Time{})
	if errors.Is(err, ErrGone) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	r.vm = vm
	vm.claimSeed()
	if vm.Power == Running {
		if err := r.changePower(ctx, "stop", nil, Stopped); err != nil {
			return true, r.Explain(err)
		}
	}
	if err := r.lookAgain(ctx); err != nil {
		return true, err
	}
	return true, r.readPlacement(ctx, r.vm, time.Now())
}
