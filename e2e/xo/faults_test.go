package xo_test

import (
	"strings"
	"testing"

	"firstboot/internal/lab/xolab"
)

func TestADisconnectedPoolDeletesNothingFromState(t *testing.T) {
	s := newSite(t, options{})
	s.Write("image.raw", "content")
	s.config(x() + `
resource "xenorchestra_network" "n" {
  name_label = "private"
  pool_id    = @pool:lab
}
resource "xenorchestra_vdi" "v" {
  name_label = "image"
  sr_id      = @SR:shared
  filepath   = "image.raw"
  type       = "raw"
}`).Apply()
	s.lab.SetFaults(xolab.Faults{Disconnected: true})
	s.Run("apply", "-refresh-only", "-auto-approve").Fails("pool is not connected")
	s.Run("destroy", "-refresh=false", "-auto-approve").Fails("pool is not connected")
	if got := s.State().Addresses(); len(got) != 3 {
		t.Fatalf("state has %q", got)
	}
	s.lab.SetFaults(xolab.Faults{})
	s.PlanIsEmpty()

	must(s.lab.Call("vm.delete", filter{"id": s.one("VM", nil).ID()}))
	if action := s.Plan().Changes()[vmX].Action(); action != "create" {
		t.Errorf("after a real deletion the plan is to %s", action)
	}
}

func TestATimeoutDuringTheCloneLeavesNoUntrackedVM(t *testing.T) {
	s := newSite(t, options{})
	release := s.lab.HoldClones()
	s.config(x("", `timeouts { create = "1s" }`)).ApplyFails("timed out after 1s", "state keeps its place")
	if id := s.Resource(vmX).Text("id"); !strings.HasPrefix(id, "pending:") {
		t.Fatalf("the id is %q", id)
	}
	plan := s.config(x()).Plan()
	release()
	plan.Apply()
	s.state("id", s.one("VM", nil).ID(), "first_boot_status", "done")
	s.count("VDI", filter{"name_label": "root"}, 1)
}

func TestATimeoutWaitingForAnAddressLeavesTheVMInState(t *testing.T) {
	s := newSite(t, options{})
	s.config(x(lanNIC, awaitingNIC, "", `timeouts { create = "4s" }`)).
		ApplyFails("NIC 0 has no address in 192.0.2.0/24", "the guest reports 10.77.")
	s.state("id", s.one("VM", nil).ID())
}

func TestTheNextApplyFinishesTheVMOfAKilledOne(t *testing.T) {
	s := newSite(t, options{})
	release := s.lab.HoldClones()
	apply := s.config(x()).Start("apply", "-auto-approve")
	s.eventually("VM-template", filter{"current_operations": filter{"task-0": "clone"}})
	apply.Kill()
	apply.Wait()
	release()
	id := s.eventually("VM", nil).ID()

	s.Env = append(s.Env, "TF_DATA_DIR="+t.TempDir())
	s.ApplyFails("tofu import ADDRESS "+id, "vm.delete id="+id)
	s.Env = s.Env[:len(s.Env)-1]
	s.Apply()
	s.state("id", s.one("VM", filter{"id": id, "name_description": ""}).ID(), "first_boot_status", "done")
	s.count("VM", nil, 1)
}

func TestAKillAfterTheFirstBootKeepsTheVMAndItsSeed(t *testing.T) {
	s := newSite(t, options{})
	apply := s.config(x(lanNIC, awaitingNIC)).Start("apply", "-auto-approve")
	id := s.eventually("VM", filter{"managementAgentDetected": true}).ID()
	apply.Kill()
	apply.Wait()
	s.lab.Writes()
	s.config(x()).Apply()
	s.wrote("vm.set") // the marker comes off
	s.state("id", id, "first_boot_status", "done")
}

func TestWhatTheServerHidesIsToldAndTheVMIsTracked(t *testing.T) {
	const asOperator = "provider \"xenorchestra\" {\nusername = \"ops\"\npassword = \"ops\"\n}\n"
	for name, test := range map[string]struct {
		faults         xolab.Faults
		config, phrase string
		status         string
	}{
		"a blank upload":  {xolab.Faults{BlankImports: true}, x("@SR:shared", "@SR:xcp2"), "reads back blank", "unverified"},
		"a failed start":  {xolab.Faults{BootFailure: true}, x(), "HOST_NOT_ENOUGH_FREE_MEMORY", "pending"},
		"a masked reason": {xolab.Faults{BootFailure: true}, asOperator + x(), "only to its administrators", "pending"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, options{cluster: func(c *xolab.Cluster) {
				c.Faults, c.Users = test.faults, []xolab.User{{Name: "ops", Password: "ops", PoolRole: "admin"}}
			}})
			s.config(test.config).ApplyFails(test.phrase)
			s.state("id", s.one("VM", filter{"power_state": "Halted"}).ID(), "first_boot_status", test.status)
			s.Destroy()
			s.count("VM", nil, 0)
			s.count("VDI", filter{"name_label": "XO CloudConfigDrive"}, 0)
		})
	}
}

func TestAnOldServerDeliversTheSeedUnverified(t *testing.T) {
	s := newSite(t, options{cluster: func(c *xolab.Cluster) {
		c.Version, c.Faults.BlankDrive, c.CacheLag = xolab.Legacy, true, xolab.Default().CacheLag
	}})
	s.config(x("@SR:shared", "@SR:xcp2", "", "wait_for_ip = true")).Apply().Says(`First boot unverified: VM web1`, "only from 5.133")
	s.guestHas("/etc/hostname", "web1")
}

func TestAFailedUpdateRestartsTheVMAndPlansTheRest(t *testing.T) {
	s := newSite(t, options{})
	s.config(x()).Apply()
	s.lab.FailNext("vdi.set", "SR_FULL")
	s.config(x("10737418240", "21474836480", "", `tags = ["web"]`+"\n"+disk("data", gib))).
		ApplyFails(`Could not grow disk "root"`, "SR_FULL")
	s.one("VM", filter{"power_state": "Running"})
	s.state("disk.0.size", "10737418240", "disk.1.name_label", "data", "tags.0", "web")
	s.Apply()
	s.count("VDI", filter{"name_label": "data"}, 1)
}

func TestProviderSettings(t *testing.T) {
	s := newSite(t, options{})
	with := func(settings string) *site {
		return s.config("provider \"xenorchestra\" {\n" + settings + "\n}\n" + `data "xenorchestra_pool" "p" { name_label = "lab" }`)
	}
	with(`token = "not-the-token"`).PlanFails("invalid credentials").Omits("not-the-token")
	with("token = \"t\"\nusername = \"u\"\npassword = \"p\"").PlanFails("not both")
	with(`url = "xo.example.com"`).PlanFails("wss://")
	with(`retry_mode = "always"`).PlanFails(`"backoff" or "none"`)
}
