package vm_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"

	"firstboot/e2e/harness"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/pve/pveapi"
)

// elsewhere is an engine with no journal, whose leases last a second.
func (l *lab) elsewhere() *vm.Engine {
	l.t.Helper()
	api, err := pveapi.New(pveapi.Config{URL: l.URL(), TokenID: l.token.TokenID, TokenSecret: l.token.Secret, CAFile: l.CAFile()})
	if err != nil {
		l.t.Fatal(err)
	}
	return vm.New(storage.New(cluster.New(api, cluster.Options{TaskTimeout: 1999 * time.Millisecond})))
}

func stateless(s *vm.Spec) {
	s.Policy = guest.Policy{Store: guest.InNotes, Piecemeal: true, FoundAnew: true}
}

// killedAtStart leaves the VM and the journal as a run that died just after it started the guest.
func (l *lab) killedAtStart(engine *vm.Engine, spec vm.Spec) {
	l.t.Helper()
	kept := l.t.TempDir()
	ctx, cancel := context.WithCancel(l.ctx())
	defer cancel()
	var notes string
	l.OnWrite(func(request pvelab.Request, moment pvelab.Moment) {
		if moment == pvelab.After && strings.HasSuffix(request.Path, "/status/start") {
			notes = l.Only("web1").Config["description"]
			if err := os.CopyFS(kept, os.DirFS(l.journal)); err != nil {
				l.t.Error(err)
			}
			cancel()
		}
	})
	_, err := engine.Create(ctx, spec, nil)
	l.OnWrite(nil)
	if err == nil || l.Settle(l.ctx()) != nil {
		l.t.Fatal("the creation was not interrupted")
	}
	l.ByHand("web1", "PUT", "/config", "description", notes)
	l.journal = kept
}

func (l *lab) journalText() (text string) {
	files, _ := filepath.Glob(filepath.Join(l.journal, "*.json"))
	for _, file := range files {
		data, _ := os.ReadFile(file)
		text += string(data)
	}
	return text
}

func (l *lab) examine(engine *vm.Engine, spec vm.Spec) *vm.VM {
	l.t.Helper()
	vm, err := engine.Observe(l.ctx(), guest.Ref{VMID: 100}, &spec)
	if err != nil {
		l.t.Fatal(err)
	}
	return vm
}

func TestAKilledCreationIsFinishedWithoutARestart(t *testing.T) {
	for name, edit := range map[string]func(*vm.Spec){"Proxmox's drive": set(), "a seed": userData("runcmd: [ls]")} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t)
			spec := l.web(set("cipassword", "hunter2"), edit)
			l.killedAtStart(l.engine(), spec)
			says(t, l.journalText(), `"vmid":100`)
			equal(t, "a hash in the journal", regexp.MustCompile(`"(password|content|labels)"`).FindString(l.journalText()), "")
			pid := l.Only("web1").PID

			result := l.create(spec)
			equal(t, "the process", l.Only("web1").PID, pid)
			equal(t, "the verdict", result.VM.Verdict().Status, verdict.Done)
			equal(t, "the journal", l.journalText(), "")
		})
	}
}

func TestTheJournalAloneTakesNoVM(t *testing.T) {
	for name, keep := range map[string]func(*lab){
		"renamed":  func(l *lab) { l.ByHand("web1", "PUT", "/config", "name", "web1-old") },
		"unmarked": func(l *lab) { l.ByHand("web1", "PUT", "/config", "description", "mine now") },
		"imported": func(l *lab) { l.engine().Track(l.examine(l.engine(), l.web()).Guest) },
	} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t)
			l.killedAtStart(l.engine(), l.web())
			keep(l)
			before, _ := l.VM(100)
			equal(t, "the new VM's id", l.create(l.web(set("ciuser", "other"))).VM.VMID, 101)
			after, _ := l.VM(100)
			equal(t, "the kept VM", fmt.Sprint(after.PID, after.Config), fmt.Sprint(before.PID, before.Config))
		})
	}
}

func TestAnotherClusterLeavesAnEntryAlone(t *testing.T) {
	l := startLab(t)
	l.killedAtStart(l.engine(), l.web())
	p := harness.StartProxmox(t, func(c *pvelab.Cluster) { c.Name = "other" })
	other := &lab{Proxmox: p, t: t, token: p.Token(), journal: l.journal}
	other.create(other.web())
	says(t, l.create(l.web()).Notes, "An earlier run began VM 100")
}

func TestALapsedLeaseIsTakenOver(t *testing.T) {
	l := startLab(t)
	spec := l.web(stateless, userData("runcmd: [ls]"))
	l.killedAtStart(l.engine(), spec)
	l.ByHand("web1", "PUT", "/config", "description", strings.Replace(l.Only("web1").Config["description"], "_lease60", "_lease1", 1))
	pid := l.Only("web1").PID
	l.journal = t.TempDir()

	result, err := l.engine().Create(l.ctx(), spec, l.examine(l.engine(), spec))
	if err != nil {
		t.Fatal(err)
	}
	l.converged(spec, result)
	equal(t, "the process", l.Only("web1").PID, pid)
	equal(t, "the verdict", result.VM.Verdict().Status, verdict.Done)
}

// startSlowly begins a creation whose guest never says anything, and returns once that runs.
func (l *lab) startSlowly(spec vm.Spec) (wait func() error) {
	l.inject(pvelab.Fault{Kind: pvelab.NoConnection, Path: "/agent/|/termproxy"})
	ctx, cancel := context.WithCancel(l.ctx())
	var run sync.WaitGroup
	var err error
	run.Go(func() { _, err = l.elsewhere().Create(ctx, spec, nil) })
	l.t.Cleanup(func() { cancel(); run.Wait() })
	harness.Await(l.t, "the guest", func() bool { vm, _ := l.VM(100); return vm.Running })
	return func() error { run.Wait(); return err }
}

func TestALiveCreationIsNotTakenOver(t *testing.T) {
	for name, edit := range map[string]func(*vm.Spec){"with a lease": stateless, "with state": set()} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t)
			l.startSlowly(l.web(edit))
			spec := l.web(stateless, set("ciuser", "other"))
			if _, err := l.engine().Create(l.ctx(), spec, l.examine(l.engine(), spec)); !errors.Is(err, guest.ErrNotOurs) {
				t.Fatalf("got %v", err)
			}
			equal(t, "the user", l.Only("web1").Config["ciuser"], "ops")
		})
	}
}

func TestARunThatLostItsLeaseStops(t *testing.T) {
	l := startLab(t)
	wait := l.startSlowly(l.web(stateless))
	const theirs = "firstboot is creating this VM (marker v1:theirs_lease60)"
	l.ByHand("web1", "PUT", "/config", "description", theirs)
	says(t, wait(), "another run is creating it")
	equal(t, "the notes", strings.TrimSpace(l.Only("web1").Config["description"]), theirs)
}

func TestThePasswordsFingerprintIsSalted(t *testing.T) {
	l := startLab(t)
	spec := l.web(set("cipassword", "hunter2"))
	created := l.create(spec)
	twin := l.create(l.web(set("cipassword", "hunter2", "name", "web2"), stopped))
	equal(t, "the same fingerprint twice", created.VM.Record.Password == twin.VM.Record.Password, false)
	equal(t, "the fingerprint after an update", l.update(created, spec).VM.Record.Password, created.VM.Record.Password)

	const released = "35aa10bf1d6b878aee029a8f13cd84ef"
	created.VM.Record.Password = released
	l.converged(spec, created)
	l.engine().Track(created.VM.Guest)
	equal(t, "the released form staying", strings.Contains(created.VM.Record.Password, released), false)
	l.converged(spec, created)
	says(t, l.preview(created, l.web(set("cipassword", "other"))).Steps, "cipassword")
}
