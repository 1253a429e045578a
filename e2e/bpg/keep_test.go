package bpg

import (
	"fmt"
	"strings"
	"testing"

	"firstboot/e2e/harness"
)

func TestAVMThatBpgMadeOutlivesWhatLeavesItsTextAlone(t *testing.T) {
	t.Parallel()
	snippet := harness.Snippet("web", fmt.Sprintf("%q", oldSnippet))
	renamed := snippet.Replacing("web.yaml", "new.yaml").Replacing(`config\n`, `config\r\n`)
	for name, change := range map[string]func(*testing.T, *harness.Proxmox) harness.Resource{
		"cicustom is taken away": func(_ *testing.T, lab *harness.Proxmox) harness.Resource {
			lab.ByHand("snippet", "PUT", "/config", "delete", "cicustom")
			return renamed
		},
		"the node's copy is deleted": func(t *testing.T, lab *harness.Proxmox) harness.Resource {
			_, err := lab.Do("DELETE", "/nodes/n1/storage/local/content/local:snippets/web.yaml")
			must(t, err)
			return renamed
		},
		"the file changes node": func(*testing.T, *harness.Proxmox) harness.Resource { return renamed.Replacing("local.node", `"n2"`) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lab, w, config := restore(t, harness.Tofu)
			before := lab.Only("snippet")
			lab.WritesNothing(func() {
				w.Resources(config, renamed).Run("apply", "-auto-approve").Succeeds().Says("1 changed")
			})
			w.Resources(config, change(t, lab)).Apply().Says("cloud-init will run again")
			if now := lab.Only("snippet"); now.Config["smbios1"] != before.Config["smbios1"] || now.Config["virtio15"] == "" {
				t.Errorf("the VM was replaced, or has no seed: %v", now.Config)
			}
		})
	}
}

func TestASavedPlanSurvivesOtherLineEndsInASourceFile(t *testing.T) {
	t.Parallel()
	w := harness.StartProxmox(t).Workspace(harness.Tofu)
	w.Resources(harness.Snippet("web", `""`).Without("source_raw").With(`source_file { path = "web.yaml" }`))
	w.Write("web.yaml", oldSnippet)
	plan := w.Plan()
	w.Write("web.yaml", "\ufeff"+strings.ReplaceAll(oldSnippet, "\n", "\r\n"))
	plan.Apply().Says("1 added")
}

func TestADiskIsNotMovedFromUnderAnotherVM(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	w := lab.Workspace(harness.Tofu)
	holder := harness.BpgVM.Named("holder").Without("initialization").With("started = false")
	const disk = "proxmox_virtual_environment_vm.holder.disk[0]"
	user := harness.BpgVM.With(
		fmt.Sprintf(`disk { interface = "scsi1" ; datastore_id = %s.datastore_id ; path_in_datastore = %[1]s.path_in_datastore }`, disk))
	w.Resources(holder, user).Apply()
	moved := holder.Replacing("local.storage", "local.other_storage")
	lab.WritesNothing(func() { w.Resources(moved, user).ApplyFails("shut it down first") })
	lab.ByHand("web1", "POST", "/status/stop")
	w.Apply()
	expect(t, "the disk of its user", lab.Only("web1").Config["scsi1"], "lvm:")
}

func TestADestroySparesAnUnreferencedDiskThatAnotherVMUses(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	w := lab.Workspace(harness.Tofu)
	const content = "/nodes/n1/storage/rbd/content"
	for _, id := range []string{"300", "301"} {
		_, err := lab.Do("POST", content, "vmid", id, "filename", "vm-"+id+"-disk-9", "size", "1G")
		must(t, err)
	}
	user := harness.BpgVM.With(`disk { interface = "scsi1" ; datastore_id = "rbd" ; path_in_datastore = "vm-300-disk-9" }`)
	w.Resources(user, harness.BpgVM.Named("owner").With("vm_id = 300"), harness.BpgVM.Named("other").With("vm_id = 301")).Apply()
	w.Resources(user).Apply().Says("uses rbd:vm-300-disk-9")
	left, err := lab.Do("GET", content)
	must(t, err)
	if !strings.Contains(string(left), "vm-300-disk-9") || strings.Contains(string(left), "vm-301-") {
		t.Errorf("the storage holds %s", left)
	}
}
