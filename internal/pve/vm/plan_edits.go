package vm

import (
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

// editsSome reports an edit of a key that passes the test.
func (p *planner) editsSome(test func(key string) bool) bool {
	return slices.ContainsFunc(p.edits, func(e edit) bool { return test(e.key) })
}

// editedKeys lists the keys of the edits that pass the test.
func (p *planner) editedKeys(test func(edit) bool) (keys []string) {
	for _, e := range p.edits {
		if test(e) {
			keys = append(keys, e.key)
		}
	}
	return keys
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
func (p *planner) configure(w wave) (steps []guest.Step) {
	// A guest that reboots by itself reads Proxmox's drive as it is, so that must be current.
	keepsDrive := p.StaysUp() && !p.Restarts() && p.VM.Has(storage.Drive.IsNative) && p.willHave(storage.Drive.IsNative)
	for _, discard := range []bool{true, false} {
		isOther := func(e edit) bool { return e.wave != w || e.discard != discard }
		write := configure{edits: slices.DeleteFunc(slices.Clone(p.edits), isOther)}
		if len(write.edits) == 0 {
			continue
		}
		write.regenerate = keepsDrive && slices.ContainsFunc(write.edits, func(e edit) bool { return config.IsCloudInitOption(e.key) })
		step := newStep("configure", changesOf(write.edits), nil, write)
		step.Reruns = slices.ContainsFunc(slices.Concat(p.rerunFor, p.nextBootFor), write.has)
		for _, e := range write.edits {
			step.Needs = append(step.Needs, e.needs...)
		}
		steps = append(steps, step)
	}
	return steps
}

// changesOf shows edits, with the password masked.
func changesOf(edits []edit) (changes []guest.Change) {
	for _, e := range edits {
		if e.key == "cipassword" && e.to != "" {
			e.to = config.MaskedPassword
		}
		changes = append(changes, guest.Change{Key: e.key, From: e.from, To: e.to})
	}
	return changes
}
