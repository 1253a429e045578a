package pve

import (
	"context"
	"errors"
	"time"
)

// takeOver adopts the VM that has the wanted id, where the Spec allows that.
func (r *run) takeOver(ctx context.Context, record Record) (bool, error) {
	if !r.spec.Source.TakeOver || r.spec.VMID == 0 {
		return false, nil
	}
	record.Marker, record.BlankDisk = "", false
	vm, err := r.look(ctx, Ref{VMID: r.spec.VMID, Record: record}, time.Time{})
	if errors.Is(err, ErrGone) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	r.vm = vm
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
