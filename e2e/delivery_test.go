package e2e

import (
	"fmt"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
)

// expectOnly asserts that the cluster holds the template and these VMs, each once,
// and no disk or seed that none of them refers to.
func expectOnly(t *testing.T, lab *harness.Proxmox, names ...string) {
	t.Helper()
	var configs strings.Builder
	for _, name := range append(names, lab.Template) {
		vm := lab.Only(name)
		for key, value := range vm.Config {
			fmt.Fprintf(&configs, "%s,", value)
			if key == "lock" || strings.HasPrefix(key, "unused") || strings.Contains(value, "marker") {
				t.Errorf("%s has %s: %s", name, key, value)
			}
		}
	}
	if vms := lab.VMs(); len(vms) != len(names)+1 {
		t.Errorf("the cluster has %d VMs besides the template, want %d", len(vms)-1, len(names))
	}
	for _, volume := range lab.Volumes() {
		name := volume.ID[strings.LastIndexAny(volume.ID, ":/")+1:]
		if !strings.HasPrefix(name, "debian-13") && !strings.Contains(configs.String(), name+",") {
			t.Errorf("stray volume %s", volume.ID)
		}
	}
}

func inline(vm harness.Resource, userData string) harness.Resource {
	return vm.Replacing("  disk {\n    slot    = \"ide2\"\n    type    = \"cloudinit\"\n    storage = local.storage\n  }\n", "").
		With(fmt.Sprintf("cloud_init {\nuser_data = %q\n}", "#cloud-config\n"+userData+"\n"))
}

func TestASeedOnBlockStorageFollowsItsVM(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	w := lab.Workspace(harness.Tofu).Resources(seeded(harness.BaseVM, `"web1"`, "local.storage", "runcmd: [[touch, /srv/ok]]")...)
	w.Apply()
	lab.ByHand("web1", "POST", "/migrate", "target", "n2", "online", "1")
	lab.ByHand("web1", "POST", "/status/stop")
	lab.ByHand("web1", "POST", "/status/start")
	if vm := lab.Only("web1"); vm.Node != "n2" || !vm.Running {
		t.Fatalf("the VM is on %s, running: %v", vm.Node, vm.Running)
	}
	lab.GuestFile("web1", "/srv/ok")
	w.Destroy()
	expectOnly(t, lab)
}

func TestEditingASeedDiskUnderARunningVM(t *testing.T) {
	for _, storage := range []string{"local.storage", "local.file_storage"} {
		t.Run(storage, func(t *testing.T) {
			t.Parallel()
			lab := harness.StartProxmox(t)
			version := func(text string) []harness.Resource {
				resources := seeded(harness.BaseVM, `"web1"`, storage, "runcmd: [echo "+text+" > /srv/ok]")
				resources[0] = resources[0].Without("meta_data")
				return resources
			}
			w := lab.Workspace(harness.Terraform).Resources(version("one")...)
			w.Apply()
			pid := lab.Only("web1").PID
			plan := w.Resources(version("two")...).Plan()
			plan.Says("takes effect at the next boot")
			plan.Apply()
			if lab.Only("web1").PID != pid {
				t.Error("the VM was restarted")
			}
			lab.Reboot("web1")
			expect(t, "the guest's file", lab.GuestFile("web1", "/srv/ok"), "two")
			w.Destroy()
			expectOnly(t, lab)
		})
	}
}

// The engine's tests cover every storage on every release; these show what the user sees of a route.
func TestThePlanSaysWhenTheRouteLimitsTheVM(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) { c.Version, c.Files, c.Storages[2].Content = "8.2", nil, []string{"iso"} })
	for _, resources := range [][]harness.Resource{
		{inline(harness.BaseVM, "runcmd: [[touch, /srv/ok]]")},
		seeded(harness.BaseVM, `"web1"`, "local.storage", "runcmd: [[touch, /srv/ok]]"),
	} {
		w := lab.Workspace(harness.Tofu).Resources(resources...)
		plan := w.Plan()
		plan.Says("blocks migration", "8.4")
		plan.Apply()
		expectDone(t, w)
		w.Destroy()
		expectOnly(t, lab)
	}
	lab.Workspace(harness.Tofu).Resources(inline(harness.BaseVM, "{}").With(`hastate = "started"`)).PlanFails("cannot follow an HA guest")
}

func fromImage(url, checksum string) harness.Resource {
	return harness.BaseVM.Without("clone", "disk").With(
		fmt.Sprintf(`disk { slot = "scsi0" ; storage = local.storage ; size = "12G" ; image = %q ; image_checksum = %q }`, url, checksum))
}

func TestTenVMsDownloadTheirImageOnce(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) { c.ServedImage = "debian-13.img" })
	url, checksum := labVariable(lab, "FIRSTBOOT_LAB_IMAGE_URL"), labVariable(lab, "FIRSTBOOT_LAB_IMAGE_CHECKSUM")
	w := lab.Workspace(harness.Tofu)

	w.Resources(fromImage(url, "sha256:"+strings.Repeat("0", 64))).ApplyFails("checksum mismatch")
	expectOnly(t, lab)

	lab.ClearLog()
	w.Resources(fromImage(url, checksum).With("count = 10", `name = "web${count.index}"`)).Apply()
	if downloads := strings.Count(fmt.Sprint(lab.Writes()), "download-url"); downloads != 1 {
		t.Errorf("%d downloads, want 1", downloads)
	}
	for address, vm := range w.State() {
		expect(t, address, vm.Text("first_boot_status"), "done")
		expect(t, address, lab.Only(vm.Text("name")).Config["scsi0"], "rbd:", "size=12G")
	}
}
