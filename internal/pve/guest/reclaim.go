package guest

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

// Proxmox carries on when it cannot free a volume, as happens when its storage's
// lock is busy or an RBD image is watched, and the volume then belongs to nothing.
// These functions free it after all.

// reclaimDropped looks for the volumes that the guest had before a step, and has no more.
func (r *Run) reclaimDropped(ctx context.Context, before *Guest) {
	if before.Node != r.Guest.Node || before.Template != r.Guest.Template {
		return
	}
	for _, slot := range config.SortedKeys(before.Attached) {
		drive := before.Attached[slot]
		// The deletion of a seed, unlike that of a native drive or a moved disk, fails aloud.
		if (drive.Kind != storage.Disk && !drive.IsNative()) || drive.IsOwnSeed() || r.Guest.RefersTo(drive.Volume) {
			continue
		}
		if _, moved := r.Guest.Attached[slot]; !moved && !drive.IsNative() {
			continue
		}
		// Without the right to list disks there is no telling, and nothing to act on.
		if found, _ := r.Files.HasVolume(ctx, time.Now(), r.Guest.Node, drive.Volume, pveapi.Params{"vmid": r.Guest.ID()}); found {
			r.Reclaim(ctx, drive.Volume)
		}
	}
}

// reclaimAfterDestroy trusts Proxmox's warnings alone: the guest's id, and with it
// the name of a volume that was freed, may already be another guest's.
func (r *Run) reclaimAfterDestroy(ctx context.Context, warnings []string) {
	for _, warning := range warnings {
		if quoted := strings.Split(warning, "'"); pveapi.DiskLeft.Count(warning) > 0 && r.Guest.RefersTo(quoted[1]) {
			r.Reclaim(ctx, quoted[1])
		} else {
			r.Warn("Proxmox gave a warning", "For %s: %s", r.Guest, warning)
		}
	}
}

// Reclaim sends a deletion again only while it is sure that the last one did nothing.
func (r *Run) Reclaim(ctx context.Context, volume string) (freed bool) {
	for retry := (cluster.Retrier{}); ; {
		err := r.API.Run(ctx, http.MethodDelete, storage.FilePath(r.Guest.Node, volume), nil)
		if err == nil {
			return true
		}
		again := pveapi.Busy(err) || pveapi.Says(err, pveapi.Watched)
		if pveapi.Unanswered(err) {
			freed, again = r.afterLostDeletion(ctx, volume)
		}
		if freed {
			return true
		}
		if !again || retry.After(ctx, r.Client, err) != nil {
			const detail = "Proxmox could not free %s of %s. If it is still there, run `pvesm free %[1]s` on node %[3]s. (%[4]v)"
			r.Warn("A volume may be left behind", detail, volume, r.Guest, r.Guest.Node, r.Explain(err))
			return false
		}
	}
}

// afterLostDeletion finds out what became of a volume. One that is there may be a
// new one of the same name, but only if another guest has taken the id meanwhile.
func (r *Run) afterLostDeletion(ctx context.Context, volume string) (freed, orphaned bool) {
	tasks, err := r.API.ActiveTasks(ctx, r.Guest.Node, 0)
	if err != nil {
		return false, false
	}
	r.AwaitTasks(ctx, slices.DeleteFunc(tasks, func(task pveapi.UPID) bool { return task.Type() != "imgdel" }))
	if found, err := r.Files.HasVolume(ctx, time.Now(), r.Guest.Node, volume, pveapi.Params{"vmid": r.Guest.ID()}); err != nil || !found {
		return err == nil, false
	}
	if free, err := r.IsFree(ctx, r.Guest.VMID); err == nil && free {
		return false, true
	}
	g, err := r.Look(ctx, r.Guest.Ref, time.Time{})
	return false, err == nil && !g.RefersTo(volume)
}
