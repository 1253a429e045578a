package vm

import (
	"maps"
	"slices"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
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
	image *storage.Image
	needs []cluster.Need
}

func (e edit) removesDrive() bool { return e.to == "" && config.IsDriveKey(e.key) }

func (p *planner) edit(e edit) {
	if e.wave == waveEarly {
		e.wave = waveFirst
	}
	e.from = p.config[e.key]
	// Proxmox drops a pending change only when it is given the very text that the guest runs with.
	if live, pending := p.VM.Live[e.key]; pending && !e.allocates && config.VM.Same(e.key, live, e.to) {
		e.to = live
	}
	p.edits = append(p.edits, e)
	p.config[e.key] = e.to
	if e.to == "" {
		delete(p.config, e.key)
		delete(p.drives, e.key)
	}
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
func (p *planner) configure(w wave) []guest.Step {
	var steps []guest.Step
	for _, discard := range []bool{true, false} {
		step := guest.Step{Summary: "configure"}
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
			regenerate := p.StaysUp() && !p.Restarts() && p.VM.Has(storage.Drive.IsNative) && storage.FindSlot(p.drives, storage.Drive.IsNative) != "" &&
				slices.ContainsFunc(edits, func(e edit) bool { return config.IsCloudInitOption(e.key) })
			step.Action = configure{edits: edits, regenerate: regenerate}
			steps = append(steps, step)
		}
	}
	return steps
}

func (e edit) change() guest.Change {
	change := guest.Change{Key: e.key, From: e.from, To: e.to}
	if e.key == "cipassword" && e.to != "" {
		change.To = config.MaskedPassword
	}
	return change
}

func (p *planner) planOptions() {
	claims := maps.Clone(p.spec.Options)
	if claims == nil {
		claims = map[string]string{}
	}
	for _, key := range p.VM.Keys() {
		removable := p.onceDeclared(key) || (config.VM.Row(key).Hardware && p.leavesOut(key))
		if removable && !p.spec.Declares(key) && !config.VM.Row(key).Essential {
			claims[key] = ""
		}
	}
	// Sorted, ipconfigN is settled before the NIC that it names.
	for _, key := range config.SortedKeys(claims) {
		addresses := "ipconfig" + key[min(len(key), len("net")):]
		spared := config.Family(key) == "netN" && !p.spec.Declares(key) && (p.config[addresses] != "" || p.spec.Undecided.Has(addresses))
		if key != "boot" && !spared && !p.spec.Undecided.Has(key) {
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
		return (e.key == "cipassword" && isWindows(p.config) != isWindows(p.VM.Config)) ||
			(e.key == "memory" && p.edited("balloon") && p.config["balloon"] == "")
	})
}

func (p *planner) planOption(key, claim string) {
	value, differs := config.VM.Apply(key, p.config[key], claim, p.spec.WholeValues)
	if key == "cipassword" && p.config[key] != "" && value != "" {
		differs = p.Creating && p.VM.Record.Password == "" || !p.VM.hasPassword(p.spec)
	}
	if !differs {
		return
	}
	var needs []cluster.Need
	if privilege := config.VM.Row(key).Privilege; privilege != "" {
		needs = p.Guest.Needs(privilege)
	}
	switch config.Family(key) {
	case "netN":
		needs = append(needs, cluster.BridgeNeeds(p.config[key], value)...)
	case "startup":
		needs = append(needs, cluster.Need{Path: "/", Privilege: "Sys.Modify"})
	}
	p.edit(edit{key: key, to: value, needs: needs})
}
