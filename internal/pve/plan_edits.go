package pve

import (
	"maps"
	"slices"
)

// wave orders the writes to the configuration. Proxmox applies the keys of one
// write in no order, so what depends on another key goes in a later one.
type wave int

const (
	// waveEarly precedes a migration, which local media would block.
	waveEarly wave = iota
	waveFirst
	// waveReuse fills slots that the first wave emptied.
	waveReuse
	// waveLast follows the drives and the seed.
	waveLast
)

// edit changes one configuration key. With no new value it removes the key.
type edit struct {
	key, from, to string
	wave          wave
	// discard deletes a removed disk, rather than keeping it as unused.
	discard bool
	// allocates marks a new volume, whose making can outlast a request.
	allocates bool
	// image must be on the node before the disk can be filled from it.
	image *image
	needs []Need
}

func (e edit) removesDrive() bool { return e.to == "" && IsDriveKey(e.key) }

func (p *planner) edit(e edit) {
	if e.wave == waveEarly {
		e.wave = waveFirst
	}
	e.from = p.config[e.key]
	// Proxmox drops a pending change only when it is given the very text that the guest runs with.
	if live, pending := p.VM.live[e.key]; pending && !e.allocates && meansTheSame(e.key, live, e.to) {
		e.to = live
	}
	p.edits = append(p.edits, e)
	if p.config[e.key] = e.to; e.to == "" {
		delete(p.config, e.key)
		delete(p.drives, e.key)
	}
}

func meansTheSame(key, a, b string) bool {
	switch o := options[family(key)]; {
	case IsDriveKey(key):
		return len(driveFormat.changedFields(driveFormat.parse(a), driveFormat.parse(b))) == 0
	case o.props != nil:
		return len(o.props.changedFields(o.props.parse(a), o.props.parse(b))) == 0
	}
	_, differs := applyClaim(key, a, b, false)
	return !differs && key != "cipassword"
}

func (p *planner) edited(key string) bool {
	return slices.ContainsFunc(p.edits, func(e edit) bool { return e.key == key })
}

// postpone moves the edits that pass the test to a wave.
func (p *planner) postpone(to wave, test func(edit) bool) {
	for i, e := range p.edits {
		if test(e) {
			p.edits[i].wave = to
		}
	}
}

// configure turns a wave into steps. "force" covers a whole write, so disks that
// are discarded go in a write of their own, where it can reach no other.
func (p *planner) configure(w wave) []Step {
	var steps []Step
	for _, discard := range []bool{true, false} {
		step := Step{Summary: "configure"}
		var edits []edit
		for _, e := range p.edits {
			if e.wave != w || e.discard != discard {
				continue
			}
			edits = append(edits, e)
			step.Changes = append(step.Changes, e.change())
			step.Needs = append(step.Needs, e.needs...)
			step.Reruns = step.Reruns || slices.Contains(p.rerunFor, e.key) || slices.Contains(p.nextBootFor, e.key)
		}
		if len(edits) > 0 {
			// A guest that reboots by itself reads the drive as it is, so it must be current.
			regenerate := p.staysUp() && !p.restarts() && p.VM.findDrive(Drive.isNative) != "" && findSlot(p.drives, Drive.isNative) != "" &&
				slices.ContainsFunc(edits, func(e edit) bool { return isCloudInitOption(e.key) })
			step.action = configure{edits: edits, regenerate: regenerate}
			steps = append(steps, step)
		}
	}
	return steps
}

func (e edit) change() Change {
	change := Change{e.key, e.from, e.to}
	if e.key == "cipassword" && e.to != "" {
		change.To = maskedPassword
	}
	return change
}

// isHardware reports the devices that a front door can declare.
func isHardware(key string) bool {
	return IsDriveKey(key) || slices.Contains([]string{"netN", "usbN", "hostpciN", "rngN"}, family(key))
}

// Leaving these out must not cost the boot, or the VM's identity.
var neverRemoved = []string{"bios", "scsihw", "agent", "boot", "ostype", "machine", "smbios1", "name"}

func (p *planner) planOptions() {
	claims := maps.Clone(p.spec.Options)
	if claims == nil {
		claims = map[string]string{}
	}
	for _, key := range p.VM.Keys() {
		removable := p.onceDeclared(key) || (isHardware(key) && p.leavesOut(key))
		if removable && !p.spec.declares(key) && !slices.Contains(neverRemoved, key) {
			claims[key] = ""
		}
	}
	// Sorted, ipconfigN is settled before the NIC that it names.
	for _, key := range sortedKeys(claims) {
		addresses := "ipconfig" + key[min(len(key), len("net")):]
		spared := family(key) == "netN" && !p.spec.declares(key) && (p.config[addresses] != "" || p.spec.undecided(addresses))
		if key != "boot" && !spared && !p.spec.undecided(key) {
			p.planOption(key, claims[key])
		}
	}
	// Proxmox pins the machine of a VM that turns into a Windows one, unless the same write names a machine.
	p.postpone(waveReuse, func(e edit) bool {
		return e.key == "ostype" && p.Creating && isWindows(p.config) && p.edited("machine")
	})
	// Proxmox holds these against the values from before the write: it hashes the
	// password unless the OS is Windows, and refuses less memory than the balloon.
	p.postpone(waveLast, func(e edit) bool {
		return (e.key == "cipassword" && isWindows(p.config) != isWindows(p.VM.config)) ||
			(e.key == "memory" && p.edited("balloon") && p.config["balloon"] == "")
	})
}

func (p *planner) planOption(key, claim string) {
	value, differs := applyClaim(key, p.config[key], claim, p.spec.WholeValues)
	if key == "cipassword" && p.config[key] != "" && value != "" {
		differs = p.Creating && p.VM.Record.Password == "" || !p.VM.hasPassword(p.spec)
	}
	if !differs {
		return
	}
	var needs []Need
	if privilege := options[family(key)].privilege; privilege != "" {
		needs = p.need(privilege)
	}
	switch family(key) {
	case "netN":
		needs = append(needs, bridgeNeeds(p.config[key], value)...)
	case "startup":
		needs = append(needs, Need{"/", "Sys.Modify"})
	}
	p.edit(edit{key: key, to: value, needs: needs})
}
