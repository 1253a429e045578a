package e2e

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
)

func hasVolume(lab *harness.Proxmox, id string) bool {
	return slices.ContainsFunc(lab.Volumes(), func(v pvelab.Volume) bool { return v.ID == id })
}

func TestAReplacementIsCheckedBeforeAnythingIsDeleted(t *testing.T) {
	t.Parallel()
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		lab := harness.StartProxmox(t)
		vm := harness.BaseVM.With(dataDisk)
		w := lab.Workspace(cli).Resources(vm)
		w.Apply()
		const system, byHand, replace = "rbd:vm-100-disk-0", "lvm:vm-100-disk-0", "-replace=" + harness.BaseAddress
		w.Resources(vm.With(`clone = "typo"`)).PlanFails("typo", "must exist beforehand")
		w.Resources(vm.With(`force_recreate_on_change_of = "2"`, `vmid = 101`)).
			Plan().Says("Disks will be deleted", system+" (10G)", "(2G)")
		w.Resources(vm).Plan(replace).Says(system)

		lab.ByHand("web1", http.MethodPost, "/config", "scsi5", "lvm:3")
		lab.WritesNothing(func() {
			w.Run("plan", replace).Fails("scsi5: "+byHand+" (3G)", "qm disk move", "qm disk unlink")
			w.Run("taint", harness.BaseAddress).Succeeds()
			w.Resources(vm.With(`vmid = 9000`)).PlanFails("The id is taken")
			w.Resources(vm.With(`name = "web2"`, `clone = "typo"`)).ApplyFails("Nothing was deleted")
			w.Resources(vm).ApplyFails(byHand, "Nothing was deleted")
		})

		t.Log("None of that blocks a destroy, which spares the disk that was added by hand.")
		lab.ByHand("web1", http.MethodPut, "/resize", "disk", "scsi0", "size", "20G")
		w.Destroy().Says(system+" (20G)", "Disks will outlast")
		expect(t, "the volumes left", []bool{hasVolume(lab, system), hasVolume(lab, byHand)}, "[false true]")
	})
}

func TestDisksKeepTheirDataThroughEdits(t *testing.T) {
	t.Parallel()
	vm := harness.BaseVM.With(dataDisk)
	r := startRunning(t, vm)
	system, data := firstPart(r.vm().Config["scsi0"]), firstPart(r.vm().Config["scsi1"])
	r.change(harness.BaseVM, false, map[string]string{"unused0": data})
	r.change(vm, false, map[string]string{"scsi1": data, "unused0": ""})
	vm = vm.Replacing(`"scsi0"`, `"virtio0"`)
	r.change(vm, true, map[string]string{"virtio0": system, "scsi0": "", "unused0": "", "boot": "order=virtio0*"})

	t.Log("An administrator grows a disk, and protects the VM.")
	r.lab.ByHand("web1", http.MethodPut, "/resize", "disk", "virtio0", "size", "20G")
	r.lab.ByHand("web1", http.MethodPut, "/config", "protection", "1")
	r.PlanIsEmpty().Says("larger than declared", "20G")
	r.Resources(vm.Replacing(`"10G"`, `"9G"`)).PlanFails("cannot shrink")
	r.change(vm.With(`tags = "a"`), false, map[string]string{"protection": "1", "virtio0": "size=20G"})
	r.change(vm.With(`protection = true`), false, map[string]string{"protection": "1"})
	r.change(vm, false, map[string]string{"protection": "0"})

	t.Log("A disk that was moved by hand fails the apply, and does not block the destroy.")
	r.lab.ByHand("web1", http.MethodPost, "/config", "delete", "scsi1", "scsi7", data)
	r.lab.WritesNothing(func() { r.ApplyFails("is now in scsi7") })
	r.Destroy()
}

func TestStoredStateLeavesAnAdministratorsProtection(t *testing.T) {
	t.Parallel()
	lab, w := restoreStored(t)
	lab.ByHand("native", http.MethodPut, "/config", "protection", "1")
	w.PlanIsEmpty(`-target=proxmox_vm_qemu.vm["native"]`)
}

func TestACloneKeepsTheTemplatesNetwork(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
		maps.Copy(c.Templates[0].Config, map[string]string{"net0": "virtio,bridge=vmbr0,tag=30"})
	})
	bare := harness.BaseVM.Without("network", "disk", "ciuser", "sshkeys", "ipconfig0")
	lab.Workspace(harness.Tofu).Resources(bare.Named("none"), bare.Named("model").With(`network { model = "e1000" }`),
		bare.Named("bridged").With(`network { model = "virtio" ; bridge = local.bridge }`)).Apply()
	assertConfig(t, lab.Only("none"), map[string]string{"net0": "bridge=vmbr0,tag=30", "ide2": "*cloudinit"})
	assertConfig(t, lab.Only("model"), map[string]string{"net0": "e1000=*,bridge=vmbr0,tag=30"})
	expect(t, "whether a NIC that names its bridge has a VLAN", strings.Contains(lab.Only("bridged").Config["net0"], "tag="), "false")
}

func TestARetryKeepsAVMThatWasTakenOver(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	lab.Workspace(harness.Tofu).Resources(harness.BaseVM.Named("old").With(`vmid = 300`, dataDisk)).Apply()
	before := lab.Only("old").Config
	vm := harness.BaseVM.With(`vmid = 300 ; force_create = true`, `cloud_init { user_data = "#cloud-config\nruncmd: [exit 3]\n" }`)
	w := lab.Workspace(harness.Tofu).Resources(vm)
	w.ApplyFails("VM 300 (old) will be taken over", "First boot failed")
	w.Resources(vm.With(`force_create = false`)).PlanFails("The id is taken")
	w.Resources(vm.Replacing("exit 3", "date")).Apply().Says("is not deleted")
	assertConfig(t, lab.Only("web1"), map[string]string{"smbios1": before["smbios1"], "scsi1": firstPart(before["scsi1"])})
}
