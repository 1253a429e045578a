package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/testenv"
)

// generation is a VM that some release of Telmate made, with its configuration and its state.
type generation struct {
	name  string
	vm    map[string]string
	hcl   string
	state string
}

const oldMAC = "02:00:00:00:00:01"

// commonState is what every generation stored.
const commonState = `"target_node": "n1", "clone": "tpl", "full_clone": true,
	"force_create": false, "memory": 2048, "balloon": 0, "agent": 1, "bios": "seabios",
	"scsihw": "virtio-scsi-single", "hotplug": "network,disk,usb", "ciuser": "ops",
	"ipconfig0": "ip=192.0.2.10/24,gw=192.0.2.1", "ssh_host": "192.0.2.10", "ssh_port": "22"`

func generations() []generation {
	const (
		oldNIC = `"network": [{"id": 0, "model": "virtio", "bridge": "vmbr0", "macaddr": "` + oldMAC +
			`", "tag": -1, "firewall": false, "link_down": false, "queues": -1, "rate": -1}]`
		oldCPU = `"cpu": "host", "cores": 2, "sockets": 1, "vcpus": 0, "numa": false`
		flat   = `"disk": [{"slot": "scsi0", "type": "disk", "storage": "rbd", "size": "10G", "format": "raw",
		"backup": true, "replicate": false, "discard": false, "id": 0, "linked_disk_id": -1},
			{"slot": "ide2", "type": "cloudinit", "storage": "rbd", "size": "", "backup": true, "id": 0, "passthrough": false}]`
	)
	return []generation{
		{
			"early-2020", map[string]string{"onboot": "1", "scsi0": "rbd:10,backup=0,iothread=1", "boot": "cdn", "bootdisk": "scsi0"},
			`cpu_type = "host" ; cores = "2" ; network { id = 0 ; model = "virtio" ; bridge = "vmbr0" } ; ` +
				`disk { id = 0 ; type = "scsi" ; storage = "rbd" ; storage_type = "rbd" ; size = 10 ; iothread = true }`,
			oldCPU + "," + oldNIC + `, "onboot": true, "boot": "cdn", "qemu_os": "l26", "vlan": -1, "preprovision": true, "desc": "",
			"disk": [{"id": 0, "type": "scsi", "storage": "rbd", "storage_type": "rbd", "size": "10",
			"iothread": true, "backup": false, "replicate": false, "cache": "none", "format": "raw", "mbps": 0}]`,
		},
		{
			"v2-9", map[string]string{
				"cipassword": "secret", "nameserver": "192.0.2.53", "scsi0": "rbd:10,ssd=1,discard=on", "balloon": "",
			},
			`cpu_type = "host" ; cores = 2 ; balloon = 0 ; cipassword = "secret" ; os_type = "cloud-init" ; ` +
				`cloudinit_cdrom_storage = "rbd" ; network { model = "virtio" ; bridge = "vmbr0" } ; ` +
				`disk { type = "scsi" ; storage = "rbd" ; size = "10G" ; ssd = 1 ; discard = "on" ; replicate = 0 }`,
			oldCPU + "," + oldNIC + `, "onboot": false, "oncreate": true, "preprovision": true, "cipassword": "**********",
			"nameserver": "192.0.2.53", "os_type": "cloud-init", "vlan": -1, "bridge": "", "nic": "", "mac": "",
			"disk_gb": 0, "storage": "", "desc": "", "tags": "", "pool": "", "hastate": "", "iso": "",
			"cloudinit_cdrom_storage": "rbd", "guest_agent_ready_timeout": 100, "unused_disk": [], "timeouts": null,
			"disk": [{"slot": 0, "type": "scsi", "storage": "rbd", "storage_type": "rbd", "size": "10G",
			"ssd": 1, "iothread": 0, "backup": true, "replicate": 0, "discard": "on", "cache": "none",
				"format": "raw", "file": "vm-VMID-disk-0", "volume": "rbd:vm-VMID-disk-0", "media": "", "aio": "", "iops": 0}]`,
		},
		{
			"rc1", map[string]string{"scsi0": "rbd:10,replicate=0", "ide2": "", "ide3": "rbd:cloudinit"},
			`cores = 2 ; cloudinit_cdrom_storage = "rbd" ; network { model = "virtio" ; bridge = "vmbr0" } ; ` +
				`disks { scsi { scsi0 { disk { storage = "rbd" ; size = 10 } } } }`,
			oldCPU + "," + oldNIC + `, "vm_state": "running", "cloudinit_cdrom_storage": "rbd",
			"target_nodes": null, "disk": [], "smbios": [{"uuid": "UUID", "serial": ""}],
			"disks": [{"ide": [], "scsi": [{"scsi0": [{"cdrom": [], "disk": [{"storage": "rbd", "size": 10,
			"format": "raw", "backup": true, "replicate": false, "id": 0}]}], "scsi1": []}]}]`,
		},
		{ // The configuration relies on the template, and Telmate filled in the blocks.
			"v2-7", map[string]string{"scsi0": "rbd:10"}, `cores = 2`,
			oldCPU + "," + oldNIC + `, "preprovision": true, "nameserver": "", "guest_agent_ready_timeout": 600,
			"disk": [{"slot": 0, "type": "scsi", "storage": "rbd", "size": "10G", "backup": 0,
			"replicate": 0, "file": "vm-VMID-disk-0", "volume": "rbd:vm-VMID-disk-0"}]`,
		},
		{
			"rc6", map[string]string{"scsi0": "rbd:10,replicate=0", "ciupgrade": "0"},
			`cpu { cores = 2 } ; network { id = 0 ; model = "virtio" ; bridge = "vmbr0" } ; ` +
				`disk { slot = "scsi0" ; type = "disk" ; storage = "rbd" ; size = "10G" } ; ` +
				`disk { slot = "ide2" ; type = "cloudinit" ; storage = "rbd" }`,
			oldNIC + "," + flat + `, "cpu": "", "cpu_type": "host", "cores": 2, "sockets": 1,
			"vm_state": "running", "ciupgrade": false, "smbios": [{"uuid": "UUID"}]`,
		},
	}
}

func (g generation) uuid(vmid int) string { return fmt.Sprintf("7b2c793f-58ab-4990-b641-%012d", vmid) }

func (g generation) labVM(vmid int) pvelab.VM {
	config := map[string]string{
		"memory": "2048", "balloon": "0", "agent": "1", "scsihw": "virtio-scsi-single",
		"cpu": "host", "cores": "2", "ostype": "l26", "boot": "order=scsi0", "serial0": "socket",
		"ide2": "rbd:cloudinit", "net0": "virtio=" + oldMAC + ",bridge=vmbr0", "ciuser": "ops",
		"ipconfig0": "ip=192.0.2.10/24,gw=192.0.2.1", "smbios1": "uuid=" + g.uuid(vmid),
	}
	for key, value := range g.vm {
		config[key] = value
		if value == "" {
			delete(config, key)
		}
	}
	return pvelab.VM{ID: vmid, Name: g.name, Config: config, Running: true}
}

// telmateState is a state file that holds the attributes of resources, by address.
func telmateState(instances map[string]string) string {
	// The private state of Telmate's library: base64 of its timeouts.
	const private = "eyJlMmJmYjczMC1lY2FhLTExZTYtOGY4OC0zNDM2M2JjN2M0YzAiOnsiY3JlYXRlIjoxMjAwMDAwMDAwMDAwfX0="
	var resources []string
	for address, attributes := range instances {
		kind, name, _ := strings.Cut(address, ".")
		resources = append(resources,
			fmt.Sprintf(`{"mode": "managed", "type": %q, "name": %q, "provider": "provider[\"registry.example/telmate/proxmox\"]",
			"instances": [{"schema_version": 0, "private": %q, "attributes": %s}]}`, kind, name, private, attributes))
	}
	return `{"version": 4, "terraform_version": "1.5.7", "serial": 1, "lineage": "telmate", "outputs": {}, "resources": [` +
		strings.Join(resources, ",") + `]}`
}

func replaceProvider(w *harness.Workspace) {
	w.Run("state", "replace-provider", "-auto-approve", "registry.example/telmate/proxmox", "localhost/firstboot/proxmox").Succeeds()
}

// switchOver replaces the provider in state, and asserts that the first apply neither writes nor replaces.
func switchOver(t *testing.T, lab *harness.Proxmox, w *harness.Workspace, instances map[string]string) {
	t.Helper()
	w.Write("terraform.tfstate", telmateState(instances))
	replaceProvider(w)
	lab.WritesNothing(func() {
		plan := w.Plan()
		plan.Says("writes nothing")
		// An unknown output would replace whatever depends on it.
		for address, change := range plan.Changes() {
			for _, output := range []string{"id", "vmid", "uuid", "default_ipv4_address", "ssh_host"} {
				if change.AfterUnknown.Get(output) != nil {
					t.Errorf("%s of %s is unknown in the plan", output, address)
				}
			}
		}
		plan.Apply().Says(fmt.Sprintf("0 added, %d changed, 0 destroyed", len(instances)))
	})
}

func TestStateOfEveryGenerationSwitchesWithoutAWrite(t *testing.T) {
	t.Parallel()
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		var resources []harness.Resource
		instances := map[string]string{}
		lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
			for i, g := range generations() {
				vmid := 100 + i
				c.VMs = append(c.VMs, g.labVM(vmid))
				resources = append(resources, harness.BaseVM.Without("cpu", "disk", "network", "sshkeys").Named(g.name).With(g.hcl))
				state := strings.NewReplacer("VMID", fmt.Sprint(vmid), "UUID", g.uuid(vmid)).Replace(g.state)
				instances["proxmox_vm_qemu."+g.name] = fmt.Sprintf(`{"id": "n1/qemu/%d", "name": %q, %s, %s}`,
					vmid, g.name, commonState, state)
			}
		})
		w := lab.Workspace(cli).Resources(resources...)
		switchOver(t, lab, w, instances)

		t.Log("A later edit imposes none of the defaults that have moved, and a later removal works.")
		for i := range resources {
			resources[i] = resources[i].With(`tags = "new"`)
		}
		lab.ClearLog()
		w.Resources(resources...).Apply()
		if writes := lab.Writes(); len(writes) != len(resources) {
			t.Errorf("writes: %v", writes)
		}
		assertConfig(t, lab.Only("early-2020"), map[string]string{
			"tags": "new", "onboot": "1", "scsi0": "backup=0", "description": "", "ciupgrade": "",
		})
		assertConfig(t, lab.Only("v2-9"), map[string]string{"nameserver": "192.0.2.53", "scsi0": "!replicate=0", "balloon": ""})
		resources[0] = resources[0].Without("network", "ipconfig0").With(`onboot = false`)
		w.Resources(resources...).Apply()
		assertConfig(t, lab.Only("early-2020"), map[string]string{"net0": "", "onboot": "!1"})
	})
}

func TestStateThatTelmateReallyWrote(t *testing.T) {
	t.Parallel()
	var sample struct{ Attributes json.RawMessage }
	data, err := os.ReadFile(testenv.Shared(t, "peers/schemas/telmate-3.0.2-rc09.state-sample.json"))
	if err == nil {
		err = json.Unmarshal(data, &sample)
	}
	if err != nil {
		t.Fatal(err)
	}
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
		c.Nodes = append(c.Nodes, pvelab.Node{Name: "pve"})
		c.Storages = append(c.Storages, pvelab.Storage{Name: "local-lvm", Type: "lvmthin", Content: []string{"images"}})
		c.VMs = []pvelab.VM{{ID: 100, Name: "vm0", Node: "pve", Running: true, Config: map[string]string{
			"description": "Managed by Terraform.", "balloon": "0", "cpu": "host",
			"ostype": "l26", "boot": "order=scsi0", "ciuser": "demo", "ciupgrade": "0",
			"ipconfig0": "ip=192.0.2.10/24,gw=192.0.2.1", "scsi0": "local-lvm:8,replicate=0", "ide2": "local-lvm:cloudinit",
			"net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0", "smbios1": "uuid=7b2c793f-58ab-4990-b641-6afd77fb68c1",
		}}}
	})
	vm := harness.BaseVM.Without("agent", "memory", "scsihw", "sshkeys", "cpu", "disk").
		Named("vm0").With(`target_node = "pve" ; clone = "tmpl" ; ciuser = "demo"`,
		`disks { ide { ide2 { cloudinit { storage = "local-lvm" } } } ; scsi { scsi0 { disk { storage = "local-lvm" ; size = 8 } } } }`)
	w := lab.Workspace(harness.Tofu).Resources(vm)
	switchOver(t, lab, w, map[string]string{"proxmox_vm_qemu.vm0": string(sample.Attributes)})

	t.Log("The UUID in that state tells the VM from a stranger with its id.")
	lab.ByHand("vm0", http.MethodPost, "/status/stop")
	lab.ByHand("vm0", http.MethodPut, "/config", "smbios1", "uuid=00000000-0000-4000-8000-000000000001")
	w.Write("terraform.tfstate", strings.ReplaceAll(telmateState(map[string]string{"proxmox_vm_qemu.vm0": string(sample.Attributes)}),
		"registry.example/telmate", "localhost/firstboot"))
	lab.WritesNothing(func() {
		w.PlanFails("FIRSTBOOT_ACCEPT_CLUSTER=lab:lab")
		w.Env = append(w.Env, "FIRSTBOOT_ACCEPT_CLUSTER=lab:lab")
		w.Destroy().Says("0 destroyed")
	})
}

func TestImport(t *testing.T) {
	t.Parallel()
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		g := generations()[4]
		lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
			vm := g.labVM(100)
			vm.Config["cipassword"], vm.Config["tags"], vm.Config["scsi1"] = "secret", "by-hand", "rbd:1"
			c.VMs = []pvelab.VM{vm}
		})
		// The configuration leaves out memory, the tag and a disk, and says things that cannot be read back.
		vm := harness.BaseVM.Without("sshkeys", "memory").Named(g.name).
			With(`full_clone = false ; cipassword = "secret" ; force_recreate_on_change_of = "1"`)
		w := lab.Workspace(cli).Resources(vm)
		address := "proxmox_vm_qemu." + g.name
		w.Run("import", address, "n1/lxc/100").Fails("NODE/qemu/VMID")
		w.Run("import", address, "404").Fails("404")
		w.Run("import", address, "n2/qemu/100").Succeeds()
		lab.WritesNothing(func() { w.Apply().Says("writes nothing", "0 added, 1 changed, 0 destroyed") })

		t.Log("The configuration that the CLI generates describes the VM as it is.")
		generated := lab.Workspace(cli).Config("provider \"proxmox\" {}\nimport {\n  to = proxmox_vm_qemu.found\n  id = \"100\"\n}")
		generated.Plan("-generate-config-out=found.tf")
		lab.WritesNothing(func() { generated.Apply().Says("1 imported") })
	})
}

func TestStateOfTheSmallResourcesSwitchesWithoutAWrite(t *testing.T) {
	t.Parallel()
	const seed, uuid = "local:iso/tf-ci-web1.iso", "7b2c793f-58ab-4990-b641-000000000100"
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
		vm := generation{name: "web1", vm: map[string]string{"scsi0": "rbd:10", "ide2": seed + ",media=cdrom"}}.labVM(100)
		vm.Pool, c.Pools = "team", []string{"team"}
		c.VMs = []pvelab.VM{vm}
		c.Files = append(c.Files, pvelab.File{Volume: seed, Content: "ISO"}, pvelab.File{Volume: installer, Content: "ISO"})
	})
	// The user-data lacks its header, and is not judged until it changes.
	disk := harness.Resource("resource \"proxmox_cloud_init_disk\" \"s\" {\n}").
		With(`name = "web1" ; pve_node = "n1" ; storage = "local" ; user_data = "hostname: a"`)
	others := []harness.Resource{
		`resource "proxmox_pool" "team" { poolid = "team" }`,
		harness.Resource("resource \"proxmox_storage_iso\" \"i\" {\n}").
			With(`pve_node = "n1" ; storage = "local" ; filename = "installer.iso" ; url = "http://127.0.0.1:1/a.iso"`),
		harness.BaseVM.Without("disk", "sshkeys").
			With(`pool = proxmox_pool.team.poolid ; disk { slot = "ide2" ; type = "cdrom" ; iso = proxmox_cloud_init_disk.s.id }`),
	}
	w := lab.Workspace(harness.Tofu).Resources(append(others, disk)...)
	w.Write("terraform.tfstate", telmateState(map[string]string{
		"proxmox_pool.team": `{"id": "pools/team", "poolid": "team", "comment": "", "timeouts": null}`,
		"proxmox_storage_iso.i": `{"id": "` + installer + `", "pve_node": "n1",
			"storage": "local", "filename": "installer.iso", "url": "http://127.0.0.1:1/a.iso",
			"checksum": null, "checksum_algorithm": null, "timeouts": null}`,
		"proxmox_cloud_init_disk.s": `{"id": "` + seed + `", "name": "web1",
			"pve_node": "n1", "storage": "local", "user_data": "hostname: a",
			"meta_data": null, "network_config": null, "vendor_data": null, "sha256": "00", "size": "374.0 KiB"}`,
		harness.BaseAddress: `{"id": "n1/qemu/100", "name": "web1", "pool": "team", "cpu": [{"cores": 2, "type": "host"}],
			"smbios": [{"uuid": "` + uuid + `"}],
			"network": [{"id": 0, "model": "virtio", "bridge": "vmbr0"}],
			"disk": [{"slot": "ide2", "type": "cdrom", "iso": "` + seed + `"}], ` + commonState + `}`,
	}))
	replaceProvider(w)
	lab.WritesNothing(func() { w.Apply().Says("0 added, 1 changed, 0 destroyed") })

	w.Resources(append(others, disk.With(`user_data = "#cloud-config\nhostname: b\n"`))...).Apply().Says("0 added, 2 changed, 0 destroyed")
	assertConfig(t, lab.Only("web1"), map[string]string{"ide2": w.Resource("proxmox_cloud_init_disk.s").Text("id"), "scsi0": "size=10G"})
	if content, err := lab.ReadVolume("n1", seed); string(content) != "ISO" {
		t.Errorf("the file that another state may share holds %q (%v)", content, err)
	}
	w.Destroy()
	if _, err := lab.ReadVolume("n1", seed); err == nil {
		t.Error("the former file outlived the last VM that had it")
	}
}
