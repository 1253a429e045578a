package xo_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/xolab"
)

const (
	status = "first_boot_status"
	halted = `power_state = "Halted"`
)

// running is x with a runcmd, whose edits are run again, and more arguments.
func running(commands string, more ...string) string {
	return x("cloud_config = "+document,
		`cloud_init { user_data = "#cloud-config\nruncmd: [`+commands+`]\n" }`, "", strings.Join(more, "\n"))
}

func (s *site) vm() string { return s.one("VM", nil).ID() }

func (s *site) do(act func() error) {
	s.t.Helper()
	if err := act(); err != nil {
		s.t.Fatal(err)
	}
}

// awaitReport waits until the guest's report has a text in it.
func (s *site) awaitReport(text string) {
	s.t.Helper()
	harness.Await(s.t, "a report with "+text, func() bool {
		vms := s.lab.Objects("VM", nil)
		return len(vms) == 1 && strings.Contains(vms[0].Text("xenStoreData"), text)
	})
	s.catchUp()
}

// catchUp brings Xen Orchestra's cache up to date.
func (s *site) catchUp() { must(s.lab.Call("session.getUser", nil)) }

func (s *site) startByHand() {
	must(s.lab.Call("vm.start", filter{"id": s.vm()}))
}

func (s *site) refresh() *site {
	s.t.Helper()
	s.Run("apply", "-refresh-only", "-auto-approve").Succeeds()
	return s
}

// doctor asserts the exit status of `firstboot doctor` and phrases of its output, which it returns.
func (s *site) doctor(want int, phrases ...string) string {
	s.t.Helper()
	s.catchUp()
	command := exec.Command(harness.Binary(s.t, "firstboot"), "doctor", s.vm())
	command.Env = s.lab.Env()
	output, _ := command.CombinedOutput() // the status is checked below
	text := strings.Join(strings.Fields(string(output)), " ")
	for _, phrase := range phrases {
		if got := command.ProcessState.ExitCode(); got != want || !strings.Contains(text, phrase) {
			s.t.Fatalf("want status %d and %q, got %d:\n%s", want, phrase, got, output)
		}
	}
	return text
}

// startWaiting starts an apply, and returns once its log has a text.
func (s *site) startWaiting(text string) *harness.Process {
	s.t.Helper()
	s.Env = append(s.Env, "TF_LOG=INFO")
	apply := s.Start("apply", "-auto-approve")
	s.Env = s.Env[:len(s.Env)-1]
	harness.Await(s.t, text, func() bool {
		return strings.Contains(apply.Text(), text) || strings.Contains(apply.Text(), "\nError: ")
	})
	return apply
}

func TestEveryCommandCountsAndIsLogged(t *testing.T) {
	s := newSite(t, options{})
	s.Env = append(s.Env, "TF_LOG=INFO")
	s.config(running("sleep 1, false || true, systemctl restart nginx, echo ok")).ApplyFails(
		"First boot failed: VM web1", "`systemctl` at runcmd entry 3", "ended with status 5",
		"[INFO] provider.terraform-provider-xenorchestra: cloud-init is running",
		"[INFO] provider.terraform-provider-xenorchestra: the guest runs `sleep` at runcmd entry 1")
	s.doctor(1, "First boot failed", "`systemctl` at line 3 of runcmd ended with status 5")
}

func TestAHangFailsUntilItEnds(t *testing.T) {
	s := newSite(t, options{})
	s.config(running("echo one")).Apply()
	apply := s.config(running("sleep 5", `first_boot { timeout = "3s" }`)).startWaiting("the guest runs `sleep`")
	g := s.lab.Guest(s.vm())
	s.do(g.Pause) // behind the pool's back, so that the command lasts as long as the test needs
	apply.Wait().Fails("After 3s", "running `sleep` at runcmd entry 1", "raise timeout in first_boot")
	s.state(status, "failed")
	s.doctor(1, "First boot failed", "overrun its timeout", "running `sleep`")

	s.lab.Writes()
	apply = s.config(running("sleep 5", `first_boot { timeout = "2m" }`)).startWaiting("Modifying...")
	s.do(g.Resume)
	apply.Wait().Succeeds()
	s.PlanIsEmpty()
	s.wrote()
	s.state(status, "done")
	s.doctor(0, "First boot done")
}

func TestASlowGuestIsWaitedFor(t *testing.T) {
	s := newSite(t, options{bootDelay: 3 * time.Second, cluster: func(c *xolab.Cluster) { c.Templates[0].Traits.NoAgent = true }})
	s.config(running("sleep 2", "agent_timeout = 1")).Apply()
	s.state(status, "done")
}

func TestTimeInWhichTheGuestCannotBeAskedDoesNotCount(t *testing.T) {
	for name, faults := range map[string]xolab.Faults{
		"the server is down":       {BadGateway: true},
		"the pool is disconnected": {Disconnected: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, options{})
			apply := s.config(running("sleep 5, exit 3", `first_boot { timeout = "4s" }`)).startWaiting("the guest runs `sleep`")
			s.lab.SetFaults(faults)
			s.lab.HangUp()
			s.awaitReport("state=finished")
			s.lab.SetFaults(xolab.Faults{})
			apply.Wait().Fails("First boot failed", "runcmd entry 2", "ended with status 3")
		})
	}
}

func TestAGuestWithToolsAndNoCloudInit(t *testing.T) {
	const (
		talos    = `"version: v1alpha1\nmachine: {type: worker}\n"`
		ignition = `jsonencode({ ignition = { version = "3.4.0" } })`
		network  = `cloud_network_config = "version: 2\nethernets: {eth0: {dhcp4: true}}\n"`
		soon     = "agent_timeout = 1\n"
	)
	without := func(t *testing.T, viridian bool) *site {
		return newSite(t, options{cluster: func(c *xolab.Cluster) {
			c.Templates[0].Traits.NoCloudInit, c.Templates[0].Viridian = true, viridian
		}})
	}
	t.Parallel()
	t.Run("fails early", func(t *testing.T) {
		s := without(t, false)
		s.config(x("", soon)).ApplyFails("First boot failed", "has come up without reading its seed")
	})
	t.Run("keeps its drive", func(t *testing.T) {
		s := without(t, false)
		s.config(x("", soon+"destroy_cloud_config_vdi_after_boot = true\n"+`first_boot { verify = "warn" }`)).
			Apply().Says("First boot failed", "is kept")
		s.count("VDI", filter{"name_label": "XO CloudConfigDrive"}, 1)
	})
	for name, userData := range map[string]string{"Talos": talos, "Ignition": ignition} {
		t.Run(name+" is quietly unverified", func(t *testing.T) {
			s := without(t, false)
			if warnings := s.config(x(document, userData)).Apply().Warnings(); len(warnings) > 0 {
				t.Errorf("warnings: %q", warnings)
			}
			s.state(status, "unverified")
		})
	}
	t.Run("what will not reach it is told at plan", func(t *testing.T) {
		without(t, false).config(x(document, talos, "", `cloud_init { vendor_data = "#cloud-config\nruncmd: [date]\n" }`)).
			Plan().Says("Not everything reaches the guest of VM web1", "vendor-data is not applied")
	})
	t.Run("Windows is not failed", func(t *testing.T) {
		s := without(t, true)
		s.config(x("", soon)).Apply().Says("First boot unverified")
	})
	t.Run("an address alone is not failed in a later run", func(t *testing.T) {
		s := without(t, false)
		s.config(x("cloud_config = "+document, network, "", soon+halted)).Apply()
		s.config(x("cloud_config = "+document, network, "", soon)).Apply()
		s.state(status, "unverified")
	})
}

func TestFailedStaysRed(t *testing.T) {
	for name, wayOut := range map[string]func(*site){
		"destroy": func(s *site) { s.Destroy() },
		"replace": func(s *site) {
			id := s.vm()
			s.Run("apply", "-auto-approve", "-replace="+vmX).Fails("First boot failed")
			s.count("VM", filter{"id": id}, 0)
		},
		"mend": func(s *site) {
			s.config(running("echo mended")).Apply().Omits("cloud-init failed on")
			s.state(status, "done")
		},
		"warn": func(s *site) {
			s.config(running("exit 3", "cpu_weight = 100", `first_boot { verify = "warn" }`)).Apply().Says("cloud-init failed on")
			s.state(status, "failed")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, options{})
			s.config(running("echo one")).Apply()
			s.config(running("exit 3", "cpu_weight = 100")).ApplyFails("ended with status 3")
			s.state(status, "failed")
			s.lab.Writes()
			s.ApplyFails("ended with status 3", "Each run fails until")
			s.wrote()
			wayOut(s)
		})
	}
}

func TestAVMThatIsCreatedHaltedIsJudgedOnceItHasBooted(t *testing.T) {
	created := func(t *testing.T, commands string) *site {
		s := newSite(t, options{})
		if warnings := s.config(running(commands, halted)).Apply().Warnings(); len(warnings) > 0 {
			t.Errorf("warnings: %q", warnings)
		}
		s.state(status, "pending")
		return s
	}
	t.Parallel()
	t.Run("by apply", func(t *testing.T) {
		created(t, "exit 3").config(running("exit 3")).ApplyFails("runcmd entry 1", "ended with status 3")
	})
	t.Run("by hand, and still at work", func(t *testing.T) {
		s := created(t, "sleep 3")
		s.startByHand()
		s.config(running("sleep 3")).Apply()
		s.state(status, "done")
	})
	t.Run("by hand, and off again", func(t *testing.T) {
		s := created(t, "exit 3")
		s.startByHand()
		s.awaitReport("state=finished")
		must(s.lab.Call("vm.stop", filter{"id": s.vm()}))
		s.ApplyFails("runcmd entry 1", "ended with status 3")
	})
}

func TestAnotherSeedsReportIsNoVerdict(t *testing.T) {
	s := newSite(t, options{})
	s.config(running("echo one")).Apply()
	earlier := s.one("VM", nil)["xenStoreData"]
	s.config(running("exit 3")).ApplyFails("ended with status 3")
	must(s.lab.Call("vm.set", filter{"id": s.vm(), "xenStoreData": onlyTheReport(earlier)}))
	s.ApplyFails("ended with status 3")
}

func TestAnIgnoredEditIsNotDone(t *testing.T) {
	s := newSite(t, options{})
	s.config(x()).Apply()
	edited := func(more string) *site { return s.config(x("hostname: web1", "hostname: two", "", more)) }
	edited("").Apply()
	s.state(status, "pending")
	s.config(x()).Apply()
	s.state(status, "done")

	edited("").Apply()
	edited(`cloud_init { on_change = "rerun" }`).Apply().Says("cloud-init will run again")
	s.state(status, "done")
	s.guestHas("/etc/hostname", "two")
}

func TestARevertToASnapshot(t *testing.T) {
	s := newSite(t, options{})
	s.config(running("echo one", halted)).Apply()
	unbooted := must(s.lab.Snapshot(s.vm()))
	s.config(running("echo one")).Apply()
	booted := must(s.lab.Snapshot(s.vm()))

	s.do(unbooted)
	s.refresh().state(status, "pending")
	s.do(booted)
	s.refresh().state(status, "done")

	s.config(running("echo two > /srv/ok")).Apply()
	s.do(booted)
	s.refresh().state(status, "pending")
	s.Apply().Says("cloud-init will run again")
	s.state(status, "done")
	s.guestHas("/srv/ok", "two")
}

func TestARerunWhoseWaitIsCutIsJudgedByTheNextApply(t *testing.T) {
	for name, cut := range map[string]func(*harness.Process){"Ctrl-C": (*harness.Process).Interrupt, "kill": (*harness.Process).Kill} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, options{})
			s.config(running("echo one")).Apply()
			apply := s.config(running("sleep 4, exit 3")).startWaiting("the guest runs `sleep`")
			cut(apply)
			apply.Wait()
			if got := s.refresh().Resource(vmX).Text(status); got != "pending" && got != "failed" {
				t.Errorf("the status is %q", got)
			}
			s.ApplyFails("runcmd entry 2", "ended with status 3")
			s.state(status, "failed")
		})
	}
}

func TestAFailureShowsNoSecret(t *testing.T) {
	const secret = "canary-Xq81-password"
	s := newSite(t, options{})
	giving := func(text string) string {
		return `variable "text" { sensitive = true }` + "\n" + x(document, text)
	}
	s.Env = append(s.Env, fmt.Sprintf("TF_VAR_text=#cloud-config\nruncmd: ['mysql -p%s', 'cat /%[1]s', %[1]s, echo ok]\n", secret))
	seen := s.config(giving("<<EOF\n#cloud-config\npassword: " + secret + "\nruncmd: {a: [}\nEOF")).PlanFails("line 3").Text
	seen += s.config(giving("var.text")).ApplyFails("runcmd entry 1", "runcmd entry 3").Text
	seen += s.Resource(vmX).Text("first_boot_detail") + s.one("VM", nil).Text("xenStoreData") + s.doctor(1, "First boot failed")
	must(s.lab.Call("vm.stop", filter{"id": s.vm()}))
	harness.HoldsNoSecret(t, seen+s.doctor(1, "First boot failed"), secret)
}

func TestRequireFailsThePlanOfAVMThatWillNotBeStarted(t *testing.T) {
	s := newSite(t, options{})
	s.config(x("", halted+"\n"+`first_boot { verify = "require" }`)).PlanFails("will not be started", `verify = "require"`)
	s.wrote()
}
