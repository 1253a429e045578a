package vm

import (
	"context"
	"errors"
	"time"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

// planTakeOver plans a creation on the VM that has the wanted id. It reports false if there is none to take.
func (r *run) planTakeOver(ctx context.Context, survey *cluster.Survey, spec Spec) (guest.Plan, bool, error) {
	if !spec.Source.TakeOver || spec.VMID == 0 {
		return guest.Plan{}, false, nil
	}
	g, err := r.Observe(ctx, guest.Ref{VMID: spec.VMID}, &spec.Spec)
	if errors.Is(err, guest.ErrGone) {
		return guest.Plan{}, false, nil
	} else if err != nil {
		return guest.Plan{}, false, err
	}
	g.Power, g.Record.TakenOver = guest.Stopped, true
	observed := guest.Observed{Guest: g, Survey: survey, Creating: true}
	p := newPlanner(observed, spec)
	p.VM.claimSeed()
	p.Warn("vmid", g.String()+" will be taken over", "It is on node %s, and is stopped and configured as %s. Nothing is cloned. "+
		"It keeps its disks:%s", g.Node, spec.subject(), guest.ListVolumes(g.Volumes(nil)))
	err = r.SurveyFor(ctx, observed, spec.Spec)
	return p.plan().Plan, true, err
}

// claimSeed keeps a seed that the guest has booted with from being taken for a template's.
func (vm *VM) claimSeed() {
	if vm.Has(storage.Drive.IsOwnSeed) {
		seed := vm.seed()
		seed.Generation = max(seed.Generation, 1)
		vm.Record.Seed = &seed
	}
}

// takeOver makes the VM that has the wanted id the run's own, where the Spec allows that.
func (r *run) takeOver(ctx context.Context, record guest.Record) error {
	if !r.spec.Source.TakeOver || r.spec.VMID == 0 {
		return nil
	}
	record.Marker, record.BlankDisk, record.TakenOver = "", false, true
	g, err := r.Look(ctx, guest.Ref{VMID: r.spec.VMID, Record: record}, time.Time{})
	if errors.Is(err, guest.ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	r.Guest = g
	r.vm().claimSeed()
	if g.Power == guest.Running {
		if err := (guest.Stop{}).Do(ctx, r.Run); err != nil {
			return r.Explain(err)
		}
	}
	if err := r.LookAgain(ctx); err != nil {
		return err
	}
	return r.ReadPlacement(ctx, r.Guest, time.Now())
}
