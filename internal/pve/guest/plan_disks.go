package guest

import (
	"regexp"

	"firstboot/internal/diag"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

// LowersSize tells a size that the user has lowered from one that the disk has outgrown.
func (p *Planner) LowersSize(slot string, have, want storage.Drive) bool {
	was, _ := p.Guest.Record.Recorded(have.Volume)
	return have.CompareSize(slot, want) > 0 && (p.Creating && !p.Guest.Unfinished || want.Size < was.Size)
}

// LargerDisk is the code of the message that Outgrown gives.
const LargerDisk diag.Code = "larger-disk"

// Outgrown is the warning for a disk that is larger than declared, if it is.
func Outgrown(guest, slot string, size int64, want storage.Drive) []diag.Message {
	if want.Kind != storage.Disk || (storage.Drive{Size: size}).CompareSize(slot, want) <= 0 {
		return nil
	}
	const detail = "%s of %s has %s, and is declared with %s. It stays as it is. Declare %[3]s to end this warning."
	note := diag.Warningf("A disk is larger than declared", detail, slot, guest, pveapi.FormatSize(size), pveapi.FormatSize(want.Size))
	note.Key, note.Code = slot, LargerDisk
	return []diag.Message{note}
}

// CheckMove refuses to move a volume away from under its snapshots.
func (p *Planner) CheckMove(slot, volume string) {
	if p.Survey == nil || p.Survey.Snapshotted[volume] == "" {
		return
	}
	const detail = "The snapshot %q of %s holds %s (%s). Delete the snapshots that hold it, or leave its storage and format as they are."
	p.Refuse(slot, "A disk with a snapshot cannot move", detail, p.Survey.Snapshotted[volume], p.Guest, slot, volume)
}

var linkedVolume = regexp.MustCompile(`base(vol)?-.*/(vm|subvol)-`)

// CheckNotLinked refuses to take a disk on local storage away from the template that it builds on.
func (p *Planner) CheckNotLinked(slot string, have storage.Drive) {
	if linkedVolume.MatchString(have.Volume) {
		const detail = "%s of %s depends on a template on the local storage %s. Use a full clone, or shared storage."
		p.Refuse(slot, "A linked clone cannot leave its node", detail, slot, p.Guest, have.Storage)
	}
}

// StaysProtected reports a guest that ends up protected. planned is the flag as the edits leave it.
func (p *Planner) StaysProtected(planned string) bool {
	isOwed := p.Guest.Notes.Chores.Protection && !p.Spec.Declares("protection") && !p.OnceDeclared("protection")
	return planned == "1" || isOwed
}

// LiftProtection returns the steps around those that protection forbids, and mends a flag that a killed run left lifted.
// If it returns any, they take the place of an edit of the flag.
func (p *Planner) LiftProtection(isInTheWay, staysProtected bool) (lift, restore []Step) {
	isProtected, needs := p.Guest.Config["protection"] == "1", p.Guest.Needs(config.Options)
	if !isInTheWay && (!p.Guest.Notes.Chores.Protection || !staysProtected || isProtected) {
		return nil, nil
	}
	if isProtected {
		changes := Changing("protection", "1", "0")
		lift = []Step{{Summary: "lift the protection", Changes: changes, Needs: needs, Action: Protect{Owed: staysProtected}}}
	}
	if staysProtected {
		restore = []Step{{Summary: "protect", Changes: Changing("protection", "0", "1"), Needs: needs, Action: Protect{On: true}}}
	}
	return lift, restore
}
