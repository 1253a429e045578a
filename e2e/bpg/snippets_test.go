package bpg

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/qemuguest"
	"firstboot/internal/testenv"
)

func TestTheLifeOfASnippet(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	w := lab.Workspace(harness.Tofu)
	snippet := func(word string) harness.Resource {
		return harness.Snippet("web", `"#cloud-config\nhostname: web\nruncmd: [echo `+word+` >> /srv/runs]\n"`)
	}
	vm := harness.BpgVM.WithSnippet("user", "web")

	lab.WritesNothing(func() {
		w.Resources(vm, harness.Snippet("web", `"#cloud-config\nruncmd: [a\n"`)).PlanFails("user-data web.yaml of VM web1", "line 2")
		w.Resources(vm.Replacing(".document", ".id"), snippet("one")).ApplyFails("local:snippets/web.yaml", "write .document")
	})
	w.Resources(vm, snippet("one"), outputs).Apply()
	first := lab.Only("web1")

	// Neither the file's name nor its line ends are content.
	sameText := harness.Resource(strings.ReplaceAll(string(snippet("one").Replacing("web.yaml", "other.yaml")), `\n`, `\r\n`))
	lab.WritesNothing(func() {
		w.Resources(vm, sameText, outputs).Run("apply", "-auto-approve").Succeeds().Says("1 added, 0 changed")
	})

	// An edit and a new address at once, as a new instance on the same disk.
	rerun := vm.With(`cloud_init { on_change = "rerun" }`).Replacing("192.0.2.10", "192.0.2.11")
	w.Resources(rerun, snippet("two"), outputs).Apply().Says("cloud-init will run again")
	expect(t, "the guest", lab.GuestFile("web1", "/srv/runs")+w.Outputs().Text("address"), "one\ntwo\n192.0.2.11")

	w.Resources(vm, snippet("three"), outputs).Apply().Says("must be replaced", "Disks will be deleted")
	if now := lab.Only("web1"); now.Config["smbios1"] == first.Config["smbios1"] || lab.GuestFile("web1", "/srv/runs") != "three\n" {
		t.Errorf("the VM was not replaced: %v", now.Config)
	}
}

func TestValuesUnknownAtPlanAndIgnoredChanges(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	w := lab.Workspace(harness.Terraform)
	late := func(word string) harness.Resource {
		return harness.Resource(`resource "terraform_data" "late" { input = { word = "` + word + `", vlan = 7, storage = local.storage } }`)
	}
	snippet := harness.Snippet("web", `"#cloud-config\nhostname: ${terraform_data.late.output.word}\n"`)
	vm := harness.BpgVM.WithSnippet("user", "web").With(`tags = ["a", terraform_data.late.output.word]`).
		Replacing("bridge = local.bridge", "vlan_id = terraform_data.late.output.vlan").
		Replacing("datastore_id = local.storage", "datastore_id = terraform_data.late.output.storage")
	dynamic := harness.BpgVM.Named("web2").Without("network_device").
		With(`dynamic "network_device" { for_each = terraform_data.late.output ; content { bridge = local.bridge } }`)
	w.Resources(late("one"), snippet, vm, dynamic, outputs).Apply()
	expect(t, "the VM with a NIC for each element", lab.Only("web2").Config, "net2:")
	w.Resources(late("two"), snippet, vm.With(`cloud_init { on_change = "rerun" }`), outputs).Apply()
	expect(t, "the VM", lab.Only("web1").Config, "tag=7", "tags:a;two")

	lab.ByHand("web1", "PUT", "/config", "memory", "1024", "net0", "virtio,bridge=vmbr0")
	lab.WritesNothing(func() {
		w.Resources(late("three"), snippet, vm.With("lifecycle { ignore_changes = all }")).Apply()
		w.Resources(late("four"), snippet, vm.With("lifecycle { ignore_changes = [initialization, network_device, memory, disk, tags] }"))
		w.Run("plan").Succeeds().Omits("vm.p must be replaced", "192.0.2.10")
	})
}

// The model runs this example with the others.
func TestTheExampleOnARealGuest(t *testing.T) {
	testenv.AllRealGuests(t)
	t.Parallel()
	guests, err := qemuguest.New(t.Context(), qemuguest.Options{})
	must(t, err)
	lab := harness.StartProxmoxOn(t, guests)
	env := append(lab.Env(), "TF_VAR_ssh_key="+lab.Key)
	variables := strings.NewReplacer("FIRSTBOOT_LAB_IMAGE_URL", "TF_VAR_image", "FIRSTBOOT_LAB_IMAGE_CHECKSUM", "TF_VAR_image_checksum")
	for _, entry := range lab.Env() {
		env = append(env, variables.Replace(entry))
	}
	w := harness.New(t, harness.Tofu, env...)
	harness.Binary(t, "terraform-provider-proxmox")
	must(t, os.CopyFS(w.Dir, os.DirFS(filepath.Join(testenv.Root(t), "examples", "05-bpg-syntax"))))
	// An emulated guest is slow to show its first sign of life.
	w.Write("slow_override.tf", "resource \"proxmox_virtual_environment_vm\" \"web\" {\nagent {\nenabled = true\ntimeout = \"14m\"\n}\n}\n")
	w.Apply()
	expect(t, "the outputs", w.Outputs(), "first_boot_status:done", "address:10.")
	expect(t, "the guest", lab.GuestFile("web1", "/etc/motd")+lab.GuestFile("web1", "/home/ops/.ssh/authorized_keys"), "token alone",
		lab.Key)

	w.Write("user-data.yaml", "#cloud-config\nusers: [${ssh_key}\n")
	w.PlanFails("cloud-init would not apply the user-data web.yaml")
	w.Write("user-data.yaml", "#cloud-config\n")
	w.Destroy()
}
