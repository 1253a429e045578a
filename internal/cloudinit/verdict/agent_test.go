package verdict_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/testenv"
)

type agentFunc func(ctx context.Context, path string) ([]byte, error)

func (f agentFunc) ReadFile(ctx context.Context, path string) ([]byte, error) { return f(ctx, path) }

func (g *guest) ReadFile(_ context.Context, path string) ([]byte, error) {
	content, found := g.files[path]
	if !found {
		return nil, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	return []byte(content), nil
}

func refusing(err error) verdict.Agent {
	return agentFunc(func(context.Context, string) ([]byte, error) { return nil, err })
}

// absentAgent takes as long to say so as Proxmox does.
var absentAgent = agentFunc(func(ctx context.Context, _ string) ([]byte, error) {
	select {
	case <-ctx.Done():
	case <-time.After(3 * time.Second):
	}
	return nil, errors.New("QEMU guest agent is not running")
})

const timeout = 15 * time.Minute

// await runs a wait on a clock that only the test moves.
func await(t *testing.T, watch func(start time.Time) verdict.Watch) (got verdict.Verdict, took time.Duration) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		w := watch(start)
		w.Timeout, w.Patience = cmp.Or(w.Timeout, timeout), cmp.Or(w.Patience, verdict.DefaultPatience)
		got = verdict.Await(t.Context(), w)
		took = time.Since(start)
	})
	return got, took
}

func ask(t *testing.T, w verdict.Watch) (verdict.Verdict, time.Duration) {
	t.Helper()
	w.Secrets, w.Documents = []string{password}, cmp.Or(w.Documents, &seed.Documents{})
	return await(t, func(time.Time) verdict.Watch { return w })
}

func TestAgentAlone(t *testing.T) {
	for version, old := range versions {
		for _, history := range histories {
			t.Run(version+"/"+history.name, func(t *testing.T) {
				g := newGuest(old)
				history.live(g)
				got, _ := ask(t, verdict.Watch{Agent: g, IsInstance: isOurs})
				cmp.Or(history.agentAlone, &history.want).check(t, got)
			})
		}
	}
}

func TestWhatOnlyTheAgentSees(t *testing.T) {
	switchOff := func(g *guest, why string) {
		g.powerOn().files["/run/cloud-init/disabled"] = ""
		g.files["/run/cloud-init/ds-identify.log"] = why
	}
	for name, test := range map[string]struct {
		live  func(g *guest)
		anyID bool
		want  expectation
	}{
		"no cloud-init": {want: expectation{status: verdict.Failed, detail: "not installed"},
			live: func(g *guest) { delete(g.files, "/etc/cloud/cloud.cfg") }},
		"Windows": {want: expectation{status: verdict.Unverified, detail: "not Linux"},
			live: func(g *guest) { clear(g.files) }},
		"no drive that looks like a seed": {want: expectation{status: verdict.Failed, detail: "did not find the seed"},
			live: func(g *guest) { switchOff(g, "No ds found [mode=search, notfound=disabled].") }},
		"disabled after an earlier success": {want: expectation{status: verdict.Failed, detail: "is disabled"},
			live: func(g *guest) { switchOff(g.boot("installer").runcmd().finish(), "disabled by marker file") }},
		"disabled without systemd": {want: expectation{status: verdict.Failed, detail: "is disabled"},
			live: func(g *guest) { g.files["/etc/cloud/cloud-init.disabled"] = "" }},
		"disabled by its own user-data": {want: expectation{status: verdict.Unverified, detail: "does not prove"},
			live: func(g *guest) { switchOff(g.boot(ourID).runcmd().finish(), "disabled by marker file") }},
		"disabled by its own user-data, which failed": {want: commandFailed,
			live: func(g *guest) { switchOff(failingCommand(g.boot(ourID)).finish(), "disabled by marker file") }},
		"the fallback datasource": {anyID: true, want: expectation{status: verdict.Failed, detail: "did not find the seed"},
			live: func(g *guest) {
				g.boot("iid-datasource-none").datasource = "DataSourceNone"
				g.runcmd().finish()
			}},
		"any id, on a clean disk": {anyID: true, want: done,
			live: func(g *guest) { g.boot("unknown").runcmd().finish().bootAgain() }},
		"any id, on a template that was not cleaned": {anyID: true,
			want: expectation{status: verdict.Unverified, detail: "cloud-init clean"},
			live: func(g *guest) { g.boot("unknown").runcmd().finish().daysLater().bootAgain() }},
		"a template whose logs alone were cleaned": {want: expectation{status: verdict.Unverified, detail: "cloud-init clean"},
			live: func(g *guest) {
				delete(g.boot(ourID).runcmd().finish().files, mainLog)
				g.bootAgain()
			}},
		"no log": {want: expectation{status: verdict.Unverified, detail: "does not prove"},
			live: func(g *guest) { delete(g.boot(ourID).runcmd().finish().files, mainLog) }},
		"no log, but an error": {want: expectation{status: verdict.Failed, detail: "scripts-user"},
			live: func(g *guest) { delete(failingCommand(g.boot(ourID)).finish().files, mainLog) }},
		"the moment of an interruption": {want: expectation{status: verdict.Failed, detail: "interrupted"},
			live: func(g *guest) { g.boot(ourID).startRuncmd("reboot", "date").terminate() }},
		"a module's name that is not one": {
			want: expectation{status: verdict.Failed, detail: "cloud-init failed. ", quotes: []string{"Visit.Example"}},
			live: func(g *guest) { g.boot(ourID).fail("Visit.Example", "Error()").runcmd().finish() }},
		"a hang": {
			want: expectation{status: verdict.Failed, detail: "After 15m0s, cloud-init was still running in its module scripts-user"},
			live: func(g *guest) { g.boot(ourID).startRuncmd("sleep 9999") }},
		"installed, but never started": {want: expectation{status: verdict.Failed, detail: "did not start"}, live: func(*guest) {}},
		"a hang after an error": {want: expectation{status: verdict.Failed, detail: "module ntp"},
			live: func(g *guest) { g.boot(ourID).fail("ntp", "Error()").writeStatus(nil) }},
		"a result that cannot be read": {want: expectation{status: verdict.Failed, detail: "still running"},
			live: func(g *guest) { g.boot(ourID).runcmd().finish().files[resultFile] = "{}" }},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuest(false)
			test.live(g)
			w := verdict.Watch{Agent: g, IsInstance: isOurs}
			if test.anyID {
				w.IsInstance = nil
			}
			got, _ := ask(t, w)
			test.want.check(t, got)
		})
	}
}

// The samples were recorded from cloud-init 25.1.4. They have no cloud-init.log,
// so a log without warnings stands in for it.
func TestRecordedSamples(t *testing.T) {
	samples := testenv.Shared(t, "guest/samples")
	for name, want := range map[string]expectation{
		"ok":                          done,
		"thread001-reboot":            done,
		"manual-cache-clean-new-seed": {status: verdict.Degraded, quotes: []string{"schema validation"}},
		"thread000-as-posted":         {status: verdict.Failed, detail: "#cloud-config"},
		"thread000-with-header":       {status: verdict.Failed, detail: "module ntp", quotes: []string{"chrony"}},
		"thread004-hostname": {status: verdict.Failed, detail: "YAML",
			quotes: []string{"line 2 column 17"}, omits: []string{"{name}"}},
		"plain-iso-on-used-disk":    {status: verdict.Failed, detail: "Joliet", quotes: []string{"/dev/sr0"}},
		"seed-removed-nocloud-none": {status: verdict.Failed, detail: "did not find the seed"},
		"failures": {status: verdict.Failed, detail: "package-update-upgrade-install, scripts-user",
			quotes: []string{"no-such-command-xyz: not found", "cannot access '/nonexistent'", "Temporary failure resolving"}},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuest(false).boot(ourID).runcmd().finish()
			read := func(suffix string) string {
				content, err := os.ReadFile(filepath.Join(samples, name+suffix))
				if err != nil {
					t.Fatal(err)
				}
				return string(content)
			}
			g.files[statusFile], g.files[resultFile] = read(".status.json"), read(".result.json")
			if name == "failures" {
				_, rest, _ := strings.Cut(read(".cloud-init-output.log"), "\n")
				g.files[outputLog] += rest
			}
			got, _ := ask(t, verdict.Watch{Agent: g, IsInstance: isOurs})
			want.check(t, got)
		})
	}
}

func TestAgentIsAskedGentlyAndPromptly(t *testing.T) {
	const agentUp, ends, callTime = 20 * time.Second, 10 * time.Minute, 150 * time.Millisecond
	before, after := newGuest(false).boot(ourID), newGuest(false).boot(ourID).runcmd().finish()
	var calls, inFlight atomic.Int32
	var stages []string
	got, took := await(t, func(start time.Time) verdict.Watch {
		agent := func(ctx context.Context, path string) ([]byte, error) {
			calls.Add(1)
			overlap := inFlight.Add(1)
			defer inFlight.Add(-1)
			if overlap > 3 || overlap > 1 && time.Since(start) < ends {
				t.Errorf("%d calls at once, after %s", overlap, time.Since(start))
			}
			switch since := time.Since(start); {
			case since < agentUp:
				return absentAgent(ctx, path)
			case since < ends:
				time.Sleep(callTime)
				return before.ReadFile(ctx, path)
			}
			time.Sleep(callTime)
			return after.ReadFile(ctx, path)
		}
		return verdict.Watch{Agent: agentFunc(agent), Progress: func(stage string) { stages = append(stages, stage) }}
	})
	done.check(t, got)
	if late := took - ends; late >= time.Second {
		t.Errorf("the verdict came %s after the end", late)
	}
	if rate := float64(calls.Load()) / took.Seconds(); rate > 3 {
		t.Errorf("%.1f calls a second", rate)
	}
	if len(stages) != 1 || !strings.Contains(stages[0], "modules-final") {
		t.Errorf("stages = %q", stages)
	}
}
