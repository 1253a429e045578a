//go:build unix

package verdict_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/poll"
)

// sandbox runs the real reporter in a directory that stands for a guest's root.
type sandbox struct {
	*guest
	t       *testing.T
	root    string
	shell   []string
	watcher *exec.Cmd

	skipsVendorScripts bool
}

// toolboxes are the shells and awks of Debian, Red Hat and Alpine.
var toolboxes = map[string][2]string{
	"dash+mawk": {"dash", "mawk"},
	"bash+gawk": {"bash --posix", "gawk"},
	"busybox":   {"busybox sh", "busybox awk"},
}

var sandboxProofs = verdict.Proofs{Running: "word-running", Done: "word-done", Failed: "word-failed", Other: "word-other"}

func newSandbox(t *testing.T, old bool, toolbox string) *sandbox {
	shell, awk := strings.Fields(toolboxes[toolbox][0]), strings.Fields(toolboxes[toolbox][1])
	for _, command := range [][]string{shell, awk} {
		path, err := exec.LookPath(command[0])
		if err != nil {
			t.Skipf("%s is not installed", command[0])
		}
		command[0] = path
	}
	s := &sandbox{guest: newGuest(old), t: t, root: t.TempDir(), shell: shell}
	s.onBoothook, s.onShutdown = s.boothook, s.shutDown

	s.seed(sandboxProofs)
	s.write("/dev/ttyS0", "")
	s.write("/bin/awk", "#!/bin/sh\nexec "+strings.Join(awk, " ")+` "$@"`)
	s.write("/bin/systemd-run", "#!/bin/sh\n: >'"+s.root+"/run/unit'")
	s.write("/bin/xenstore-write", "#!/bin/sh\nprintf '%s=%s\\n' \"$1\" \"$2\" >>'"+s.root+"/xenstore'")
	t.Cleanup(func() {
		if s.watcher != nil {
			s.signal(syscall.SIGKILL)
		}
	})
	return s
}

// seed gives the guest a reporter with these proofs.
func (s *sandbox) seed(proofs verdict.Proofs) {
	script, found := strings.CutPrefix(string(verdict.Reporter(proofs)), "#cloud-boothook\n")
	if !found || strings.Count(script, "\nroot=\n") != 1 {
		s.t.Fatal("the reporter cannot be confined to a directory")
	}
	s.write("/boothook", strings.Replace(script, "\nroot=\n", "\nroot='"+s.root+"'\n", 1))
}

// hurry makes the watcher repeat itself without a pause, and twice for an hour.
func (s *sandbox) hurry() {
	s.write("/boothook", strings.NewReplacer("\nbeat=3 ", "\nbeat=0 ", "\nrepeats=1200 ", "\nrepeats=2 ").Replace(s.read("/boothook")))
}

func (s *sandbox) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *sandbox) write(path, content string) {
	s.must(os.MkdirAll(filepath.Dir(s.root+path), 0o700))
	s.must(os.WriteFile(s.root+path, []byte(content), 0o700))
}

func (s *sandbox) read(path string) string {
	content, _ := os.ReadFile(s.root + path) // a missing file is an empty one
	return string(content)
}

// sync brings the directory up to date with the guest, result.json last.
func (s *sandbox) sync() {
	id := strings.TrimSpace(s.files["/var/lib/cloud/data/instance-id"])
	instance, link := s.root+"/var/lib/cloud/instances/"+id, s.root+"/var/lib/cloud/instance"
	if target, _ := os.Readlink(link); target != instance {
		s.must(os.MkdirAll(instance, 0o700))
		s.must(os.RemoveAll(link))
		s.must(os.Symlink(instance, link))
	}
	if _, kept := s.files[bootFinished]; !kept {
		s.must(os.RemoveAll(s.root + bootFinished))
	}
	if _, ran := s.files[scriptsSem]; ran && !s.skipsVendorScripts {
		s.must(os.RemoveAll(s.root + marker)) // as if it had run
	}
	for path, content := range s.files {
		if path != resultFile && s.read(path) != content {
			s.write(path, content)
		}
	}
	if result, ended := s.files[resultFile]; ended && s.read(resultFile) == "" {
		s.write("/run/result", result)
		s.must(os.Rename(s.root+"/run/result", s.root+resultFile))
	}
}

func (s *sandbox) command(arguments ...string) *exec.Cmd {
	command := exec.Command(s.shell[0], append(s.shell[1:], arguments...)...)
	command.Env = []string{"PATH=" + s.root + "/bin:" + os.Getenv("PATH")}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return command
}

// boothook runs the reporter as cloud-init does, and then its watcher as systemd would.
func (s *sandbox) boothook() {
	s.must(os.RemoveAll(s.root + "/run"))
	s.write("/run/systemd/system/units", "")
	s.sync()
	if output, err := s.command(s.root + "/boothook").CombinedOutput(); err != nil || len(output) > 0 {
		s.t.Fatalf("the boothook must be silent and succeed: %v\n%s", err, output)
	}
	if _, err := os.Stat(s.root + "/run/unit"); err == nil {
		before := s.read("/dev/ttyS0")
		s.watcher = s.command(s.root+"/run/firstboot/reporter", "watch")
		s.must(s.watcher.Start())
		s.until("the watcher to speak", func() bool { return len(s.read("/dev/ttyS0")) > len(before)+1 })
	}
}

// shutDown is orderly if cloud-init ended or was told to, and otherwise a power cut.
func (s *sandbox) shutDown() {
	if _, ended := s.files[resultFile]; s.watcher != nil && !ended && !strings.Contains(s.files[mainLog], "received SIGTERM") {
		s.signal(syscall.SIGKILL)
	}
	s.sync()
	if s.watcher != nil {
		s.signal(syscall.SIGTERM)
	}
}

func (s *sandbox) signal(signal syscall.Signal) {
	s.must(syscall.Kill(-s.watcher.Process.Pid, signal))
	_ = s.watcher.Wait() // it may well die of the signal
	s.watcher = nil
}

func (s *sandbox) until(what string, condition func() bool) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	if poll.Until(ctx, func() (bool, error) { return condition(), nil }) != nil {
		s.t.Fatalf("gave up waiting for %s; the console has:\n%s", what, s.read("/dev/ttyS0"))
	}
}

// lastBoot plays a history to its end, and returns what its last boot wrote to the console.
// Xenstore is left with that boot's writes alone.
func (s *sandbox) lastBoot(live func(*guest)) string {
	s.onBoothook = func() {
		s.write("/dev/ttyS0", "")
		s.write("/xenstore", "")
		s.seed(map[string]verdict.Proofs{ourID: proofs}[s.id])
		s.boothook()
	}
	live(s.guest)
	s.shutDown()
	return s.read("/dev/ttyS0")
}

func consoleOf(text string) func(context.Context) (io.ReadCloser, error) {
	return func(context.Context) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }
}

// storeOf plays each write to xenstore.
func storeOf(writes string) func(context.Context, func(verdict.StoreView)) error {
	return func(ctx context.Context, changed func(verdict.StoreView)) error {
		changed(verdict.StoreView{})
		for write := range strings.Lines(writes) {
			key, value, _ := strings.Cut(strings.TrimSuffix(write, "\n"), "=")
			changed(verdict.StoreView{Keys: map[string]string{key: value}})
		}
		<-ctx.Done()
		return ctx.Err()
	}
}

func TestReporterAgreesOnEveryChannel(t *testing.T) {
	seals := map[string]string{ourID: seal}
	for _, run := range []struct{ version, toolbox string }{{"22.4", "dash+mawk"}, {"25.1", "bash+gawk"}, {"25.1", "busybox"}} {
		for _, history := range histories {
			t.Run(fmt.Sprint(run.version, "/", run.toolbox, "/", history.name), func(t *testing.T) {
				t.Parallel()
				s := newSandbox(t, versions[run.version], run.toolbox)
				console := s.lastBoot(history.live)

				fromConsole, _ := ask(t, verdict.Watch{Reporter: true, IsInstance: isOurs, Console: consoleOf(console), Seal: seals[s.id]})
				history.want.check(t, fromConsole)

				s.files["/run/firstboot/report"] = s.read("/run/firstboot/report")
				fromAgent, _ := ask(t, verdict.Watch{Reporter: true, IsInstance: isOurs, Agent: s.guest})
				history.want.check(t, fromAgent)

				fromStore, _ := ask(t, verdict.Watch{Reporter: true, IsInstance: isOurs, Store: storeOf(s.read("/xenstore"))})
				for _, other := range []verdict.Verdict{fromAgent, fromStore} {
					if other.Status != fromConsole.Status || other.Detail != fromConsole.Detail {
						t.Errorf("the channels differ:\n%s\n%s", fromConsole.Detail, other.Detail)
					}
				}
				for _, quote := range history.want.quotes {
					if quote != "the-template" && strings.Contains(s.read("/xenstore"), quote) {
						t.Errorf("log text reached xenstore: %s", s.read("/xenstore"))
					}
				}
			})
		}
	}
}

func TestReporterRepeatsItselfWithoutSystemd(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, true, "dash+mawk")
	s.hurry()
	s.onBoothook = func() {
		s.sync()
		// Reading its output to the end shows that the watcher does not hold cloud-init up.
		s.watcher = s.command(s.root + "/boothook")
		_, err := s.watcher.CombinedOutput()
		s.must(err)
	}
	s.boot(ourID)
	s.until("the announcement", func() bool { return strings.Contains(s.read("/dev/ttyS0"), "state=running") })
	s.runcmd().finish()
	s.sync()
	s.until("two repeats", func() bool { return strings.Count(s.read("/dev/ttyS0"), "state=finished") == 3 })
	s.watcher = nil
}

// A client takes a boot without a report for one that did not read the seed.
func TestReporterSpeaksAtEveryBoot(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, false, "dash+mawk")
	console := s.lastBoot(func(g *guest) { g.boot(ourID).runcmd().finish().bootAgain().bootAgain().bootAgain() })
	if !strings.Contains(console, "state=finished") || !strings.Contains(s.read("/run/firstboot/report"), "state=finished") {
		t.Errorf("on the fourth boot, the console has %q", console)
	}
}

// With a reboot as its last command, a script that is still running was interrupted from outside.
func TestReporterDoesNotTrustAScriptThatIsStillRunning(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, false, "dash+mawk")
	s.files["/proc/77/cmdline"] = "/bin/sh\x00" + runcmdFile + "\x00"
	console := s.lastBoot(func(g *guest) { g.boot(ourID).startRuncmd("sleep 99", "reboot").terminate() })
	got, _ := ask(t, verdict.Watch{Reporter: true, Console: consoleOf(console), Seal: seal})
	expectation{status: verdict.Unverified, detail: "ends with a reboot"}.check(t, got)
}

func TestReporterThatIsKilledEarlyConcludesNothing(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, false, "dash+mawk")
	s.boot(ourID).startRuncmd("killall sh")
	s.sync()
	s.signal(syscall.SIGTERM)
	if report := s.read("/run/firstboot/report"); !strings.Contains(report, "state=running") {
		t.Errorf("report = %q", report)
	}
}
