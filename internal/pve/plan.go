package pve

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"firstboot/internal/diag"
)

// Observed is everything that a plan depends on, apart from the Spec.
type Observed struct {
	VM *VM
	// Cluster may be nil, which skips the checks that need it.
	Cluster *Cluster
	// Creating is set until a new VM is finished.
	Creating bool
}

// NewPlan returns the steps from an observed VM to a Spec. It is a pure function.
// A creation is planned by it too, from the VM that the clone will be.
func NewPlan(observed Observed, spec Spec) Plan { return newPlanner(observed, spec).plan() }

// planner collects the differences, and then puts them in order.
type planner struct {
	Observed
	spec  Spec
	notes []diag.Message

	// node is where the VM ends up, or "" while that is undecided.
	node string
	// config and drives are the VM as it will be.
	config map[string]string
	drives map[string]Drive
	// shown are the declared drives for which a seed stands in.
	shown map[string]Drive

	edits []edit
	// diskSteps move and grow disks, which a running guest does not notice.
	diskSteps []Step
	// slotSteps give disks other slots. lateDiskSteps move and grow a disk once it is in its slot.
	slotSteps, lateDiskSteps []Step
	// returning are the slots that get their detached disks back.
	returning []string
	seedStep  *Step
	// removesSeed is set when that step costs the VM a drive, and afterSeed deletes the one that it leaves unused.
	removesSeed bool
	afterSeed   []Step
	// restartFor names the changes that need a restart.
	restartFor []string
	seedChange
}

func newPlanner(observed Observed, spec Spec) *planner {
	return &planner{
		Observed: observed, spec: spec, node: destination(observed, spec),
		config: maps.Clone(observed.VM.config), drives: maps.Clone(observed.VM.drives), shown: map[string]Drive{},
	}
}

func (p *planner) plan() Plan {
	p.checkNode()
	p.planOptions()
	p.planDrives()
	p.planBootOrder()
	p.checkStartable()
	p.planReruns()
	p.planSerialPort()
	p.planRestart()
	p.foreseeVerdict()

	var steps []Step
	add := func(more ...Step) { steps = append(steps, more...) }
	add(p.leaveHA()...)
	lift, restore := p.liftProtection()
	add(lift...)
	add(p.discardOldSeeds()...)
	add(p.changePool()...)
	stopsFirst := p.VM.Power == Running && p.spec.wantedPower() == Stopped
	if stopsFirst {
		add(p.shutdown(false))
	}
	add(p.padSeed()...)
	add(p.migrate()...)
	add(p.diskSteps...)
	if p.restarts() {
		add(p.shutdown(true))
	}
	add(p.slotSteps...)
	add(p.configure(waveFirst)...)
	add(p.configure(waveReuse)...)
	add(p.lateDiskSteps...)
	if p.seedStep != nil {
		add(*p.seedStep)
	}
	add(p.afterSeed...)
	add(p.configure(waveLast)...)
	add(restore...)
	add(p.finalPower()...)
	add(p.joinHA()...)

	p.checkMoves(steps)
	p.announce()
	plan := Plan{
		Steps: steps, Notes: p.notes, RestartNeeded: len(p.restartFor) > 0 && !p.restarts(),
		shown: p.shown, delivery: p.delivery(),
	}
	if slot := findSlot(p.drives, Drive.isNative); slot != "" {
		plan.native = &NativeDrive{Storage: p.drives[slot].Storage, Slot: slot}
	}
	return plan
}

func (p *planner) warn(key, summary, detail string, args ...any) {
	p.notes = append(p.notes, diag.Warningf(summary, detail, args...).About(key))
}

func (p *planner) refuse(key, summary, detail string, args ...any) {
	p.notes = append(p.notes, diag.Errorf(summary, detail, args...).About(key))
}

// refuseIfMissing refuses a thing that does not exist, unless the same run creates it first.
func (p *planner) refuseIfMissing(key, thing, hint string) {
	if p.Cluster != nil && p.Cluster.Missing[thing] {
		p.refuse(key, "Not found: "+thing, "%s needs it. %s", p.VM, hint)
		p.notes[len(p.notes)-1].Code = diag.Missing
	}
}

// checkStorage refuses a storage that cannot hold this content where the VM will be.
func (p *planner) checkStorage(key, storage, content string) {
	if p.Cluster == nil {
		return
	}
	if problem := p.Cluster.storageProblem(p.node, storage, content); problem != "" {
		p.refuse(key, "Unusable storage "+storage, "For %s of %s: %s", key, p.VM, problem)
	}
}

func (p *planner) storage(name string) Storage {
	if p.Cluster == nil {
		return Storage{}
	}
	return p.Cluster.Storages[name]
}

func (p *planner) need(privileges ...string) []Need {
	needs := make([]Need, len(privileges))
	for i, privilege := range privileges {
		needs[i] = vmNeed(p.VM.VMID, privilege)
	}
	return needs
}

// leavesOut reports whether hardware that the Spec does not declare must go.
func (p *planner) leavesOut(key string) bool {
	if !p.spec.Exclusive || p.spec.undecided(UndecidedHardware) {
		return false
	}
	isNIC := func(key string) bool { return family(key) == "netN" }
	keptFromTemplate := p.VM.drives[key].isNative() ||
		isNIC(key) && !slices.ContainsFunc(sortedKeys(p.spec.Options), isNIC) && !slices.ContainsFunc(p.spec.Undecided, isNIC)
	return p.Creating && !keptFromTemplate || p.onceDeclared(key)
}

func (p *planner) onceDeclared(key string) bool {
	_, stoodIn := p.VM.Record.Shown[key]
	return p.spec.Exclusive && !p.spec.undecided(UndecidedHardware) && p.VM.Record.declared(key) && !stoodIn
}

// staysUp reports a guest that runs before and after the plan.
func (p *planner) staysUp() bool { return p.VM.Power == Running && p.spec.wantedPower() != Stopped }

// bootedUnfinished reports a creation that is taken up again after its first boot, so that new data needs another.
func (p *planner) bootedUnfinished() bool { return p.Creating && p.VM.Power == Running }

func (p *planner) restarts() bool { return p.staysUp() && len(p.restartFor) > 0 && !p.spec.NoRestart }

// planRestart finds the changes that a running guest cannot take.
func (p *planner) planRestart() {
	if !p.staysUp() {
		return
	}
	for _, e := range p.edits {
		if !hotpluggable(p.VM, e) {
			p.restartFor = append(p.restartFor, e.key)
		}
		if e.wave == waveReuse && p.spec.NoRestart && slices.ContainsFunc(p.edits, func(old edit) bool {
			return old.removesDrive() && !hotpluggable(p.VM, old) && (old.key == e.key || p.VM.drives[old.key].isNative())
		}) {
			p.refuse(e.key, "The change needs a restart", "The drive in %s of %s cannot be exchanged while it runs. Stop the VM, or set %s.", e.key, p.VM, diag.AllowRestart)
		}
	}
	for _, key := range p.spec.Undecided {
		if !strings.HasPrefix(key, "@") && !appliesAtOnce(key) && !IsDriveKey(key) {
			p.warn(key, "The VM may restart", "The new %s of %s is not known yet, and a change of it can need a restart.", key, p.VM)
		}
	}
	waiting := slices.DeleteFunc(p.VM.Pending(), func(key string) bool { return p.edited(key) && p.config[key] == p.VM.live[key] })
	if p.VM.Record.Managed && p.spec.Exclusive {
		p.restartFor = append(p.restartFor, waiting...)
	} else if p.spec.Stateless {
		p.restartFor = append(p.restartFor, slices.DeleteFunc(waiting, func(key string) bool { return !p.spec.declares(key) })...)
	}
	p.restartFor = append(p.restartFor, p.rerunFor...)
	slices.Sort(p.restartFor)
	p.restartFor = slices.Compact(p.restartFor)
}

// announce tells of each restart, each rerun, and what leaves a clone.
func (p *planner) announce() {
	if p.Creating {
		var leaving []string
		for _, e := range p.edits {
			if _, replaced := p.config[e.key]; e.to == "" && !replaced && isHardware(e.key) && !p.VM.drives[e.key].isNative() && !p.spec.declares(e.key) {
				leaving = append(leaving, fmt.Sprintf("%s (%s)", e.key, e.from))
			}
		}
		if len(leaving) > 0 {
			p.warn("", "Hardware of the template leaves the clone", "%s does not declare: %s. Declare what it should keep.", p.VM, strings.Join(leaving, ", "))
		}
		return
	}
	switch reasons := strings.Join(p.restartFor, ", "); {
	case p.restarts():
		p.warn("", "The VM will restart", "%s is shut down and started again for: %s.", p.VM, reasons)
	case reasons != "":
		p.warn("", "The change waits for a restart", "%s keeps running, and gets these at its next start: %s.", p.VM, reasons)
	}
	p.announceDelivery()
}
