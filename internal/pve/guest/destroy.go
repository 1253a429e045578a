package guest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

// Removal widens what Destroy removes.
type Removal struct {
	// Purge takes the guest out of backup and replication jobs. HA entries always go.
	Purge bool
	// UnreferencedDisks also deletes volumes that carry the guest's id but are not in its configuration.
	UnreferencedDisks bool
	// Grace is how long a running guest may take to shut down. Without any, its power is cut.
	Grace time.Duration
	// SkipLock is as in Policy.
	SkipLock bool
}

// Destroy stops a guest hard, and deletes it with its own volumes. Those that others added stay. One that is gone is no error.
func (r *Run) Destroy(ctx context.Context, ref Ref, removal Removal) error {
	done, err := r.TakeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	r.Guest, err = r.lookAfterClone(ctx, ref)
	if err == nil && r.Resumed(r.Guest) {
		r.Warn("The "+r.Kind.Noun+" was not replaced", "%s is the one whose interrupted creation this run has just finished, so it stays. "+
			"Replace it again if you want a new one.", r.Guest)
	} else if err == nil {
		err = r.remove(ctx, removal)
	}
	if errors.Is(err, ErrGone) {
		return nil
	}
	return err
}

func (r *Run) remove(ctx context.Context, removal Removal) error {
	r.Spec.SkipLock = r.Spec.SkipLock || removal.SkipLock
	repeats := map[string]int{}
	for retry := (cluster.Retrier{}); ; {
		step, err := r.nextRemoval(ctx, &removal)
		signature := fmt.Sprint(step.Summary, step.Changes)
		if len(step.Changes) > 0 && repeats[signature] == maxRepeats {
			return fmt.Errorf("%s: Proxmox accepted the step %q, but the %s does not show it", r.Guest, step, r.Kind.Noun)
		}
		if err == nil {
			err = r.take(ctx, step)
		}
		if _, deletes := step.Action.(Delete); err == nil && deletes {
			return nil
		} else if err == nil {
			repeats[signature]++
		}
		if err := r.lookAfter(ctx, step, &retry, err); err != nil {
			return err
		}
	}
}

// lookAfterClone allows for a token with rights on a pool alone, which sees its guest only once the clone has ended.
func (e *Engine) lookAfterClone(ctx context.Context, ref Ref) (*Guest, error) {
	g, err := e.Look(ctx, ref, time.Time{})
	if errors.Is(err, cluster.ErrHidden) && ref.Record.UUID == "" && ref.Record.Marker != "" {
		tasks, _ := e.API.ActiveTasks(ctx, ref.Node, 0) // without them, the error above stands
		e.AwaitTasks(ctx, tasks)
		return e.Look(ctx, ref, time.Time{})
	}
	return g, err
}

// PreviewDestroy plans a destroy without writing. A guest that is gone has an empty plan.
func (e *Engine) PreviewDestroy(ctx context.Context, ref Ref) (Plan, error) {
	g, err := e.Look(ctx, ref, e.Lists.SinceChange())
	if errors.Is(err, ErrGone) {
		return Plan{}, nil
	} else if err != nil {
		return Plan{}, err
	}
	return e.refuseIfTooOld(ctx, planRemoval(e.condemn(ctx, g), &Removal{})), nil
}

func (e *Engine) condemn(ctx context.Context, g *Guest) condemned {
	return condemned{Guest: g, disks: g.Volumes(e.unusedSizes(ctx, g))}
}

func (r *Run) nextRemoval(ctx context.Context, removal *Removal) (_ Step, err error) {
	c := r.condemn(ctx, r.Guest)
	if slices.ContainsFunc(c.disks, func(v Volume) bool { return v.Foreign }) {
		c.snapshots, err = r.snapshots(ctx, r.Guest)
	}
	if err != nil {
		return Step{Summary: "list the snapshots"}, err
	}
	return planRemoval(c, removal).Steps[0], nil
}

type deleteSnapshot struct{ name string }

func (d deleteSnapshot) Do(ctx context.Context, r *Run) error {
	_, err := r.task(ctx, http.MethodDelete, r.Guest.Path("snapshot", d.name), nil)
	return err
}

// Delete is the last step of a removal.
type Delete struct{ *Removal }

// Do implements Action.
func (d Delete) Do(ctx context.Context, r *Run) error {
	params := pveapi.Params{}
	if d.UnreferencedDisks {
		params["destroy-unreferenced-disks"] = "1"
	}
	if d.Purge {
		params["purge"] = "1"
		defer r.keepRules(ctx)()
	}
	upid, err := r.API.Start(ctx, http.MethodDelete, r.Guest.Path(), r.pastLock(r.Guest.Path(), params))
	if pveapi.Unanswered(err) && errors.Is(r.AwaitLostTask(ctx), ErrGone) {
		upid, err = r.API.LastTask(ctx, r.Guest.Node, r.Guest.VMID, r.Kind.Tasks+"destroy")
	}
	if err == nil {
		var warnings []string
		warnings, err = r.API.Wait(ctx, upid)
		r.reclaimAfterDestroy(ctx, warnings)
	}
	if !d.Purge && pveapi.Says(err, pveapi.NeedsPurge) {
		// Purging is not the default, because a guest that gets the same id again should stay in its backup job.
		d.Purge = true
		return cluster.ErrLookAgain
	}
	if pveapi.Says(err, pveapi.StillRunning) {
		return cluster.ErrLookAgain
	}
	return err
}

// refuseProtected takes the place of Delete, so that nothing is made ready for that.
type refuseProtected struct{}

func (refuseProtected) Do(_ context.Context, r *Run) error {
	return errors.New("it is protected. " + r.Guest.howToUnprotect())
}
