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
	return (&run{Engine: e, spec: spec, vm: vm}).plan(ctx)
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

// ErrNotOurs means that a VM's creation was begun elsewhere, or is still going on.
var ErrNotOurs = errors.New("another run is creating it, or was interrupted")

// Complete finishes the creation of a VM that is Unfinished, whatever has changed in the Spec since.
func (e *Engine) Complete(ctx context.Context, spec Spec, vm *VM) (Result, error) {
	if err := diag.Refusal(Check(spec)); err != nil {
		return Result{}, err
	}
	var noted progress
	entry, err := e.journal.Resume(vm.description.marker, &noted)
	if errors.Is(err, journal.ErrHeld) {
		return Result{}, fmt.Errorf("%s: %w", vm, ErrNotOurs)
	} else if err != nil {
		return Result{}, err
	}
	if entry == nil && vm.description.verdict.Status == "" {
		return Result{}, fmt.Errorf("%s: %w", vm, ErrNotOurs)
	}
	if entry == nil {
		// The notes say all that the journal would.
		if entry, err = journal.New("").Begin("", nil); err != nil {
			return Result{}, err
		}
		entry.Resumed, noted = true, progress{VMID: vm.VMID, Node: vm.Node, Record: vm.Record}
		if noted.Record.Marker = vm.description.marker; vm.hasPassword(spec) {
			noted.Record.Password = passwordFingerprint(spec)
		}
	}
	return e.createUnder(ctx, spec, entry, noted)
}

// leaveOpen notes the verdict of a creation that lacks nothing else, so that a run on any machine can complete it.
func (r *run) leaveOpen(ctx context.Context) error {
	if !r.result.Converged {
		return nil
	}
	ctx, cancel := afterwards(ctx)
	defer cancel()
	r.keepsMarker = true
	return r.finish(ctx)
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
