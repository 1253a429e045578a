package vm

import (
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

// LeastPrivileges are those on VMs that the steps need for one with every kind of setting.
func LeastPrivileges() (privileges []string) {
	var spec Spec
	spec.Nodes, spec.Power, spec.Exclusive = []string{"target"}, guest.Running, true
	spec.Options = map[string]string{"name": "a", "cores": "2", "memory": "1024", "scsihw": "pvscsi", "net0": "virtio", "ciuser": "a"}
	spec.Drives = map[string]storage.Drive{
		"scsi0": {Kind: storage.Disk, Storage: "a", Size: 1},
		"ide2":  {Kind: storage.Native, Storage: "a"},
	}
	template := Kind.New(guest.Ref{Node: "source"}, map[string]string{"scsi1": "a:vm-0-disk-0"}, nil)
	c := planOrigin(&cluster.Survey{}, spec, template, "target")
	for _, step := range append(NewPlan(guest.Observed{Guest: c.Guest, Creating: true}, spec).Steps, c.Request) {
		for _, need := range step.Needs {
			if need.Path == "/vms" {
				privileges = append(privileges, need.Privilege)
			}
		}
	}
	return privileges
}
