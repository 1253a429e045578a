package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/lab/pvelab"
)

// testdata/state-1 is what a release with private state 1 left: its configuration, its state, and its VMs as Proxmox listed them.
func storedFile(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile("testdata/state-1/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// formerSeed has a reporter of format 1, as a model guest knows it.
func formerSeed(instanceID, command string) string {
	return string(seed.Build(seed.Documents{
		UserData: []byte("#cloud-config\nruncmd: [" + command + "]\n"), MetaData: []byte("instance-id: " + instanceID + "\n"),
		VendorData: []byte("#cloud-boothook\n#!/bin/sh\n# firstboot/1\n"),
	}))
}

// restoreStored rebuilds those VMs on a lab, and returns a workspace with their state.
func restoreStored(t *testing.T) (*harness.Proxmox, *harness.Workspace) {
	var vms map[int]map[string]string
	if err := json.Unmarshal([]byte(storedFile(t, "vms.json")), &vms); err != nil {
		t.Fatal(err)
	}
	state := storedFile(t, "state.json")
	instances := map[string]string{
		"off": "firstboot-6584212b03c64f724179", "failed": "firstboot-b18dc91204fbcc2b960e",
		"block": "firstboot-6ec9ccbd37d3dda6f562", "disk": "iid-disk",
	}
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
		c.Files = append(c.Files, pvelab.File{
			Volume:  regexp.MustCompile(`local:import/tf-ci-[\w-]+\.raw`).FindString(state),
			Content: formerSeed("iid-disk", "date"),
		})
		for id, config := range vms {
			name := config["name"]
			command := map[bool]string{true: "exit 3", false: "date"}[name == "failed"]
			for slot, value := range config {
				if strings.Contains(value, "serial=firstboot-seed") {
					file := fmt.Sprintf("local:import/%s.raw", name)
					c.Files = append(c.Files, pvelab.File{Volume: file, Content: formerSeed(instances[name], command)})
					config[slot] = "rbd:0,serial=firstboot-seed,import-from=" + file
				} else if strings.Contains(value, "-cloudinit") {
					config[slot] = "rbd:cloudinit"
				}
			}
			config["scsi0"] = "rbd:10"
			c.VMs = append(c.VMs, pvelab.VM{ID: id, Name: name, Config: config, Running: name != "off"})
		}
	})
	w := lab.Workspace(harness.Tofu).Config(storedFile(t, "main.tf"))
	w.Write("terraform.tfstate", state)
	return lab, w
}

func TestStoredStateOpensWhole(t *testing.T) {
	t.Parallel()
	lab, w := restoreStored(t)
	address := func(name string) string { return fmt.Sprintf("proxmox_vm_qemu.vm[%q]", name) }
	pids := func() (all []int) {
		for _, name := range []string{"native", "block", "disk"} {
			all = append(all, lab.Only(name).PID)
		}
		return all
	}
	before := fmt.Sprint(pids())

	for at, change := range w.Plan().Changes() {
		if want := map[bool]string{true: "update", false: "no-op"}[at == address("failed")]; change.Action() != want {
			t.Errorf("the plan of %s is %s, want %s", at, change.Action(), want)
		}
	}
	w.ApplyFails("First boot failed", "module scripts-user")
	for name, want := range map[string]string{"native": "done", "block": "done", "disk": "done", "failed": "failed", "off": "pending"} {
		expect(t, "the status of "+name, w.Resource(address(name)).Text("first_boot_status"), want)
	}

	// Without an agent, only the console has the report of format 1.
	lab.ByHand("off", http.MethodPut, "/config", "delete", "agent")
	w.Config(strings.NewReplacer(`each.key == "off" ? "stopped" : "running"`, `"running"`,
		"agent       = 1", `agent = each.key == "off" ? 0 : 1`).Replace(storedFile(t, "main.tf")))
	w.Apply("-var=command=hostname")
	for _, name := range []string{"failed", "off"} {
		expect(t, "the status of "+name, w.Resource(address(name)).Text("first_boot_status"), "done")
	}
	expect(t, "the seed of a VM that was only started", lab.Only("off").Config["virtio15"], "serial=firstboot-seed")
	expect(t, "the processes of the other VMs", pids(), before)
}
