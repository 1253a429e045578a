package pve

import (
	"maps"
	"slices"
)

// Outputs says which of the values that an apply computes from the guest it can change.
type Outputs struct {
	Verdict, Addresses bool
	// Static are the addresses that the apply reports whatever the guest says. With OnlyStatic, it reports no other.
	Static     Addresses
	OnlyStatic bool
}

// MayChange reads the outputs off the plan from one Spec to another. That plan starts from
// the VM which the first Spec makes, so that a saved plan gives the same answer at apply.
func MayChange(before, after Spec) Outputs {
	vm := imagine(before)
	p := newPlanner(Observed{VM: vm}, after)
	plan := p.plan()

	changed := slices.Clone(after.Undecided)
	for _, e := range p.edits {
		changed = append(changed, e.key)
	}
	changes := func(test func(key string) bool) bool { return slices.ContainsFunc(changed, test) }
	// A VM can have inherited settings and drives that the imagined one lacks.
	mayReseed := changes(func(key string) bool {
		return key == UndecidedCloudInit || key == UndecidedHardware || key == "name" || isCloudInitOption(key) ||
			IsDriveKey(key) && (after.undecided(key) || vm.drives[key].isNative() || after.Drives[key].isNative())
	})
	rewired := changes(func(key string) bool { return family(key) == "netN" || key == "agent" })
	starts := (after.wantedPower() == Running || after.undecided(UndecidedPower)) && before.wantedPower() != Running
	// What was withheld is in neither Spec.
	releases := before.withholdsEdits() && !after.withholdsEdits()

	planned := p.planned()
	outputs := Outputs{Verdict: p.deliversSeed() || plan.withheld || planned.seedName() != vm.seedName() || mayReseed || releases}
	outputs.Addresses = rewired || starts || releases || before.Addresses != after.Addresses || len(p.rerunFor) > 0 || len(p.settingsThatRestart()) > 0 || after.undecided(UndecidedHardware)
	if !slices.ContainsFunc(after.Undecided, decidesAddresses) {
		planned.Record.Withheld = after.withholdsEdits()
		addresses := planAddresses(planned, after.Addresses)
		outputs.Static, outputs.OnlyStatic = addresses.static, !addresses.needsGuest()
	}
	return outputs
}

func (s Spec) withholdsEdits() bool { return s.CloudInit != nil && s.CloudInit.IgnoreChanges }

func decidesAddresses(key string) bool {
	return key == "ipconfig0" || key == "cicustom" || key == UndecidedNetworkConfig || key == UndecidedHardware || IsDriveKey(key)
}

// imagine returns the VM that a Spec makes of an empty one.
func imagine(spec Spec) *VM {
	spec.Undecided = nil
	p := newPlanner(Observed{VM: newVM(Ref{}, nil, nil), Creating: true}, spec)
	plan := p.plan()
	r := &run{spec: spec, vm: p.planned()}
	r.vm.config, r.vm.Template = maps.Clone(r.vm.config), false
	r.remember(plan, spec.declared())
	if spec.CloudInit != nil {
		seed := p.nextSeed(SeedRecord{}, false).holding(seedFingerprints(spec, r.vm.config))
		r.vm.Record.Seed = &seed
	}
	return r.vm
}
