package ansible

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/vm"
)

// job is one run of a task.
type job struct {
	task     *task
	engine   *vm.Engine
	checking bool

	// found is the VM before the task, and vm as last seen. Either is nil when there is none.
	found, vm *vm.VM
	// steps were taken, or in check mode would be.
	steps         []guest.Step
	warnings      []string
	restartNeeded bool
	// losses say which disks go with a VM that is deleted.
	losses []diag.Message
	// judged is set once the first-boot policy has had its say.
	judged    bool
	addresses guest.Addresses
}

func (j *job) do(ctx context.Context) error {
	t := j.task
	var err error
	j.found, err = j.find(ctx)
	if err != nil {
		return err
	}
	j.vm = j.found
	switch {
	case t.State == absent:
		return j.destroy(ctx)
	case t.creates() && (j.vm == nil || j.completes() || j.vm.BeingMade()):
		return j.create(ctx)
	case j.vm != nil:
		return j.manage(ctx)
	}
	// Playbooks look for the words "does not exist in cluster".
	missing := fmt.Errorf("%s does not exist in cluster, or these credentials lack VM.Audit on it", t.subject())
	if j.checking {
		j.warn("%v. Unless an earlier task creates it, this one will fail.", missing)
		return nil
	}
	if t.in(present, started, stopped, template) {
		return fmt.Errorf("%w. To have this task create it, give clone, archive or a disk", missing)
	}
	return missing
}

// completes reports that the task takes up an unfinished creation. One that
// got as far as its first boot is left to a task that vouches for the guest.
func (j *job) completes() bool {
	status := j.vm.Verdict().Status
	booted := status == verdict.Failed || status != "" && j.vm.Power == guest.Running
	return j.vm.Unfinished && (!booted || j.task.vouchesForGuest())
}

func (t *task) subject() string {
	if t.id() == 0 {
		return "VM " + t.Name
	}
	return fmt.Sprint("VM ", t.id())
}

func (j *job) create(ctx context.Context) error {
	t, spec := j.task, j.task.spec
	if t.home() == "" && t.Clone == "" {
		return fmt.Errorf("%s does not exist yet: give the node to create it on", t.subject())
	}
	if err := j.report(append(vm.Check(spec), t.documentNotes()...)); err != nil {
		return err
	}
	var err error
	switch unfinished := j.vm != nil && j.vm.Unfinished; {
	case unfinished:
		err = j.complete(ctx, spec)
	case j.checking:
		err = j.previewCreation(ctx, spec)
	default:
		err = j.keepResult(j.engine.Create(ctx, spec, nil))
	}
	if errors.Is(err, guest.ErrBegunElsewhere) {
		return j.do(ctx)
	} else if err != nil {
		return j.explainCreation(err)
	}
	return j.lock(ctx)
}

func (j *job) previewCreation(ctx context.Context, spec vm.Spec) error {
	plan, err := j.engine.Preview(ctx, spec, nil)
	if err != nil {
		return err
	}
	if len(plan.Steps) == 0 {
		// The source is missing, and an earlier task may be about to make it.
		plan.Steps = []guest.Step{{Summary: "clone " + j.task.Clone}}
	}
	return j.assumeDone(plan)
}

func (j *job) complete(ctx context.Context, spec vm.Spec) error {
	spec.Drives = drivesOf(j.vm, spec.Drives)
	if j.checking {
		if err := j.engine.RequireSupported(ctx); err != nil {
			return err
		}
		_ = j.report(spec.FirstBoot.Remind(j.vm.String(), j.vm.Verdict())) // warnings alone
	} else if err := j.keepResult(j.engine.Create(ctx, spec, j.vm)); err != nil {
		return err
	}
	j.steps = append(j.steps, guest.Step{Summary: "finish the creation"})
	return nil
}

func (j *job) explainCreation(err error) error {
	t := j.task
	if _, judged := diag.Find(err, diag.FirstBoot); judged {
		return fmt.Errorf("%w\nThe VM keeps running, for inspection. Mend the task and run it again, or remove the VM with state: absent",
			err)
	}
	switch missing, _ := diag.Find(err, diag.Missing); {
	case errors.Is(err, guest.ErrNotOurs):
		return fmt.Errorf("%w. Run the task again when that run has ended. If none is at work, remove the VM with state: absent, "+
			"or keep it by deleting the line \"firstboot is creating this VM\" from its notes", err)
	case missing.Key == "clone" && t.VMID != 0:
		return fmt.Errorf("%w\nWith clone, vmid is the id of the source; that of the new VM is newid", err)
	case j.vm != nil && j.vm.Unfinished:
		return fmt.Errorf("%w\n%s exists, unfinished. Mend the task and run it again, or remove the VM with state: absent", err, j.vm)
	case t.VMID == 0 && t.Clone != "" && strings.Trim(t.Clone, "0123456789") == "":
		return fmt.Errorf("%w\nclone is a name. To find the source by its id, give vmid: %s as well", err, t.Clone)
	}
	return err
}

func (t *task) documentNotes() (notes []diag.Message) {
	if t.spec.CloudInit == nil || !t.CheckDocuments {
		return nil
	}
	for _, kind := range userdata.Kinds {
		notes = append(notes, userdata.Review(kind.Argument(), kind, *kind.In(&t.spec.CloudInit.Documents))...)
	}
	return notes
}

func (j *job) destroy(ctx context.Context) error {
	t, vm := j.task, j.vm
	switch {
	case vm == nil:
		return nil
	case j.isStranger():
		return fmt.Errorf("%s is not named %s, so it is not deleted. If it is the one, give its id alone", vm, t.Name)
	case vm.Option("protection") == "1":
		return fmt.Errorf("%s is protected, so it is not deleted. Update it with protection: false first", vm)
	case vm.Power == guest.Running && !t.Force:
		return fmt.Errorf("%s is running, so it is not deleted. Stop it first, or give force: true", vm)
	}
	if err := j.checkDigest(); err != nil {
		return err
	}
	plan, err := j.engine.PreviewDestroy(ctx, vm.Ref)
	if err != nil {
		return err
	}
	notes := plan.Notes
	if t.DestroyUnreferencedDisks {
		notes = append(notes, diag.Warningf("Other volumes go too",
			"destroy_unreferenced_disks also deletes each volume that has the id of %s, and is not in its configuration.", vm))
	}
	if j.checking {
		if err := j.report(notes); err != nil {
			return err
		}
	} else {
		notes, err := j.engine.Destroy(ctx, vm.Ref, guest.Removal{
			Purge: t.Purge, UnreferencedDisks: t.DestroyUnreferencedDisks, SkipLock: t.SkipLock,
		})
		err = errors.Join(err, j.report(notes))
		if err != nil {
			return err
		}
		j.engine.Forget(vm.Guest)
		j.vm = nil
	}
	j.losses = notes
	j.steps = append(j.steps, guest.Step{Summary: "delete", Changes: []guest.Change{{Key: "state", From: present, To: absent}}})
	return nil
}

// isStranger reports a VM that has the task's id, but another name.
func (j *job) isStranger() bool {
	return j.task.Name != "" && !j.vm.BeingMade() && j.vm.Option("name") != j.task.Name
}

// checkDigest guards the first write.
func (j *job) checkDigest() error {
	if digest := j.task.Digest; digest != "" && digest != j.found.Digest {
		return fmt.Errorf("the configuration of %s has changed: its digest is %s, not %s", j.found, j.found.Digest, digest)
	}
	return nil
}

func (j *job) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(j.warnings, warning) {
		j.warnings = append(j.warnings, warning)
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

// keepResult keeps what the engine did, which it reports beside an error too.
func (j *job) keepResult(result vm.Result, err error) error {
	_ = j.report(slices.Concat(result.Planned, result.Notes)) // a refusal is in err as well
	j.steps = append(j.steps, result.Steps...)
	if result.VM != nil {
		j.vm, j.restartNeeded, j.addresses = result.VM, result.RestartNeeded, result.Addresses
	}
	j.judged = j.judged || result.Judged
	return err
}
