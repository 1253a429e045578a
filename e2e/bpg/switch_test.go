package bpg

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
)

// This directory has a configuration, and what bpg's real provider made of it on the lab: its state and its VMs.
const recorded = "testdata/switch"

const oldSnippet = "#cloud-config\nhostname: old\n"

func readRecorded(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(recorded, name))
	must(t, err)
	return string(content)
}

func withSnippetOnNode(c *pvelab.Cluster) {
	local := &c.Storages[slices.IndexFunc(c.Storages, func(s pvelab.Storage) bool { return s.Name == "local" })]
	local.Content = append(slices.Clone(local.Content), "snippets")
	c.Files = append(c.Files, pvelab.File{Volume: "local:snippets/web.yaml", Content: oldSnippet})
}

func useRealProvider(lab *harness.Proxmox, w *harness.Workspace, program string) {
	token := lab.Token()
	w.Env = append(w.Env, "SSL_CERT_FILE="+lab.CAFile(),
		"PROXMOX_VE_ENDPOINT="+strings.TrimSuffix(lab.URL(), "api2/json"), "PROXMOX_VE_API_TOKEN="+token.TokenID+"="+token.Secret)
	w.UseProxmoxProvider(program)
}

// record renews the recording, if FIRSTBOOT_PEERS names a directory that has that provider under the name bpg.
func record(t *testing.T) {
	program := filepath.Join(os.Getenv("FIRSTBOOT_PEERS"), "bpg")
	if _, err := os.Stat(program); err != nil || os.Getenv("FIRSTBOOT_PEERS") == "" {
		return
	}
	lab := harness.StartProxmox(t, withSnippetOnNode)
	w := harness.New(t, harness.Tofu)
	useRealProvider(lab, w, program)
	w.Config(readRecorded(t, "main.tf")).Apply()

	var made []pvelab.VM
	for _, vm := range lab.VMs() {
		if !vm.Template {
			made = append(made, pvelab.VM{ID: vm.ID, Name: vm.Name, Node: vm.Node, Running: vm.Running, Config: vm.Config})
		}
	}
	vms, err := json.MarshalIndent(made, "", "  ")
	must(t, err)
	state, err := os.ReadFile(filepath.Join(w.Dir, "terraform.tfstate"))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(recorded, "vms.json"), append(vms, '\n'), 0o600))
	must(t, os.WriteFile(filepath.Join(recorded, "state.json"), state, 0o600))
	lab.ClearLog() // a peer's requests need not fit the API's schema
}

var (
	diskVolume  = regexp.MustCompile(`^(\w+):vm-\d+-disk-\d+(.*),size=(\d+)[GKM](.*)`)
	driveVolume = regexp.MustCompile(`^(\w+):vm-\d+-cloudinit.*`)
)

// fileInState is what bpg's provider stores of a snippet. It needs SSH to make one, so the recording has none.
const fileInState = `{"mode": "managed", "type": "proxmox_virtual_environment_file", "name": "web",
"provider": "provider[\"localhost/firstboot/proxmox\"]", "instances": [{"schema_version": 0, "private": "bnVsbA==", "attributes": {
"content_type": "snippets", "datastore_id": "local", "file_name": "web.yaml", "id": "local:snippets/web.yaml", "node_name": "n1",
"overwrite": true, "source_file": [], "source_raw": [{"data": %q, "file_name": "web.yaml", "resize": 0}],
"timeout_upload": 1800, "upload_mode": "stream"}}]},`

// restore rebuilds the VMs, whose volumes get the same names again. It returns the configuration as firstboot migrate leaves it.
func restore(t *testing.T, cli harness.CLI) (*harness.Proxmox, *harness.Workspace, harness.Resource) {
	var vms []pvelab.VM
	must(t, json.Unmarshal([]byte(readRecorded(t, "vms.json")), &vms))
	for _, vm := range vms {
		delete(vm.Config, "meta")
		for key, value := range vm.Config {
			vm.Config[key] = driveVolume.ReplaceAllString(diskVolume.ReplaceAllString(value, "$1:$3$2$4"), "$1:cloudinit")
		}
	}
	lab := harness.StartProxmox(t, withSnippetOnNode, func(c *pvelab.Cluster) { c.VMs = append(c.VMs, vms...) })
	w := lab.Workspace(cli)
	file := fmt.Sprintf(fileInState, oldSnippet)
	w.Write("terraform.tfstate", strings.Replace(readRecorded(t, "state.json"), `"resources":[`, `"resources":[`+file, 1))
	config := harness.Resource(readRecorded(t, "main.tf")).
		Replacing(`"local:snippets/web.yaml"`, "proxmox_virtual_environment_file.web.document")
	return lab, w, config
}

func TestStateThatBpgReallyWrote(t *testing.T) {
	record(t)
	t.Parallel()
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		lab, w, config := restore(t, cli)
		w.Resources(config, harness.Snippet("web", fmt.Sprintf("%q", oldSnippet)))
		lab.WritesNothing(func() {
			if warnings := w.PlanIsEmpty().Warnings(); len(warnings) > 0 {
				t.Errorf("the first plan warns: %q", warnings)
			}
		})
		if cli == harness.Terraform {
			return
		}

		// The first edits do what they would have done before the switch, and no more.
		image := lab.Only("image")
		edited := config.Replacing("  network_device {}\n", "").Replacing("hunter2", "hunter3").
			Replacing("vm_id     = 103\n", "vm_id = 103\ncloud_init { on_change = \"rerun\" }\n")
		w.Resources(edited, harness.Snippet("web", `"#cloud-config\nhostname: new\n"`)).Apply().Says("3 changed")
		if now := lab.Only("image"); now.PID != image.PID || now.Config["net1"] != "" {
			t.Errorf("the VM was restarted, or kept its NIC: %v", now.Config)
		}
		if config := lab.Only("snippet").Config; config["cicustom"]+config["ide2"] != "" {
			t.Errorf("the VM still has the snippet on the node: %v", config)
		}
		expect(t, "the host name", lab.GuestFile("snippet", "/etc/hostname"), "new")
		expect(t, "the clone", w.Resource("proxmox_virtual_environment_vm.clone"), "password:hunter3", "first_boot_status:done")
	})
}

// bpg's provider stores true for a template that declares false.
func TestWhetherATemplateIsStartedIsNoChange(t *testing.T) {
	t.Parallel()
	w := harness.StartProxmox(t).Workspace(harness.Tofu)
	template := harness.BpgVM.With("template = true")
	w.Resources(template.With("started = true")).Apply()
	w.Resources(template.With("started = false")).PlanIsEmpty()
}
