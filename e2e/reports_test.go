package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/migrate"
	"firstboot/internal/testenv"
)

// These tests run the configurations that users of Telmate's provider posted with
// their troubles, each in the syntax of its day, on a cluster shaped like theirs.

var postedResource = regexp.MustCompile(`(?ms)^resource "proxmox_.*?^}\n`)

// posted returns the resources of a public report, in order.
func posted(t *testing.T, file string) []string {
	t.Helper()
	report, err := os.ReadFile(testenv.Shared(t, "threads/"+file))
	if err != nil {
		t.Fatal(err)
	}
	return postedResource.FindAllString(string(report), -1)
}

// migrated writes a configuration for Telmate's provider, and runs `firstboot migrate --write` on it.
func migrated(t *testing.T, w *harness.Workspace, config string) *harness.Workspace {
	t.Helper()
	w.Config("terraform {\n  required_providers {\n" +
		"    proxmox = {\n      source  = \"telmate/proxmox\"\n      version = \">= 2.9\"\n    }\n  }\n}\n" + config)
	plan, err := migrate.Prepare(w.Dir)
	if err == nil {
		err = plan.Write()
	}
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestSeedDiskOnCeph(t *testing.T) {
	t.Parallel()
	// The report leaves out its variable, and takes a password's hash from Vault.
	const vms = `variable "vms" {
		default = { node1 = {
			name = "node1", template = "tpl", cores = 2, sockets = 1, memory = 2048, disk_space = 20
			ip_address = "192.0.2.21", netmask = "255.255.255.0", gateway = "192.0.2.1"
		} }
	}
	`
	config := vms + strings.Join(posted(t, "000_46820d7bf671cb74.txt"), "")
	config = strings.Replace(config, `data.vault_kv_secret_v2.ci_userpass.data["password_hash"]`, `sensitive("$6$salt$hash")`, 1)
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
		c.Version, c.Storages[0].Name = "8.4", "ceph-storage"
		c.Nodes = []pvelab.Node{{Name: "SRV01", Bridges: []string{"vmbr0", "vmbr3020"}}, {Name: "SRV02", Bridges: []string{"vmbr3020"}}}
		c.Templates[0].Config["scsi0"], c.Templates[0].Config["ide2"] = "ceph-storage:10", "ceph-storage:cloudinit"
	})
	if _, err := lab.Do("POST", "/cluster/ha/groups", "group", "CLU03", "nodes", "SRV01,SRV02"); err != nil {
		t.Fatal(err)
	}
	w := lab.Workspace(harness.Tofu)
	lab.WritesNothing(func() { migrated(t, w, config).PlanFails("#cloud-config") })

	t.Log("Its ntp section installs a package, and the lab's guests have no mirror.")
	config = strings.Replace(config, "<<-EOT", "<<-EOT\n  #cloud-config", 1)
	migrated(t, w, config).ApplyFails("ntp").Says("instance-id")
	migrated(t, w, strings.Replace(config, "enabled: true", "enabled: false", 1)).Apply()

	state := w.Resource(`proxmox_vm_qemu.ci_test["node1"]`)
	status, vm := state.Text("first_boot_status"), lab.Only("node1")
	if status != "done" && status != "degraded" || !vm.Running || vm.HAState != "started" {
		t.Errorf("the status is %s (%s), and the VM is %+v", status, state.Text("first_boot_detail"), vm)
	}
	if users := lab.GuestFile("node1", "/etc/passwd"); !strings.Contains(users, "automation:") {
		t.Errorf("the guest's users are:\n%s", users)
	}
}

// withLocalLVM shapes the cluster as one node with the storages of a fresh installation.
func withLocalLVM(node string) func(*pvelab.Cluster) {
	return func(c *pvelab.Cluster) {
		c.Nodes, c.Templates = []pvelab.Node{{Name: node, Bridges: []string{"vmbr0", "vmbr1"}}}, nil
		c.Storages = []pvelab.Storage{
			{Name: "local", Type: "dir", Content: []string{"iso", "snippets", "import"}},
			{Name: "local-lvm", Type: "lvmthin", Content: []string{"images"}},
		}
	}
}

func TestTemplatesDriveMovesToTheDeclaredSlot(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, withLocalLVM("pve8"), func(c *pvelab.Cluster) {
		c.Files = []pvelab.File{{Volume: "local:snippets/ci-custom.yml", Content: "runcmd:\n  - apt update\n"}}
		c.Templates = []pvelab.VM{
			{ID: 9000, Name: "cloudinit-template", Config: map[string]string{"ide0": "local-lvm:4", "ide1": "local-lvm:cloudinit"}},
		}
	})
	migrated(t, lab.Workspace(harness.Tofu), posted(t, "001_87903d94d677d363.txt")[0]).
		ApplyFails("os_type", "do nothing", "ci-custom.yml", "Make `#cloud-config` the first line") // the snippet is as posted
	vm := lab.Only("test1")
	assertConfig(t, vm, map[string]string{"ide0": "size=8G", "ide1": "", "ide3": "local-lvm:*cloudinit"})
	if !vm.Running {
		t.Error("the VM is off")
	}
}

func TestCloudInitWithoutAClone(t *testing.T) {
	t.Parallel()
	const installer = "local:iso/terraform-ubuntu-14.04.5-server-amd64.iso"
	config := posted(t, "002_ce56a3e564e712fc.txt")[0]
	lab := harness.StartProxmox(t, withLocalLVM("dev2"), func(c *pvelab.Cluster) {
		c.Pools, c.Files = []string{"DEV-TOOLS"}, []pvelab.File{{Volume: installer, Content: "ISO"}}
	})
	w := lab.Workspace(harness.Tofu)
	lab.WritesNothing(func() { migrated(t, w, config).PlanFails(installer) })

	var atFirstBoot map[string]string
	lab.OnWrite(func(r pvelab.Request, moment pvelab.Moment) {
		if strings.HasSuffix(r.Path, "/status/start") && moment == pvelab.Before {
			atFirstBoot = lab.Named("terraform-test-vm")[0].Config
		}
	})
	migrated(t, w, strings.Replace(config, "local:", "local:iso/", 1)).Apply()
	vm := lab.Only("terraform-test-vm")
	assertConfig(t, vm, map[string]string{
		"scsi0": "local-lvm:*,size=16G", "ide2": installer, "net0": "rtl8139=*,bridge=vmbr1", "cpu": "host",
	})
	hadDrive := false
	for _, value := range atFirstBoot {
		hadDrive = hadDrive || strings.Contains(value, "cloudinit")
	}
	if !hadDrive || !vm.Running || vm.Pool != "DEV-TOOLS" {
		t.Errorf("the VM is %+v, and first started with %v", vm, atFirstBoot)
	}
}

func TestCloneInTheSyntaxOf2020(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, withLocalLVM("pmx23"), func(c *pvelab.Cluster) {
		c.Files = nil
		c.Templates = []pvelab.VM{
			{ID: 9003, Name: "ubuntu-1804-cloudinit",
				Config: map[string]string{"scsi0": "local-lvm:3", "ide2": "local-lvm:cloudinit", "serial0": "socket", "agent": "1"}},
		}
	})
	config := "variable \"ssh_key\" { default = \"" + strings.TrimSpace(lab.Key) + "\" }\n" + posted(t, "002_ce56a3e564e712fc.txt")[1]
	w := migrated(t, lab.Workspace(harness.Tofu), config)
	w.Apply()
	assertConfig(t, lab.Only("kubernetes-master-0"), map[string]string{"scsi0": "size=3G", "ide2": "local-lvm:*cloudinit", "cpu": "host"})
	state := w.Resource("proxmox_vm_qemu.terraform_test[0]")
	if state.Text("first_boot_status") != "done" || state.Text("ssh_host") != "192.168.11.211" {
		t.Errorf("the state is %v", state.Attributes)
	}
}
