package pve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"firstboot/internal/diag"
	"firstboot/internal/pve/pveapi"
)

// Removal widens what Destroy removes.
type Removal struct {
	// Purge takes the VM out of backup and replication jobs. HA entries always go.
	Purge bool
	// UnreferencedDisks also deletes volumes that carry the VM's id but are not in its configuration.
	UnreferencedDisks bool
	// SkipLock is as in Spec.
	SkipLock bool
}

// Destroy stops a VM hard, and deletes it with its own volumes. Those that others added stay. A VM that is gone is no error.
func (e *Engine) Destroy(ctx context.Context, ref Ref) ([]diag.Message, error) {
	return e.DestroyWith(ctx, ref, Removal{})
}

// DestroyWith is Destroy with options.
func (e *Engine) DestroyWith(ctx context.Context, ref Ref, removal Removal) ([]diag.Message, error) {
	done, err := e.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	vm, err := e.lookAfterClone(ctx, ref)
	if err == nil && e.Resumed(vm) {
		return []diag.Message{diag.Warningf("The VM was not replaced", "%s is the one whose interrupted creation this run has just finished, so it stays. Replace it again if you want a new one.", vm)}, nil
	}
	r := &run{Engine: e, vm: vm, spec: Spec{SkipLock: removal.SkipLock}}
	repeats := map[string]int{}
	for retry := (retrier{}); err == nil; {
		var step Step
		step, err = r.nextRemoval(ctx, &removal)
		signature := fmt.Sprint(step.Summary, step.Changes)
		if len(step.Changes) > 0 && repeats[signature] == maxRepeats {
			return r.result.Notes, fmt.Errorf("%s: Proxmox accepted the step %q, but the VM does not show it", r.vm, step)
		}
		if err == nil {
			err = r.take(ctx, step)
		}
		if err == nil {
			repeats[signature]++
			if _, deleted := step.action.(deleteVM); deleted {
				break
			}
			err = r.lookAgain(ctx)
		} else if err = retry.after(ctx, e, err); err == nil {
			err = r.settle(ctx)
		}
		if err != nil {
			err = fmt.Errorf("%s: %s: %w", r.vm, step, e.explainStep(ctx, err, step.Needs))
		}
	}
	if errors.Is(err, ErrGone) {
		err = nil
	}
	return r.result.Notes, err
}

// lookAfterClone allows for a token with rights on a pool alone, which sees its VM only once the clone has ended.
func (e *Engine) lookAfterClone(ctx context.Context, ref Ref) (*VM, error) {
	vm, err := e.look(ctx, ref, time.Time{})
	if errors.Is(err, errHidden) && ref.Record.UUID == "" && ref.Record.Marker != "" {
		tasks, _ := e.api.ActiveTasks(ctx, ref.Node, 0) // without them, the error above stands
		e.awaitTasks(ctx, tasks)
		return e.look(ctx, ref, time.Time{})
	}
	return vm, err
}

// PreviewDestroy plans a destroy without writing. A VM that is gone has an empty plan.
func (e *Engine) PreviewDestroy(ctx context.Context, ref Ref) (Plan, error) {
	vm, err := e.look(ctx, ref, e.lists.sinceChange())
	if errors.Is(err, ErrGone) {
		return Plan{}, nil
	} else if err != nil {
		return Plan{}, err
	}
	return e.PlanDestroy(ctx, vm), nil
}

// PlanDestroy is PreviewDestroy for a VM that has been read.
func (e *Engine) PlanDestroy(ctx context.Context, vm *VM) Plan {
	return e.refuseIfTooOld(ctx, planRemoval(doomed{VM: vm, disks: vm.volumes(e.unusedSizes(ctx, vm))}, &Removal{}))
}

func (r *run) nextRemoval(ctx context.Context, removal *Removal) (Step, error) {
	d := doomed{VM: r.vm, disks: r.vm.volumes(r.unusedSizes(ctx, r.vm))}
	if slices.ContainsFunc(d.disks, func(v Volume) bool { return v.Foreign }) {
		var snapshots []struct{ Name string }
		if err := r.api.Get(ctx, r.vm.path("snapshot"), nil, &snapshots); err != nil {
			return Step{Summary: "list the snapshots"}, err
		}
		for _, snapshot := range snapshots {
			if snapshot.Name != "current" {
				d.snapshots = append(d.snapshots, snapshot.Name)
			}
		}
	}
	return planRemoval(d, removal).Steps[0], nil
}

type deleteSnapshot struct{ name string }

func (d deleteSnapshot) do(ctx context.Context, r *run) error {
	_, err := r.task(ctx, http.MethodDelete, r.vm.path("snapshot", d.name), nil)
	return err
}

type stop struct{}

func (stop) do(ctx context.Context, r *run) error {
	err := r.changePower(ctx, "stop", nil, Stopped)
	if !pveapi.Says(err, "can't lock file") {
		return err
	}
	// A shutdown that the guest ignores holds the lock.
	release, err := r.release(ctx)
	if err != nil {
		return err
	}
	if release.atLeast(8, 2) {
		return r.changePower(ctx, "stop", pveapi.Params{"overrule-shutdown": "1"}, Stopped)
	}
	tasks, _ := r.api.ActiveTasks(ctx, r.vm.Node, r.vm.VMID)
	for _, task := range tasks {
		if task.Type() == "qmshutdown" {
			// One that cannot be ended is waited for, as any lock is.
			_ = r.api.Do(ctx, http.MethodDelete, pveapi.Path("nodes", task.Node(), "tasks", task), nil, nil)
		}
	}
	return r.changePower(ctx, "stop", nil, Stopped)
}

type deleteVM struct{ *Removal }

func (d deleteVM) do(ctx context.Context, r *run) error {
	if r.vm.config["protection"] == "1" || r.vm.isProtected() {
		return errors.New("it is protected. " + r.vm.howToUnprotect())
	}
	if err := r.outwaitWatchers(ctx); err != nil {
		return err
	}
	// The seed's file goes first, since nothing would lead to it once the VM is gone.
	if slot := r.vm.findDrive(Drive.isOwnSeed); r.vm.drives[slot].Kind == CDROM {
		r.removeOwnFile(ctx, r.vm.drives[slot].Volume)
	}
	params := pveapi.Params{}
	if d.UnreferencedDisks {
		params["destroy-unreferenced-disks"] = "1"
	}
	if d.Purge {
		params["purge"] = "1"
		defer r.keepRules(ctx)()
	}
	upid, err := r.api.Start(ctx, http.MethodDelete, r.vm.path(), r.pastLock(r.vm.path(), params))
	if pveapi.Unanswered(err) && errors.Is(r.settle(ctx), ErrGone) {
		upid, err = r.api.LastTask(ctx, r.vm.Node, r.vm.VMID, "qmdestroy")
	}
	if err == nil {
		var warnings []string
		warnings, err = r.api.Wait(ctx, upid)
		r.reclaimAfterDestroy(ctx, warnings)
	}
	if !d.Purge && pveapi.Says(err, "purge parameter not set", "used in replication job", "used by replication job") {
		// Purging is not the default, because a VM that gets the same id again should stay in its backup job.
		d.Purge = true
		return errLookAgain
	}
	if pveapi.Says(err, "is running - destroy failed") {
		return errLookAgain
	}
	return err
}
