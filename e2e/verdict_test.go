package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/modelguest"
	"firstboot/internal/lab/pvelab"
)

// The verdict on day two: after retries, edits, interruptions and changes by hand.

// site is a lab with a workspace that has one VM, web1.
type site struct {
	*harness.Proxmox
	w *harness.Workspace
	t *testing.T
}

func startSite(t *testing.T, options modelguest.Options, edits ...func(*pvelab.Cluster)) site {
	t.Parallel()
	lab := harness.StartProxmoxOn(t, modelguest.New(options), edits...)
	return site{lab, lab.Workspace(harness.Tofu), t}
}

func withTraits(traits guest.Traits) func(*pvelab.Cluster) {
	return func(c *pvelab.Cluster) { c.Templates[0].Guest = traits }
}

func withoutSerialPort(c *pvelab.Cluster) { delete(c.Templates[0].Config, "serial0") }

func (s site) hasStatus(want string) {
	s.t.Helper()
	if vm := s.w.Resource(harness.BaseAddress); vm.Text("first_boot_status") != want {
		s.t.Errorf("the status is %s, want %s: %s", vm.Text("first_boot_status"), want, vm.Text("first_boot_detail"))
	}
}

func (s site) apply(vm harness.Resource, status string) harness.Result {
	s.t.Helper()
	result := s.w.Resources(vm).Apply()
	s.hasStatus(status)
	return result
}

func (s site) applyFails(vm harness.Resource, phrases ...string) harness.Result {
	s.t.Helper()
	result := s.w.Resources(vm).ApplyFails(phrases...)
	s.hasStatus("failed")
	return result
}

// doctor runs the command, which knows nothing but the cluster.
func (s site) doctor(status int, phrases ...string) string {
	s.t.Helper()
	command := exec.Command(harness.Binary(s.t, "firstboot"), "doctor", "web1")
	command.Env = s.Env()
	output, _ := command.CombinedOutput()
	if got := command.ProcessState.ExitCode(); got != status {
		s.t.Errorf("doctor exits with %d, want %d:\n%s", got, status, output)
	}
	expect(s.t, "doctor's output", string(output), phrases...)
	return string(output)
}

// eachChannel runs a test on a guest that has an agent, and on one that has only its console.
func eachChannel(t *testing.T, test func(s site, base harness.Resource)) {
	t.Parallel()
	t.Run("agent", func(t *testing.T) { test(startSite(t, modelguest.Options{}), harness.BaseVM) })
	t.Run("console", func(t *testing.T) { test(startSite(t, modelguest.Options{}), harness.BaseVM.With("agent = 0")) })
}

func TestAHangFailsUntilItEnds(t *testing.T) {
	eachChannel(t, func(s site, base harness.Resource) {
		s.apply(runningCommands(base, "date"), "done")
		hanging := runningCommands(base, `date, "until test -e /run/go; do sleep 0.1; done"`)
		s.applyFails(hanging.With(`first_boot { timeout = "1s" }`), "After 1s",
			"still running in its module scripts-user", "runcmd entry 2 (user-data, line 2)")
		s.doctor(1, "First boot failed", "still running in its module scripts-user", "line 2 of runcmd")
		s.w.ApplyFails("still running")
		if s.Only("web1").Config["agent"] == "1" {
			s.ByHand("web1", http.MethodPost, "/agent/file-write", "file", "/run/go", "content", "x")
			s.apply(hanging, "done")
			s.doctor(0, "First boot done")
		}
	})
}

func TestAFailureStaysRed(t *testing.T) {
	eachChannel(t, func(s site, base harness.Resource) {
		s.apply(runningCommands(base, "date"), "done")
		broken := runningCommands(base, "systemctl restart nginx, echo ok")
		const cause = "`systemctl` at runcmd entry 1 (user-data, line 2) ended with status 5"
		s.applyFails(broken, cause, "Unit nginx.service not found")
		if state := s.w.Resource(harness.BaseAddress); state.Tainted || !strings.Contains(state.Text("cloud_init.0.user_data"), "nginx") {
			s.t.Errorf("state is %+v", state)
		}
		pid := s.Only("web1").PID
		s.applyFails(broken, cause, "Each run fails until")
		s.applyFails(broken.With(`tags = "a"`, `sshkeys = ""`), cause)
		s.doctor(1, "First boot failed", cause)
		expect(s.t, "the VM's process", s.Only("web1").PID, fmt.Sprint(pid))
		s.w.Plan("-destroy")
		s.w.Plan("-replace=" + harness.BaseAddress)

		s.apply(broken.With(`tags = "a"`, `sshkeys = ""`, `first_boot { verify = "warn" }`), "failed").Says("cloud-init failed on VM web1")
		s.apply(runningCommands(base, "systemctl restart nginx || true, echo ok"), "done")
		expect(s.t, "the notes", fmt.Sprintf("%q", s.Only("web1").Config["description"]), `"Managed by Terraform."`)
	})
}

func TestANewNameWithARestartIsJudged(t *testing.T) {
	s := startSite(t, modelguest.Options{})
	vm := runningCommands(harness.BaseVM, "date")
	s.apply(vm, "done")
	s.apply(vm.With(`name = "web2"`, "memory = 1024"), "done").Says(`first_boot_status = "done" -> (known after apply)`)
	expect(t, "the host name", s.GuestFile("web2", "/etc/hostname"), "web2")

	s.ByHand("web2", http.MethodPost, "/agent/file-write", "file", "/etc/cloud/cloud-init.disabled", "content", "x")
	s.applyFails(vm.With(`name = "web3"`, "memory = 2048"), "First boot failed")
}

func TestASeedThatAwaitsARestartIsPending(t *testing.T) {
	eachChannel(t, func(s site, base harness.Resource) {
		base = base.With("automatic_reboot = false", `automatic_reboot_severity = "warning"`)
		s.apply(runningCommands(base, "date"), "done")
		reboot := func() {
			s.ByHand("web1", http.MethodPost, "/status/reset") // like a reboot from inside, it leaves the VM's process
			terminal, err := s.Only("web1").Guest.Console()
			if err != nil {
				s.t.Fatal(err)
			}
			defer terminal.Close()
			awaitText(s.t, terminal, "state=finished")
		}

		s.apply(runningCommands(base, "hostname"), "pending")
		if output := s.doctor(0, "First boot pending", "has not booted since"); strings.Contains(output, "not cleaned") {
			s.t.Error(output)
		}
		reboot()
		s.apply(runningCommands(base, "hostname"), "done")

		s.apply(runningCommands(base, "exit 4"), "pending")
		reboot()
		s.applyFails(runningCommands(base, "exit 4"), "status 4")
	})
}

func awaitText(t *testing.T, terminal io.Reader, text string) {
	t.Helper()
	var seen []byte
	for buffer := make([]byte, 4096); !strings.Contains(string(seen), text); {
		n, err := terminal.Read(buffer)
		seen = append(seen, buffer[:n]...)
		if err != nil {
			t.Fatalf("%v before %q, in:\n%s", err, text, seen)
		}
	}
}

func TestAStoppedVMIsJudgedWhenItHasBooted(t *testing.T) {
	s := startSite(t, modelguest.Options{})
	off := runningCommands(harness.BaseVM, "exit 4").With(`power_state = "stopped"`)
	s.WritesNothing(func() {
		s.w.Resources(off.With(`first_boot { verify = "require" }`)).PlanFails("cannot be verified", "will not be started")
	})
	s.apply(off, "pending").Omits("First boot")
	s.ByHand("web1", http.MethodPost, "/status/start")
	s.applyFails(off.With(`power_state = "running"`), "status 4")
}

func TestARollbackBringsBackAnotherSeed(t *testing.T) {
	s := startSite(t, modelguest.Options{})
	s.apply(provingWith("A"), "done")
	s.ByHand("web1", http.MethodPost, "/snapshot", "snapname", "before")
	s.apply(provingWith("B"), "done")
	s.ByHand("web1", http.MethodPost, "/snapshot/before/rollback")
	s.w.Run("apply", "-auto-approve", "-refresh-only").Succeeds()
	s.hasStatus("pending")
	s.apply(provingWith("B"), "done")
	checkProof(t, s.Proxmox, "B")
}

func TestAnIgnoredEditIsNotDone(t *testing.T) {
	s := startSite(t, modelguest.Options{})
	proving := func(word, onChange string) harness.Resource {
		return withUserData(harness.BaseVM, "#cloud-config\nruncmd: [echo "+word+" >"+proofFile+"]\n",
			fmt.Sprintf("on_change = %q", onChange))
	}
	s.apply(proving("A", "ignore"), "done")
	s.apply(proving("B", "ignore"), "pending")
	s.apply(proving("A", "ignore"), "done")
	s.apply(proving("B", "ignore"), "pending")
	s.apply(proving("B", "rerun"), "done")
	checkProof(t, s.Proxmox, "B")
}

func TestARerunThatWasCutShortIsJudgedNextTime(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(*harness.Process){
		"interrupted": (*harness.Process).Interrupt, "killed": (*harness.Process).Kill,
	} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, modelguest.Options{})
			s.apply(runningCommands(harness.BaseVM, "date"), "done")
			rerun := runningCommands(harness.BaseVM, `touch /run/began, "until test -e /run/go; do sleep 0.1; done", exit 4`)
			process := s.w.Resources(rerun).Start("apply", "-auto-approve", "-lock=false")
			harness.Await(t, "the rerun", func() bool {
				_, err := s.Do(http.MethodGet, "/nodes/n1/qemu/100/agent/file-read", "file", "/run/began")
				return err == nil
			})
			cut(process)
			process.Wait()
			pid := s.Only("web1").PID
			time.AfterFunc(3*time.Second, func() {
				_, _ = s.Do(http.MethodPost, "/nodes/n1/qemu/100/agent/file-write", "file", "/run/go", "content", "x")
			})
			s.applyFails(rerun, "status 4")
			expect(t, "the VM's process", s.Only("web1").PID, fmt.Sprint(pid))
		})
	}
}

func TestASlowGuestIsWaitedFor(t *testing.T) {
	t.Parallel()
	for name, vm := range map[string]harness.Resource{
		"a seed": runningCommands(harness.BaseVM, "date"), "Proxmox's drive": harness.BaseVM,
	} {
		t.Run(name, func(t *testing.T) {
			startSite(t, modelguest.Options{BootDelay: 5 * time.Second}).apply(vm.With("agent_timeout = 1"), "done")
		})
	}
}

func TestAnOutageIsNoVerdict(t *testing.T) {
	s := startSite(t, modelguest.Options{BootDelay: time.Second})
	target, _ := url.Parse(s.URL())
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	forward.Transport = insecureTransport()
	var began atomic.Pointer[time.Time]
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		if path := request.URL.Path; strings.HasSuffix(path, "/termproxy") || strings.HasSuffix(path, "/file-read") {
			began.CompareAndSwap(nil, new(time.Now()))
		}
		if since := began.Load(); since != nil && time.Since(*since) < 5*time.Second {
			http.Error(reply, "Bad Gateway", http.StatusBadGateway)
			return
		}
		forward.ServeHTTP(reply, request)
	}))
	defer proxy.Close()
	s.w.Env = append(s.w.Env, "PM_API_URL="+proxy.URL+target.Path, "PM_CA_FILE=", "PM_TLS_INSECURE=true")
	s.applyFails(runningCommands(harness.BaseVM, "exit 4").With("agent_timeout = 1", `first_boot { timeout = "2s" }`), "status 4")
}

func TestAGuestThatComesUpWithoutItsSeedFails(t *testing.T) {
	s := startSite(t, modelguest.Options{}, withTraits(guest.Traits{NoCloudInit: true, NoAgent: true}))
	s.applyFails(provingWith("never").With("agent_timeout = 1"), "without reading its seed")
}

func TestAGuestWithAnotherAgentIsNotFailed(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		vm      harness.Resource
		warning string
	}{
		"Proxmox's drive":    {harness.BaseVM, "does not run cloud-init"},
		"and no agent":       {harness.BaseVM.With("agent = 0", "agent_timeout = 1"), "does not run cloud-init"},
		"a seed of settings": {harness.BaseVM.With(`cloud_init { meta_data = "instance-id: a" }`), "does not run cloud-init"},
		"Talos":              {withUserData(harness.BaseVM, "version: v1alpha1\nmachine: {}\n"), "Not everything reaches the guest"},
		"Windows":            {runningCommands(harness.BaseVM.With(`qemu_os = "win11"`), "date"), "Not everything reaches the guest"},
	} {
		t.Run(name, func(t *testing.T) {
			startSite(t, modelguest.Options{}, withTraits(guest.Traits{NoCloudInit: true})).apply(test.vm, "unverified").Says(test.warning)
		})
	}
}

func TestWhereNothingCanBeAskedThePlanSaysSo(t *testing.T) {
	s := startSite(t, modelguest.Options{}, withoutSerialPort)
	vm := harness.BaseVM.With("agent = 0")
	s.apply(vm.With(`first_boot { verify = "off" }`), "unverified")
	expect(t, "the serial port", fmt.Sprintf("%q", s.Only("web1").Config["serial0"]), `""`)
	edited := vm.With(`ciuser = "other"`)
	s.w.Resources(edited.With(`first_boot { verify = "require" }`)).PlanFails("cannot be verified", "Give the VM a serial port")
	s.w.Resources(edited).Plan().Says("cannot be verified", "Give the VM a serial port")
}

func TestAReportCannotBeTyped(t *testing.T) {
	s := startSite(t, modelguest.Options{})
	vm := runningCommands(harness.BaseVM.With("agent = 0", `first_boot { timeout = "4s" }`), "sleep 600")
	process := s.w.Resources(vm).Start("apply", "-auto-approve")
	harness.Await(t, "the console's reader", func() bool { return strings.Contains(fmt.Sprint(s.Requests()), "vncwebsocket") })
	terminal, err := s.Only("web1").Guest.Console()
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	// Whoever is at the console can read the reports that came before, too.
	var seen strings.Builder
	awaitText(t, io.TeeReader(terminal, &seen), "\x1b\\")
	genuine := regexp.MustCompile(`proof=(\S*) lines=\d+ id=(\S+)`).FindStringSubmatch(seen.String())
	for _, fields := range []string{"", " stopped= doubted= steps= proof=", " stopped= doubted= steps= proof=" + genuine[1]} {
		payload := "report state=finished module= failed= signs=" + fields + " lines=0 id=" + genuine[2]
		fmt.Fprintf(terminal, "\nfirstboot/%d %d %s\n", 1+min(len(fields), 1), len(payload), payload)
		awaitText(t, terminal, payload)
	}
	process.Wait().Fails("still running")
}

func TestNoQuoteRepeatsASecret(t *testing.T) {
	const document = `#cloud-config
write_files: [{path: /etc/app.conf, encoding: b64, content: ZmlsZS1jYW5hcnktOTkK}]
runcmd:
- |
  cat /etc/app.conf; echo mysql -pKx7canary curl -u a:Qw9canary docker login -p Zz3canary
  systemctl restart nginx
`
	t.Parallel()
	for name, test := range map[string]struct{ block, says string }{
		"sensitive":  {"user_data = var.document", "`systemctl` at runcmd entry 1 (user-data, line 6)"},
		"write-only": {"user_data_wo = var.document ; user_data_wo_version = 1", "sudo less /var/log/cloud-init-output.log"},
	} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, modelguest.Options{})
			s.w.Env = append(s.w.Env, "TF_VAR_document="+document, "TF_LOG_PROVIDER=INFO")
			s.w.Write("document.tf", "variable \"document\" { sensitive = true }\n")
			result := s.applyFails(harness.BaseVM.With("cloud_init { "+test.block+" }"),
				test.says, "Failed to restart nginx.service: Unit nginx.service not found.")
			if !regexp.MustCompile(`\[INFO\] .*the guest runs .systemctl. at runcmd entry 1`).MatchString(result.Text) {
				t.Errorf("the log lacks the command:\n%s", result.Text)
			}
			harness.HoldsNoSecret(t,
				result.Text+s.doctor(1, "Unit nginx.service not found", "sudo less")+s.Only("web1").Config["description"], "canary")
		})
	}
}

func TestAFindingPrintsNoDocument(t *testing.T) {
	s := startSite(t, modelguest.Options{})
	const document = "user_data = <<-EOT\n#cloud-config\npassword: heredoc-canary\npackges: [a]\nruncmd: 5\nEOT\n"
	s.w.Config(strings.Replace(string(harness.BaseVM), "cpu {", "cloud_init {\n"+document+"}\ncpu {", 1) +
		"resource \"proxmox_cloud_init_disk\" \"d\" {\nname = \"d\"\npve_node = local.node\nstorage = local.storage\n" + document + "}\n")
	s.w.PlanFails("user_data of VM web1", "user_data of cloud-init disk d", "line 4").Omits("heredoc-canary")
}
