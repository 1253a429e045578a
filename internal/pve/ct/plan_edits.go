package ct

import (
	"slices"

	"firstboot/internal/diag"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
)

// NeedsRoot is the code of the refusal of what root@pam alone may set.
const NeedsRoot diag.Code = "needs-root"

// edit changes one configuration key. With no new value it removes the key.
type edit struct {
	key, from, to string
	needs         []cluster.Need
}

func (p *planner) edit(key, value string, needs ...cluster.Need) {
	// Proxmox drops a pending change only when it is given the very text that the container runs with.
	if live, pending := p.Guest.Live[key]; pending && config.Container.Same(key, live, value) {
		value = live
	}
	p.checkRoot(key, value)
	if privilege := config.Container.Row(key).Privilege; privilege != "" && privilege != config.RootOnly {
		needs = append(p.Guest.Needs(privilege), needs...)
	}
	p.edits = append(p.edits, edit{key, p.config[key], value, needs})
	p.config[key] = value
	if value == "" {
		delete(p.config, key)
	}
}

func (p *planner) checkRoot(key, value string) {
	what := config.NeedsRoot(key, p.Guest.Running(key), value, p.container.Unprivileged())
	if what == "" || p.Survey == nil || p.Survey.Identity == config.RootOnly {
		return
	}
	command := "--delete " + key
	if value != "" {
		command = "--" + key + " '" + value + "'"
	}
	id := p.Guest.ID()
	if p.Guest.VMID == 0 {
		id = "ID"
	}
	const detail = "For %s: Proxmox lets root@pam %s, and no token, not even one of root's. This is %s. " +
		"Sign in as root@pam with a password. Or, once the container exists, run this on its node, after which a token can declare it:\n" +
		"  pct set %s %s"
	note := diag.Errorf("Only root@pam may set "+key, detail, p.Guest, what, p.Survey.Identity, id, command)
	p.Notes = append(p.Notes, coded(NeedsRoot, key, note))
}

// takeEdits removes the edits that pass the test from those of the main write.
func (p *planner) takeEdits(test func(edit) bool) (taken []edit) {
	p.edits = slices.DeleteFunc(p.edits, func(e edit) bool {
		if test(e) {
			taken = append(taken, e)
		}
		return test(e)
	})
	return taken
}

// takeAllocations gives the mount points a write of their own if one of them is a new volume.
// Proxmox leaves that on its storage, attached to nothing, when it refuses another key of the same request.
func (p *planner) takeAllocations() []edit {
	allocates := slices.ContainsFunc(p.edits, func(e edit) bool {
		return config.IsMountKey(e.key) && e.to != "" && ParseMount(e.to, p.Guest.VMID).Volume == ""
	})
	return p.takeEdits(func(e edit) bool { return allocates && config.IsMountKey(e.key) })
}

// configure makes one write of the edits, so that no failure leaves a volume between two slots.
func (p *planner) configure(edits []edit) []guest.Step {
	if len(edits) == 0 {
		return nil
	}
	step := guest.Step{Summary: "configure", Action: configure{edits}}
	addEdits(&step, edits)
	return []guest.Step{step}
}

func addEdits(step *guest.Step, edits []edit) {
	for _, e := range edits {
		step.Changes = append(step.Changes, guest.Change{Key: e.key, From: e.from, To: e.to})
		step.Needs = append(step.Needs, e.needs...)
	}
}

// applyPendingMounts writes the pending mount points again once the container is down, which applies them. They would
// otherwise wait for its start, and then name a volume that has moved, or block a migration that they were to allow.
func (p *planner) applyPendingMounts() []guest.Step {
	if len(p.moves) == 0 && !p.shifts && !p.Migrates() && (!p.spec.Template || p.Guest.Template) {
		return nil
	}
	var edits []edit
	for _, slot := range config.KeysWhere(p.Guest.Live, config.IsMountKey) {
		edits = append(edits, edit{slot, p.Guest.Live[slot], p.Guest.Config[slot], p.Guest.Needs(config.Disk)})
	}
	return p.configure(edits)
}
