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
func (p *planner) liftProtection() []Step {
	replacesSeed := p.seedStep != nil && p.VM.findDrive(Drive.isOwnSeed) != ""
	if !replacesSeed && len(p.slotSteps) == 0 && !slices.ContainsFunc(p.edits, edit.removesDrive) {
		return nil
	}
	isProtection := func(e edit) bool { return e.key == "protection" }
	staysProtected := p.config["protection"] == "1"
	p.edits = slices.DeleteFunc(p.edits, isProtection)
	if staysProtected {
		p.edits = append(p.edits, edit{key: "protection", from: "0", to: "1", wave: waveLast, needs: p.need(configOptions)})
	}
	if p.VM.config["protection"] != "1" {
		return nil
	}
	for _, e := range p.edits {
		if have := p.VM.drives[e.key]; e.removesDrive() && staysProtected && !p.Creating && !have.isOwnSeed() && (have.Kind == Disk || have.Kind == Passthrough) {
			p.refuse(e.key, "The VM is protected", "Protection forbids detaching %s from %s. Turn it off first.", e.key, p.VM)
		}
	}
	lift := edit{key: "protection", from: "1", to: "0"}
	return []Step{{Summary: "lift the protection", Changes: []Change{lift.change()}, Needs: p.need(configOptions), action: configure{edits: []edit{lift}}}}
}
