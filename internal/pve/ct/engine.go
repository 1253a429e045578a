package ct

import (
	"context"
	"strconv"
	"time"

	"firstboot/internal/diag"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

// Engine manages the containers of one cluster during one run. It is safe for concurrent use.
type Engine struct{ *guest.Engine }

// New returns an engine for the cluster that files belongs to. With the files of the VMs' engine, the two never choose one id.
func New(files *storage.Files) *Engine { return &Engine{guest.NewEngine(files, Kind)} }

// Result is what a run did, and the container as last seen, which is nil if none exists. It is meaningful beside an error too.
type Result struct {
	guest.Result
	Container *Container
	// Added are the keys of the devices that an update set out to add. The Record declares them even if that failed.
	Added []string
}

// Observe reads a container: for a Spec, with whatever that must be compared with, and without one for a refresh.
func (e *Engine) Observe(ctx context.Context, ref guest.Ref, spec *Spec) (*Container, error) {
	var shared *guest.Spec
	if spec != nil {
		shared = &spec.Spec
	}
	g, err := e.Engine.Observe(ctx, ref, shared)
	return asContainer(g), err
}

// Preview plans without writing: for a container that was observed for the Spec, or with nil a creation.
func (e *Engine) Preview(ctx context.Context, spec Spec, c *Container) (guest.Plan, error) {
	return e.newRun(spec, c).Preview(ctx)
}

// PreviewReplacement plans a deletion and then a creation. Whatever the creation lacks is an error.
func (e *Engine) PreviewReplacement(ctx context.Context, spec Spec, old guest.Replaced) (guest.Plan, error) {
	return e.newRun(spec, nil).PreviewReplacement(ctx, old)
}

// Create makes a container, or finishes one that is given or that a killed run began, and waits for its addresses.
func (e *Engine) Create(ctx context.Context, spec Spec, unfinished *Container) (Result, error) {
	if err := diag.Refusal(Check(spec)); err != nil {
		return Result{}, err
	}
	r := e.newRun(spec, unfinished)
	return r.result(r.Create(ctx))
}

// Update takes an existing container to a Spec.
func (e *Engine) Update(ctx context.Context, spec Spec, ref guest.Ref) (Result, error) {
	if err := diag.Refusal(checkConflicts(spec)); err != nil {
		return Result{}, err
	}
	return e.alone(ctx, ref, func() (Result, error) {
		done, err := e.TakeTurn(ctx)
		if err != nil {
			return Result{}, err
		}
		defer done()
		c, err := e.Observe(ctx, ref, &spec)
		if err != nil {
			return Result{}, err
		}
		r := e.newRun(spec, c)
		r.labels = spec.Store == guest.InState
		return r.result(r.Update(ctx))
	})
}

// Perform takes a command: a step that no Spec describes, such as Reboot.
func (e *Engine) Perform(ctx context.Context, spec Spec, ref guest.Ref, step guest.Step) (Result, error) {
	return e.alone(ctx, ref, func() (Result, error) {
		g, err := e.Look(ctx, ref, time.Time{})
		if err != nil {
			return Result{}, err
		}
		r := e.newRun(spec, asContainer(g))
		return r.result(r.Perform(ctx, step))
	})
}

// Destroy stops a container, hard unless the removal has a grace, and deletes it with its own volumes.
// One that is gone is no error.
func (e *Engine) Destroy(ctx context.Context, ref guest.Ref, removal guest.Removal) ([]diag.Message, error) {
	result, err := e.alone(ctx, ref, func() (Result, error) {
		r := e.newRun(Spec{}, nil)
		return r.result(r.Destroy(ctx, ref, removal))
	})
	return result.Notes, err
}

// alone has the changes of one container take turns, or one would start it while another has it down for a move.
func (e *Engine) alone(ctx context.Context, ref guest.Ref, change func() (Result, error)) (Result, error) {
	leave, err := e.Exclusive.Enter(ctx, "container "+strconv.Itoa(ref.VMID))
	if err != nil {
		return Result{}, err
	}
	defer leave()
	return change()
}
