package vm

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

// outwaitWatchers comes just before a VM's deletion. A QEMU that exited on an error leaves its
// RBD images watched for a while, and the deletion would leave them behind. So they go first, as
// drives of the VM: that fails aloud, outlasts a kill, and needs no right to free any volume.
func (r *run) outwaitWatchers(ctx context.Context) error {
	// Whatever fails here is left to the deletion, which frees what Proxmox warns of.
	wasRunning := slices.ContainsFunc(r.Result.Steps, func(step guest.Step) bool { return step.Summary == "stop" })
	if wasRunning || r.Guest.Template {
		return nil
	}
	if crashed, _ := r.API.LastStartCrashed(ctx, r.Guest.Node, r.Guest.VMID); !crashed {
		return nil
	}
	rights, _ := r.Lists.Rights(ctx, cluster.Recently(), "/vms/"+r.Guest.ID())
	survey, err := r.Survey(ctx)
	if err != nil || !rights["VM.Allocate"] {
		return context.Cause(ctx)
	}
	err = r.Retry(ctx, func() error {
		if err := r.LookAgain(ctx); err != nil || r.Guest.Power != guest.Stopped {
			return err
		}
		var slots []string
		for _, volume := range r.Guest.Volumes(nil) {
			if !volume.Foreign && survey.Storages[storage.Of(volume.ID)].Type == "rbd" {
				slots = append(slots, volume.Key)
			}
		}
		if len(slots) == 0 {
			return nil
		}
		params := pveapi.Params{"delete": strings.Join(slots, ","), "force": "1", "digest": r.Guest.Digest}
		return r.Send(ctx, http.MethodPost, "config", params)
	})
	if errors.Is(err, guest.ErrGone) {
		return err
	}
	return context.Cause(ctx)
}

// reclaimNative frees a cloud-init volume that a rollback has left behind, whose fixed name
// keeps the VM from getting another. It holds nothing but what Proxmox writes at each start.
func (r *run) reclaimNative(ctx context.Context, edits []edit) (freed bool) {
	for _, e := range edits {
		storageName, isNew := strings.CutSuffix(storage.VolumeIn(e.to), ":cloudinit")
		if !isNew || !config.IsDriveKey(e.key) {
			continue
		}
		// Without the list, the caller's error stands.
		volumes, _ := r.Files.Volumes(ctx, time.Now(), r.Guest.Node, storageName, pveapi.Params{"vmid": r.Guest.ID()})
		for _, volume := range volumes {
			if strings.Contains(volume, "vm-"+r.Guest.ID()+"-cloudinit") && !r.Guest.RefersTo(volume) {
				freed = r.Reclaim(ctx, volume)
			}
		}
	}
	return freed
}
