package pve

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/pve/pveapi"
)

// Volume is a disk that Proxmox would delete together with its VM.
type Volume struct {
	// Key is its slot, or its unusedN.
	Key, ID string
	// Size is 0 where it is not known.
	Size int64
	// Foreign marks one that neither came with the VM nor was ever declared.
	Foreign bool
}

func (v Volume) String() string {
	size := "size unknown"
	if v.Size != 0 {
		size = pveapi.FormatSize(v.Size)
	}
	return fmt.Sprintf("%s: %s (%s)", v.Key, v.ID, size)
}

func (v Volume) detached() bool { return !IsDriveKey(v.Key) }

// Volumes lists the VM's disks, attached or not, apart from its seed.
func (vm *VM) Volumes() []Volume { return vm.volumes(nil) }

func (vm *VM) volumes(unusedSizes map[string]int64) (found []Volume) {
	for _, key := range sortedKeys(vm.config, vm.live) {
		if !IsDriveKey(key) && family(key) != "unusedN" {
			continue
		}
		// A disk whose removal is pending still belongs to the VM.
		for _, value := range []string{vm.config[key], vm.live[key]} {
			drive := ParseDrive(value, vm.VMID)
			if !drive.holdsData() || slices.ContainsFunc(found, func(v Volume) bool { return v.ID == drive.Volume }) {
				continue
			}
			v := Volume{Key: key, ID: drive.Volume, Size: cmp.Or(drive.Size, unusedSizes[drive.Volume])}
			isOwn := vm.Record.Disks[key].volume() == v.ID || isFirmwareState(key)
			if v.detached() {
				disk, known := vm.Record.recorded(v.ID)
				v.Size = cmp.Or(v.Size, ParseDrive(disk.Value, vm.VMID).Size)
				isOwn = known || !mayHoldData(v.Size)
			}
			// Without a record of what was declared, every disk counts as the VM's own.
			v.Foreign = !isOwn && (vm.Record.Managed || vm.Record.TakenOver)
			found = append(found, v)
		}
	}
	return found
}

// doomed is everything that the plan of a deletion depends on.
type doomed struct {
	*VM
	disks []Volume
	// snapshots are read only where there are foreign disks, which would go with them.
	snapshots []string
}

// standIn is a volume that goes anyway. An unusedN entry that is pointed at it
// is dropped, which is the only way to make Proxmox let go of a disk without deleting it.
func (d doomed) standIn() string {
	return d.drives[d.findDrive(func(drive Drive) bool {
		return (drive.Kind == Disk || drive.isNative()) && !slices.ContainsFunc(d.disks, func(v Volume) bool { return v.Foreign && v.ID == drive.Volume })
	})].Volume
}

// planRemoval is the plan of a destroy. It is a pure function, and refuses nothing.
func planRemoval(d doomed, removal *Removal) (plan Plan) {
	var going, staying []Volume
	for _, v := range d.disks {
		if v.Foreign && d.standIn() != "" && !removal.UnreferencedDisks {
			staying = append(staying, v)
		} else {
			going, plan.Deletes = append(going, v), append(plan.Deletes, v.ID)
		}
	}
	if len(going) > 0 {
		plan.Notes = append(plan.Notes, diag.Warningf("Disks will be deleted with "+d.String(), "These go, with their data:%s", listVolumes(going)))
	}
	if len(staying) > 0 {
		plan.Notes = append(plan.Notes, diag.Warningf("Disks will outlast "+d.String(), "These were not declared, so they stay on their storage, attached to nothing:%s\n"+
			"To delete one, run `pvesm free VOLUME` on node %s afterwards.", listVolumes(staying), d.Node))
	}

	add := func(summary, privilege string, do action, changes ...Change) {
		plan.Steps = append(plan.Steps, Step{Summary: summary, Changes: changes, Needs: []Need{vmNeed(d.VMID, privilege)}, action: do})
	}
	if d.isProtected() {
		plan.Notes = append(plan.Notes, diag.Warningf(d.String()+" is protected", "It will not be deleted. %s", d.howToUnprotect()).About("protection"))
		add("delete", "VM.Allocate", deleteVM{removal})
		return plan
	}
	if d.config["protection"] == "1" {
		add("lift the protection", configOptions, configure{edits: []edit{{key: "protection", to: "0"}}})
	}
	if d.Power == Running {
		add("stop", "VM.PowerMgmt", stop{})
	}
	if len(staying) > 0 {
		for _, name := range d.snapshots {
			add("delete a snapshot", "VM.Snapshot", deleteSnapshot{name}, Change{Key: name})
		}
	}
	for _, v := range staying {
		e := edit{key: v.Key, from: v.ID}
		if v.detached() {
			e.to = d.standIn()
		}
		add("let go of a disk", configDisk, configure{edits: []edit{e}}, Change{Key: v.Key, From: v.ID})
	}
	add("delete", "VM.Allocate", deleteVM{removal})
	return plan
}

// isProtected is false where the flag came with the template, and the creation ended before it could be settled.
func (vm *VM) isProtected() bool {
	return vm.description.chores.Protection && !vm.Unfinished || vm.config["protection"] == "1" && (vm.Record.Managed || !vm.Unfinished && vm.Record.Marker == "")
}

func (vm *VM) howToUnprotect() string {
	if vm.config["protection"] != "1" {
		return "An interrupted run has lifted its protection, and owes it back. If the VM is to go, delete the line with \"firstboot chores\" from its notes."
	}
	return "Turn its protection off first."
}

// planReplaced is the old VM's part of a replacement, which must cost nothing that the new VM does not get anew.
func planReplaced(d doomed) Plan {
	plan := planRemoval(d, &Removal{})
	var refusals []diag.Message
	if d.isProtected() {
		refusals = append(refusals, diag.Errorf("The VM is protected", "%s cannot be replaced. %s", d, d.howToUnprotect()).About("protection"))
	}
	atRisk := slices.DeleteFunc(slices.Clone(d.disks), func(v Volume) bool {
		return !v.Foreign && (!v.detached() || !mayHoldData(v.Size))
	})
	if len(atRisk) > 0 {
		refusals = append(refusals, diag.Errorf("The replacement would cost a disk that is not declared", "%s has disks that were added by hand, or detached:%s\nFor each, run one of these on node %s.\n"+
			"  To keep it, give it to another VM: qm disk move %[4]d %[5]s --target-vmid OTHER\n  To delete it and its data:         qm disk unlink %[4]d --idlist %[5]s --force\nA disk that is declared, and applied, goes with the VM.",
			d, listVolumes(atRisk), d.Node, d.VMID, atRisk[0].Key))
	}
	if len(refusals) > 0 {
		return Plan{Notes: refusals}
	}
	return plan
}

func listVolumes(volumes []Volume) string {
	var text strings.Builder
	for _, v := range volumes {
		fmt.Fprint(&text, "\n  ", v)
	}
	return text.String()
}
