package guest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const defaultShutdownTimeout = 2 * time.Minute

// StaysUp reports a guest that runs before and after the plan.
func (p *Planner) StaysUp() bool { return p.Guest.Power == Running && p.Spec.WantedPower() != Stopped }

// Restarts reports a guest that the plan takes down, and starts again.
func (p *Planner) Restarts() bool { return p.StaysUp() && len(p.RestartFor) > 0 && !p.Spec.NoRestart }

// PlanPending adds to the reasons for a restart the changes that were left pending, where the Spec answers for them.
func (p *Planner) PlanPending(waiting []string) {
	if p.Guest.Record.Managed && p.Spec.Exclusive {
		p.RestartFor = append(p.RestartFor, waiting...)
	} else if p.Spec.Piecemeal {
		p.RestartFor = append(p.RestartFor, slices.DeleteFunc(waiting, func(key string) bool { return !p.Spec.Declares(key) })...)
	}
	slices.Sort(p.RestartFor)
	p.RestartFor = slices.Compact(p.RestartFor)
}

// AnnounceRestart tells of a restart, or of the changes that wait for one.
func (p *Planner) AnnounceRestart() {
	switch reasons := strings.Join(p.RestartFor, ", "); {
	case p.Restarts():
		p.Warn("", "The "+p.Guest.Kind.Noun+" will restart", "%s is shut down and started again for: %s.", p.Guest, reasons)
	case reasons != "":
		p.Warn("", "The change waits for a restart", "%s keeps running, and gets these at its next start: %s.", p.Guest, reasons)
	}
}

// StopFirst shuts down a guest that is to end up stopped.
func (p *Planner) StopFirst() []Step {
	if p.Guest.Power != Running || p.StaysUp() {
		return nil
	}
	return []Step{p.shutDown(Change{"power", string(Running), string(Stopped)})}
}

// StopForRestart shuts down a guest that FinalPower starts again.
func (p *Planner) StopForRestart() []Step {
	if !p.Restarts() {
		return nil
	}
	step := p.shutDown()
	step.Restarts = true
	return []Step{step}
}

// ShutdownTimeout is how long the guest gets to power off.
func (p *Planner) ShutdownTimeout() time.Duration {
	ownSeconds, _ := strconv.Atoi(p.Guest.Fields("startup")["down"])
	return cmp.Or(p.Spec.Shutdown.Timeout, time.Duration(ownSeconds)*time.Second, defaultShutdownTimeout)
}

func (p *Planner) shutDown(changes ...Change) Step {
	return p.Guest.PowerStep("shut down", shutDown{p.ShutdownTimeout(), !p.Spec.Shutdown.NeverForce}, changes...)
}

// FinalPower starts the guest, or makes it a template.
func (p *Planner) FinalPower() []Step {
	switch g, wanted := p.Guest, p.Spec.WantedPower(); {
	case p.Spec.Template && !g.Template:
		changes := Changing("template", "0", "1")
		return []Step{{Summary: "convert to a template", Changes: changes, Needs: g.Needs("VM.Allocate"), Action: makeTemplate{}}}
	case g.Template && wanted == Running:
		p.Warn("", "A template cannot run", "%s is a template, so it stays stopped.", g)
	case p.Restarts():
		return []Step{g.PowerStep("start", start{})}
	case wanted == Running && g.Power == Stopped:
		return []Step{g.PowerStep("start", start{}, Change{"power", string(Stopped), string(Running)})}
	}
	return nil
}
