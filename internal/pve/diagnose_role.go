package pve

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/diag"
)

// role is a set of privileges, and the ACL paths on which they are needed.
type role struct {
	Name              string
	Paths, Privileges []string
}

// leastRoles is what creating, verifying, changing and destroying a VM needs. The
// privileges on VMs are those of the steps for one with every kind of setting.
func leastRoles(release Release, staging []string) []role {
	spec := Spec{
		Nodes: []string{"target"}, Power: Running, Exclusive: true,
		Options: map[string]string{"name": "any", "cores": "2", "memory": "1024", "scsihw": "virtio-scsi-single", "net0": "virtio", "ciuser": "any"},
		Drives:  map[string]Drive{"scsi0": {Kind: Disk, Storage: "any", Size: 1}, "ide2": {Kind: Native, Storage: "any"}},
	}
	o := planOrigin(&Cluster{}, spec, newVM(Ref{Node: "source"}, map[string]string{"scsi1": "any:vm-0-disk-0"}, nil), "target")
	onVMs := []string{"VM.Audit", "VM.Console", "VM.GuestAgent.Audit", "VM.GuestAgent.FileRead"}
	if !release.atLeast(9, 0) {
		onVMs = []string{"VM.Audit", "VM.Console", "VM.Monitor"}
	}
	for _, step := range append(NewPlan(Observed{VM: o.vm, Creating: true}, spec).Steps, o.step) {
		for _, need := range step.Needs {
			if need.Path == "/vms" {
				onVMs = append(onVMs, need.Privilege)
			}
		}
	}
	slices.Sort(onVMs)

	seeds := role{"FirstbootSeeds", nil, []string{"Datastore.Allocate", "Datastore.AllocateSpace", "Datastore.AllocateTemplate", "Datastore.Audit"}}
	if len(staging) == 0 {
		staging = []string{"local"}
	}
	for _, storage := range staging {
		seeds.Paths = append(seeds.Paths, "/storage/"+storage)
	}
	return []role{
		{"FirstbootVMs", []string{"/vms"}, slices.Compact(onVMs)},
		{"FirstbootDisks", []string{"/storage"}, []string{"Datastore.AllocateSpace", "Datastore.Audit"}},
		seeds,
		{"FirstbootNetwork", []string{"/sdn/zones/localnetwork"}, []string{"SDN.Use"}},
	}
}

func (e *Engine) privilegeNotes(ctx context.Context, cluster *Cluster, staging []string) ([]diag.Message, error) {
	var missing, commands []string
	for _, role := range leastRoles(cluster.Release, staging) {
		commands = append(commands, fmt.Sprintf("  pveum role add %s --privs %s", role.Name, strings.Join(role.Privileges, ",")))
		for _, path := range role.Paths {
			commands = append(commands, "  "+grantRole(role.Name, path, cluster.Identity))
			rights, err := e.lists.rights(ctx, recently(), path)
			if err != nil {
				return nil, err
			}
			if lacking := slices.DeleteFunc(slices.Clone(role.Privileges), func(p string) bool { return rights[p] }); len(lacking) > 0 {
				missing = append(missing, fmt.Sprintf("On %s: %s.", path, strings.Join(lacking, ", ")))
			}
		}
	}
	verdict := diag.Message{Summary: cluster.Identity + " has all that a VM with custom user-data needs"}
	if len(missing) > 0 {
		verdict = diag.Warningf(cluster.Identity+" lacks privileges", "%s\nGrants on a pool, one storage or one bridge do as well for the VMs that use them.", strings.Join(missing, "\n"))
	}
	return []diag.Message{verdict, {Summary: "These least-privilege roles are enough", Detail: strings.Join(commands, "\n")}}, nil
}
