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
	if staysProtected {
		restore = []guest.Step{{Summary: "protect", Changes: guest.Changing("protection", "0", "1"), Needs: p.Guest.Needs(config.Options), Action: guest.Protect{On: true}}}
	}
	for _, e := range p.edits {
		if have := p.VM.Attached[e.key]; (isProtected || lifted) && e.removesDrive() && staysProtected && !p.Creating && !have.IsOwnSeed() && (have.Kind == storage.Disk || have.Kind == storage.Passthrough) {
			p.Refuse(e.key, "The VM is protected", "Protection forbids detaching %s from %s. Turn it off first.", e.key, p.VM)
		}
	}
	if isProtected {
		lift = []guest.Step{{Summary: "lift the protection", Changes: guest.Changing("protection", "1", "0"), Needs: p.Guest.Needs(config.Options), Action: guest.Protect{Owed: staysProtected}}}
	}
	return lift, restore
}
