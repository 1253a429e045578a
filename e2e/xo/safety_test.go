package xo_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"firstboot/internal/lab/modelguest"
	"firstboot/internal/lab/xolab"
)

func (s *site) attachByHand(name string) {
	must(s.lab.Call("disk.create", filter{"vm": s.vm(), "sr": s.id("SR", "shared"), "name": name, "size": gib}))
}

// pointAt aims the workspace at a new lab, whose pool has a name.
func (s *site) pointAt(pool string) {
	cluster := xolab.Default()
	cluster.Pool, cluster.CacheLag, cluster.CloneTime = pool, 0, 0
	runtime := modelguest.New(modelguest.Options{})
	lab := must(xolab.Start(cluster, runtime))
	s.t.Cleanup(func() { lab.Close(); runtime.Close() })
	s.lab, s.Env = lab, append(s.Env, lab.Env()...)
}

func TestAReplacementFailsAtPlanOrListsTheDisks(t *testing.T) {
	s := newSite(t, options{cluster: func(c *xolab.Cluster) {
		c.Templates = append(c.Templates, xolab.Template{Name: "next", SR: "shared", DisksGiB: []int64{10}})
	}})
	s.config(x()).Apply()
	s.attachByHand("záloha")
	s.lab.Writes()
	s.config(x("@VM-template:tpl", `"typo"`)).PlanFails("Cannot replace", "no template typo", "untouched")
	s.config(x("@network:lan", `"typo"`)).Run("plan", "-replace="+vmX).Fails("Cannot replace", "no network typo")
	s.config(x()).Plan("-destroy").Says("will be deleted", `"root" (10 GiB`)

	s.config(x("@VM-template:tpl", "@VM-template:next")).Plan().Says(`"root" (10 GiB`, "are kept", `"záloha" (1 GiB`)
	s.Run("taint", vmX).Succeeds()
	s.config(x("@VM-template:tpl", `"typo"`, `"web1"`, `"web2"`)).PlanFails("no template typo")
	s.config(x("@VM-template:tpl", `"typo"`)).Run("plan", "-refresh=false").Fails("no template typo")
	s.wrote()
	s.config(x()).Apply().Says(`"root" (10 GiB`)
	s.count("VDI", filter{"name_label": "záloha"}, 1)
	s.count("VDI", filter{"name_label": "root"}, 1)
}

func TestAKilledCreationThatIsImportedAndReplaced(t *testing.T) {
	s := newSite(t, options{})
	apply := s.config(x(lanNIC, awaitingNIC)).Start("apply", "-auto-approve")
	id := s.eventually("VM", filter{"managementAgentDetected": true}).ID()
	apply.Kill()
	apply.Wait()
	s.attachByHand("csi")
	s.config(x("", "lifecycle { create_before_destroy = true }")).Run("import", vmX, id).Succeeds()
	s.Run("plan", "-replace="+vmX).Fails(`would delete disk "csi"`, "To keep a disk")

	s.config(x("", disk("csi", gib)+"lifecycle { create_before_destroy = true }")).Run("apply", "-auto-approve", "-replace="+vmX).Succeeds()
	s.state("id", s.vm(), status, "done")
	s.count("VM", filter{"id": id}, 0)
}

func TestADiskAttachedDuringAFailedCreationSurvivesTheRetry(t *testing.T) {
	s := newSite(t, options{})
	apply := s.config(x(lanNIC, awaitingNIC)).Start("apply", "-auto-approve")
	s.eventually("VM", filter{"managementAgentDetected": true})
	s.attachByHand("csi")
	apply.Interrupt()
	apply.Wait().Fails()
	s.config(x()).Apply().Says("are kept", `"csi"`)
	s.count("VDI", filter{"name_label": "csi"}, 1)
}

func TestAnotherServerIsNotAnEmptyOne(t *testing.T) {
	const record = "resource \"xenorchestra_cloud_config\" \"c\" {\nname = \"c\"\ntemplate = \"#cloud-config\"\n}\n"
	s := newSite(t, options{})
	s.config(x() + record).Apply()
	s.pointAt("lab")
	s.Apply().Says("2 added")

	s.pointAt("other")
	refused := func(why string) {
		s.PlanFails("pool is not connected to this Xen Orchestra", why, "tofu state rm ADDRESS")
		s.Run("destroy", "-refresh=false", "-auto-approve").Fails(why)
		if got := s.State().Addresses(); len(got) != 2 {
			t.Fatalf("state has %q", got)
		}
	}
	refused("does not seem to be the server")
	state := must(os.ReadFile(s.Dir + "/terraform.tfstate"))
	s.Write("terraform.tfstate", regexp.MustCompile(`,\s*"private": ?"[^"]*"`).ReplaceAllString(string(state), ""))
	refused("state does not say which server")
	s.wrote()
}

func TestADiskComesBackWithItsBlock(t *testing.T) {
	s := newSite(t, options{})
	s.config(x("", disk("data", gib))).Apply()
	vdi := s.Resource(vmX).Text("disk.1.vdi_id")
	s.config(x(rootDisk, disk("data", gib))).PlanFails("the one that the VM boots from")
	s.config(x(rootDisk, disk("data", gib)+disk("system", 20*gib))).PlanFails("Apply it in two steps")
	s.config(x()).Run("plan", "-replace="+vmX).Fails(`would delete disk "data"`)
	s.Apply()
	s.config(x("", disk("data", 2*gib))).Apply().Says("comes back").Omits("will restart")
	s.state("disk.1.vdi_id", vdi, "disk.1.position", "1")

	must(s.lab.Call("vbd.delete", filter{"id": s.Resource(vmX).Text("disk.1.vbd_id")}))
	s.refresh().Apply().Says("comes back")
	s.one("VBD", filter{"VDI": vdi, "attached": true})

	s.attachByHand("logs")
	s.config(x("", disk("data", 2*gib)+disk("logs", gib))).Apply().Says("is there already")
	s.state("disk.1.vdi_id", s.one("VDI", filter{"name_label": "data", "size": 2 * gib}).ID(),
		"disk.2.vdi_id", s.one("VDI", filter{"name_label": "logs"}).ID())
}

func TestDriftDoesNoHarm(t *testing.T) {
	s := newSite(t, options{})
	s.config(x()).Apply()
	must(s.lab.Call("vm.stop", filter{"id": s.vm()}))
	must(s.lab.Call("vdi.set", filter{"id": s.id("VDI", "root"), "size": 30 * gib}))
	s.startByHand()
	blocks := filter{"destroy": "true", "clean_shutdown": "true", "hard_shutdown": "true"}
	must(s.lab.Call("vm.set", filter{"id": s.vm(), "blockedOperations": blocks}))
	s.lab.Writes()
	s.config(x("10737418240", "21474836480")).Apply().Says("larger than declared")
	s.config(x("10737418240", "21474836480", "2147483648", "4294967296")).ApplyFails("an administrator has blocked")
	s.Run("destroy", "-auto-approve").Fails("protected against deletion")
	s.wrote()
	must(s.lab.Call("vm.set", filter{"id": s.vm(), "blockedOperations": filter{"destroy": nil}}))
	s.Destroy()
	s.count("VM", nil, 0)
}

func TestARerunLeavesAStaticAddressKnown(t *testing.T) {
	s := newSite(t, options{})
	static := func(commands string) *site {
		return s.config(running(commands, "wait_for_ip = true",
			`cloud_network_config = "version: 2\nethernets: {eth0: {addresses: [192.0.2.7/24]}}\n"`))
	}
	static("echo one").Apply()
	plan := static("echo two").Plan()
	after := plan.Changes()[vmX].After
	if after.Text("ipv4_addresses.0") != "192.0.2.7" || after.Text("network.0.ipv4_addresses.0") != "192.0.2.7" {
		t.Errorf("the plan forgets the address: %v", after)
	}
	plan.Apply()
}

func TestANewNameRerunsNothing(t *testing.T) {
	s := newSite(t, options{})
	edits := []string{"hostname: web1", "hostname: {name}", "", `cloud_init { on_change = "rerun" }`}
	s.config(x(edits...)).Apply()
	s.lab.Writes()
	s.config(x(append(edits, `"web1"`, `"web2"`)...)).Apply().Says("keeps its host name").Omits("will run again")
	s.wrote("vm.set")
	s.state(status, "done")
}

func TestAKilledRerunIsNotRunTwice(t *testing.T) {
	s := newSite(t, options{})
	s.config(running("echo one")).Apply()
	apply := s.config(running("sleep 3")).startWaiting("the guest runs `sleep`")
	apply.Kill()
	apply.Wait()
	s.lab.Writes()
	s.Apply().Omits("will run again", "will restart")
	s.wrote()
	s.state(status, "done")
}

func TestDoctorKnowsOfASilentGuestsFailure(t *testing.T) {
	s := newSite(t, options{cluster: func(c *xolab.Cluster) { c.Templates[0].Traits.NoCloudInit = true }})
	s.config(x("", "agent_timeout = 1")).ApplyFails("First boot failed")
	if text := s.doctor(1, "First boot failed", "has written no report"); strings.Contains(text, "unverified") {
		t.Error(text)
	}
}

func TestASmallResourceIsNotDeletedForASuccessorThatCannotBeMade(t *testing.T) {
	s := newSite(t, options{})
	s.Write("image.raw", "content")
	const resources = `
resource "xenorchestra_network" "n" {
  name_label        = "vlan"
  pool_id           = @pool:lab
  source_pif_device = "eth1"
  vlan              = 7
}
resource "xenorchestra_vdi" "v" {
  name_label = "image"
  sr_id      = @SR:shared
  filepath   = "image.raw"
  type       = "raw"
}`
	s.config(resources).Apply()
	s.config(strings.NewReplacer("eth1", "eht1", "image.raw", "typo.raw").Replace(resources)).PlanFails(`no interface "eht1"`, "typo.raw")
}

func TestACheckoutWithCRLFIsNoEdit(t *testing.T) {
	s := newSite(t, options{})
	const replacing = `cloud_init { on_change = "replace" }`
	s.config(x("", replacing)).Apply()
	s.lab.Writes()
	s.config(x(document, `"\ufeff#cloud-config\r\nhostname: web1\r\n"`, "", replacing)).Apply()
	s.wrote()
	s.state(status, "done")
}
