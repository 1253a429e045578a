package pve

import (
	"cmp"
	"slices"
	"strings"

	"firstboot/internal/diag"
)

// seedPlan is what must happen to the VM's custom seed.
type seedPlan struct {
	// custom is set when the VM has, or gets, a seed other than Proxmox's own.
	custom bool
	// undecided is set while that cannot be told.
	undecided bool
	// evicts is set when a seed is being attached, so that every rival must go.
	evicts bool
	// dropsOwn removes a seed that the VM no longer wants.
	dropsOwn bool

	// place is set when the engine must attach a seed: that of staged, or else one built from Spec.CloudInit.
	place  bool
	staged *seedID
	record SeedRecord
}

// wantedSeed decides on the seed, and takes a staged seed disk out of the wanted drives.
func (p *planner) wantedSeed(wanted map[string]Drive) seedPlan {
	own := p.VM.findDrive(Drive.isOwnSeed)
	recorded := p.VM.Record.Seed
	// A migrated or imported VM has no record; a seed that does not say what it holds is taken to be the declared one.
	adopts := p.VM.drives[own].stamp() == plainStamp && recorded == nil && !p.Creating && !p.VM.Record.Managed
	slot := findSlot(wanted, Drive.isSeedDisk)
	id, _ := wanted[slot].seedID()
	if newer := p.VM.findDrive(Drive.isNewerSeed); newer != "" && (p.spec.CloudInit != nil || slot != "") {
		p.refuse("cloud_init", "The seed is from a newer firstboot", "%s has a seed in %s that this release cannot read: upgrade it.", p.VM, newer)
	}

	switch {
	case p.spec.undecided(UndecidedCloudInit):
		if !p.Creating && !p.spec.withholdsEdits() {
			p.rerunFor = append(p.rerunFor, "cloud_init")
		}
		return seedPlan{custom: true, evicts: p.Creating}
	case p.spec.CloudInit != nil:
		return p.builtSeed(own != "", adopts)
	case id.staged():
		p.shown[slot] = wanted[slot]
		delete(wanted, slot)
		current := own != "" && p.VM.seedStamp() == id.stamp && (recorded != nil || !p.Creating)
		plan := seedPlan{custom: true, staged: &id, record: SeedRecord{Stamp: p.VM.drives[own].stamp(), Source: id.String()}, place: !current && !adopts}
		if recorded != nil {
			plan.record.Freed = recorded.Freed
		}
		if plan.evicts = plan.place; plan.place {
			plan.record.Stamp = id.stamp
			p.checkSource(slot, p.shown[slot])
			p.announceSwap(slot, id)
		}
		return plan
	case slot != "":
		changes := p.Creating || !p.VM.DriveMatches(slot, wanted[slot])
		if changes {
			p.announceSwap(slot, id)
		}
		return seedPlan{custom: true, evicts: changes, dropsOwn: changes}
	}
	if slices.ContainsFunc(p.spec.Undecided, func(key string) bool { return IsDriveKey(key) || key == UndecidedHardware }) {
		return seedPlan{undecided: true}
	}
	plan := seedPlan{dropsOwn: own != "" && (p.Creating || (p.spec.Exclusive && (recorded != nil || p.VM.Record.Managed && strings.HasPrefix(p.VM.Record.Verdict.Seed, nativeSeedPrefix))) || findSlot(wanted, Drive.isNative) != "")}
	plan.custom = own != "" && !plan.dropsOwn
	if plan.dropsOwn && !p.Creating && !p.spec.Exclusive {
		p.refuse(findSlot(wanted, Drive.isNative), "Two cloud-init seeds", "%s has a seed with documents in %s, which Proxmox's own drive would displace. "+
			"Leave that drive out and give %s here too, or remove %[2]s first.", p.VM, own, diag.Documents)
	} else if plan.dropsOwn && !p.Creating && !p.hasCloudInitSettings() {
		p.warn("", "The seed will be removed", "Without it, the guest of %s may reset its network and SSH host keys at the next boot. Leaving it attached is harmless.", p.VM)
	}
	return plan
}

// announceSwap says when another seed disk takes effect. It never restarts the guest.
func (p *planner) announceSwap(slot string, id seedID) {
	p.swapsSeedDisk = true
	switch {
	case p.Creating:
	case p.VM.seedStamp().sameInstance(id.stamp):
		p.keepsInstance = true
		p.warn(slot, "The new seed has the same instance id",
			"%s is not restarted, and at its next boot cloud-init repeats only what runs at every boot. Change instance-id in meta_data for a whole new run.", p.VM)
	default:
		p.nextBootFor = append(p.nextBootFor, slot)
	}
}

// planSeed adds the step that attaches a seed as the VM's own.
func (p *planner) planSeed(wanted map[string]Drive, seed seedPlan) {
	old := findSlot(p.drives, Drive.isOwnSeed)
	// A declared drive may just have taken the seed's slot.
	displaced := old == "" && !seed.dropsOwn && p.VM.findDrive(Drive.isOwnSeed) != "" && (seed.staged != nil || p.spec.CloudInit != nil)
	if p.seed = p.VM.Record.Seed; seed.record != (SeedRecord{}) || seed.place {
		p.seed = &seed.record
	} else if old == "" {
		p.seed = nil
	}
	if !seed.place && !displaced {
		p.keepSeed(old, seed.staged != nil || p.spec.CloudInit != nil)
		return
	}
	if displaced && !seed.place && seed.staged == nil {
		before := seed.record
		seed.record, p.restores = p.nextSeed(before, true), true
		p.checkSuccessor(before, &seed.record)
	}
	action := placeSeed{record: seed.record, restores: p.restores, staged: seed.staged, old: old}
	delete(p.drives, old)
	if seed.staged != nil {
		if action.storage = seed.staged.target; !p.canHoldDisks(action.storage) && old != "" {
			action.storage = p.bootStorage() // where the seed before has gone with its VM
		}
		p.checkStagedOnNode(*seed.staged)
	} else {
		action.storage = cmp.Or(p.spec.CloudInit.Storage, p.bootStorage())
		action.route = p.chooseRoute()
		if p.Cluster != nil {
			p.warnOfUnapplied(seed.record)
		}
	}

	placed := Drive{Kind: Disk, Storage: action.storage, Fields: map[string]string{"serial": plainStamp}}
	slots := slotsOf("virtio")
	slices.Reverse(slots)
	if action.route.Content == "iso" {
		placed.Kind, placed.Storage, slots = CDROM, action.route.Storage.Name, p.cdromSlots()
	} else {
		p.checkStorage("cloud_init", action.storage, "images")
	}
	action.format, action.replicable = p.seedFormat(action.storage), p.storage(action.storage).Type == "zfspool"
	if action.slot = p.freeSlot(wanted, slots); p.VM.drives[old].Kind == placed.Kind && old != "" {
		action.slot = old
	}
	if action.slot == "" {
		p.refuse("cloud_init", "No slot is free for the seed", "Free one of the virtio slots of %s.", p.VM)
		return
	}
	p.drives[action.slot] = placed
	p.config[action.slot] = plainStamp

	needs := p.driveNeeds(placed)
	if action.route.Storage.Name != "" {
		needs = append(needs, storageNeed(action.route.Storage.Name, "Datastore.AllocateTemplate"))
	}
	p.seedStep = &Step{
		Summary: "attach the seed", Changes: []Change{{action.slot, p.VM.drives[old].Volume, "a seed on " + placed.Storage}},
		Reruns: len(p.rerunFor)+len(p.nextBootFor) > 0, Needs: needs, action: action,
	}
	p.removesSeed = old != "" && (placed.Kind == Disk || action.slot != old)
	if placed.Kind == Disk && action.slot == old {
		p.afterSeed = []Step{p.discardStep(old, p.VM.drives[old].Volume)}
	}
	p.sequenceSeed(action, placed)
}

func (p *planner) sequenceSeed(action placeSeed, placed Drive) {
	changesMedium := placed.Kind == CDROM && action.slot == action.old
	if !changesMedium && (placed.Kind == CDROM || !p.VM.hotplugs("disk") || p.VM.drives[action.old].Kind == CDROM) {
		if p.staysUp() && p.spec.NoRestart {
			p.refuse("cloud_init", "The seed cannot be changed while the VM runs", "%s cannot hot-plug it. Stop the VM, or set %s.", p.VM, diag.AllowRestart)
		}
		if p.staysUp() {
			p.restartFor = append(p.restartFor, action.slot)
		}
	}
	if !p.Creating {
		// While these still differ, a run that was killed shows that the seed is stale.
		// The node's resolver, though, shows only once the VM's own is gone.
		p.postpone(waveLast, func(e edit) bool {
			return e.key == "name" || isCloudInitOption(e.key) && (e.to != "" || e.key != "nameserver" && e.key != "searchdomain")
		})
	}
}

func (p *planner) checkStagedOnNode(id seedID) {
	if storage := p.storage(storageOf(id.file)); storage.Name != "" && !storage.Shared && p.node != "" && p.node != id.node {
		p.refuse("cloud_init", "The seed disk is on another node", "Its file is on %s of node %s, and %s is on %s. Store the disk on node %[4]s.", storage.Name, id.node, p.VM, p.node)
	}
}

func (p *planner) chooseRoute() Route {
	if p.Cluster == nil || !p.Cluster.Nodes[p.node] {
		return Route{}
	}
	route, err := p.Cluster.SeedRoute(p.node)
	switch {
	case err != nil:
		p.refuse("cloud_init", "The seed cannot be delivered", "For %s: %v", p.VM, err)
	case route.Pins() && p.spec.HA != nil && p.spec.HA.State != "":
		p.refuse("cloud_init", "A local ISO cannot follow an HA guest", "The seed of %s would be an ISO on %s, which other nodes cannot read. %s", p.VM, route.Storage.Name, p.Cluster.BetterRoute(p.node))
	case route.Pins():
		p.warn("cloud_init", "The seed blocks migration", "The seed of %s is an ISO on %s, which is local to node %s. %s", p.VM, route.Storage.Name, p.node, p.Cluster.BetterRoute(p.node))
	}
	if route.Content == "iso" && p.spec.CloudInit.Storage != "" && p.spec.CloudInit.Storage != route.Storage.Name {
		p.warn("cloud_init", "The seed's storage does nothing here", "No disk can be imported on node %s, so the seed of %s is an ISO on %s.", p.node, p.VM, route.Storage.Name)
	}
	return route
}
