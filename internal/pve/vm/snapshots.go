package vm

import (
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

func (p *planner) snapshotOf(d storage.Drive) string {
	if p.Survey == nil {
		return ""
	}
	return p.Survey.Snapshotted[d.Volume]
}

// checkMoves refuses to move a disk away from under its snapshots.
func (p *planner) checkMoves(steps []guest.Step) {
	for _, step := range steps {
		m, isMove := step.Action.(move)
		if !isMove {
			continue
		}
		// The change names the volume, which may be in another slot for now.
		volume := step.Changes[0].From
		if name := p.snapshotOf(storage.Drive{Volume: volume}); name != "" {
			p.Refuse(m.slot, "A disk with a snapshot cannot move", "The snapshot %q of %s holds %s (%s). Delete the snapshots that hold it, or leave its storage and format as they are.", name, p.VM, m.slot, volume)
		}
	}
}
