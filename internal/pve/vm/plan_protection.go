package vm

import (
	"slices"

	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

// liftProtection clears the flag for as long as drives are being removed, which it forbids.
// It never does so for a disk that holds data.
func (p *planner) liftProtection() (lift, restore []guest.Step) {
	staysProtected := p.StaysProtected(p.config["protection"])
	removes := p.removesSeed || len(p.discardOldSeeds()) > 0 || len(p.slotSteps) > 0 || slices.ContainsFunc(p.edits, edit.removesDrive)
	lift, restore = p.LiftProtection(removes, staysProtected)
	if len(lift)+len(restore) == 0 {
		return nil, nil
	}
	p.edits = slices.DeleteFunc(p.edits, func(e edit) bool { return e.key == "protection" })
	if staysProtected && (len(lift) > 0 || p.VM.Notes.Chores.Protection) && !p.Creating {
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
