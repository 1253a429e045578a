package pve

import (
	"context"

	"firstboot/internal/pve/pveapi"
)

// snapshottedVolumes maps each volume that a snapshot of the VM holds to the name of one such snapshot.
// What cannot be read is left for Proxmox to refuse.
func (e *Engine) snapshottedVolumes(ctx context.Context, vm *VM) map[string]string {
	var snapshots []struct{ Name string }
	if vm.config["parent"] == "" || e.api.Get(ctx, vm.path("snapshot"), nil, &snapshots) != nil {
		return nil
	}
	held := map[string]string{}
	for _, snapshot := range snapshots {
		var config map[string]pveapi.Text
		if snapshot.Name == "current" || e.api.Get(ctx, vm.path("config"), pveapi.Params{"snapshot": snapshot.Name}, &config) != nil {
			continue
		}
		for key, value := range config {
			if drive := ParseDrive(string(value), vm.VMID); IsDriveKey(key) && drive.Kind == Disk {
				held[drive.Volume] = snapshot.Name
			}
		}
	}
	return held
}

func (p *planner) snapshotOf(d Drive) string {
	if p.Cluster == nil {
		return ""
	}
	return p.Cluster.Snapshotted[d.Volume]
}

// checkMoves refuses to move a disk away from under its snapshots.
func (p *planner) checkMoves(steps []Step) {
	for _, step := range steps {
		m, isMove := step.action.(move)
		if !isMove {
			continue
		}
		// The change names the volume, which may be in another slot for now.
		volume := step.Changes[0].From
		if name := p.snapshotOf(Drive{Volume: volume}); name != "" {
			p.refuse(m.slot, "A disk with a snapshot cannot move", "The snapshot %q of %s holds %s (%s). Delete the snapshots that hold it, or leave its storage and format as they are.", name, p.VM, m.slot, volume)
		}
	}
}
