package verdict

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"firstboot/internal/diag"
)

// The defaults of a Policy.
const (
	DefaultTimeout  = 15 * time.Minute
	DefaultPatience = 90 * time.Second
)

// Policy is what a user demands of a first boot. The zero value has the defaults.
type Policy struct {
	Verify Mode
	// Timeout bounds the wait for cloud-init to end.
	Timeout time.Duration
	// Patience is how long a guest that has come up may show nothing of cloud-init.
	Patience time.Duration
}

// Subject is a VM, as far as the policy cares.
type Subject struct {
	// Name is the VM in a message.
	Name string
	// Record is the one about its present seed.
	Record Record

	NoData     bool // it has nothing for cloud-init
	Template   bool
	BlankDisk  bool // it was made with no system to boot
	OtherAgent bool // its data is for Talos, Ignition or cloudbase-init
	// NoChannel, unless empty, says why the guest cannot be asked, and how to change that.
	NoChannel string

	Running bool
	// JustStarted is set when this run has booted it. Otherwise PoweredOn counts.
	JustStarted bool
	PoweredOn   time.Time
	// Watch is called when the guest is to be asked.
	Watch func(context.Context) (Watch, error)
}

// exemption says why a VM is never asked, if so, and whether its user has reason to expect a verdict.
func (p Policy) exemption(s Subject) (why string, expected bool) {
	switch {
	case p.Verify == Off:
		return "Verification is off.", false
	case s.Template:
		return "A template does not boot.", false
	case s.NoData:
		return "The VM has no cloud-init data.", false
	case s.OtherAgent:
		return "The data is for an agent other than cloud-init, which gives no verdict.", false
	case s.BlankDisk && p.Verify != Require: // an installer may yet put cloud-init on it
		return "The VM was made with a blank boot disk, so no cloud-init is expected to run.", false
	case s.NoChannel != "":
		return "There is no way to ask the guest about its first boot. " + s.NoChannel, true
	}
	return "", false
}

// Predict says at plan what is certain of a VM that is to get a seed, described as it will be.
func (p Policy) Predict(s Subject) []diag.Message {
	summary := "The first boot of " + s.Name + " cannot be verified"
	why, expected := p.exemption(s)
	if why == "" && !s.Running && p.Verify == Require {
		why = "The VM will not be started."
	}
	switch {
	case why != "" && p.Verify == Require:
		return []diag.Message{diag.Errorf(summary, "%s That leaves %s unmet.", why, diag.VerifyNeeded)}
	case expected:
		return []diag.Message{diag.Warningf(summary, "%s", why)}
	}
	return nil
}

// Rejects reports a verdict that fails every run until it is mended.
func (p Policy) Rejects(r Record) bool { return p.Verify.Severity(r.Status) == diag.Error }

// Awaits reports a pending verdict that a run could now give, since the guest has booted.
func (s Subject) Awaits() bool {
	r := s.Record
	return r.Status == Pending && s.Running && (!r.AwaitsRestart || r.AtWork || r.wasRestarted(s.PoweredOn))
}

// Judge brings a VM's record up to date, waiting for the guest as long as that takes.
// Among the messages, a verdict that the policy rejects is an error with the code diag.FirstBoot.
func (p Policy) Judge(ctx context.Context, s Subject) (Record, []diag.Message) {
	if s.Record.Status != Pending && !p.Rejects(s.Record) {
		return s.Record, p.Remind(s.Name, s.Record)
	}
	// A failure stands unless the guest now says otherwise, which takes no waiting unless it was still at work.
	v := p.ask(ctx, s, s.Record.Status == Failed && !s.Record.AtWork && !s.JustStarted)
	record := s.Record.with(v)
	severity := p.Verify.Severity(v.Status)
	if why, expected := p.exemption(s); why == v.Detail && !expected && severity == diag.Warning {
		severity = diag.Info
	}
	if v.cutShort {
		severity = p.Verify.Severity(Failed)
	}
	if severity == diag.Info {
		return record, nil
	}
	if s.Record.Status == Failed && v.Status == Failed {
		v.Detail += "\n\n" + staysFailed
	}
	summary := fmt.Sprintf("First boot %s: %s", v.Status, s.Name)
	return record, []diag.Message{{Severity: severity, Code: diag.FirstBoot, Summary: summary, Detail: v.Message()}}
}

// Peek returns the record after a short look, which does not wait for cloud-init, and the verdict that it holds.
func (p Policy) Peek(ctx context.Context, s Subject) (Record, Verdict) {
	v := p.ask(ctx, s, true)
	switch {
	case s.Record.Status != Pending:
	case v.Status == Unverified:
		return s.Record, v // a run that waits may yet learn more
	case v.Status == Degraded:
		return s.Record.Booting(), v // a run that judges must show the warnings, once
	}
	return s.Record.with(v), v
}

// Diagnose says what a short look shows, to someone who has not asked for any mode.
func Diagnose(ctx context.Context, s Subject) diag.Message {
	_, v := Policy{}.Peek(ctx, s)
	severity := Auto.Severity(v.Status)
	if v.Status == Pending {
		severity = diag.Warning
	}
	return diag.Message{Severity: severity, Code: diag.FirstBoot, Summary: fmt.Sprint("First boot ", v.Status), Detail: v.Message()}
}

const staysFailed = "Each run fails until the documents are mended, the VM is replaced, or you set " + diag.VerifyWarn + "."

// Remind speaks of a failure that is on record, for a run that does not judge.
func (p Policy) Remind(name string, r Record) []diag.Message {
	switch {
	case p.Rejects(r) && r.Status == Failed:
		return []diag.Message{diag.Warningf("cloud-init failed on "+name, "%s\n\n%s", r.Detail, staysFailed)}
	case p.Rejects(r):
		return []diag.Message{diag.Warningf("The first boot of "+name+" is not verified",
			"%s\n\nEach run fails on that under %s.", r.Detail, diag.VerifyNeeded)}
	case r.Status == Failed && p.Verify != Off:
		return []diag.Message{diag.Warningf("cloud-init failed on "+name, "%s", r.Detail)}
	}
	return nil
}

// ask returns the better of what is on record and what the guest says now.
func (p Policy) ask(ctx context.Context, s Subject, brief bool) Verdict {
	r := s.Record
	detail := cmp.Or(r.Detail, "An earlier run gave this verdict.")
	recorded := Verdict{Status: r.Status, Detail: detail, AtWork: r.AtWork, awaitsRestart: r.AwaitsRestart}
	var v Verdict
	switch why, _ := p.exemption(s); {
	case why != "":
		v = Verdict{Status: Unverified, Detail: why}
	case !s.Running && r.Status == Pending:
		return Verdict{Status: Pending, Detail: notJudgedYet}
	case !s.Running:
		return recorded
	default:
		v = p.await(ctx, s, brief)
	}
	switch {
	case v.Status.Applied(), v.Status == Failed:
	case r.Status == Failed && r.AtWork && v.AtWork:
		return Verdict{Status: Failed, AtWork: true, Detail: "The first boot has overrun its timeout. " + v.Detail}
	case r.Status == Failed, r.Status.Applied():
		return recorded
	}
	return v
}

func (p Policy) await(ctx context.Context, s Subject, brief bool) Verdict {
	w, err := s.Watch(ctx)
	if err != nil {
		return Verdict{Status: Pending, cutShort: true,
			Detail: fmt.Sprintf("The guest could not be asked: %v. The next run judges its first boot.", err)}
	}
	w.Timing = Timing{
		Timeout: cmp.Or(p.Timeout, DefaultTimeout), Patience: cmp.Or(p.Patience, DefaultPatience), Brief: brief,
		Boot: s.Record.boot(s.PoweredOn), Uptime: max(0, time.Since(s.PoweredOn)), Delivered: s.Record.deliveredAt(),
	}
	if s.JustStarted {
		w.Boot, w.Uptime = JustStarted, 0
	}
	v := Await(ctx, w)
	if v.Status == Unverified && w.Boot == NotRestarted {
		return awaitingRestart
	}
	return v
}
