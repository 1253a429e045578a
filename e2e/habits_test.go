package e2e

import (
	"strings"
	"testing"

	"firstboot/e2e/harness"
)

// These tests hold habits that public configurations have, and that Telmate's provider allowed.

func TestBootOrderMayNameADeviceThatComesLater(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	vm := harness.BaseVM.Without("clone", "disk", "agent", "ciuser", "sshkeys", "ipconfig0").
		With(`power_state = "stopped" ; pxe = true ; boot = "order=scsi0;net0"`)
	w := lab.Workspace(harness.Tofu)
	w.Resources(vm).Apply().Says("has no scsi0")
	assertConfig(t, lab.Only("web1"), map[string]string{"boot": "order=net0"})

	w.Resources(vm.With(`disk { slot = "scsi0" ; storage = local.storage ; size = 1 }`)).Apply().Omits("has no scsi0")
	assertConfig(t, lab.Only("web1"), map[string]string{"boot": "order=scsi0;net0"})
}

func TestOutputsReadWhatTheConfigurationLeavesOut(t *testing.T) {
	t.Parallel()
	const outputs = `
locals { vm = proxmox_vm_qemu.p }
output "old_names" { value = "${local.vm.vm_state}, ${local.vm.onboot}, ${local.vm.desc}" }
output "uuid" { value = local.vm.smbios[0].uuid }`
	lab := harness.StartProxmox(t)
	w := migrated(t, lab.Workspace(harness.Tofu), string(harness.BaseVM)+outputs)
	w.Apply()
	got := w.Outputs()
	if got.Text("old_names") != "running, false, Managed by Terraform." || "uuid="+got.Text("uuid") != lab.Only("web1").Config["smbios1"] {
		t.Errorf("the outputs are %v", got)
	}
}

func TestModulesPassBlanksForWhatIsNotSet(t *testing.T) {
	t.Parallel()
	vm := harness.BaseVM.Without("disk", "network", "cpu").
		With(`balloon = 0 ; vcpus = 0 ; vmid = 0 ; disk_gb = 0 ; rng { source = "" } ; startup_shutdown { order = 2 }`,
			`disk { type = "scsi" ; storage = local.storage ; size = "10G" ; format = "" ; `+
				`cache = "" ; discard = "" ; volume = "" ; media = "" ; mbps = 0 }`,
			`network { model = "virtio" ; bridge = local.bridge ; macaddr = "" ; tag = 0 ; mtu = 0 }`)
	for name := range strings.FieldsSeq("args bios boot bootdisk cicustom cipassword cloudinit_cdrom_storage " +
		"desc hagroup hastate ipconfig1 iso machine nameserver pool qemu_os scsihw startup tags vm_state") {
		vm = vm.With(name + ` = ""`)
	}
	lab := harness.StartProxmox(t)
	lab.Workspace(harness.Tofu).Resources(vm).Apply()
	assertConfig(t, lab.Only("web1"), map[string]string{
		"ide2": "*cloudinit", "boot": "order=scsi0", "rng0": "source=/dev/urandom", "startup": "order=2",
	})
	if !lab.Only("web1").Running {
		t.Error("the VM is off")
	}
}
