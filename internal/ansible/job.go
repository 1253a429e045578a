package ansible

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/pve/guest"
)

// job is one run of a task, as far as VMs and containers are alike.
type job struct {
	kind   *guest.Kind
	getenv func(string) string
	// checking and confidential are Ansible's check mode and no_log.
	checking, confidential bool

	task   *task
	target target
	guests *guest.Engine

	// found is the guest before the task, and guest as last seen. Either is nil when there is none.
	found, guest *guest.Guest
	// steps were taken, or in check mode would be.
	steps         []guest.Step
	warnings      []string
	restartNeeded bool
	// remark follows the summary, for what is too usual to warn of.
	remark string
	// losses say which disks go with a guest that is deleted.
	losses    []diag.Message
	addresses guest.Addresses
}

// driver is the part of a job that depends on the module.
type driver interface {
	observe(ctx context.Context, ref guest.Ref) (*guest.Guest, error)
	// completes reports that the task takes up the unfinished creation of the guest.
	completes() bool
	create(ctx context.Context) error
	// manage runs the task on a guest that exists.
	manage(ctx context.Context) error
	remove(ctx context.Context, removal guest.Removal) ([]diag.Message, error)
	// describe adds to the result for a guest that exists.
	describe(r *Result)
}

// begin makes no request yet.
func (j *job) begin(t *task, aim target) error {
	files, err := t.connect(t.stepTimeout(), j.getenv)
	if err != nil {
		return err
	}
	j.task, j.target, j.guests = t, aim, guest.NewEngine(files, j.kind)
	return nil
}

func (j *job) do(ctx context.Context, d driver) error {
	var err error
	j.found, err = j.find(ctx, d)
	if err != nil {
		return err
	}
	j.guest = j.found
	switch t := j.target; {
	case j.task.State == absent:
		return j.destroy(ctx, d)
	case t.creates && (j.guest == nil || d.completes() || j.guest.BeingMade()):
		if j.task.Node == "" && !t.clones {
			return fmt.Errorf("%s does not exist yet: give the node to create it on", j.subject())
		}
		err := d.create(ctx)
		if errors.Is(err, guest.ErrBegunElsewhere) {
			return j.do(ctx, d)
		}
		return err
	case j.guest != nil:
		return d.manage(ctx)
	}
	// Playbooks look for the words "does not exist in cluster".
	missing := fmt.Errorf("%s does not exist in cluster, or these credentials lack VM.Audit on it", j.subject())
	if j.checking {
		j.warn("%v. Unless an earlier task creates it, this one will fail.", missing)
		return nil
	}
	if j.task.in(present, started, stopped, template) {
		return fmt.Errorf("%w. To have this task create it, give %s", missing, j.target.sources)
	}
	return missing
}

// finishCreation takes up an unfinished creation, by calling create outside check mode.
func (j *job) finishCreation(ctx context.Context, create func() error) error {
	step := guest.Step{Summary: "finish the creation"}
	if j.checking {
		return j.assumeTaken(ctx, step)
	}
	if err := create(); err != nil {
		return err
	}
	j.steps = append(j.steps, step)
	return nil
}

// explainUnfinished says how to go on after a creation has failed.
func (j *job) explainUnfinished(err error) error {
	switch noun := j.kind.Noun; {
	case errors.Is(err, guest.ErrNotOurs):
		return fmt.Errorf("%w. Run the task again when that run has ended. If none is at work, remove the %s with state: absent, "+
			"or keep it by deleting the line %s from its notes", err, noun, markerLine(j.kind))
	case j.guest != nil && j.guest.Unfinished:
		return fmt.Errorf("%w\n%s exists, unfinished. Mend the task and run it again, or remove the %s with state: absent",
			err, j.guest, noun)
	}
	return err
}

func (j *job) destroy(ctx context.Context, d driver) error {
	t, g := j.task, j.guest
	switch {
	case g == nil:
		return nil
	case j.isStranger():
		return fmt.Errorf("%s is not named %s, so it is not deleted. If it is the one, give its id alone", g, j.target.name)
	case g.Option("protection") == "1":
		return fmt.Errorf("%s is protected, so it is not deleted. Update it with %s first", g, j.target.unprotect)
	case g.Power == guest.Running && !t.Force:
		return fmt.Errorf("%s is running, so it is not deleted. Stop it first, or give force: true", g)
	}
	if err := j.checkDigest(); err != nil {
		return err
	}
	plan, err := j.guests.PreviewDestroy(ctx, g.Ref)
	if err != nil {
		return err
	}
	losses := plan.Notes
	if t.DestroyUnreferencedDisks {
		losses = append(losses, diag.Warningf("Other volumes go too",
			"destroy_unreferenced_disks also deletes each volume that has the id of %s, and is not in its configuration.", g))
	}
	if j.checking {
		if err := j.report(losses); err != nil {
			return err
		}
	} else {
		notes, err := d.remove(ctx, guest.Removal{Purge: t.Purge, UnreferencedDisks: t.DestroyUnreferencedDisks})
		err = errors.Join(err, j.report(notes))
		if err != nil {
			return err
		}
		j.guests.Forget(g)
		j.guest = nil
	}
	j.losses = losses
	j.steps = append(j.steps, guest.Step{Summary: "delete", Changes: guest.Changing("state", present, absent)})
	return nil
}

// checkDigest guards the first write.
func (j *job) checkDigest() error {
	if digest := j.target.digest; digest != "" && digest != j.found.Digest {
		return fmt.Errorf("the configuration of %s has changed: its digest is %s, not %s", j.found, j.found.Digest, digest)
	}
	return nil
}

// checkTemplate refuses to start a template, and without force to stop a guest that the task converts to one.
func (j *job) checkTemplate(converts bool) error {
	switch g := j.guest; {
	case g.Template && j.task.State == started:
		return fmt.Errorf("%s is a template, which cannot run: clone it", g)
	case converts && g.Power == guest.Running && !j.task.Force:
		return fmt.Errorf("%s is running, so it cannot become a template. Stop it first, or give force: true", g)
	}
	return nil
}

func (j *job) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(j.warnings, warning) {
		j.warnings = append(j.warnings, warning)
	}
}

func (j *job) warnOfUnseenPool() {
	if j.task.Pool != "" && !j.guest.PoolKnown {
		j.warn("The pool of %s is neither compared nor changed: these credentials lack Pool.Audit on /pool.", j.guest)
	}
}

// warnOfDifferences lists what the plan of an update would change, after any other differences.
func (j *job) warnOfDifferences(plan guest.Plan, differences ...string) {
	for _, step := range plan.Steps {
		for _, change := range step.Changes {
			differences = append(differences, describe(change))
		}
	}
	for _, note := range plan.Notes {
		if note.Severity == diag.Error || note.Code == diag.Missing || note.Code == guest.LargerDisk {
			differences = append(differences, note.Error())
		}
	}
	if differences != nil {
		j.warn("%s differs from the task, and is not reconfigured without update: true. %s", j.guest, strings.Join(differences, "; "))
	}
}

// report passes the warnings on, and returns the errors.
func (j *job) report(notes []diag.Message) error {
	for _, note := range notes {
		if note.Severity == diag.Warning {
			j.warn("%v", note)
		}
	}
	return diag.Refusal(notes)
}

// assumeDone takes a plan for done, unless it is refused.
func (j *job) assumeDone(plan guest.Plan) error {
	if err := j.report(plan.Notes); err != nil {
		return err
	}
	j.steps, j.restartNeeded = append(j.steps, plan.Steps...), plan.RestartNeeded
	return nil
}

// assumeCreated is assumeDone for the plan of a creation.
func (j *job) assumeCreated(plan guest.Plan, source string) error {
	if len(plan.Steps) == 0 {
		// The source is missing, and an earlier task may be about to make it.
		plan.Steps = []guest.Step{{Summary: "clone " + source}}
	}
	return j.assumeDone(plan)
}

// assumeTaken is assumeDone for a step that no plan has.
func (j *job) assumeTaken(ctx context.Context, step guest.Step) error {
	if err := j.guests.RequireSupported(ctx); err != nil {
		return err
	}
	j.steps = append(j.steps, step)
	return nil
}

// keep records what an engine did.
func (j *job) keep(result guest.Result) {
	_ = j.report(slices.Concat(result.Planned, result.Notes)) // a refusal is the engine's error as well
	j.steps = append(j.steps, result.Steps...)
}

// see records the guest as an engine left it.
func (j *job) see(g *guest.Guest, result guest.Result) {
	j.guest, j.restartNeeded, j.addresses = g, result.RestartNeeded, result.Addresses
}

// hasRestarted reports an update that has restarted the guest, or would.
func (j *job) hasRestarted() bool {
	return slices.ContainsFunc(j.steps, func(step guest.Step) bool { return step.Restarts })
}
