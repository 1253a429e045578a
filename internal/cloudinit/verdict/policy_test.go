package verdict_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
)

func TestWhatEachStatusCosts(t *testing.T) {
	const pass, warning, failure = diag.Info, diag.Warning, diag.Error
	statuses := []verdict.Status{verdict.Done, verdict.Degraded, verdict.Pending, verdict.Failed, verdict.Unverified}
	for text, want := range map[string][]diag.Severity{
		"":        {pass, warning, pass, failure, warning},
		"auto":    {pass, warning, pass, failure, warning},
		"require": {pass, warning, pass, failure, failure},
		"warn":    {pass, warning, pass, warning, warning},
		"off":     {pass, pass, pass, pass, pass},
	} {
		mode, err := verdict.ParseMode(text)
		for i, status := range statuses {
			if got := mode.Severity(status); err != nil || got != want[i] {
				t.Errorf("%s under %q is %s (%v), want %s", status, text, got, err, want[i])
			}
		}
	}
	if _, err := verdict.ParseMode("required"); err == nil || !strings.Contains(err.Error(), `"require"`) {
		t.Errorf("error = %v, want one that lists the modes", err)
	}
}

func gravest(messages []diag.Message) (severity diag.Severity) {
	for _, m := range messages {
		severity = max(severity, m.Severity)
	}
	return severity
}

func TestWhatThePlanForesees(t *testing.T) {
	for name, test := range map[string]struct {
		subject       verdict.Subject
		auto, require diag.Severity
	}{
		"a VM that boots":   {verdict.Subject{Running: true}, diag.Info, diag.Info},
		"one that does not": {verdict.Subject{}, diag.Info, diag.Error},
		"a template":        {verdict.Subject{Template: true}, diag.Info, diag.Error},
		"no data":           {verdict.Subject{Running: true, NoData: true}, diag.Info, diag.Error},
		"another agent":     {verdict.Subject{Running: true, OtherAgent: true}, diag.Info, diag.Error},
		"a blank disk":      {verdict.Subject{Running: true, BlankDisk: true}, diag.Info, diag.Info},
		"no channel":        {verdict.Subject{Running: true, NoChannel: "Add one."}, diag.Warning, diag.Error},
	} {
		for mode, want := range map[verdict.Mode]diag.Severity{
			verdict.Auto: test.auto, verdict.Warn: test.auto, verdict.Require: test.require, verdict.Off: diag.Info,
		} {
			if got := (verdict.Policy{Verify: mode}).Predict(test.subject); gravest(got) != want {
				t.Errorf("%s under %s: got %v, want %s", name, mode, got, want)
			}
		}
	}
}

func TestWhatARunMakesOfARecord(t *testing.T) {
	var (
		sound      = newGuest(false).boot(ourID).runcmd().finish()
		broken     = failingCommand(newGuest(false).boot(ourID)).finish()
		hanging    = newGuest(false).boot(ourID).startRuncmd("sleep 9999")
		onOldSeed  = newGuest(false).boot("earlier").runcmd().finish()
		notCleaned = newGuest(false).boot("the-template").runcmd().finish()
		rebooted   = newGuest(false).boot("earlier").runcmd().finish()
		outage     = refusing(verdict.ErrOutage)
	)
	notCleaned.files["/var/lib/cloud/instance/manual-clean"] = ""
	rebooted.files["/proc/uptime"] = "20.5 1.0\n"
	recordOf := func(status verdict.Status) verdict.Record {
		return verdict.Record{Status: status, Detail: "As it was."}
	}
	booted, found := verdict.Record{Status: verdict.Pending}, verdict.Found("")
	hotPlugged := verdict.Record{Status: verdict.Pending, AwaitsRestart: true, Delivered: 1}
	overdue := verdict.Record{Status: verdict.Failed, AtWork: true}

	for name, test := range map[string]struct {
		record verdict.Record
		mode   verdict.Mode
		agent  verdict.Agent // nil: the guest must not be asked
		off    bool

		want     verdict.Status
		severity diag.Severity
		within   time.Duration
	}{
		"done stands":             {record: recordOf(verdict.Done), want: verdict.Done},
		"a warning is given once": {record: recordOf(verdict.Degraded), want: verdict.Degraded},
		"pending, and off":        {record: booted, off: true, mode: verdict.Require, want: verdict.Pending},
		"pending, and sound":      {record: booted, agent: sound, want: verdict.Done},
		"pending, and broken":     {record: booted, agent: broken, want: verdict.Failed, severity: diag.Error},
		"pending, and broken under warn": {record: booted, agent: broken,
			mode: verdict.Warn, want: verdict.Failed, severity: diag.Warning},
		"pending, with verification off": {record: booted, mode: verdict.Off, want: verdict.Unverified},
		"failed, and booting again": {record: recordOf(verdict.Failed),
			agent: hanging, want: verdict.Failed, severity: diag.Error},
		"pending, and hanging": {record: booted, agent: hanging,
			want: verdict.Failed, severity: diag.Error, within: timeout},
		"pending, and silent for long": {record: booted, agent: absentAgent,
			want: verdict.Unverified, severity: diag.Warning, within: 10 * time.Second},
		"pending, and out of reach": {record: booted, agent: outage,
			want: verdict.Pending, severity: diag.Error, within: timeout},
		"booted, but on another instance":      {record: booted, agent: onOldSeed, want: verdict.Failed, severity: diag.Error},
		"not restarted":                        {record: hotPlugged, agent: onOldSeed, want: verdict.Pending},
		"not restarted, and silent":            {record: hotPlugged, agent: absentAgent, want: verdict.Pending, within: 10 * time.Second},
		"rebooted from inside":                 {record: hotPlugged, agent: broken, want: verdict.Failed, severity: diag.Error},
		"rebooted, and still on the old seed":  {record: hotPlugged, agent: rebooted, want: verdict.Failed, severity: diag.Error},
		"found, and awaiting its restart":      {record: found, agent: onOldSeed, want: verdict.Pending},
		"found, on a template that is unclean": {record: found, agent: notCleaned, want: verdict.Failed, severity: diag.Error},
		"failed stays": {record: recordOf(verdict.Failed),
			agent: broken, want: verdict.Failed, severity: diag.Error},
		"failed stays in silence": {record: recordOf(verdict.Failed), agent: absentAgent,
			want: verdict.Failed, severity: diag.Error, within: 10 * time.Second},
		"failed stays while off": {record: recordOf(verdict.Failed), off: true, want: verdict.Failed, severity: diag.Error},
		"failed, under warn": {record: recordOf(verdict.Failed),
			mode: verdict.Warn, want: verdict.Failed, severity: diag.Warning},
		"failed, under off":                {record: recordOf(verdict.Failed), mode: verdict.Off, want: verdict.Failed},
		"overdue, and now done":            {record: overdue, agent: sound, want: verdict.Done},
		"overdue, and still hanging":       {record: overdue, agent: hanging, want: verdict.Failed, severity: diag.Error, within: timeout},
		"unverified stands under auto":     {record: recordOf(verdict.Unverified), want: verdict.Unverified},
		"and is asked again under require": {record: recordOf(verdict.Unverified), mode: verdict.Require, agent: sound, want: verdict.Done},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				subject := verdict.Subject{Record: test.record, Running: !test.off}
				subject.Watch = func(context.Context) (verdict.Watch, error) {
					if test.agent == nil {
						t.Error("the guest was asked")
					}
					return verdict.Watch{Agent: test.agent, IsInstance: isOurs}, nil
				}
				began := time.Now()
				record, messages := verdict.Policy{Verify: test.mode}.Judge(t.Context(), subject)
				took := time.Since(began)
				if record.Status != test.want || gravest(messages) != test.severity || took > test.within+time.Second {
					t.Errorf("got %+v and %v after %s, want %s as %s", record, messages, took, test.want, test.severity)
				}
				if test.record == recordOf(verdict.Failed) && record.AtWork {
					t.Errorf("a first boot that has ended is said to overrun: %s", record.Detail)
				}
			})
		})
	}
}

func TestAVerdictIsAboutOneSeed(t *testing.T) {
	done := verdict.Record{Seed: "a", Status: verdict.Done}
	failed := verdict.Record{Seed: "a", Status: verdict.Failed}
	for name, test := range map[string]struct {
		got  verdict.Record
		want verdict.Status
	}{
		"the same seed":                 {done.About("a"), verdict.Done},
		"another seed":                  {done.About("b"), verdict.Pending},
		"an edit that was withheld":     {done.Withheld(), verdict.Pending},
		"which does not hide a failure": {failed.Withheld(), verdict.Failed},
	} {
		if test.got.Status != test.want {
			t.Errorf("%s: got %s, want %s", name, test.got.Status, test.want)
		}
	}
}

func TestTimeInAnOutageDoesNotCount(t *testing.T) {
	g := newGuest(false).boot(ourID).runcmd().finish()
	got, _ := await(t, func(start time.Time) verdict.Watch {
		return verdict.Watch{Timing: verdict.Timing{Timeout: time.Minute},
			Agent: agentFunc(func(ctx context.Context, path string) ([]byte, error) {
				if time.Since(start) < 4*time.Minute {
					return nil, verdict.ErrOutage
				}
				return g.ReadFile(ctx, path)
			})}
	})
	done.check(t, got)
}
