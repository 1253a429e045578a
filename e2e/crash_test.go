package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"firstboot/e2e/harness"
)

// tripwire stands between the provider and the lab, and goes off at one write.
type tripwire struct {
	forward *httputil.ReverseProxy
	// after says whether that write still reaches the lab.
	after, kills bool

	mu        sync.Mutex
	countdown int
	cli       int // the process whose provider is killed
	tripped   string
}

func (w *tripwire) ServeHTTP(reply http.ResponseWriter, request *http.Request) {
	w.mu.Lock()
	isWrite := request.Method != http.MethodGet && !strings.HasSuffix(request.URL.Path, "/termproxy")
	if isWrite {
		w.countdown--
	}
	trips, cli := isWrite && w.countdown == 0, w.cli
	if trips {
		w.tripped = request.Method + " " + request.URL.Path
	}
	w.mu.Unlock()

	if !trips {
		w.forward.ServeHTTP(reply, request)
		return
	}
	if w.after {
		w.forward.ServeHTTP(httptest.NewRecorder(), request)
	}
	if w.kills {
		children, _ := exec.Command("pgrep", "-P", strconv.Itoa(cli)).Output()
		for child := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(child)
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	panic(http.ErrAbortHandler)
}

// run goes through a command with the wire set at its nth write, and again if that ended it.
func (w *tripwire) run(t *testing.T, workspace *harness.Workspace, nth int, command string) (tripped bool) {
	t.Helper()
	w.mu.Lock()
	process := workspace.Start(command, "-auto-approve")
	w.countdown, w.cli, w.tripped = nth, process.Cmd.Process.Pid, ""
	w.mu.Unlock()
	result := process.Wait()

	w.mu.Lock()
	tripped, w.countdown = w.tripped != "", -1
	t.Logf("%s: %s", command, w.tripped)
	w.mu.Unlock()
	if tripped && w.kills {
		if result.ExitCode == 0 {
			t.Fatalf("the run survived the death of its provider:\n%s", result.Text)
		}
		result = workspace.Run(command, "-auto-approve")
	}
	result.Succeeds()
	return tripped
}

// A crashCase goes through three commands with the wire set at the nth write of each, and reports whether that went off.
type crashCase func(t *testing.T, wire *tripwire, nth int) (tripped bool)

// sweep takes the number of writes of the case's longest command.
func sweep(t *testing.T, crashAt crashCase, mostWrites int, wires ...*tripwire) {
	for _, wire := range wires {
		for nth := 1; nth <= mostWrites; nth++ {
			t.Run(fmt.Sprintf("kills=%v/after=%v/write=%d", wire.kills, wire.after, nth), func(t *testing.T) {
				t.Parallel()
				if !crashAt(t, &tripwire{kills: wire.kills, after: wire.after}, nth) {
					t.Errorf("no command has %d writes: lower mostWrites", nth)
				}
			})
		}
	}
	t.Run("the sweep reaches the last write", func(t *testing.T) {
		t.Parallel()
		if crashAt(t, &tripwire{}, mostWrites+1) {
			t.Error("a command has more writes: raise mostWrites")
		}
	})
}

func everyWire() []*tripwire {
	return []*tripwire{{kills: true}, {kills: true, after: true}, {}, {after: true}}
}

func TestCrashSweep(t *testing.T) { sweep(t, crashVM, 12, everyWire()...) }

// bpg's VM has the same engine, so the ways to fail that lose the most are enough.
func TestCrashSweepInBpgsDialect(t *testing.T) {
	sweep(t, crashBpgVM, 11, &tripwire{kills: true, after: true})
}

// Both dialects have one life cycle, so they share the ways to fail between them.
func TestCrashSweepOfContainers(t *testing.T) {
	t.Run("Telmate", func(t *testing.T) {
		first := harness.BaseLXC.With(lxcMount(0, "/a", "rbd", "1G"), lxcMount(1, "/b", "rbd", "1G"))
		second := harness.BaseLXC.With(lxcMount(0, "/b", "lvm", "1G"), lxcMount(1, "/a", "rbd", "2G"), lxcMount(2, "/c", "rbd", "1G"))
		sweep(t, crashContainer(first, second), 5, &tripwire{kills: true, after: true}, &tripwire{after: true})
	})
	t.Run("bpg", func(t *testing.T) {
		first := harness.BaseContainer.With(bpgMount("/a", "rbd", "1G"), bpgMount("/b", "rbd", "1G"))
		second := harness.BaseContainer.With(bpgMount("/b", "lvm", "1G"), bpgMount("/a", "rbd", "2G"), bpgMount("/c", "rbd", "1G"))
		sweep(t, crashContainer(first, second), 5, &tripwire{kills: true})
	})
}

// crashContainer takes a container with /a and /b to one where they have changed slots, /a has grown, /b has moved and /c is new.
func crashContainer(first, second harness.Resource) crashCase {
	return func(t *testing.T, wire *tripwire, nth int) bool {
		lab, w := wire.connect(t)
		tripped := wire.run(t, w.Resources(first), nth, "apply")
		w.PlanIsEmpty()
		lab.Fill("ct1", "/root/file", "/a/file", "/b/file")

		tripped = wire.run(t, w.Resources(second), nth, "apply") || tripped
		w.PlanIsEmpty()
		expectOnlyContainers(t, lab, "ct1")
		lab.StillHas("ct1", "/root/file", "/a/file", "/b/file")
		c := lab.OnlyContainer("ct1")
		expect(t, "the container", fmt.Sprint(c.Config, "runs:", c.Running), "mp0:lvm:", "mp=/a,size=2G", "mp=/c", "runs:true")

		if nth <= 2 { // a destroy has two writes
			tripped = wire.run(t, w, nth, "destroy") || tripped
			expectOnlyContainers(t, lab)
		}
		return tripped
	}
}

// connect starts a lab, and returns a workspace that reaches it through the wire.
func (w *tripwire) connect(t *testing.T) (*harness.Proxmox, *harness.Workspace) {
	lab := harness.StartProxmox(t)
	target, err := url.Parse(strings.TrimSuffix(lab.URL(), "/api2/json"))
	if err != nil {
		t.Fatal(err)
	}
	w.forward = httputil.NewSingleHostReverseProxy(target)
	w.forward.Transport = insecureTransport()
	w.forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy := httptest.NewServer(w)
	t.Cleanup(proxy.Close)
	workspace := lab.Workspace(harness.Tofu)
	workspace.Env = append(workspace.Env, "PM_API_URL="+proxy.URL)
	return lab, workspace
}

func crashVM(t *testing.T, wire *tripwire, nth int) bool {
	disk := func(slot, storage, size string) string {
		return fmt.Sprintf(`disk { slot = %q ; storage = %s ; size = %q }`, slot, storage, size)
	}
	// The first run's file is on the system disk, so it shows that the disk is still the same.
	first := inline(harness.BaseVM, "runcmd: [echo one > /srv/one]").Replacing(`"10G"`, `"11G"`).With(disk("scsi1", "local.storage", "1G"))
	second := inline(harness.BaseVM, "runcmd: [echo two > /srv/two]").Replacing(`"10G"`, `"12G"`).
		With(disk("scsi1", "local.other_storage", "1G"), disk("scsi2", "local.storage", "2G"), "memory = 4096", `ciuser = "admin"`)

	return liveAndDie(t, wire, nth, first, second)
}

func crashBpgVM(t *testing.T, wire *tripwire, nth int) bool {
	disk := func(slot, storage string, size int) string {
		return fmt.Sprintf(`disk { interface = %q ; datastore_id = %s ; size = %d }`, slot, storage, size)
	}
	snippet := func(word string) harness.Resource {
		return harness.Snippet("web", fmt.Sprintf(`"#cloud-config\nruncmd: [echo %s > /srv/%[1]s]\n"`, word))
	}
	vm := harness.BpgVM.WithSnippet("user", "web").Without("disk").With(`cloud_init { on_change = "rerun" }`)
	first := vm.With(disk("scsi0", "local.storage", 11), disk("scsi1", "local.storage", 1))
	second := vm.Replacing("2048", "4096").
		With(disk("scsi0", "local.storage", 12), disk("scsi1", "local.other_storage", 1), disk("scsi2", "local.storage", 2))
	return liveAndDie(t, wire, nth, first+snippet("one"), second+snippet("two"))
}

// liveAndDie creates a VM, takes it to its second configuration, and destroys it.
func liveAndDie(t *testing.T, wire *tripwire, nth int, first, second harness.Resource) bool {
	lab, w := wire.connect(t)
	tripped := wire.run(t, w.Resources(first), nth, "apply")
	w.PlanIsEmpty()
	expectOnly(t, lab, "web1")
	expect(t, "the state", w.State(), "first_boot_status:done")

	tripped = wire.run(t, w.Resources(second), nth, "apply") || tripped
	w.PlanIsEmpty()
	expectOnly(t, lab, "web1")
	expect(t, "the guest's files", lab.GuestFile("web1", "/srv/one")+lab.GuestFile("web1", "/srv/two"), "one", "two")
	expect(t, "the configuration", lab.Only("web1").Config, "memory:4096", "size=12G", "scsi1:lvm:", "scsi2:rbd:")

	if nth <= 3 { // a destroy has two writes
		tripped = wire.run(t, w, nth, "destroy") || tripped
		expectOnly(t, lab)
	}
	return tripped
}

// insecureTransport is for a proxy in front of the lab.
func insecureTransport() *http.Transport {
	return &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
}
