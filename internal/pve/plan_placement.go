package pve

import (
	"cmp"
	"slices"
	"strings"

	"firstboot/internal/diag"
)

// destination leaves the VM where it is, if that is allowed.
func destination(observed Observed, spec Spec) string {
	switch nodes := spec.Nodes; {
	case spec.undecided(UndecidedNodes):
		return ""
	case len(nodes) == 0 || slices.Contains(nodes, observed.VM.Node):
		return observed.VM.Node
	default:
		online := slices.IndexFunc(nodes, func(node string) bool { return observed.Cluster != nil && observed.Cluster.Nodes[node] })
		return nodes[max(online, 0)]
	}
}

func (p *planner) checkNode() {
	if p.Cluster == nil || p.node == "" || p.node == p.VM.Node {
		return
	}
	if problem := p.Cluster.nodeProblem(p.node); problem != "" {
		p.refuse("node", "Unusable node "+p.node, "For %s: %s", p.VM, problem)
	}
}

// migrate moves the VM, and with it the disks that are local. A disk that is
// bound for shared storage goes there first, so that it is copied once.
func (p *planner) migrate() []Step {
	if p.node == "" || p.node == p.VM.Node {
		return nil
	}
	var steps []Step
	movedFirst := map[string]bool{}
	p.diskSteps = slices.DeleteFunc(p.diskSteps, func(step Step) bool {
		m, isMove := step.action.(move)
		if target := p.storage(m.storage); isMove && target.Shared && target.on(p.VM.Node) {
			steps, movedFirst[m.slot] = append(steps, step), true
		}
		return isMove && movedFirst[m.slot]
	})

	action := migrate{target: p.node, online: p.staysUp()}
	var mappings []string
	for _, slot := range sortedKeys(p.VM.drives) {
		have := p.VM.drives[slot]
		if storage := p.storage(have.Storage); storage.Name == "" || storage.Shared || movedFirst[slot] {
			continue
		}
		if have.Kind == CDROM || have.isNative() {
			if p.freeBeforeMigration(slot) || have.Kind == CDROM {
				continue
			}
		}
		if strings.Contains(have.Volume, "/vm-") && strings.Contains(have.Volume, "base-") {
			p.refuse(slot, "A linked clone cannot leave its node", "%s of %s depends on a template on the local storage %s. Use a full clone, or shared storage.", slot, p.VM, have.Storage)
		}
		if action.online && p.spec.NoLiveDiskCopy && have.Kind == Disk {
			p.refuse(slot, "A local disk blocks live migration", "%s of %s is on the local storage %s. Stop the VM, or set %s.", slot, p.VM, have.Storage, diag.CopyLocalDisks)
		}
		target := cmp.Or(p.drives[slot].Storage, have.Storage)
		p.checkStorage(slot, target, "images")
		mapping := have.Storage + ":" + target
		if action.localDisks = true; target != have.Storage && !slices.ContainsFunc(mappings, func(m string) bool { return strings.HasPrefix(m, have.Storage+":") }) {
			mappings = append(mappings, mapping)
		}
	}
	action.storages = strings.Join(mappings, ",")
	steps = append(steps, p.configure(waveEarly)...)
	return append(steps, Step{Summary: "migrate", Changes: []Change{{"node", p.VM.Node, p.node}}, Needs: p.need("VM.Migrate"), action: action})
}

// freeBeforeMigration takes out a local medium that is going anyway, and refuses an ISO that stays.
func (p *planner) freeBeforeMigration(slot string) bool {
	have := p.VM.drives[slot]
	leaves := func(e edit) bool { return e.key == slot && e.to == "" }
	switch {
	case !p.staysUp() && slices.ContainsFunc(p.edits, leaves):
		p.postpone(waveEarly, leaves)
		return true
	case have.Kind != CDROM:
		return false
	case p.edited(slot) || (p.Creating && have.isOwnSeed()):
		p.edits = append(p.edits, edit{key: slot, from: p.VM.config[slot], to: "none,media=cdrom", wave: waveEarly, needs: p.need(configCDROM)})
	case p.Creating:
		// The ISO is attached again on the other node, which must have a file of that name.
		p.edits = append(p.edits, edit{key: slot, from: p.VM.config[slot], wave: waveEarly, needs: p.need(configCDROM)})
	default:
		p.refuse(slot, "A local ISO blocks migration", "%s of %s holds %s, which node %s cannot read. Eject it, or put it on shared storage.", slot, p.VM, have.Volume, p.node)
	}
	return true
}

func (p *planner) changePool() []Step {
	from := p.VM.Pool
	if !p.VM.PoolKnown {
		from = p.VM.Record.Pool
	}
	// With neither sight nor record of the pool, the VM is taken to be where it is declared.
	if p.spec.Pool == nil || *p.spec.Pool == from || (!p.VM.PoolKnown && !p.VM.Record.Managed) {
		return nil
	}
	pool := *p.spec.Pool
	p.refuseIfMissing("pool", "pool "+pool, "Create it first.")
	return []Step{{
		Summary: "change the pool", Changes: []Change{{"pool", from, pool}},
		Needs: append(p.need("VM.Allocate"), Need{"/pool/" + cmp.Or(pool, from), "Pool.Allocate"}), action: changePool{from, pool},
	}}
}

var haNeeds = []Need{{"/", "Sys.Console"}}

// leaveHA comes first, or the HA manager would undo the other steps.
func (p *planner) leaveHA() []Step {
	if p.spec.HA == nil || !p.VM.HAKnown || p.VM.HA.State == "" || p.spec.HA.State != "" {
		return nil
	}
	return []Step{{Summary: "leave HA", Changes: []Change{{"hastate", p.VM.HA.State, ""}}, Needs: haNeeds, action: setHA{}}}
}

// joinHA comes last, because the HA manager acts on a VM as soon as it knows it.
func (p *planner) joinHA() []Step {
	if p.spec.HA == nil || p.spec.HA.State == "" {
		return nil
	}
	have, want := p.VM.HA, *p.spec.HA
	if want.State == "enabled" {
		want.State = "started"
	}
	if !p.VM.HAKnown || have == want {
		return nil
	}
	p.refuseIfMissing("hagroup", "HA group "+want.Group, "On Proxmox VE 9 a node affinity rule of that name takes its place.")
	return []Step{{
		Summary: "configure HA", Changes: []Change{{"hastate", have.State, want.State}, {"hagroup", have.Group, want.Group}},
		Needs: haNeeds, action: setHA{want},
	}}
}
