package vm_test

import (
	"fmt"
	"strings"
	"testing"

	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"

	"firstboot/internal/diag"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/pve/pveapi"
)

func TestDriveLabelsHaveProxmoxsForms(t *testing.T) {
	for label, valid := range map[string]bool{
		"serial=a%20b": true, "serial=": true, "serial=a b": false, "serial=a/b": false, "serial=" + strings.Repeat("a", 61): false,
		"wwn=0x5000c500a1b2c3d4": true, "wwn=5000c500a1b2c3d4": false, "model=a b": false,
		"vendor=My Disk": true, "vendor=Too long a name": false, "product=a.b": false,
	} {
		field, value, _ := strings.Cut(label, "=")
		notes := vm.Check(vm.Spec{Spec: guest.Spec{Drives: map[string]storage.Drive{"scsi0": {
			Kind: storage.Disk, Fields: pveapi.Props{field: value},
		}}}})
		equal(t, "the validity of "+label, len(notes) == 0, valid)
	}
}

func TestAVolumesNameTellsItsOwner(t *testing.T) {
	for volume, own := range map[string]bool{
		"lvm:vm-100-disk-0": true, "rbd:base-9000-disk-0/vm-100-disk-0": true, "lvm:vm-101-disk-0": false,
		"drbd:pm-0a1b2c3d_100": true, "drbd:pm-0a1b2c3d_1001": false, "/dev/pm-0a1b2c3d_100": false,
	} {
		equal(t, "the ownership of "+volume, storage.ParseDrive(volume+",size=8G", 100).Kind == storage.Disk, own)
	}
}

func TestANewWindowsVMHasAPinnedMachine(t *testing.T) {
	l := startLab(t)
	for _, source := range []guest.Source{{}, {Name: "tpl"}} {
		for machine, pinned := range map[string]string{"q35": "pc-q35-10.0", "pc": "pc-i440fx-10.0"} {
			spec := l.web(stopped, set("ostype", "win11", "machine", machine))
			spec.Source = source
			equal(t, fmt.Sprint(machine, " from ", source), l.create(spec).VM.Option("machine"), pinned)
		}
	}
}

func TestASeedBehindAHCIDrawsAWarning(t *testing.T) {
	l := startLab(t)
	const warning = "may not see its cloud-init drive"
	for _, c := range []struct {
		machine, slot string
		warnings      int
	}{{"pc", "ide2", 0}, {"q35", "ide2", 1}, {"q35", "ide3", 1}, {"pc", "sata0", 1}, {"q35", "scsi1", 0}} {
		plan, err := l.engine().Preview(l.ctx(),
			l.web(set("machine", c.machine), drive(c.slot, storage.Drive{Kind: storage.Native, Storage: "rbd"})), nil)
		equal(t, "the error", err, nil)
		equal(t, fmt.Sprint("the number of warnings for ", c), strings.Count(fmt.Sprint(plan.Notes), warning), c.warnings)
	}
	says(t, l.preview(l.create(l.web(stopped)), l.web(stopped, set("machine", "q35"))).Notes, warning)
}

func TestMoreCoresThanTheNodeHasAreRefused(t *testing.T) {
	l := startLab(t, func(c *pvelab.Cluster) { c.Nodes[0].CPUs, c.Nodes[1].CPUs = 4, 1 })
	on := func(nodes ...string) func(*vm.Spec) { return func(s *vm.Spec) { s.Nodes = nodes } }
	l.refuses(l.web(set("sockets", "3", "vcpus", "1")), "has 6 cores", "n1 has 4 CPUs")
	vm := l.create(l.web(on("n2", "n1")))
	equal(t, "the node", vm.VM.Node, "n1")
	says(t, diag.Refusal(l.preview(vm, l.web(set("cores", "5"))).Notes), "has 5 cores")
	says(t, diag.Refusal(l.preview(vm, l.web(on("n2"))).Notes), "n2 has 1 CPUs")
	equal(t, "the refusal of as many as the node has", diag.Refusal(l.preview(vm, l.web(set("cores", "4"))).Notes), nil)
}
