package pve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/journal"
)

// A front door without state finds its VM anew in every run. What follows lets
// it decide from one reading of the VM, so that a run with nothing to do is cheap.

// PlanFor is Preview for a VM that Examine has returned. With nothing to do it makes no request.
func (e *Engine) PlanFor(ctx context.Context, spec Spec, vm *VM) (Plan, error) {
	plan, err := (&run{Engine: e, spec: spec, vm: vm}).plan(ctx)
	if err != nil {
		return plan, err
	}
	if spec.HA != nil && !vm.HAKnown {
		plan.Notes = append(plan.Notes, diag.Warningf("The HA entry is not enforced", "That of %s cannot be read: %s", vm, e.advise(Need{"/", "Sys.Audit"})).About("hastate"))
	}
	return e.refuseIfTooOld(ctx, e.checkHA(ctx, plan)), nil
}

// Digest identifies the configuration as it was read.
func (vm *VM) Digest() string { return vm.digest }

// Paused reports a VM that counts as running although its processors stand still.
func (e *Engine) Paused(ctx context.Context, vm *VM) (bool, error) {
	if vm.Power != Running {
		return false, nil
	}
	current, err := e.lists.status(ctx, e.lists.sinceChange(), vm.Ref)
	return current.QMPStatus == "paused" || current.QMPStatus == "prelaunch", err
}

// planBootAhead sends a boot order with the creation when it names a device that a
// later task is to add, often an imported disk. Proxmox takes such an order in no other call.
func (o *origin) planBootAhead(config map[string]string, spec Spec) {
	order := bootOrder(spec.Options["boot"])
	missing := slices.DeleteFunc(slices.Clone(order), spec.declares)
	if len(missing) == 0 {
		return
	}
	config["boot"] = formatBootOrder(order)
	for slot, drive := range spec.Drives {
		// Added later, it would be appended to the order for good.
		if drive.Kind == CDROM && !slices.Contains(order, slot) {
			config[slot] = driveFormat.format(drive.claim())
			o.step.Needs = append(o.step.Needs, vmNeed(spec.VMID, configCDROM))
		}
	}
	for _, key := range sortedKeys(config) {
		o.params[key], o.step.Changes = config[key], append(o.step.Changes, Change{Key: key, To: config[key]})
	}
	o.step.Needs = append(o.step.Needs, vmNeed(spec.VMID, configDisk))
	o.notes = append(o.notes, diag.Warningf("The boot order names a missing device",
		"%s has no %s until a later task adds it.", spec.subject(), strings.Join(missing, " or ")).About("boot"))
}

// inheritsBootOrder reports a copy that is given no drive to boot from, so that even an order without one stays.
func (s Spec) inheritsBootOrder() bool {
	return s.Stateless && s.Source != (Source{}) && findSlot(s.Drives, Drive.bootable) == ""
}

// Complete finishes the creation of a VM that is Unfinished, whatever has changed in the Spec since.
// It returns ErrNotOurs while another run is at it.
func (e *Engine) Complete(ctx context.Context, spec Spec, vm *VM) (Result, error) {
	if err := diag.Refusal(Check(spec)); err != nil {
		return Result{}, err
	}
	e.scrubJournal()
	seen := *vm
	r := &run{Engine: e, spec: spec, vm: &seen, creating: true}
	entry := e.journal.Start(journalKey(spec))
	defer entry.Close()
	r.checkpoint = func() error { return r.note(entry, false) }
	if err := r.inherit(ctx, r.markerFor(entry.Marker)); err != nil {
		return Result{}, fmt.Errorf("%s: %w", vm, err)
	}
	return r.build(ctx, entry, nil)
}

// inherit makes an unfinished creation this run's. An entry in the journal
// that nobody holds shows that its run is dead, which saves waiting for the lease to lapse.
func (r *run) inherit(ctx context.Context, marker string) error {
	var noted progress
	earlier, err := r.journal.Resume(entryOf(r.vm.description.marker), &noted)
	if errors.Is(err, journal.ErrHeld) {
		return ErrNotOurs
	} else if err != nil {
		return err
	}
	if earlier != nil {
		defer earlier.Close()
	}
	known := earlier != nil && noted.VMID == r.vm.VMID
	if known && r.vm.description.lease != leaseEnded {
		r.vm.Record = noted.ref().Record
		err = r.lookAgain(ctx)
	} else if err = r.awaitLapse(ctx); err == nil {
		// The notes may have changed during the wait.
		r.vm.Record = Record{UUID: r.vm.Record.UUID, Cluster: r.vm.Record.Cluster, Marker: r.vm.description.marker}
		r.vm.Record.BlankDisk = r.spec.Source == Source{} && hasBlankDisk(&VM{}, r.spec)
		err = identify(r.vm)
	}
	if err == nil && (r.superseded() || !r.vm.Unfinished) {
		err = ErrNotOurs
	}
	if err == nil {
		err = r.pickUp(ctx)
	}
	if err != nil {
		return err
	}
	// To ask for a verdict again takes no lease.
	if plan, err := r.plan(ctx); err != nil || len(plan.Steps) == 0 && r.vm.description.lease == leaseEnded {
		return err
	}
	if err := r.takeLease(ctx, marker); err != nil {
		return err
	}
	if err = r.checkpoint(); known {
		err = errors.Join(err, earlier.Finish())
	}
	return err
}

// leavesMarker reports a run that is not the creation, and must not cut it short. One that has
// had its boot, or whose VM is given another name, is over.
func (r *run) leavesMarker() bool {
	renamed := slices.ContainsFunc(r.result.Steps, func(step Step) bool {
		return slices.ContainsFunc(step.Changes, func(c Change) bool { return c.Key == "name" })
	})
	booted := r.vm.description.lease == leaseEnded && r.vm.description.verdict.Status != ""
	return r.keepsMarker || r.spec.Stateless && !r.creating && !renamed && !booted
}

// AwaitsRestart reports a running guest that is not known to have booted since it was given its seed.
func (vm *VM) AwaitsRestart() bool {
	s := vm.describe()
	return s.Running && s.Record.AwaitsRestart && s.Record.Delivered != 0 && !s.Awaits()
}

// OwesRestart reports that the seed's content waits for that restart, and not only its name or keys.
func (vm *VM) OwesRestart() bool { return vm.AwaitsRestart() && vm.seed().Edited }

// awaitAndRecord keeps the verdict in the description too, where finalDescription has it.
func (r *run) awaitAndRecord(ctx context.Context) error {
	err := r.awaitGuest(ctx)
	if r.result.Judged && ctx.Err() == nil && (r.vm.Lock == "" || r.spec.SkipLock) {
		r.keepsMarker = r.spec.Stateless
		err = errors.Join(err, r.finish(ctx))
	}
	return err
}

// AskAddresses is Addresses, but reports whether the guest itself answered, which a paused one cannot.
func (e *Engine) AskAddresses(ctx context.Context, vm *VM, want AddressWait) (Addresses, bool) {
	found, known := e.Addresses(ctx, vm, want)
	return found, known && vm.hasAgent() && planAddresses(vm, want).needsGuest()
}
