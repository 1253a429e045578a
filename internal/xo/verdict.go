package xo

import (
	"cmp"
	"context"
	"time"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/xo/xoapi"
)

// DefaultPatience allows for guest tools that are up while cloud-init takes two minutes to give up on DHCP.
const DefaultPatience = 3 * time.Minute

// About returns the record if it is about the seed that the VM has, which a revert to a snapshot can change.
// A record that names no seed is taken to be about that one.
func (o *Observed) About(record verdict.Record) verdict.Record {
	drive := first(o.Seeds, Drive.isOurs)
	switch {
	case drive == nil || record.Status == "" || first(o.Seeds, func(d Drive) bool { return d.Description == record.Seed }) != nil:
		return record
	case record.Seed == "":
		record.Seed = drive.Description
		return record
	}
	// A seed is only ever exchanged while the VM is off.
	return record.About(drive.Description).Booting()
}

// describe gives what the first-boot policy asks of a VM that gets the payload, or else has the record.
func (o *Observed) describe(p *payload, record verdict.Record) verdict.Subject {
	s := verdict.Subject{Name: "VM " + o.Name, Record: record, Running: o.Power == xoapi.Running}
	if o.StartTime > 0 {
		s.Uptime = max(0, time.Since(time.Unix(int64(o.StartTime), 0)))
	}
	switch {
	case o.XenStore == nil:
		s.NoChannel = "xo-server shows a VM's xenstore, where a guest reports, only from 5.133. Upgrade Xen Orchestra."
	case p != nil && !p.hasReporter:
		s.NoChannel = "User-data turns off vendor-data, which carries the reporter. Remove `vendor_data` from it."
	case p == nil && record.Status == verdict.Unverified && o.XenStore[verdict.StoreKey] == "":
		s.NoChannel = "It has written no report, and its seed may have no reporter."
	}
	s.OtherAgent = p != nil && p.forAnotherAgent
	return s
}

// foresee says what is certain of the first boot of a VM that is created, or gets a new seed.
func foresee(o *Observed, spec Spec, creating bool) ([]diag.Message, error) {
	s := verdict.Subject{NoData: spec.seed == nil}
	var messages []diag.Message
	switch {
	case spec.CloudInit.Undecided:
		s.NoData = false
	case spec.seed != nil:
		trial := *spec.seed
		if err := trial.build(spec, ""); err != nil {
			return nil, err
		}
		s, messages = o.describe(&trial, verdict.Record{}), trial.warnings
	}
	s.Name, s.Running, s.BlankDisk = "VM "+spec.Name, spec.Power != xoapi.Halted, creating && len(o.Disks) == 0
	return append(messages, spec.CloudInit.Foresee(s)...), nil
}

// judge rules on a seed that this run delivered, or on one whose verdict is open.
func (r *run) judge(ctx context.Context) error {
	cloudInit, payload := &r.Spec.CloudInit, r.Spec.seed
	r.noteDelivery()
	if payload == nil && !r.creating && !cloudInit.Judge {
		return nil
	}
	subject := r.VM.describe(payload, cloudInit.Verdict)
	subject.NoData, subject.BlankDisk, subject.JustStarted = r.creating && payload == nil, r.blankBootDisk, r.booted
	subject.Watch = func(context.Context) (verdict.Watch, error) { return r.watch(ctx), nil }

	policy := cloudInit.Policy
	if policy.Verify == verdict.Off && cloudInit.DiscardDrive {
		policy.Verify = verdict.Warn // the drive can go only once the guest is done with it
	}
	var messages []diag.Message
	if cloudInit.Verdict, messages = policy.Judge(ctx, subject); ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r.markOverdue(ctx)
	for _, m := range messages {
		if m.Severity != diag.Error && cloudInit.Verify != verdict.Off {
			r.Warnings = append(r.Warnings, m)
		}
	}
	if err := diag.Refusal(messages); err != nil {
		return err
	}
	if payload != nil && cloudInit.DiscardDrive && !cloudInit.Verdict.Status.Applied() {
		r.Warnings = append(r.Warnings, diag.Warningf("The config drive of VM "+r.Spec.Name+" is kept",
			"The guest is not known to have finished with it. Delete the disk %q once it has.", SeedName))
	}
	return nil
}

// overdueSuffix ends the description of a seed whose first boot has overrun its timeout.
const overdueSuffix = " (its first boot timed out)"

// markOverdue lets doctor, which knows no timeout, tell a guest that hangs from one at work.
func (r *run) markOverdue(ctx context.Context) {
	record := r.Spec.CloudInit.Verdict
	drive := first(r.VM.Seeds, func(d Drive) bool { return d.Description == record.Seed && !d.Overdue })
	if drive != nil && record.Status == verdict.Failed && record.AtWork {
		_ = r.engine.write(ctx, "vdi.set", xoapi.Params{"id": drive.ID, "name_description": record.Seed + overdueSuffix}) // the verdict is what matters
	}
}

// noteDelivery begins the verdict anew, once the VM has this run's seed.
func (r *run) noteDelivery() {
	switch payload := r.Spec.seed; {
	case r.Delivered:
	case payload == nil && r.creating:
		r.Spec.CloudInit.Verdict, r.Delivered = verdict.Delivered("", false), true
	case payload != nil && payload.isAmong(r.VM.Seeds):
		r.Spec.CloudInit.Verdict, r.Delivered = verdict.Delivered(payload.label, false), true
	}
}

func (r *run) watch(ctx context.Context) verdict.Watch {
	watch := r.engine.watch(ctx, r.ID)
	if payload := r.Spec.seed; payload != nil {
		instanceID := cmp.Or(payload.instanceID, r.VM.UUID)
		watch.IsInstance, watch.AnyAgent = func(id string) bool { return id == instanceID }, !payload.needsCloudInit
	}
	if cloudInit := r.Spec.CloudInit; !cloudInit.Withheld {
		watch.Documents = &cloudInit.Documents
	}
	return watch
}

// watch takes any report for the present seed's, since the last one is cleared whenever a seed is delivered.
func (e *Engine) watch(ctx context.Context, id string) verdict.Watch {
	return verdict.Watch{
		Store: e.storeOf(id), Reporter: true, IsInstance: func(string) bool { return true },
		Progress: func(news string) { e.log.InfoContext(ctx, news, "vm", id) },
	}
}

// Glance returns the record after a look at the guest's report, and whether a run could give a verdict that is still pending.
func (e *Engine) Glance(ctx context.Context, policy verdict.Policy, vm *Observed, record verdict.Record) (_ verdict.Record, awaited bool) {
	subject := vm.describe(nil, vm.About(record))
	if subject.Record.Status == verdict.Pending && vm.XenStore[verdict.StoreKey] != "" {
		subject.Watch = func(context.Context) (verdict.Watch, error) { return e.watch(ctx, vm.ID), nil }
		subject.Record, _ = policy.Glance(ctx, subject)
	}
	return subject.Record, subject.Awaits()
}

// storeOf follows a VM's xenstore keys.
func (e *Engine) storeOf(id string) func(context.Context, func(verdict.StoreView)) error {
	return func(ctx context.Context, changed func(verdict.StoreView)) error {
		return e.API.Until(ctx, func() (bool, []string, error) {
			vm, err := xoapi.Get[xoapi.VM](ctx, e.API, id)
			if vm != nil {
				if changed(verdict.StoreView{Keys: vm.XenStore, ToolsUp: vm.HasGuestTools}); vm.Power == xoapi.Halted {
					err = verdict.ErrStopped
				}
			}
			return false, []string{id}, err
		})
	}
}
