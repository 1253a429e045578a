package ct

import (
	"slices"
	"strings"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/storage"
)

// These rules keep a blank volume from taking the place of one with data.

// source is a volume of the container that a declared slot may get.
type source struct {
	storage.Drive
	// slot is the one that it has, or had; value is the mount point as Proxmox last showed it.
	slot, value string
	attached    bool
}

// findSources gives each declared slot the volume that is meant, if the container has it.
func (p *planner) findSources() map[string]source {
	samePath := func(want storage.Drive, s source) bool {
		return want.Kind == storage.Disk && pathOf(want) != "" && pathOf(want) == pathOf(s.Drive)
	}
	rules := []func(slot string, want storage.Drive, s source) bool{
		func(_ string, want storage.Drive, s source) bool {
			return want.Kind == storage.Passthrough && want.Volume == s.Volume
		},
		func(slot string, want storage.Drive, s source) bool {
			return samePath(want, s) && s.attached && s.slot == slot
		},
		func(_ string, want storage.Drive, s source) bool { return samePath(want, s) },
		func(slot string, want storage.Drive, s source) bool {
			return want.Kind == storage.Disk && s.attached && s.slot == p.formerSlot(slot)
		},
	}
	found, spare := map[string]source{}, p.spareVolumes()
	for _, fits := range rules {
		for _, slot := range p.declaredSlots() {
			i := slices.IndexFunc(spare, func(s source) bool {
				return (slot == rootSlot) == (s.slot == rootSlot) && fits(slot, p.spec.Drives[slot], s)
			})
			if _, done := found[slot]; !done && i >= 0 {
				found[slot] = spare[i]
				spare = slices.Delete(spare, i, i+1)
			}
		}
	}
	return found
}

// checkUnambiguous refuses to guess between detached volumes that had one path, such as the copy that a move by hand has left.
func (p *planner) checkUnambiguous(slot string, from source, want storage.Drive) {
	if from.attached || want.Kind != storage.Disk {
		return
	}
	var rivals []string
	for _, s := range p.spareVolumes() {
		if !s.attached && pathOf(s.Drive) == pathOf(want) {
			rivals = append(rivals, s.Volume)
		}
	}
	if len(rivals) > 1 {
		const detail = "Each of these was once at %s in %s: %s. Name the one that is meant as the volume, or delete the others."
		p.Refuse(slot, "Several detached volumes had this path", detail, pathOf(want), p.Guest, strings.Join(rivals, ", "))
	}
}

func (p *planner) declaredSlots() []string {
	return slices.DeleteFunc(config.SortedKeys(p.spec.Drives), func(slot string) bool {
		return p.spec.Drives[slot].Kind == storage.Ignored || p.spec.Undecided.Has(slot)
	})
}

// formerSlot is where the volume is that a slot keeps when its path changes.
func (p *planner) formerSlot(slot string) string {
	if m := p.spec.single; m != nil && m.Former != "" {
		return m.Former
	}
	return slot
}

// givesUp reports a slot that is to be emptied.
func (p *planner) givesUp(slot string) bool {
	_, emptied := p.spec.Options[slot]
	return slot != rootSlot && !p.spec.Undecided.Has(slot) && (emptied || p.OnceDeclared(slot) && !p.spec.Declares(slot))
}

// spareVolumes are those that the Spec answers for: the attached ones first, and then those that it once detached.
func (p *planner) spareVolumes() (spare []source) {
	g, drives, declared := p.Guest, p.container.Drives(), p.declaredSlots()
	for _, slot := range config.SortedKeys(drives) {
		mayMove := slices.Contains(declared, slot) || p.givesUp(slot) || p.Creating && !p.spec.Declares(slot)
		if d := drives[slot]; d.Kind == storage.Disk && d.Volume != "" && mayMove {
			spare = append(spare, source{d, slot, g.Config[slot], true})
		}
	}
	values := slices.Clone(g.Label().Mounts)
	for _, slot := range config.SortedKeys(g.Record.Disks) {
		values = append(values, g.Record.Disks[slot].Value)
	}
	for _, value := range values {
		d := ParseMount(value, g.VMID)
		isKnown := slices.ContainsFunc(spare, func(s source) bool { return s.Volume == d.Volume })
		isAttached := g.Has(storage.WithVolume(d.Volume))
		if d.Volume != "" && g.RefersTo(d.Volume) && !isAttached && !isKnown {
			spare = append(spare, source{Drive: d, value: value})
		}
	}
	return spare
}
