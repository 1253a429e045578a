package xo

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/xo/xoapi"
)

const useOfSR = "the admin role on the VM and on the SR, or a resource set that has the SR"

// inheritedTag marks a disk that came with the clone and that nothing declares.
// Without it, destroy would take the disk for another system's and leave it behind.
func inheritedTag(vmID string) string { return "firstboot-cloned-with=" + vmID }

func (p *planner) disks() {
	for _, position := range p.spec.dropPositions {
		if drive := p.o.DiskAt(position); drive != nil {
			p.add(Step{
				What: fmt.Sprintf("detach disk %q", drive.Name), phase: phaseHardware, awake: true,
				run: p.unplugged(*drive, calling("vbd.delete", xoapi.Params{"id": drive.VBD})),
			})
		}
	}
	for _, position := range p.spec.inherited {
		if drive := p.o.DiskAt(position); drive != nil && !slices.Contains(drive.Tags, inheritedTag(p.o.ID)) {
			p.tag(fmt.Sprintf("tag the template's disk %q", drive.Name), "tag.add", drive.ID, inheritedTag(p.o.ID))
		}
	}
	for _, disk := range p.spec.Disks {
		if drive := p.o.DiskAt(disk.position); drive != nil {
			p.move(*drive, disk.SR)
			p.editDisk(*drive, disk)
			continue
		}
		if disk.returning != nil {
			p.bringBack(disk)
			continue
		}
		p.add(Step{
			What: fmt.Sprintf("add disk %q", disk.Name), Needs: useOfSR, subject: placeOf(disk.position), phase: phaseHardware, awake: true,
			run: calling("disk.create", xoapi.Params{
				"vm": p.o.ID, "position": strconv.Itoa(disk.position), "sr": disk.SR, "name": disk.Name, "size": disk.Size,
			}),
		})
	}
}

func placeOf(position int) string { return "position " + strconv.Itoa(position) }

// unplugged puts an unplug before an action, if the drive is in use.
func (p *planner) unplugged(drive Drive, then action) action {
	if drive.Attached && p.o.Power != xoapi.Halted {
		return inTurn(calling("vbd.disconnect", xoapi.Params{"id": drive.VBD}), then)
	}
	return then
}

// inSet lets a self-service user draw on the VM's resource set.
func (p *planner) inSet(params xoapi.Params) xoapi.Params {
	if p.o.ResourceSet != "" {
		params["resourceSet"] = p.o.ResourceSet
	}
	return params
}

func (p *planner) move(drive Drive, sr string) {
	if drive.SR != sr {
		p.add(Step{
			What: fmt.Sprintf("move disk %q to SR %s", drive.Name, sr), Needs: useOfSR,
			subject: placeOf(drive.Position), phase: phaseHardware, awake: true, slow: true,
			run: calling("vdi.migrate", p.inSet(xoapi.Params{"id": drive.ID, "sr_id": sr})),
		})
	}
}

func (p *planner) editDisk(drive Drive, disk Disk) {
	var edits changes
	grows := drive.Size < disk.Size
	edits.note(drive.Name != disk.Name, "name_label", "name_label", disk.Name)
	edits.note(drive.Description != disk.Description, "name_description", "name_description", disk.Description)
	edits.note(grows, "size", "size", disk.Size)
	if len(edits.params) == 0 {
		return
	}
	edits.params["id"] = drive.ID
	step := Step{
		What: fmt.Sprintf("%s of disk %q", edits.what(), disk.Name), subject: "disk at " + placeOf(drive.Position),
		phase: phaseResize, run: calling("vdi.set", edits.params),
	}
	if grows {
		step.What, step.Needs = fmt.Sprintf("grow disk %q to %s", disk.Name, sizeText(disk.Size)), useOfSR
		step.Offline = drive.Attached
	}
	p.add(step)
}

func (p *planner) cd() {
	step := Step{subject: "CD", Needs: operateVM, phase: phaseHardware, awake: true}
	switch {
	case p.spec.CD != "" && p.spec.CD != p.o.CD:
		step.What, step.run = "insert the CD", calling("vm.insertCd", xoapi.Params{"id": p.o.ID, "cd_id": p.spec.CD, "force": true})
	case p.spec.CD == "" && p.o.CD != "" && p.spec.Drop.CD:
		step.What, step.run = "eject the CD", calling("vm.ejectCd", xoapi.Params{"id": p.o.ID})
	default:
		return
	}
	p.add(step)
}

func (p *planner) nics() {
	add := func(device int, what string, run action) {
		p.add(Step{
			What: fmt.Sprintf(what, device), Needs: "the admin role on the VM, and use of the network",
			subject: "NIC " + strconv.Itoa(device), phase: phaseHardware, awake: true, Readdresses: true, run: run,
		})
	}
	for _, device := range p.spec.Drop.NICs {
		if vif := p.o.NIC(device); vif != nil {
			add(device, "remove NIC %d", calling("vif.delete", xoapi.Params{"id": vif.ID}))
		}
	}
	for _, nic := range p.spec.NICs {
		switch vif := p.o.NIC(nic.device); {
		case vif == nil:
			add(nic.device, "add NIC %d", p.createNIC(nic))
		case !sameMAC(nic.MAC, vif):
			add(nic.device, "replace NIC %d", inTurn(calling("vif.delete", xoapi.Params{"id": vif.ID}), p.createNIC(nic)))
		case vif.Network != nic.Network:
			add(nic.device, "move NIC %d to another network",
				calling("vif.set", p.inSet(xoapi.Params{"id": vif.ID, "network": nic.Network})))
		}
	}
}

func (p *planner) createNIC(nic NIC) action {
	params := xoapi.Params{"vm": p.o.ID, "position": strconv.Itoa(nic.device), "network": nic.Network}
	if nic.MAC != "" {
		params["mac"] = nic.MAC
	}
	return plugLater("vm.createInterface", params)
}

// plugLater makes a device. Without drivers it is made all the same, and phasePlug plugs it in.
func plugLater(method string, params xoapi.Params) action {
	return func(ctx context.Context, e *Engine) error {
		if err := e.API.Call(ctx, method, params, nil); !xoapi.NeedsDrivers(err) {
			return err
		}
		return nil
	}
}

// seeds puts the new seed in before the old one goes, so that a failure leaves
// the guest with a seed: without one, cloud-init may reset its network and host keys.
func (p *planner) seeds() {
	remove := func(drive Drive, step Step) {
		step.subject, step.run = "seed "+drive.ID, p.unplugged(drive, calling("vdi.delete", xoapi.Params{"id": drive.ID}))
		p.add(step)
	}
	wanted := p.spec.seed
	for _, drive := range p.o.Seeds {
		switch cloudInit := p.spec.CloudInit; {
		case wanted != nil && drive.Description != wanted.label:
			remove(drive, Step{What: "remove the old config drive", phase: phaseOldSeeds, Offline: true})
		case cloudInit.DiscardDrive && cloudInit.Verdict.Status.Applied() && (wanted == nil || cloudInit.Verdict.Seed == wanted.label) &&
			p.o.Power != xoapi.Paused && p.o.Power != xoapi.Suspended:
			remove(drive, Step{What: "remove the config drive", phase: phasePlug})
		case wanted == nil && p.spec.seedSR != "":
			p.move(drive, p.spec.seedSR)
		}
	}
	if wanted == nil || wanted.isAmong(p.o.Seeds) {
		return
	}
	vm := p.o
	p.add(Step{
		What: "deliver the cloud-init seed", Needs: useOfSR, phase: phaseSeed, Offline: true, Seeds: true,
		run: func(ctx context.Context, e *Engine) error { return e.deliver(ctx, vm, wanted) },
	})
	if _, stale := p.o.XenStore[verdict.StoreKey]; stale {
		p.merge(Step{What: "clear the last first-boot report", phase: phaseSeed}, "xenStoreData", xoapi.Params{verdict.StoreKey: nil})
	}
}

// plugs enforces Attached, which only a running VM has. A start plugs everything in.
func (p *planner) plugs(starts bool) {
	if p.spec.Power == xoapi.Halted || !starts && p.o.Power != xoapi.Running && p.spec.Power != xoapi.Running {
		return
	}
	plug := func(kind, id, name string, attached, want bool) {
		what, run := "plug in "+name, calling(kind+".connect", xoapi.Params{"id": id})
		if !want {
			what, run = "unplug "+name, calling(kind+".disconnect", xoapi.Params{"id": id})
		}
		if want != (attached || starts) {
			p.add(Step{What: what, subject: "plug of " + id, Readdresses: kind == "vif", phase: phasePlug, run: run})
		}
	}
	for _, disk := range p.spec.Disks {
		if drive := p.o.DiskAt(disk.position); drive != nil {
			plug("vbd", drive.VBD, fmt.Sprintf("disk %q", disk.Name), drive.Attached, disk.Attached)
		}
	}
	for _, nic := range p.spec.NICs {
		if vif := p.o.NIC(nic.device); vif != nil {
			plug("vif", vif.ID, "NIC "+strconv.Itoa(nic.device), vif.Attached, nic.Attached)
		}
	}
}
