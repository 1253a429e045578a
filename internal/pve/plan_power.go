package pve

import (
	"cmp"
	"slices"
	"strconv"
	"time"
)

const defaultShutdownTimeout = 2 * time.Minute

func (p *planner) shutdown(restart bool) Step {
	ownSeconds, _ := strconv.Atoi(p.VM.Fields("startup")["down"])
	timeout := cmp.Or(p.spec.Shutdown.Timeout, time.Duration(ownSeconds)*time.Second, defaultShutdownTimeout)
	step := Step{Summary: "shut down", Restarts: restart, Needs: p.need("VM.PowerMgmt"), action: shutdown{timeout, !p.spec.Shutdown.NeverForce}}
	if !restart {
		step.Changes = []Change{{"power", string(Running), string(Stopped)}}
	}
	return step
}

// finalPower starts the VM, or makes it a template.
func (p *planner) finalPower() []Step {
	switch wanted := p.spec.wantedPower(); {
	case p.spec.Template && !p.VM.Template:
		return []Step{{Summary: "convert to a template", Changes: []Change{{"template", "0", "1"}}, Needs: p.need("VM.Allocate"), action: makeTemplate{}}}
	case p.VM.Template && wanted == Running:
		p.warn("", "A template cannot run", "%s is a template, so it stays stopped.", p.VM)
	case p.restarts():
		return []Step{{Summary: "start", Needs: p.need("VM.PowerMgmt"), action: start{}}}
	case wanted == Running && p.VM.Power == Stopped:
		return []Step{{Summary: "start", Changes: []Change{{"power", string(Stopped), string(Running)}}, Needs: p.need("VM.PowerMgmt"), action: start{}}}
	}
	return nil
}

// liftProtection clears the flag for as long as drives are being removed, which it forbids.
// It never does so for a disk that holds data.
func (p *planner) liftProtection() (lift, restore []Step) {
	lifted := p.VM.description.chores.Protection
	staysProtected := p.config["protection"] == "1" || lifted && !p.spec.declares("protection") && !p.onceDeclared("protection")
	removes := p.removesSeed || len(p.discardOldSeeds()) > 0 || len(p.slotSteps) > 0 || slices.ContainsFunc(p.edits, edit.removesDrive)
	isProtected := p.VM.config["protection"] == "1"
	if !removes && (!lifted || !staysProtected || isProtected) {
		return nil, nil
	}
	p.edits = slices.DeleteFunc(p.edits, func(e edit) bool { return e.key == "protection" })
	if staysProtected {
		restore = []Step{{Summary: "protect", Changes: []Change{{"protection", "0", "1"}}, Needs: p.need(configOptions), action: protect{on: true}}}
	}
	for _, e := range p.edits {
		if have := p.VM.drives[e.key]; (isProtected || lifted) && e.removesDrive() && staysProtected && !p.Creating && !have.isOwnSeed() && (have.Kind == Disk || have.Kind == Passthrough) {
			p.refuse(e.key, "The VM is protected", "Protection forbids detaching %s from %s. Turn it off first.", e.key, p.VM)
		}
	}
	if isProtected {
		lift = []Step{{Summary: "lift the protection", Changes: []Change{{"protection", "1", "0"}}, Needs: p.need(configOptions), action: protect{owed: staysProtected}}}
	}
	return lift, restore
}
