package pve

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Outputs are the values that an apply computes from the guest.
type Outputs struct{ Addresses, Verdict bool }

// MayChange says which outputs can differ after going from one Spec to another.
// It looks at nothing else, so that a saved plan gives the same answer at apply.
func MayChange(before, after Spec) Outputs {
	changed := slices.Clone(after.Undecided)
	for _, key := range sortedKeys(before.Options, after.Options) {
		if _, differs := applyClaim(key, before.Options[key], after.Options[key], false); differs {
			changed = append(changed, key)
		}
	}
	for _, slot := range sortedKeys(before.Drives, after.Drives) {
		if a, b := before.Drives[slot], after.Drives[slot]; a.isNative() != b.isNative() {
			changed = append(changed, UndecidedCloudInit)
		}
	}
	edited := !sameSeed(before, after)
	ignores := func(s Spec) bool { return s.CloudInit != nil && s.CloudInit.IgnoreChanges }
	if !ignores(after) && (edited || ignores(before)) {
		changed = append(changed, UndecidedCloudInit)
	}

	reruns := slices.ContainsFunc(changed, func(key string) bool {
		return key == UndecidedCloudInit || key == UndecidedHardware || (isCloudInitOption(key) && key != "sshkeys") ||
			(family(key) == "netN" && macMayChange(before, after, key))
	})
	rewired := slices.ContainsFunc(changed, func(key string) bool { return family(key) == "netN" || key == "agent" })
	starts := (after.wantedPower() == Running || after.undecided(UndecidedPower)) && before.wantedPower() != Running
	// Whatever gives the VM another seed makes the verdict pending, whether or not the guest boots.
	reseeds := reruns || edited || !maps.Equal(seedDisksOf(before), seedDisksOf(after)) || slices.ContainsFunc(changed, func(key string) bool {
		_, lostNIC := before.Options[key]
		return key == "name" || key == "sshkeys" || IsDriveKey(key) || family(key) == "netN" && lostNIC && after.Options[key] == ""
	})
	return Outputs{Addresses: reruns || rewired || starts || before.Addresses != after.Addresses, Verdict: reseeds}
}

func seedDisksOf(spec Spec) map[string]bool {
	ids := map[string]bool{}
	for _, drive := range spec.Drives {
		if id, ok := drive.seedID(); ok {
			ids[id.String()] = true
		}
	}
	return ids
}

func sameSeed(before, after Spec) bool {
	if before.PasswordVersion != after.PasswordVersion || (before.NativeDrive == nil) != (after.NativeDrive == nil) {
		return false
	}
	a, b := before.CloudInit, after.CloudInit
	if a == nil || b == nil {
		return a == b
	}
	x, y := a.Documents, b.Documents
	if b.UserDataVersion != "" {
		x.UserData, y.UserData = []byte(a.UserDataVersion), []byte(b.UserDataVersion)
	}
	return reflect.DeepEqual(x, y)
}

func macMayChange(before, after Spec, key string) bool {
	mac := nicFormat.parse(after.Options[key])["macaddr"]
	return before.Options[key] == "" || after.undecided(key) || (mac != "" && !strings.EqualFold(mac, nicFormat.parse(before.Options[key])["macaddr"]))
}
