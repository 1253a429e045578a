// Package bpg tests the VM of bpg's dialect through the real tools.
package bpg

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"firstboot/e2e/harness"
)

// expect asserts that a value, as text, has each of the parts.
func expect(t *testing.T, what string, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("%s lacks %q: %v", what, part, got)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const outputs harness.Resource = `
output "address" { value = proxmox_virtual_environment_vm.p.ipv4_addresses[1][0] }
output "mac" { value = proxmox_virtual_environment_vm.p.network_device[0].mac_address }
`

func TestACloneInheritsWhatItLeavesOut(t *testing.T) {
	t.Parallel()
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		lab := harness.StartProxmox(t)
		lab.ByHand(lab.Template, "PUT", "/config", "memory", "3072", "rng0", "/dev/urandom", "tags", "base")
		w := lab.Workspace(cli)
		bare := harness.BpgVM.Without("cpu", "memory", "disk", "network_device", "agent")
		w.Resources(bare, outputs).Apply()
		made := lab.Only("web1")
		expect(t, "the VM", made.Config, "memory:3072", "rng0:", "tags:base", "onboot:1", w.Outputs().Text("mac"))
		expect(t, "the state", w.Resource(harness.BpgAddress).Attributes,
			"first_boot_status:done", "network_interface_names:[lo eth0]", "ipv4_addresses:[[127.0.0.1] [192.0.2.10]]", "id:100")

		w.Resources(bare.With(`tags = ["web", "Prod"]`, "agent { enabled = true ; timeout = \"5m\" }", `network_device { vlan_id = 7 }`),
			outputs)
		w.Apply()
		edited := lab.Only("web1")
		expect(t, "the VM", edited.Config, "tag=7", "web", w.Outputs().Text("mac"))
		if edited.PID != made.PID {
			t.Error("the VM was restarted")
		}
		w.Destroy()
	})
}

// everyArgument has all that a token may set.
const everyArgument harness.Resource = `resource "proxmox_virtual_environment_vm" "p" {
  name            = "web1"
  node_name       = local.node
  vm_id           = 321
  description     = "Two\nlines\n"
  tags            = ["b", "a"]
  bios            = "ovmf"
  machine         = "q35"
  hotplug         = "disk,network"
  keyboard_layout = "de"
  tablet_device   = false
  on_boot         = false
  reboot          = true
  stop_on_destroy = true
  scsi_hardware   = "virtio-scsi-single"
  agent {
    enabled = true
    trim    = true
    wait_for_ip { ipv4 = true }
  }
  audio_device {}
  cdrom { file_id = "none" }
  cpu {
    type  = "x86-64-v2-AES"
    cores = 2
    flags = ["+pcid", "+aes"]
    limit = 1.5
    units = 200
    numa  = true
  }
  memory {
    dedicated = 2048
    floating  = 1024
  }
  numa {
    device = "numa0"
    cpus   = "0-1"
    memory = 2048
  }
  operating_system { type = "l26" }
  efi_disk {
    datastore_id = local.storage
    type         = "4m"
  }
  tpm_state { datastore_id = local.storage }
  disk {
    interface    = "virtio1"
    datastore_id = local.other_storage
    speed { read = 50 }
  }
  disk {
    interface    = "scsi0"
    datastore_id = local.storage
    import_from  = "local:import/debian-13.qcow2"
    size         = 12
    discard      = "on"
    ssd          = true
    iothread     = true
  }
  network_device {
    bridge  = local.bridge
    vlan_id = 5
    mtu     = 1400
  }
  network_device {
    mac_address  = "02:00:00:ab:cd:ef"
    disconnected = true
  }
  rng { source = "/dev/urandom" }
  serial_device {}
  smbios { serial = "a serial" }
  startup { order = 3 }
  usb { host = "spice" }
  vga { type = "serial0" }
  watchdog {
    enabled = true
    action  = "reset"
  }
  initialization {
    datastore_id = local.storage
    interface    = "scsi1"
    upgrade      = false
    dns {
      domain  = "example.org"
      servers = ["192.0.2.53", "192.0.2.54"]
    }
    ip_config {
      ipv4 { address = "dhcp" }
    }
    user_account {
      username = "ops"
      password = "hunter2"
      keys     = ["${local.key}\n"]
    }
  }
}
`

var toleratedPath = regexp.MustCompile(`(?m)^\s+- \.(\S+): `)

func TestEveryArgumentReachesItsKeyAndLeavesAgain(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	w := lab.Workspace(harness.Tofu)
	// Terraform only logs what is wrong with a plan that completes network_device. Nothing else may be.
	w.Env = append(w.Env, "TF_LOG_CORE=WARN")
	created := w.Resources(everyArgument, outputs).Apply().Says("tolerating it")
	for _, complaint := range toleratedPath.FindAllStringSubmatch(created.Text, -1) {
		expect(t, "a tolerated path", complaint[1], "network_device")
	}
	expect(t, "the VM", lab.Only("web1").Config,
		"bios:ovmf", "machine:q35", "keyboard:de", "tablet:0", "fstrim_cloned_disks=1", "audio0:device=intel-hda", "ide3:none",
		"+pcid", "cpulimit:1.5", "cpuunits:200", "balloon:1024", "numa0:cpus=0-1", "ostype:l26", "efitype=4m", "version=v2.0",
		"mbps_rd=50", "size=8G", "size=12G", "ssd=1", "aio=io_uring", "mtu=1400", "02:00:00:AB:CD:EF", "link_down=1", "rng0:",
		"serial0:socket",
		"startup:order=3", "usb0:host=spice", "memory=16", "action=reset", "scsi1:rbd:vm-321-cloudinit", "ciupgrade:0",
		"nameserver:192.0.2.53 192.0.2.54", "ciuser:ops", "boot:order=ide3;scsi0;net0")

	w.Run("state", "rm", harness.BpgAddress).Succeeds()
	w.Run("import", harness.BpgAddress, "n1/321").Succeeds()
	lab.WritesNothing(func() { w.Apply().Says("writes nothing") })

	fewer := everyArgument.Without("audio_device", "cdrom", "cpu", "numa", "rng", "usb", "watchdog", "startup", "tags", "network_device").
		With("network_device = []")
	w.Resources(fewer).Apply().Says("will restart")
	config := lab.Only("web1").Config
	for _, key := range []string{"audio0", "ide3", "cpulimit", "numa0", "rng0", "usb0", "watchdog", "startup", "tags", "net0", "net1"} {
		if config[key] != "" {
			t.Errorf("%s is still %s", key, config[key])
		}
	}
	expect(t, "the CPU", config["cpu"], "qemu64")
}
