package guest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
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

func (v Volume) detached() bool { return isUnused(v.Key) }

// Volumes lists the guest's disks, attached or not, apart from its seed.
func (g *Guest) Volumes(unusedSizes map[string]int64) (found []Volume) {
	for _, key := range config.SortedKeys(g.Config, g.Live) {
		if !g.Kind.IsDrive(key) && !isUnused(key) {
			continue
		}
		// A disk whose removal is pending still belongs to the VM.
		for _, value := range []string{g.Config[key], g.Live[key]} {
			drive := g.Kind.ParseDrive(value, g.VMID)
			if !drive.HoldsData() || slices.ContainsFunc(found, func(v Volume) bool { return v.ID == drive.Volume }) {
				continue
			}
			v := Volume{Key: key, ID: drive.Volume, Size: cmp.Or(drive.Size, unusedSizes[drive.Volume])}
			isOwn := g.Record.Disks[key].Volume() == v.ID || config.IsFirmwareState(key)
			if v.detached() {
				disk, known := g.Record.Recorded(v.ID)
				v.Size = cmp.Or(v.Size, g.Kind.ParseDrive(disk.Value, g.VMID).Size)
				isOwn = known || !storage.MayHoldData(v.Size)
			}
			// Without a record of what was declared, every disk counts as the VM's own.
			v.Foreign = !isOwn && (g.Record.Managed || g.Record.TakenOver)
			found = append(found, v)
		}
	}
	return found
}

// condemned is everything that the plan of a deletion depends on.
type condemned struct {
	*Guest
	disks []Volume
	// snapshots are read only where there are foreign disks, which would go with them.
	snapshots []string
}

// standIn is a volume that goes anyway. An unusedN entry that is pointed at it
// is dropped, which is the only way to make Proxmox let go of a disk without deleting it.
func (d condemned) standIn() string {
	return d.Attached[d.FindDrive(func(drive storage.Drive) bool {
		return (drive.Kind == storage.Disk || drive.IsNative()) && !slices.ContainsFunc(d.disks, func(v Volume) bool { return v.Foreign && v.ID == drive.Volume })
	})].Volume
}

// planRemoval is the plan of a destroy. It is a pure function, and refuses nothing.
func planRemoval(d condemned, removal *Removal) (plan Plan) {
	var going, staying []Volume
	for _, v := range d.disks {
		if v.Foreign && d.standIn() != "" && !removal.UnreferencedDisks {
			staying = append(staying, v)
		} else {
			going, plan.Deletes = append(going, v), append(plan.Deletes, v.ID)
		}
	}
	if len(going) > 0 {
		plan.Notes = append(plan.Notes, diag.Warningf("Disks will be deleted with "+d.String(), "These go, with their data:%s", ListVolumes(going)))
	}
	if len(staying) > 0 {
		plan.Notes = append(plan.Notes, diag.Warningf("Disks will outlast "+d.String(), "These were not declared, so they stay on their storage, attached to nothing:%s\n"+
			"To delete one, run `pvesm free VOLUME` on node %s afterwards.", ListVolumes(staying), d.Node))
	}

	add := func(summary, privilege string, do Action, changes ...Change) {
		plan.Steps = append(plan.Steps, Step{Summary: summary, Changes: changes, Needs: d.Needs(privilege), Action: do})
	}
	if d.isProtected() {
		plan.Notes = append(plan.Notes, diag.Warningf(d.String()+" is protected", "It will not be deleted. %s", d.howToUnprotect()).About("protection"))
		add("delete", "VM.Allocate", refuseProtected{})
		return plan
	}
	if d.Config["protection"] == "1" {
		add("lift the protection", config.Options, Put{"protection": "0"})
	}
	if d.Power == Running {
		add("stop", "VM.PowerMgmt", Stop{})
	}
	if len(staying) > 0 {
		for _, name := range d.snapshots {
			add("delete a snapshot", "VM.Snapshot", deleteSnapshot{name}, Change{Key: name})
		}
	}
	for _, v := range staying {
		put := Put{"delete": v.Key}
		if v.detached() {
			put = Put{v.Key: d.standIn()}
		}
		add("let go of a disk", config.Disk, put, Change{Key: v.Key, From: v.ID})
	}
	add("delete", "VM.Allocate", Delete{removal})
	return plan
}

// isProtected is false where the flag came with the template, and the creation ended before it could be settled.
func (g *Guest) isProtected() bool {
	return g.Notes.Chores.Protection && !g.Unfinished || g.Config["protection"] == "1" && (g.Record.Managed || !g.Unfinished && g.Record.Marker == "")
}

func (g *Guest) howToUnprotect() string {
	if g.Config["protection"] != "1" {
		return "An interrupted run has lifted its protection, and owes it back. If the VM is to go, delete the line with \"firstboot chores\" from its notes."
	}
	return "Turn its protection off first."
}

// planReplaced is the old VM's part of a replacement, which must cost nothing that the new VM does not get anew.
func planReplaced(d condemned) Plan {
	plan := planRemoval(d, &Removal{})
	var refusals []diag.Message
	if d.isProtected() {
		refusals = append(refusals, diag.Errorf("The "+d.Kind.Noun+" is protected", "%s cannot be replaced. %s", d, d.howToUnprotect()).About("protection"))
	}
	atRisk := slices.DeleteFunc(slices.Clone(d.disks), func(v Volume) bool {
		return !v.Foreign && (!v.detached() || !storage.MayHoldData(v.Size))
	})
	if len(atRisk) > 0 {
		refusals = append(refusals, diag.Errorf("The replacement would cost a disk that is not declared", "%s has disks that were added by hand, or detached:%s\nFor each, run one of these on node %s.\n"+
			"  To keep it, give it to another VM: qm disk move %[4]d %[5]s --target-vmid OTHER\n  To delete it and its data:         qm disk unlink %[4]d --idlist %[5]s --force\nA disk that is declared, and applied, goes with the VM.",
			d, ListVolumes(atRisk), d.Node, d.VMID, atRisk[0].Key))
	}
	if len(refusals) > 0 {
		return Plan{Notes: refusals}
	}
	return plan
}

// ListVolumes gives each a line of a message.
func ListVolumes(volumes []Volume) string {
	var text strings.Builder
	for _, v := range volumes {
		fmt.Fprint(&text, "\n  ", v)
	}
	return text.String()
}
