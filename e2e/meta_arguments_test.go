package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"firstboot/e2e/harness"
)

func TestIgnoreChanges(t *testing.T) {
	t.Parallel()
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		lab := harness.StartProxmox(t)
		// Some of these name arguments, and spellings, that the configuration never uses.
		some := harness.BaseVM.Named("some").
			With(`lifecycle { ignore_changes = [network, desc, cores, memory, disks, usbs, hagroup, target_node, clone_wait] }`)
		indexed := harness.BaseVM.Named("indexed").With(`lifecycle { ignore_changes = [network[0].tag, disk[0].size, cpu] }`)
		all := harness.BaseVM.Named("all").With(`lifecycle { ignore_changes = all }`)
		w := lab.Workspace(cli).Resources(some, indexed, all)
		w.Apply()
		for _, name := range []string{"some", "indexed", "all"} {
			lab.ByHand(name, http.MethodPost, "/status/stop")
			lab.ByHand(name, http.MethodPut, "/config", "net0", lab.Only(name).Config["net0"]+",tag=9")
			lab.ByHand(name, http.MethodPost, "/status/start")
		}
		lab.ByHand("some", http.MethodPut, "/config", "description", "By hand")
		lab.ByHand("indexed", http.MethodPut, "/resize", "disk", "scsi0", "size", "20G")
		if err := lab.MoveVM(lab.Only("some").ID, lab.OtherNode); err != nil {
			t.Fatal(err)
		}
		some, indexed = some.With(`memory = 4096`), indexed.Replacing("cores = 2", "cores = 8")
		all = all.With(`memory = 4096 ; ciuser = "dev"`)
		w.Resources(some, indexed, all).PlanIsEmpty()

		t.Log("What is ignored survives an update of something else.")
		w.Resources(some.With(`tags = "a"`), indexed.With(`tags = "a"`), all).Apply().Says("2 changed")
		assertConfig(t, lab.Only("some"), map[string]string{"tags": "a", "net0": "tag=9", "description": "By hand*", "memory": "2048"})
		assertConfig(t, lab.Only("indexed"), map[string]string{"tags": "a", "net0": "tag=9", "scsi0": "size=20G", "cores": "2"})
		if vm := lab.Only("some"); vm.Node != lab.OtherNode || len(vm.Pending) > 0 {
			t.Errorf("the VM is %+v", vm)
		}
	})
}

func TestCountForEachAndCreateBeforeDestroy(t *testing.T) {
	t.Parallel()
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		lab := harness.StartProxmox(t)
		counted := harness.BaseVM.Named("counted").With(`count = 2 ; name = "web${count.index}" ; ipconfig0 = "ip=dhcp"`,
			`provisioner "local-exec" { command = "echo ${self.ssh_host}:${self.ssh_port} ${self.network[0].macaddr} > ${self.name}.txt" }`)
		seed := harness.Resource(`resource "proxmox_cloud_init_disk" "s" {
			name      = "db"
			pve_node  = local.node
			storage   = local.file_storage
			user_data = "#cloud-config\nwrite_files: [{path: /srv/v, content: one}]\n"
		}`)
		each := harness.BaseVM.Named("each").Without("disk", "ciuser", "sshkeys", "ipconfig0").With(
			`for_each = toset(["db"]) ; name = each.key ; `+
				`force_recreate_on_change_of = proxmox_cloud_init_disk.s.id ; lifecycle { create_before_destroy = true }`,
			`dynamic "disk" { for_each = [10, 1] ; content { slot = "scsi${disk.key}" ; storage = local.storage ; size = disk.value } }`,
			`disk { slot = "ide2" ; type = "cdrom" ; iso = proxmox_cloud_init_disk.s.id }`)
		w := lab.Workspace(cli).Resources(counted, seed, each)
		w.Apply()
		state := w.Resource("proxmox_vm_qemu.counted[1]")
		seen, err := os.ReadFile(filepath.Join(w.Dir, "web1.txt"))
		want := state.Text("default_ipv4_address") + ":22 " + state.Text("network.0.macaddr") + "\n"
		if err != nil || string(seen) != want || strings.HasPrefix(want, ":") {
			t.Errorf("the provisioner saw %q (%v), want %q", seen, err, want)
		}

		old := lab.Only("db")
		w.Resources(counted.With(`count = 1`), seed.Replacing("one", "two"), each).Apply().Says("1 added, 1 changed, 2 destroyed")
		if vm := lab.Only("db"); vm.ID == old.ID || lab.GuestFile("db", "/srv/v") != "two" || len(lab.Named("web1")) > 0 {
			t.Errorf("the VMs are %+v", lab.VMs())
		}
	})
}

// Terraform plans again once the unknowns are known, and fails if a value that it was promised has changed.
func TestValuesUnknownAtPlan(t *testing.T) {
	t.Parallel()
	const late = `resource "terraform_data" "late" {
		input = {
			node = local.node, template = local.template, storage = local.storage, slot = "scsi0",
			one = 1, yes = true, ha = "started", vmid = 500, nothing = null, user = "ops", text = "Managed by Terraform.",
			size = "10G", data = "#cloud-config\n{}\n", list = [2], round = ROUND
		}
	}
	locals { late = terraform_data.late.output }`
	values := harness.BaseVM.Named("values").Without("disk", "cpu").With(
		`target_node = local.late.node ; memory = local.late.one * 1024 ; ciuser = local.late.user ; `+
			`desc = local.late.text ; onboot = local.late.yes ; hastate = local.late.ha`,
		`cores = local.late.one ; automatic_reboot = local.late.yes ; disk { slot = "scsi0" ; `+
			`storage = local.late.storage ; size = local.late.size } ; cloud_init { user_data = local.late.data }`)
	shapes := harness.BaseVM.Named("shapes").Without("disk", "cpu", "network", "target_node").With(
		`target_nodes = [local.late.node] ; disk { slot = local.late.slot ; storage = local.storage ; size = "10G" } ; `+
			`serial { id = local.late.one }`,
		`dynamic "cpu" { for_each = local.late.list ; content { cores = cpu.value } }`,
		`dynamic "network" { for_each = local.late.list ; content { model = "virtio" ; bridge = local.bridge } }`)
	origin := harness.BaseVM.Named("origin").With(`clone = local.late.template ; vmid = local.late.vmid ; ` +
		`desc = local.late.nothing ; power_state = local.late.nothing ; sockets = local.late.nothing`)
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		lab := harness.StartProxmox(t)
		w := lab.Workspace(cli)
		w.Resources(harness.Resource(late).Replacing("ROUND", "1"), values, shapes, origin).Apply()
		assertConfig(t, lab.Only("values"), map[string]string{"memory": "1024", "onboot": "1"})
		assertConfig(t, lab.Only("shapes"), map[string]string{"cores": "2", "net0": "bridge=vmbr0", "serial1": "socket"})

		t.Log("They become unknown again, and turn out the same.")
		origin := origin.With(`clone = local.template ; vmid = 500`)
		lab.WritesNothing(func() { w.Resources(harness.Resource(late).Replacing("ROUND", "2"), values, shapes, origin).Apply() })
	})
}

func TestProviderConfigurationUnknownAtPlan(t *testing.T) {
	t.Parallel()
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		lab := harness.StartProxmox(t)
		provider := harness.Resource(`resource "terraform_data" "url" { input = "` + lab.URL() + `" }
			provider "proxmox" { pm_api_url = terraform_data.url.output }`)
		w := lab.Workspace(cli).Resources(provider, harness.BaseVM)
		w.Env = append(w.Env, "PM_API_URL=")
		w.Apply()
		w.Resources(provider.Replacing("/api2/json", ""), harness.BaseVM.With(`tags = "a"`)).Apply()
		assertConfig(t, lab.Only("web1"), map[string]string{"tags": "a"})
	})
}
