package e2e

import (
	"slices"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
)

func TestUEFIGuestThatCannotSeeAnIDESeed(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
		template := &c.Templates[0]
		template.Config["bios"], template.Config["machine"], template.Guest.NoIDE = "ovmf", "q35", true
	})
	vm := harness.BaseVM.With(`bios = "ovmf" ; machine = "q35" ; efidisk { storage = local.storage } ; agent_timeout = 5`)
	w := lab.Workspace(harness.Tofu).Resources(vm)
	w.Run("apply", "-auto-approve").Says("Warning", "IDE", "OVMF")
	if status := w.Resource(harness.BaseAddress).Text("first_boot_status"); status == "done" || status == "degraded" {
		t.Fatalf("a guest that saw no seed is reported as %s", status)
	}

	w.Resources(vm.Replacing(`"ide2"`, `"scsi1"`)).Apply("-replace=" + harness.BaseAddress).Omits("OVMF")
	if status := w.Resource(harness.BaseAddress).Text("first_boot_status"); status != "done" {
		t.Errorf("the status is %s", status)
	}
	assertConfig(t, lab.Only("web1"), map[string]string{"scsi1": "*cloudinit", "ide2": ""})
}

func TestDiskSmallerThanTheTemplates(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	w := lab.Workspace(harness.Tofu).Resources(harness.BaseVM.Replacing(`"10G"`, `"8G"`))
	lab.WritesNothing(func() {
		w.PlanFails("scsi0", "8G", "10G")
		w.ApplyFails("scsi0", "8G", "10G")
	})
}

func TestBlockThatNobodyWrote(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	w := lab.Workspace(harness.Tofu).Resources(
		harness.BaseVM,
		harness.BaseVM.Named("web2").With(`startup_shutdown { order = -1 ; startup_delay = -1 ; shutdown_timeout = -1 }`))
	if warnings := w.Apply().Warnings(); len(warnings) > 0 {
		t.Errorf("warnings: %q", warnings)
	}
	lab.WritesNothing(func() { w.Apply().Says("No changes") })
	assertConfig(t, lab.Only("web2"), map[string]string{"startup": ""})
}

func TestTagEditRestartsNothing(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	w := lab.Workspace(harness.Tofu).Resources(harness.BaseVM.With(`tags = "web"`))
	w.Apply()
	before := lab.Only("web1")

	lab.ClearLog()
	plan := w.Resources(harness.BaseVM.With(`tags = "web;blue"`)).Plan()
	plan.Omits("known after apply")
	if address := plan.Changes()[harness.BaseAddress].After.Text("default_ipv4_address"); address != "192.0.2.10" {
		t.Errorf("the planned address is %q", address)
	}
	plan.Apply()
	writes := lab.Writes()
	if len(writes) != 1 || !strings.HasSuffix(writes[0].Path, "/config") || writes[0].Params.Get("tags") != "blue;web" {
		t.Fatalf("writes: %v", writes)
	}
	for name := range writes[0].Params {
		if !slices.Contains([]string{"tags", "digest", "background_delay"}, name) {
			t.Errorf("%s was written too", name)
		}
	}
	if lab.Only("web1").PID != before.PID {
		t.Error("the VM was restarted")
	}
	w.Resources(harness.BaseVM.With(`tags = "blue, web,"`)).PlanIsEmpty()
}

func TestNarrowlyScopedToken(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) { c.Pools = []string{"team"} })
	grants := []pvelab.Grant{
		{Path: "/pool/team", Roles: []string{"PVEVMAdmin"}},
		{Path: "/vms/9000", Roles: []string{"PVEVMAdmin"}},
		{Path: "/storage/rbd", Roles: []string{"PVEDatastoreUser"}},
		{Path: "/sdn/zones/localnetwork/vmbr0", Privileges: []string{"SDN.Use"}},
	}
	token, err := lab.AddToken("team@pve", grants...)
	if err != nil {
		t.Fatal(err)
	}
	vm := harness.BaseVM.With(`pool = "team"`)
	w := lab.Workspace(harness.Tofu).Resources(vm)
	w.Env = lab.EnvFor(lab.URL(), token)
	w.Apply()
	if got := lab.Only("web1"); got.Pool != "team" || !got.Running {
		t.Errorf("the VM is %+v", got)
	}

	if err := lab.SetGrants("team@pve", grants[:3]...); err != nil {
		t.Fatal(err)
	}
	w.Resources(vm, vm.Named("web2")).ApplyFails("SDN.Use", "/sdn/zones/localnetwork/vmbr0", "pveum acl modify")
	if vms, tracked := lab.VMs(), w.State(); len(vms)-1 != len(tracked) {
		t.Errorf("beside the template there are %d VMs, and state has %v", len(vms)-1, tracked.Addresses())
	}

	t.Log("A template that the token cannot see is not simply reported as missing.")
	if err := lab.SetGrants("team@pve", grants[0], grants[2], grants[3]); err != nil {
		t.Fatal(err)
	}
	w.ApplyFails("tpl", "VM.Audit", "pveum")
}
