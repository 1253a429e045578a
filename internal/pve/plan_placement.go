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

func (p *planner) migrates() bool { return p.node != "" && p.node != p.VM.Node }

// migrate moves the VM, and with it the disks that are local. A disk that is
// bound for shared storage goes there first, so that it is copied once.
func (p *planner) migrate() []Step {
	if !p.migrates() {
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
	var carried []string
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
		carried = append(carried, slot)
	}
	targets := p.mapStorages(carried)
	var mappings []string
	for _, source := range sortedKeys(targets) {
		if targets[source] != source {
			mappings = append(mappings, source+":"+targets[source])
		}
	}
	action.localDisks, action.storages = len(carried) > 0, strings.Join(mappings, ",")
	for _, slot := range carried {
		if have := p.VM.drives[slot]; action.online && (have.isNative() || slot == "tpmstate0") {
			p.checkStreamedLive(slot, targets[have.Storage])
		} else if !action.online && (have.Kind == Disk || have.isNative()) {
			steps = append(steps, p.readyForStream(slot, targets)...)
		}
	}
	steps = append(steps, p.configure(waveEarly)...)
	return append(steps, Step{Summary: "migrate", Changes: []Change{{"node", p.VM.Node, p.node}}, Needs: p.need("VM.Migrate"), action: action})
}

// mapStorages gives each local storage its one counterpart on the other node. The seed has the last say.
func (p *planner) mapStorages(slots []string) map[string]string {
	targets, seed := map[string]string{}, ""
	for _, slot := range slots {
		have := p.VM.drives[slot]
		if have.isOwnSeed() {
			seed = slot
			continue
		}
		target := cmp.Or(p.drives[slot].Storage, have.Storage)
		p.checkStorage(slot, target, "images")
		if cmp.Or(targets[have.Storage], have.Storage) == have.Storage {
			targets[have.Storage] = target
		}
	}
	if source := p.VM.drives[seed].Storage; seed != "" && targets[source] == "" {
		// One that is about to be replaced or removed need only get there.
		if targets[source] = cmp.Or(p.drives[seed].Storage, source); !p.canHoldDisks(targets[source]) {
			targets[source] = p.bootStorage()
		}
		p.checkStorage(seed, targets[source], "images")
	}
	return targets
}

// streamObstacles says what keeps Proxmox from sending a volume as it is: ZFS
// speaks to ZFS alone, and other formats than raw pass only between directories.
func streamObstacles(volume string, from, to Storage) (mixed, needsRaw bool) {
	if to.Name == "" {
		return false, false
	}
	keepsFormat := from.takesFiles() && to.takesFiles() && to.offersFormats()
	return (from.Type == "zfspool") != (to.Type == "zfspool"), cmp.Or(formatOf(volume), "raw") != "raw" && !keepsFormat
}

// checkStreamedLive is for the drives that are sent so even while the VM runs.
func (p *planner) checkStreamedLive(slot, target string) {
	have := p.VM.drives[slot]
	if mixed, needsRaw := streamObstacles(have.Volume, p.storage(have.Storage), p.storage(target)); mixed || needsRaw {
		p.refuse(slot, "A drive cannot follow its VM", "Proxmox cannot send %s (%s of %s) to the storage %s on node %s, which is of another type. Put that drive on shared storage first.",
			have.Volume, slot, p.VM, target, p.node)
	}
}

// readyForStream prepares a drive of a stopped VM for its way to the other node.
func (p *planner) readyForStream(slot string, targets map[string]string) []Step {
	have, boot := p.VM.drives[slot], p.VM.drives[p.bootDisk()]
	from, to := p.storage(have.Storage), p.storage(targets[have.Storage])
	first := move{slot: slot, storage: have.Storage, format: "raw"}
	switch mixed, needsRaw := streamObstacles(have.Volume, from, to); {
	case mixed && have.isOwnSeed() && boot.Kind == Disk && boot.Storage != have.Storage:
		first.storage = boot.Storage
	case mixed:
		// The boot disk that a seed lies beside has said it.
		if !have.isOwnSeed() || boot.Kind != Disk {
			p.refuse(slot, "A stopped VM cannot move between ZFS and other storage", "%s of %s would go from %s (%s) on node %s to %s (%s) on node %s, which Proxmox does only while a VM runs. "+
				"Choose storage of the same type or shared storage; or, if the VM exists, move it while it runs.", slot, p.VM, from.Name, from.Type, p.VM.Node, to.Name, to.Type, p.node)
		}
		return nil
	case !needsRaw:
		return nil
	}
	return []Step{{Summary: "move a disk", Changes: []Change{{slot, have.Volume, first.storage}}, Needs: p.driveNeeds(Drive{Kind: Disk, Storage: first.storage}), action: first}}
}

// moves reports a disk that a step takes to another storage or format.
func (p *planner) moves(slot string) bool {
	return slices.ContainsFunc(p.diskSteps, func(step Step) bool {
		m, isMove := step.action.(move)
		return isMove && m.slot == slot
	})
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
	p.refuseIfMissing("hagroup", "HA group "+want.Group, howToMakeGroup(want.Group))
	return []Step{{
		Summary: "configure HA", Changes: []Change{{"hastate", have.State, want.State}, {"hagroup", have.Group, want.Group}},
		Needs: haNeeds, action: setHA{want},
	}}
}
