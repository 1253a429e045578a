package vm

import (
	"slices"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

// liftProtection clears the flag for as long as drives are being removed, which it forbids.
// It never does so for a disk that holds data.
func (p *planner) liftProtection() (lift, restore []guest.Step) {
	lifted := p.VM.Notes.Chores.Protection
	staysProtected := p.config["protection"] == "1" || lifted && !p.spec.Declares("protection") && !p.onceDeclared("protection")
	removes := p.removesSeed || len(p.discardOldSeeds()) > 0 || len(p.slotSteps) > 0 || slices.ContainsFunc(p.edits, edit.removesDrive)
	isProtected := p.VM.Config["protection"] == "1"
	if !removes && (!lifted || !staysProtected || isProtected) {
		return nil, nil
	}
	p.edits = slices.DeleteFunc(p.edits, func(e edit) bool { return e.key == "protection" })
	set := func(summary, from, to string, action guest.Protect) []guest.Step {
		return []guest.Step{newStep(summary, guest.Changing("protection", from, to), p.Guest.Needs(config.Options), action)}
	}
	if isProtected {
		lift = set("lift the protection", "1", "0", guest.Protect{Owed: staysProtected})
	}
	if staysProtected {
		restore = set("protect", "0", "1", guest.Protect{On: true})
	}
	if staysProtected && (isProtected || lifted) && !p.Creating {
		for _, slot := range p.editedKeys(p.detachesData) {
			p.Refuse(slot, "The VM is protected", "Protection forbids detaching %s from %s. Turn it off first.", slot, p.VM)
		}
	}
	return lift, restore
}

func (p *planner) detachesData(e edit) bool {
	have := p.VM.Attached[e.key]
	return e.removesDrive() && !have.IsOwnSeed() && (have.Kind == storage.Disk || have.Kind == storage.Passthrough)
}
