package xo

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/xo/xoapi"
)

// Diagnose examines a VM, whoever made it. It only reads.
func (e *Engine) Diagnose(ctx context.Context, id string) ([]diag.Section, error) {
	vm, err := xoapi.Get[xoapi.VM](ctx, e.API, id)
	if vm == nil {
		return nil, cmp.Or(err, fmt.Errorf("no VM has the UUID %s: check it, and that its pool is connected to Xen Orchestra", id))
	}
	o, err := e.awaitWrite(ctx, id, func(*Observed) bool { return true })
	if err != nil {
		return nil, err
	}
	reported, err := e.reportedVerdict(ctx, o)
	if err != nil {
		return nil, err
	}
	drive, err := e.driveNotes(ctx, o, reported != nil)
	title := fmt.Sprintf("VM %q (%s)", o.Name, id)
	return []diag.Section{{Title: title, Messages: drive}, {Title: "The guest", Messages: guestNotes(o, reported)}}, err
}

// reportedVerdict is nil unless this VM's own guest has written a report.
func (e *Engine) reportedVerdict(ctx context.Context, o *Observed) (*diag.Message, error) {
	report := o.XenStore[verdict.StoreKey]
	if report == "" {
		return nil, nil
	}
	// A clone starts with its template's keys.
	templates, err := xoapi.Find[xoapi.Template](ctx, e.API, xoapi.Params{"xenStoreData": xoapi.Params{verdict.StoreKey: report}})
	if err != nil || len(templates) > 0 {
		return nil, err
	}
	subject := o.describe(nil, o.About(verdict.Found("").Booting()))
	if slices.ContainsFunc(o.Seeds, func(d Drive) bool { return d.Overdue }) {
		subject.Record.Status, subject.Record.AtWork = verdict.Failed, true
	} else if o.isNotedFailed() {
		subject.Record.Status, subject.Record.Detail = verdict.Failed, notedFailure
	}
	subject.Running = true // the report outlives the guest
	subject.Watch = e.watch(o, CloudInit{Withheld: true, Verdict: subject.Record}, nil)
	return new(verdict.Diagnose(ctx, subject)), nil
}

const notedFailure = "The run that waited for it gave this verdict."

func (o *Observed) isNotedFailed() bool {
	return slices.ContainsFunc(o.Seeds, func(d Drive) bool { return d.Failed || d.Overdue })
}

func guestNotes(o *Observed, reported *diag.Message) (notes []diag.Message) {
	switch {
	case o.Power == xoapi.Halted:
		notes = append(notes, diag.Warningf("The VM is off",
			"Xen Orchestra does not tell a client of vm.create when the start fails. If it should be on, start it and read the error."))
	case o.Power != xoapi.Running:
		notes = append(notes, diag.Warningf("The VM is "+strings.ToLower(string(o.Power)),
			"cloud-init makes no progress until it is resumed."))
	case o.HasGuestTools:
		notes = append(notes, diag.Message{Summary: "The guest tools answer"})
	default:
		notes = append(notes, diag.Warningf("No guest tools", "The guest is still booting, did not boot, or lacks the Xen guest tools. "+
			"cloud-init runs without them, but addresses need them: install them in the template."))
	}
	if reported != nil {
		return append(notes, *reported)
	}
	if o.isNotedFailed() {
		return append(notes, diag.Errorf("First boot failed",
			"%s The guest has written no report: it did not boot, or its template lacks cloud-init or has it disabled.", notedFailure))
	}
	return append(notes, diag.Warningf("First boot unverified", "%s", whyNoReport(o)))
}

func whyNoReport(o *Observed) string {
	switch {
	case o.XenStore == nil:
		return "xo-server shows a VM's xenstore, where a guest reports, only from 5.133. In the guest, run `cloud-init status --long`."
	case first(o.Seeds, Drive.isOurs) == nil:
		return "Only a config drive made by firstboot carries the reporter. In the guest, run `cloud-init status --long`."
	}
	return "The guest has written no report to xenstore. Unless it has yet to boot, or has " + diag.VerifyOff +
		", its template lacks cloud-init, or has it disabled."
}
