package ct

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

// restartsByMigration reports a container that needs no more than Proxmox's own restart on its way to another node.
func (p *planner) restartsByMigration() bool {
	return p.Restarts() && slices.Equal(p.RestartFor, []string{"node"}) && len(p.Guest.Live) == 0
}

// migrate moves the container with its local volumes. What would block that is done first, and leaves the other steps.
func (p *planner) migrate() []guest.Step {
	if !p.Migrates() {
		return nil
	}
	steps := slices.Concat(p.configure(p.unbind()), p.moveSteps(p.movesAhead()))
	params := pveapi.Params{}
	if pairs := p.mapStorages(steps); len(pairs) > 0 {
		params["target-storage"] = strings.Join(pairs, ",")
	}
	if p.restartsByMigration() {
		params["restart"], params["timeout"] = "1", strconv.Itoa(int(p.ShutdownTimeout().Seconds()))
	}
	step := p.Migration(params)
	step.Restarts = p.restartsByMigration()
	return append(steps, step)
}

// unbind takes out the paths of this node that are going anyway, and refuses one that stays.
func (p *planner) unbind() (early []edit) {
	for _, slot := range config.SortedKeys(p.Guest.Attached) {
		have, planned := p.Guest.Attached[slot], ParseMount(p.config[slot], p.Guest.VMID)
		switch {
		case !config.IsHostPath(have.Volume) || have.Fields["shared"] == "1":
		case planned.Volume != have.Volume && slot != rootSlot:
			p.takeEdits(func(e edit) bool { return e.key == slot && e.to == "" })
			early = append(early, edit{slot, p.Guest.Config[slot], "", p.Guest.Needs(config.Disk)})
		case planned.Fields["shared"] == "1":
			early = append(early, p.takeEdits(func(e edit) bool { return e.key == slot })...)
		default:
			const detail = "%s of %s is %s on node %s. If node %s has the same there, declare it as shared; otherwise remove it."
			p.Refuse(slot, "A path of the host blocks migration", detail, slot, p.Guest, have.Volume, p.Guest.Node, p.Node)
		}
	}
	return early
}

// movesAhead takes the moves to a storage that both nodes have. Any two types of storage can exchange a volume on one node.
func (p *planner) movesAhead() (ahead []move) {
	p.moves = slices.DeleteFunc(p.moves, func(m move) bool {
		goesAhead := m.from.attached && p.Storage(m.storage).On(p.Guest.Node)
		if goesAhead {
			m.slot = m.from.slot
			ahead = append(ahead, m)
		}
		return goesAhead
	})
	return ahead
}

// mapStorages pairs each local storage that the other node lacks with the one that a volume of it is bound for.
func (p *planner) mapStorages(ahead []guest.Step) (pairs []string) {
	targets := map[string]string{}
	for _, m := range p.moves {
		if from := p.Storage(m.from.Storage); !from.Shared && !from.On(p.Node) {
			targets[from.Name] = cmp.Or(targets[from.Name], m.storage)
		}
	}
	for _, volume := range p.Guest.Volumes(nil) {
		isMoved := slices.ContainsFunc(ahead, func(step guest.Step) bool { return step.Changes[0].From == volume.ID })
		if from := p.Storage(storage.Of(volume.ID)); from.Name != "" && !isMoved {
			p.checkCarried(volume, cmp.Or(targets[from.Name], from.Name))
		}
	}
	p.moves = slices.DeleteFunc(p.moves, func(m move) bool { return targets[m.from.Storage] == m.storage })
	for _, from := range config.SortedKeys(targets) {
		pairs = append(pairs, from+":"+targets[from])
	}
	return pairs
}

// checkCarried refuses a volume that cannot get to its storage on the other node.
func (p *planner) checkCarried(volume guest.Volume, target string) {
	from, to := p.Storage(storage.Of(volume.ID)), p.Storage(target)
	p.CheckStorage(volume.Key, target, "rootdir")
	if !from.Shared {
		p.CheckNotLinked(volume.Key, ParseMount(volume.ID, p.Guest.VMID))
	}
	if to.Name != "" && (from.Type == "zfspool") != (to.Type == "zfspool") {
		const detail = "%s of %s would go from %s (%s) to %s (%s) on node %s. First move it to a storage that both nodes have."
		p.Refuse(volume.Key, "ZFS sends to ZFS alone", detail, volume.Key, p.Guest, from.Name, from.Type, to.Name, to.Type, p.Node)
	}
}
