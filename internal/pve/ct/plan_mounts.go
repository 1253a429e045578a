package ct

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

func (p *planner) planMounts() {
	sources, declared := p.findSources(), p.declaredSlots()
	kept := slices.Collect(maps.Values(sources))
	for _, slot := range config.SortedKeys(p.Guest.Attached) {
		have := p.Guest.Attached[slot]
		isKept := slices.ContainsFunc(kept, func(s source) bool { return s.Volume == have.Volume })
		switch {
		case slices.Contains(declared, slot):
			if !p.checkSlot(slot, sources[slot], isKept) {
				declared = slices.DeleteFunc(declared, func(other string) bool { return other == slot })
				continue
			}
		case isKept && p.spec.Drives[slot].Kind != storage.Ignored, p.givesUp(slot):
			p.edit(slot, "")
		default:
			continue
		}
		if have.Kind == storage.Disk && have.Volume != "" && !isKept && slot != rootSlot {
			const detail = "%s (%s at %s) of %s keeps its data, as an unused volume, until the container is destroyed."
			p.Warn(slot, "A mount point will be detached", detail, have.Volume, slot, pathOf(have), p.Guest)
			p.detached = append(p.detached, slot)
		}
	}
	for _, slot := range declared {
		p.checkNamedVolume(slot, p.spec.Drives[slot])
		p.planMount(slot, sources[slot], p.spec.Drives[slot])
	}
	for _, e := range p.edits {
		if config.IsMountKey(e.key) && e.to != "" {
			p.checkMount(e)
		}
	}
}

// checkSlot refuses to push out of a declared slot what is not the Spec's to move. It reports whether the slot may be used.
func (p *planner) checkSlot(slot string, from source, isKept bool) bool {
	have, want := p.Guest.Attached[slot], p.spec.Drives[slot]
	switch {
	case slot == rootSlot && !have.Holds(want):
		const detail = "%s has %s as its root. Declare that, or replace the container."
		p.Refuse(slot, "The root cannot be exchanged", detail, p.Guest, have.Volume)
	case slot != rootSlot && p.isAnothers(slot, from, isKept):
		const detail = "%s of %s holds %s at %s, which was not declared here. Choose another slot, declare that path in it, or detach it."
		p.Refuse(slot, "The slot is not free", detail, slot, p.Guest, have.Volume, pathOf(have))
	default:
		return true
	}
	return false
}

// isAnothers reports a declared slot whose present volume would be pushed out, or get another path, and was never declared.
func (p *planner) isAnothers(slot string, from source, isKept bool) bool {
	have, want, record := p.Guest.Attached[slot], p.spec.Drives[slot], p.Guest.Record
	changesPath := pathOf(want) != "" && pathOf(have) != pathOf(want)
	switch {
	case p.spec.single != nil:
		return p.spec.single.Former != slot && changesPath
	case record.Declares(slot):
		return false
	case from.Volume != "" && from.Volume != have.Volume:
		return !isKept
	}
	// Only a record of what was declared tells such a volume from one whose path has been edited.
	isNamed, movesOn := want.Volume == have.Volume, isKept && from.Volume == ""
	return p.spec.Exclusive && record.Managed && !p.Creating && changesPath && !isNamed && !movesOn
}

// checkNamedVolume refuses one that is not there. Proxmox would take it, and then neither start the container nor delete it.
func (p *planner) checkNamedVolume(slot string, want storage.Drive) {
	if want.Kind != storage.Passthrough || config.IsHostPath(want.Volume) || p.Guest.RefersTo(want.Volume) && !p.Creating {
		return
	}
	p.CheckStorage(slot, storage.Of(want.Volume), "rootdir")
	const hint = "Its storage lists no such volume to this caller. For a new one, give a storage and a size instead."
	p.RefuseIfMissing(slot, want.Volume, hint)
}

func (p *planner) planMount(slot string, from source, want storage.Drive) {
	have, base := p.Guest.Attached[slot], from.value
	var needs []cluster.Need
	switch {
	case from.Volume != "":
		p.checkUnambiguous(slot, from, want)
	case want.Kind == storage.Passthrough && have.Volume == want.Volume:
		base = p.Guest.Config[slot]
	case want.Kind == storage.Passthrough:
		base = want.Volume
	default:
		base, needs = allocation(want), []cluster.Need{spaceOn(want.Storage)}
	}
	if value := mountValue(base, want, p.spec.WholeValues); !config.Container.Same(slot, p.config[slot], value) {
		p.edit(slot, value, needs...)
		if needs != nil {
			p.checkNewVolume(slot, want)
		}
		p.checkNotMounted(slot, storage.VolumeIn(value))
	}
	if from.Volume != "" {
		p.announceSource(slot, from, want)
	}
	if from.Volume != "" && want.Kind == storage.Disk {
		p.placeVolume(slot, from, want)
	}
}

func spaceOn(name string) cluster.Need { return cluster.StorageNeed(name, "Datastore.AllocateSpace") }

// allocation asks for a new volume. Proxmox takes its size in GiB, and cuts that down to whole MiB.
func allocation(want storage.Drive) string {
	mebibytes := (want.Size + 1<<20 - 1) >> 20
	return want.Storage + ":" + strconv.FormatFloat(float64(mebibytes)/1024, 'f', -1, 64)
}

func (p *planner) checkNewVolume(slot string, want storage.Drive) {
	store := p.Storage(want.Storage)
	switch {
	case want.Storage == "":
		p.Refuse(slot, "A new volume needs a storage", "%s of %s does not exist yet. Name its storage.", slot, p.Guest)
		return
	case want.Size == 0 && store.Name != "" && !store.TakesFiles() && store.Type != "zfspool":
		const detail = "%s of %s does not exist yet, and %s holds none without a limit."
		p.Refuse(slot, "A new volume needs a size", detail, slot, p.Guest, store.Name)
	}
	p.CheckStorage(slot, want.Storage, "rootdir")
	var unknown []string
	for _, volume := range p.Guest.Unused() {
		if _, known := p.Guest.Record.Recorded(volume); !known {
			unknown = append(unknown, volume)
		}
	}
	if len(unknown) > 0 {
		slices.Sort(unknown)
		const detail = "%s of %s is a new, empty volume. These stay detached: %s. To mount one of them instead, name it as the volume."
		p.Warn(slot, "A new volume is added beside a detached one", detail, slot, p.Guest, strings.Join(unknown, ", "))
	}
}

// checkNotMounted keeps a volume from being plugged into one slot while the container still has it in another.
func (p *planner) checkNotMounted(slot, volume string) {
	for _, other := range config.SortedKeys(p.Guest.Config, p.Guest.Live) {
		running := ParseMount(p.Guest.Running(other), p.Guest.VMID)
		if config.IsMountKey(other) && other != slot && running.Volume == volume && running.Storage != "" {
			p.shifts = true
			p.mustStop(slot, "give "+volume+" another slot")
		}
	}
}

func (p *planner) announceSource(slot string, from source, want storage.Drive) {
	switch path := pathOf(from.Drive); {
	case !from.attached:
		const detail = "%s (%s) returns to %s of %s, with its data. For an empty volume, delete that unused one first."
		p.Warn(slot, "A detached volume comes back", detail, from.Volume, pveapi.FormatSize(from.Size), slot, p.Guest)
	case from.slot != slot:
		p.Warn(slot, "A mount point changes its slot", "%s of %s goes from %s to %s, with its data.", path, p.Guest, from.slot, slot)
	case pathOf(want) != "" && pathOf(want) != path:
		p.Warn(slot, "A volume changes its path", "The data at %s in %s will be at %s.", path, p.Guest, pathOf(want))
	}
}

// placeVolume moves and grows one that exists.
func (p *planner) placeVolume(slot string, from source, want storage.Drive) {
	have := from.Drive
	if have.NeedsMove(want) {
		p.CheckStorage(slot, want.Storage, "rootdir")
		p.mustStop(slot, "move "+slot+" to another storage")
		p.moves = append(p.moves, move{slot: slot, storage: want.Storage, from: from})
		have.Storage = want.Storage
	}
	size, wanted := pveapi.FormatSize(have.Size), pveapi.FormatSize(want.Size)
	switch {
	case have.CompareSize(slot, want) < 0:
		step := guest.Step{Summary: "grow a volume", Changes: guest.Changing(slot, size, wanted)}
		step.Needs, step.Action = append(p.Guest.Needs(config.Disk), spaceOn(have.Storage)), guest.Grow{Slot: slot, Size: wanted}
		p.grows = append(p.grows, step)
	case p.LowersSize(slot, have, want):
		const detail = "%s of %s has %s, and is declared with %s. Declare %[3]s or more."
		p.Refuse(slot, "A disk cannot shrink", detail, slot, p.Guest, size, wanted)
	default:
		p.Notes = append(p.Notes, guest.Outgrown(p.Guest.String(), slot, have.Size, want)...)
	}
}

// checkMount refuses what Proxmox would take, and what would then hide data or fail the start.
func (p *planner) checkMount(e edit) {
	before, after := ParseMount(e.from, p.Guest.VMID), ParseMount(e.to, p.Guest.VMID)
	path := pathOf(after)
	if after.Fields["quota"] == "1" && p.container.Unprivileged() {
		p.Refuse(e.key, "Quotas need a privileged container", "%s is unprivileged, and would not start with a quota on %s.", p.Guest, e.key)
	}
	if path == "" && e.key != rootSlot {
		p.Refuse(e.key, "A mount point needs a path", "%s of %s does not say where it is mounted.", e.key, p.Guest)
	}
	if path == "" || path == pathOf(before) || p.spec.Undecided.Hardware {
		return
	}
	for _, other := range config.KeysWhere(p.config, config.IsMountKey) {
		isRival := other != e.key && !p.spec.Undecided.Has(other)
		if isRival && pathOf(ParseMount(p.config[other], p.Guest.VMID)) == path {
			const detail = "%s of %s is mounted at %s too, and one would hide the other's data. Declare it in that slot alone."
			p.Refuse(e.key, "Two mount points have one path", detail, other, p.Guest, path)
		}
	}
}

func (p *planner) moveSteps(moves []move) (steps []guest.Step) {
	for _, m := range moves {
		p.CheckMove(m.slot, m.from.Volume)
		changes, needs := guest.Changing(m.slot, m.from.Volume, m.storage), append(p.Guest.Needs(config.Disk), spaceOn(m.storage))
		steps = append(steps, guest.Step{Summary: "move a volume", Changes: changes, Needs: needs, Action: m})
	}
	return steps
}
