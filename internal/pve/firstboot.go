package pve

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
)

// Verify judges a VM that needs no change.
func (e *Engine) Verify(ctx context.Context, spec Spec, vm *VM) (Result, error) {
	r := &run{Engine: e, spec: spec, vm: vm, seedBefore: vm.seedName(), result: Result{Converged: true}}
	r.spec.FirstBoot.When = Always
	r.sweepUploads(ctx)
	return r.conclude(ctx, r.awaitAndRecord(ctx))
}

// Glance looks briefly whether a running guest has booted with a seed whose verdict
// is pending, and notes in vm what it learns. It reports whether a run could give that verdict now.
func (e *Engine) Glance(ctx context.Context, policy verdict.Policy, vm *VM) (awaited bool) {
	r := &run{Engine: e, spec: Spec{FirstBoot: FirstBoot{Policy: policy}}, vm: vm}
	subject := r.subject(e.agentOf(vm))
	if subject.Record.Status != verdict.Pending || !subject.Running {
		return false
	}
	watch := subject.Watch
	subject.Watch = func(ctx context.Context) (verdict.Watch, error) {
		w, err := watch(ctx)
		if !w.Reporter {
			w.Console = nil // cloud-init does not repeat itself
		}
		return w, err
	}
	// The verdict on an earlier seed is kept for as long as possible: a change by hand may yet be undone.
	if subject.Record, _ = policy.Glance(ctx, subject); subject.Record.Status != verdict.Pending || subject.Record.Seed == vm.Record.Verdict.Seed {
		vm.Record.Verdict = subject.Record
	}
	return subject.Awaits()
}

// leastPatience is for an agent that starts only after cloud-init has ended.
const leastPatience = 10 * time.Second

// awaitGuest judges a first boot that is due, and finds the guest's addresses.
func (r *run) awaitGuest(ctx context.Context) error {
	agent := r.agentOf(r.vm)
	patience := cmp.Or(r.spec.FirstBoot.Patience, verdict.DefaultPatience)
	began := time.Now()
	err := r.judge(ctx, agent)
	if ctx.Err() != nil && r.vm.Power == Running {
		return fmt.Errorf("%s is running, but the wait for its first boot ended: %w", r.vm, context.Cause(ctx))
	}
	// An agent that has had its time and kept silent does not get it twice.
	if !agent.answered.Load() {
		patience = max(patience-time.Since(began), min(patience, leastPatience))
	}
	if err != nil || (!r.booted && !r.changedNetwork()) || r.bootsNothing() {
		patience = 0
	}
	r.awaitAddresses(ctx, agent, patience)
	return err
}

func (r *run) changedNetwork() bool {
	return slices.ContainsFunc(r.result.Steps, func(step Step) bool {
		return slices.ContainsFunc(step.Changes, func(c Change) bool { return family(c.Key) == "netN" })
	})
}

// bootsNothing reports a VM with blank disks, no installer and no network boot asked for.
func (r *run) bootsNothing() bool {
	return r.creating && r.vm.Record.BlankDisk && r.spec.Options["boot"] == "" &&
		r.vm.findDrive(func(d Drive) bool { return d.Kind == CDROM && d.bootable() }) == ""
}

func (r *run) judge(ctx context.Context, agent *guestAgent) error {
	r.noteDelivery()
	firstBoot, subject := r.spec.FirstBoot, r.subject(agent)
	if subject.Record.Status == "" && firstBoot.AnyBoot && r.started {
		subject.Record = verdict.Found(r.vm.seedName())
	}
	if subject.Record.Status == "" || firstBoot.When == Never || firstBoot.When == AfterBoot && !r.started && !r.creating {
		return nil
	}
	var messages []diag.Message
	r.vm.Record.Verdict, messages = firstBoot.Judge(ctx, subject)
	r.result.Judged = true
	for _, m := range messages {
		if m.Severity != diag.Error {
			r.result.Notes = append(r.result.Notes, m)
		}
	}
	return diag.Refusal(messages)
}

// noteDelivery begins the verdict anew if this run has given the VM another seed.
func (r *run) noteDelivery() {
	record, seed := &r.vm.Record.Verdict, r.vm.seedName()
	switch known := record.Seed == seed && record.Status != ""; {
	case !r.newPassword && (known || seed == r.seedBefore && !r.creating):
	case r.delivery.keepsInstance && record.Status != verdict.Failed:
		*record = verdict.Record{Seed: seed, Status: verdict.Unverified,
			Detail: "The seed was exchanged for one with the same instance id, so cloud-init does not apply it. Change instance-id in its meta-data."}
	default:
		before := *record
		*record = verdict.Delivered(seed, !r.creating || r.awaitsRestart)
		// Only other documents can mend a failure. Until the guest says otherwise, it stands.
		if before.Status == verdict.Failed && (before.Seed == r.seedBefore || r.creating) && !r.delivery.mends && !r.started {
			record.Status, record.Detail = before.Status, before.Detail
		}
	}
	if record.Seed == seed && record.AwaitsRestart && (r.started || r.vm.Power == Stopped) {
		*record = record.Booting()
	}
	r.seedBefore, r.newPassword = seed, false
}
