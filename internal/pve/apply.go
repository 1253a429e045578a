package pve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"firstboot/internal/diag"
	"firstboot/internal/poll"
	"firstboot/internal/pve/pveapi"
)

// maxRepeats allows for keys that Proxmox itself changes when it is given another.
const maxRepeats = 2

// run takes one VM to its Spec. It looks at the VM again and plans afresh before
// every step. So the identity is checked before each write, and a step whose
// reply was lost is repeated only if it had no effect.
type run struct {
	*Engine
	spec     Spec
	vm       *VM
	cluster  *Cluster
	creating bool
	result   Result

	// checkpoint notes the progress of a creation in the journal.
	checkpoint func() error
	// nextUUID is the identity that this run is giving the VM.
	nextUUID string
	// seedBefore is the name of the seed that the VM had. A new password shows in no name.
	seedBefore  string
	newPassword bool
	// delivery is that of the run's first plan.
	delivery delivery
	// allocated is set when this very run has made the VM.
	allocated bool
	// booted is set once the guest has come up for this creation or run; started, only if this run booted it.
	booted, started bool
	// keepsMarker is set when the notes get a verdict, and the creation stays open.
	keepsMarker bool
	// awaitsRestart is set when a running guest gets new data, and may not be restarted for it.
	awaitsRestart bool
	// tookDown is set while the run owes the guest a start.
	tookDown bool
}

// Update takes an existing VM to a Spec.
func (e *Engine) Update(ctx context.Context, spec Spec, ref Ref) (Result, error) {
	r := &run{Engine: e, spec: spec}
	done, err := e.takeTurn(ctx)
	if err != nil {
		return Result{}, err
	}
	defer done()
	if err = diag.Refusal(checkConflicts(spec)); err == nil {
		r.vm, err = e.Examine(ctx, spec, ref)
	}
	if err != nil {
		return Result{}, err
	}
	r.seedBefore = r.vm.seedName()
	r.sweepUploads(ctx)
	if err = r.converge(ctx); err == nil {
		err = r.finish(ctx)
	}
	if err == nil {
		err = r.awaitAndRecord(ctx)
	}
	return r.conclude(ctx, err)
}

// Examine reads a VM afresh, with whatever else the Spec must be compared with.
func (e *Engine) Examine(ctx context.Context, spec Spec, ref Ref) (*VM, error) {
	// A list that has only just been read, to find the VM, can give its power state.
	var since time.Time
	if spec.Stateless && e.lists.hasVMsOn(ref.Node) {
		since = time.Unix(0, max(e.lists.changed.Load(), time.Now().Add(-time.Second).UnixNano()))
	}
	// A killed run may have given the VM the UUID that the Spec asks for.
	vm, err := e.lookEither(ctx, ref, fieldsOf("smbios1", spec.Options["smbios1"])["uuid"], since)
	if err == nil && (spec.Pool != nil || spec.HA != nil) {
		err = e.readPlacement(ctx, vm, time.Now())
	}
	if err == nil {
		err = e.readPassword(ctx, vm, spec)
	}
	return vm, err
}

// plan reads the cluster only when there is something to do.
func (r *run) plan(ctx context.Context) (Plan, error) {
	observed := Observed{VM: r.vm, Cluster: r.cluster, Creating: r.creating}
	plan := NewPlan(observed, r.spec)
	if r.cluster != nil || len(plan.Steps) == 0 {
		return plan, nil
	}
	cluster, err := r.Survey(ctx)
	if err != nil {
		return plan, err
	}
	observed.Cluster = cluster
	if err := r.surveyFor(ctx, cluster, r.spec, r.vm, destination(observed, r.spec)); err != nil {
		return plan, err
	}
	r.cluster = cluster
	return NewPlan(observed, r.spec), nil
}

func (r *run) converge(ctx context.Context) error {
	declared := r.spec.declared()
	r.spec = r.pinned()
	repeats := map[string]int{}
	var retry retrier
	for first := true; ; first = false {
		plan, err := r.plan(ctx)
		if err == nil {
			err = diag.Refusal(plan.Notes)
		}
		if err != nil {
			return err
		}
		if first {
			r.commitTo(plan)
		}
		if len(plan.Steps) == 0 {
			r.remember(plan, declared)
			return nil
		}

		step := r.withFinish(plan)
		signature := fmt.Sprint(step.Summary, step.Changes)
		if repeats[signature] == maxRepeats {
			return fmt.Errorf("%s: Proxmox accepted the step %q, but the VM does not show it: %v", r.vm, step, step.Changes)
		}
		before := *r.vm
		if err = r.take(ctx, step); err == nil {
			repeats[signature]++
			retry = retrier{}
			err = r.lookAgain(ctx)
		} else if _, privileges, _ := pveapi.Forbidden(err); r.needsOnlyForSerialPort(step, privileges) {
			r.warn("The VM gets no serial port", "The first boot of %s could be verified through one, but %s", r.vm, r.advise(vmNeed(r.vm.VMID, configHardware)))
			r.spec.FirstBoot.NoSerialPort, err = true, nil
		} else if err = retry.after(ctx, r.Engine, err); err == nil {
			err = r.settle(ctx)
		}
		if err != nil {
			return fmt.Errorf("%s: %s: %w", r.vm, step, r.explainStep(ctx, err, step.Needs))
		}
		r.reclaimDropped(ctx, &before)
	}
}

// commitTo holds the later plans of the run to what its first one announced.
func (r *run) commitTo(plan Plan) {
	if !r.creating {
		r.result.Planned, r.result.RestartNeeded = plan.Notes, plan.RestartNeeded
	}
	r.spec.NoRestart = !slices.ContainsFunc(plan.Steps, func(step Step) bool { return step.Restarts })
	r.delivery, r.awaitsRestart = plan.delivery, plan.RestartNeeded && plan.mends
	if plan.seed != nil && r.spec.CloudInit != nil {
		// A guest that this run shuts down has booted all the same.
		r.spec.CloudInit = new(*r.spec.CloudInit)
		r.spec.CloudInit.keptBy = plan.seed.UserDataOf
	}
	if r.spec.NativeDrive == nil {
		// A drive that changes its slot is absent in between, and must not be forgotten then.
		r.spec.NativeDrive = plan.native
	}
}

// pinned claims what the run may change for a while and must put back.
func (r *run) pinned() Spec {
	spec := r.spec
	if spec.wantedPower() == "" && r.vm.Power == Running {
		spec.Power = Running
	}
	return spec
}

func (r *run) take(ctx context.Context, step Step) error {
	ctx, cancel := r.bounded(ctx)
	defer cancel()
	// A hibernated VM stays locked until it is started, which Proxmox explains itself.
	if r.vm.Lock != "" && !r.vm.Hibernated() && !r.spec.SkipLock {
		return r.awaitUnlock(ctx)
	}
	r.log.DebugContext(ctx, "step", "vm", r.vm.VMID, "step", step.String())
	defer r.lists.noteChange()
	// This must hold even if the reply is lost.
	r.tookDown = r.tookDown || step.Restarts
	if err := step.action.do(ctx, r); err != nil {
		return err
	}
	r.result.Steps = append(r.result.Steps, step)
	if r.checkpoint != nil {
		return r.checkpoint()
	}
	return nil
}

// errLookAgain asks for a fresh plan.
var errLookAgain = errors.New("the VM changed meanwhile")

func (r *run) awaitUnlock(ctx context.Context) error {
	err := poll.Until(ctx, func() (bool, error) {
		err := r.lookAgain(ctx)
		return r.vm.Lock == "", err
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("it is still locked (%s); if no task is working on it, run `qm unlock %d` on node %s: %w", r.vm.Lock, r.vm.VMID, r.vm.Node, context.Cause(ctx))
	}
	if err != nil {
		return err
	}
	return errLookAgain
}

// lookAgain keeps what only this run changes, and whose reading costs a list of the whole cluster.
func (r *run) lookAgain(ctx context.Context) error {
	vm, err := r.lookEither(ctx, r.vm.Ref, r.nextUUID, time.Time{})
	if err != nil {
		return err
	}
	vm.Pool, vm.PoolKnown, vm.HA, vm.HAKnown, vm.passwordHash = r.vm.Pool, r.vm.PoolKnown, r.vm.HA, r.vm.HAKnown, r.vm.passwordHash
	r.vm = vm
	return nil
}

// settle waits for a task that a request with a lost reply may have started.
func (r *run) settle(ctx context.Context) error {
	tasks, err := r.api.ActiveTasks(ctx, r.vm.Node, r.vm.VMID)
	if err != nil && !pveapi.Unanswered(err) {
		return err
	}
	r.awaitTasks(ctx, tasks)
	return r.lookAgain(ctx)
}

// awaitTasks ignores how the tasks end: the next look shows what they did.
func (e *Engine) awaitTasks(ctx context.Context, tasks []pveapi.UPID) {
	ctx, cancel := e.bounded(ctx)
	defer cancel()
	for _, task := range tasks {
		// A console stays open for as long as someone watches it.
		if !slices.Contains([]string{"vncproxy", "termproxy", "spiceproxy"}, task.Type()) {
			_, _ = e.api.Wait(ctx, task)
		}
	}
}

// task sends a request about the VM, and waits for the task that it starts.
func (r *run) task(ctx context.Context, method, path string, params pveapi.Params) (pveapi.UPID, error) {
	upid, err := r.api.Start(ctx, method, path, r.pastLock(path, params))
	if err != nil {
		return "", err
	}
	warnings, err := r.api.Wait(ctx, upid)
	for _, warning := range warnings {
		r.warn("Proxmox gave a warning", "For %s: %s", r.vm, warning)
	}
	return upid, err
}

func (r *run) warn(summary, detail string, args ...any) {
	r.result.Notes = append(r.result.Notes, diag.Warningf(summary, detail, args...))
}

// conclude leaves no guest down that was only to be restarted, and completes the result.
func (r *run) conclude(ctx context.Context, err error) (Result, error) {
	if err != nil && !r.result.Converged && r.vm != nil && !errors.Is(err, ErrGone) {
		ctx, cancel := afterwards(ctx)
		defer cancel()
		seen := r.lookAgain(ctx) == nil
		if seen && r.vm.description.chores.Protection {
			if protectErr := (protect{on: true}).do(ctx, r); protectErr != nil {
				err = fmt.Errorf("%w\nIts protection is lifted until the next run: %w", err, protectErr)
			}
			_ = r.lookAgain(ctx) // the error that matters is above
		}
		if seen && r.tookDown && r.vm.Power == Stopped {
			if startErr := (start{}).do(ctx, r); startErr != nil {
				err = fmt.Errorf("%w\nIt was shut down for a restart, and is still off: %w", err, startErr)
			}
			_ = r.lookAgain(ctx) // the error that matters is above
		}
		if !r.creating {
			r.noteDelivery()
		}
	}
	if r.result.VM = r.vm; r.vm != nil && len(r.vm.Pending()) > 0 {
		r.result.RestartNeeded = true
	}
	return r.result, err
}
