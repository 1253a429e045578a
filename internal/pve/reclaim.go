package pve

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"firstboot/internal/pve/pveapi"
)

// Proxmox carries on when it cannot free a volume, as happens when its storage's
// lock is busy or an RBD image is watched, and the volume then belongs to nothing.
// These functions free it after all.

// reclaimDropped looks for the volumes that the VM had before a step, and has no more.
func (r *run) reclaimDropped(ctx context.Context, before *VM) {
	if before.Node != r.vm.Node || before.Template != r.vm.Template {
		return
	}
	for _, slot := range sortedKeys(before.drives) {
		drive := before.drives[slot]
		// The deletion of a seed, unlike that of a native drive or a moved disk, fails aloud.
		if (drive.Kind != Disk && !drive.isNative()) || drive.isOwnSeed() || r.vm.refersTo(drive.Volume) {
			continue
		}
		if _, moved := r.vm.drives[slot]; !moved && !drive.isNative() {
			continue
		}
		// Without the right to list disks there is no telling, and nothing to act on.
		if found, _ := r.lists.hasVolume(ctx, time.Now(), r.vm.Node, drive.Volume, pveapi.Params{"vmid": r.vm.id()}); found {
			r.reclaim(ctx, drive.Volume)
		}
	}
}

func (vm *VM) refersTo(volume string) bool {
	return slices.ContainsFunc(sortedKeys(vm.config, vm.live), func(key string) bool {
		return driveFormat.parse(vm.config[key])["file"] == volume || driveFormat.parse(vm.live[key])["file"] == volume
	})
}

// outwaitWatchers comes just before a VM's deletion. A QEMU that exited on an error leaves its
// RBD images watched for a while, and the deletion would leave them behind. So they go first, as
// drives of the VM: that fails aloud, outlasts a kill, and needs no right to free any volume.
func (r *run) outwaitWatchers(ctx context.Context) error {
	// Whatever fails here is left to the deletion, and to reclaimAfterDestroy.
	wasRunning := slices.ContainsFunc(r.result.Steps, func(step Step) bool { return step.action == stop{} })
	if wasRunning || r.vm.Template {
		return nil
	}
	if crashed, _ := r.api.LastStartCrashed(ctx, r.vm.Node, r.vm.VMID); !crashed {
		return nil
	}
	rights, _ := r.lists.rights(ctx, recently(), "/vms/"+r.vm.id())
	cluster, err := r.Survey(ctx)
	if err != nil || !rights["VM.Allocate"] {
		return context.Cause(ctx)
	}
	err = r.persist(ctx, func() error {
		if err := r.lookAgain(ctx); err != nil || r.vm.Power != Stopped {
			return err
		}
		var slots []string
		for _, volume := range r.vm.volumes(nil) {
			if !volume.Foreign && cluster.Storages[storageOf(volume.ID)].Type == "rbd" {
				slots = append(slots, volume.Key)
			}
		}
		if len(slots) == 0 {
			return nil
		}
		_, err := r.task(ctx, http.MethodPost, r.vm.path("config"), pveapi.Params{"delete": strings.Join(slots, ","), "force": "1", "digest": r.vm.digest})
		return err
	})
	if errors.Is(err, ErrGone) {
		return err
	}
	return context.Cause(ctx)
}

// reclaimAfterDestroy trusts Proxmox's warnings alone: the VM's id, and with it
// the name of a volume that was freed, may already be another VM's.
func (r *run) reclaimAfterDestroy(ctx context.Context, warnings []string) {
	for _, warning := range warnings {
		_, rest, _ := strings.Cut(warning, "Could not remove disk '")
		if volume, _, named := strings.Cut(rest, "'"); named && r.vm.refersTo(volume) {
			r.reclaim(ctx, volume)
		} else {
			r.warn("Proxmox gave a warning", "For %s: %s", r.vm, warning)
		}
	}
}

// reclaimNative frees a cloud-init volume that a rollback has left behind, whose fixed name
// keeps the VM from getting another. It holds nothing but what Proxmox writes at each start.
func (r *run) reclaimNative(ctx context.Context, edits []edit) (freed bool) {
	for _, e := range edits {
		storage, isNew := strings.CutSuffix(driveFormat.parse(e.to)["file"], ":cloudinit")
		if !isNew || !IsDriveKey(e.key) {
			continue
		}
		volumes, _ := r.lists.volumes(ctx, time.Now(), r.vm.Node, storage, pveapi.Params{"vmid": r.vm.id()}) // without them, the caller's error stands
		for _, volume := range volumes {
			if strings.Contains(volume, "vm-"+r.vm.id()+"-cloudinit") && !r.vm.refersTo(volume) {
				freed = r.reclaim(ctx, volume)
			}
		}
	}
	return freed
}

// reclaim sends a deletion again only while it is sure that the last one did nothing.
func (r *run) reclaim(ctx context.Context, volume string) (freed bool) {
	for retry := (retrier{}); ; {
		err := r.api.Run(ctx, http.MethodDelete, filePath(r.vm.Node, volume), nil)
		if err == nil {
			return true
		}
		again := pveapi.Busy(err) || pveapi.Watched(err)
		if pveapi.Unanswered(err) {
			if freed, again = r.afterLostDeletion(ctx, volume); freed {
				return true
			}
		}
		if !again || retry.after(ctx, r.Engine, err) != nil {
			r.warn("A volume may be left behind", "Proxmox could not free %s of %s. If it is still there, run `pvesm free %[1]s` on node %[3]s. (%[4]v)", volume, r.vm, r.vm.Node, r.Explain(err))
			return false
		}
	}
}

// afterLostDeletion finds out what became of a volume. One that is there may be a
// new one of the same name, but only if another VM has taken the id meanwhile.
func (r *run) afterLostDeletion(ctx context.Context, volume string) (freed, orphaned bool) {
	tasks, err := r.api.ActiveTasks(ctx, r.vm.Node, 0)
	if err != nil {
		return false, false
	}
	r.awaitTasks(ctx, slices.DeleteFunc(tasks, func(task pveapi.UPID) bool { return task.Type() != "imgdel" }))
	if found, err := r.lists.hasVolume(ctx, time.Now(), r.vm.Node, volume, pveapi.Params{"vmid": r.vm.id()}); err != nil || !found {
		return err == nil, false
	}
	if free, err := r.isFree(ctx, r.vm.VMID); err == nil && free {
		return false, true
	}
	vm, err := r.look(ctx, r.vm.Ref, time.Time{})
	return false, err == nil && !vm.refersTo(volume)
}
