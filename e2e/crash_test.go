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

// mostWrites is the number of writes of the longest of the three commands below.
const mostWrites = 12

func TestCrashSweep(t *testing.T) {
	for _, kills := range []bool{true, false} {
		for _, after := range []bool{false, true} {
			for nth := 1; nth <= mostWrites; nth++ {
				t.Run(fmt.Sprintf("kills=%v/after=%v/write=%d", kills, after, nth), func(t *testing.T) {
					t.Parallel()
					if !crashAt(t, &tripwire{kills: kills, after: after}, nth) {
						t.Errorf("no command has %d writes: lower mostWrites", nth)
					}
				})
			}
		}
	}
	t.Run("the sweep reaches the last write", func(t *testing.T) {
		t.Parallel()
		if crashAt(t, &tripwire{}, mostWrites+1) {
			t.Error("a command has more writes: raise mostWrites")
		}
	})
}

func crashAt(t *testing.T, wire *tripwire, nth int) (tripped bool) {
	lab := harness.StartProxmox(t)
	target, err := url.Parse(strings.TrimSuffix(lab.URL(), "/api2/json"))
	if err != nil {
		t.Fatal(err)
	}
	wire.forward = httputil.NewSingleHostReverseProxy(target)
	wire.forward.Transport = insecureTransport()
	wire.forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy := httptest.NewServer(wire)
	t.Cleanup(proxy.Close)
	w := lab.Workspace(harness.Tofu)
	w.Env = append(w.Env, "PM_API_URL="+proxy.URL)

	disk := func(slot, storage, size string) string {
		return fmt.Sprintf(`disk { slot = %q ; storage = %s ; size = %q }`, slot, storage, size)
	}
	// The first run's file is on the system disk, so it shows that the disk is still the same.
	first := inline(harness.BaseVM, "runcmd: [echo one > /srv/one]").Replacing(`"10G"`, `"11G"`).With(disk("scsi1", "local.storage", "1G"))
	second := inline(harness.BaseVM, "runcmd: [echo two > /srv/two]").Replacing(`"10G"`, `"12G"`).
		With(disk("scsi1", "local.other_storage", "1G"), disk("scsi2", "local.storage", "2G"), "memory = 4096", `ciuser = "admin"`)

	tripped = wire.run(t, w.Resources(first), nth, "apply")
	w.PlanIsEmpty()
	expectOnly(t, lab, "web1")
	expectDone(t, w)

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
