package ansible

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/guest"
)

// containerJob is the driver of proxmox.
type containerJob struct {
	*job
	task   *containerTask
	engine *ct.Engine
}

func startContainerJob(j *job, given arguments) (driver, error) {
	t, err := newContainerTask(given)
	if err != nil {
		return nil, err
	}
	if err := j.begin(&t.task, t.target()); err != nil {
		return nil, err
	}
	j.warnings = t.idleArguments()
	return &containerJob{job: j, task: t, engine: ct.New(j.guests.Files)}, nil
}

func (j *containerJob) container() *ct.Container { return &ct.Container{Guest: j.guest} }

func (j *containerJob) observe(ctx context.Context, ref guest.Ref) (*guest.Guest, error) {
	return j.guests.Observe(ctx, ref, &j.task.spec.Spec)
}

func (j *containerJob) completes() bool { return j.guest.Unfinished }

func (j *containerJob) remove(ctx context.Context, removal guest.Removal) ([]diag.Message, error) {
	return j.engine.Destroy(ctx, j.guest.Ref, removal)
}

func (j *containerJob) create(ctx context.Context) error {
	spec := j.task.spec
	if err := cmp.Or(j.report(ct.Check(spec)), j.refuseTakenID(ctx)); err != nil {
		return err
	}
	var err error
	switch {
	case j.guest != nil && j.guest.Unfinished:
		spec.Drives = volumesOf(j.container(), spec.Drives)
		err = cmp.Or(j.refuseStranger(), j.refuseReplacement())
		if err != nil {
			return err
		}
		err = j.finishCreation(ctx, func() error { return j.keepResult(j.engine.Create(ctx, spec, j.container())) })
	case j.checking:
		return j.previewCreation(ctx)
	default:
		err = j.keepResult(j.engine.Create(ctx, spec, nil))
	}
	if err != nil {
		return j.explainUnfinished(err)
	}
	j.warnOfUnusedStorage()
	return nil
}

// refuseTakenID is for a container that was not found, since VMs and containers share their ids.
func (j *containerJob) refuseTakenID(ctx context.Context) error {
	id := j.task.VMID
	if id == 0 || j.guest != nil {
		return nil
	}
	if free, err := j.engine.IsFree(ctx, id); err != nil || free {
		return err
	}
	return fmt.Errorf("the id %d is taken by another guest, such as a VM: choose a free one", id)
}

func (j *containerJob) previewCreation(ctx context.Context) error {
	plan, err := j.preview(ctx, j.task.spec, nil)
	if err != nil {
		return err
	}
	return j.assumeCreated(plan, strconv.Itoa(j.task.Clone))
}

func (j *containerJob) manage(ctx context.Context) error {
	if err := cmp.Or(j.refuseStranger(), j.refuseReplacement(), j.checkTemplate(j.task.spec.Template)); err != nil {
		return err
	}
	j.warnOfUnseenPool()
	j.tellOfUnknownOrigin()
	j.warnOfUnusedStorage()
	for _, stage := range []func(context.Context) error{j.reportDifferences, j.converge, j.growNamedVolumes, j.restart} {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	if len(j.steps) == 0 && j.guest.Power == guest.Running {
		j.addresses, _ = j.engine.Addresses(ctx, j.container(), j.task.spec.Addresses)
	}
	return nil
}

// refuseStranger keeps a task that would create a container from taking over another that happens to have its id.
func (j *containerJob) refuseStranger() error {
	t := j.task
	if acts := t.updates() || t.State != present; !acts || !t.hasSource() || !j.isStranger() || t.insistsOnUpdate() {
		return nil
	}
	return fmt.Errorf("vmid is taken by %s, which is not named %s. Choose another id; to rename that container, give update: true",
		j.guest, t.Hostname)
}

// refuseReplacement answers force, with which the community module overwrites a container. This one never does.
func (j *containerJob) refuseReplacement() error {
	t := j.task
	if !t.Force || t.State != present || !t.hasSource() {
		return nil
	}
	const advice = "For a new one, delete it first in a task with state: absent"
	if unmet := j.container().Unmet(t.spec); len(unmet) > 0 {
		return fmt.Errorf("%s was made with another %s, and force replaces no container, since its data would be lost. %s",
			j.guest, inArguments(strings.Join(unmet, " and ")), advice)
	}
	j.warn("force does not replace %s, which keeps its data. %s.", j.guest, advice)
	return nil
}

// tellOfUnknownOrigin speaks where a change would not show: for any password, and for the keys of a container that was made elsewhere.
func (j *containerJob) tellOfUnknownOrigin() {
	if j.task.spec.Declares("password") {
		j.remark = "the password is set at creation alone"
	}
	if key := "ssh-public-keys"; j.task.spec.Declares(key) && !j.container().KnowsOrigin(key) {
		j.warn("The task's pubkey cannot apply to %s: Proxmox takes that only at creation. No record says what it was made with.", j.guest)
	}
}

func (j *containerJob) warnOfUnusedStorage() {
	t, actual := j.task, j.guest.Attached[rootSlot].Storage
	if t.Storage != "" && actual != "" && actual != t.Storage && t.spec.Drives[rootSlot].Storage == "" && !t.mountsUseStorage() {
		j.warn("storage does nothing for %s, whose root is on %s: it places a new root or a full clone. "+
			"To move the root, give disk: %s:SIZE.", j.guest, actual, t.Storage)
	}
}

// updateSpec is all that the task says about the container, which stays on its node.
func (j *containerJob) updateSpec() ct.Spec {
	spec := j.task.spec
	spec.Drives, spec.Nodes, spec.NoRestart = volumesOf(j.container(), spec.Drives), nil, j.task.forbidsRestart()
	return spec
}

// reportDifferences says what update would change.
func (j *containerJob) reportDifferences(ctx context.Context) error {
	if j.task.updates() {
		return nil
	}
	spec := j.updateSpec()
	spec.Power, spec.Template = "", false
	plan, err := j.preview(ctx, spec, j.container())
	if err != nil {
		return err
	}
	j.warnOfDifferences(plan)
	return j.report(slices.DeleteFunc(plan.Notes, func(note diag.Message) bool { return note.Code != ct.OnlyAtCreation }))
}

func (j *containerJob) converge(ctx context.Context) error {
	spec, c := j.updateSpec(), j.container()
	if !j.task.updates() {
		spec.Options, spec.Drives, spec.Pool = nil, nil, nil
	}
	// A value that the container already has passes, whatever it is.
	notes := slices.DeleteFunc(ct.Check(spec), func(note diag.Message) bool {
		return spec.Options[note.Key] != "" && c.Matches(note.Key, spec.Options[note.Key])
	})
	if err := j.report(notes); err != nil {
		return err
	}
	plan, err := j.preview(ctx, spec, c)
	if err != nil {
		return err
	}
	if j.checking || len(plan.Steps) == 0 {
		return j.assumeDone(plan)
	}
	return j.keepResult(j.engine.Update(ctx, spec, c.Ref))
}

// growNamedVolumes converges again for a volume that the first pass has only put in its place.
func (j *containerJob) growNamedVolumes(ctx context.Context) error {
	c := j.container()
	for slot, want := range volumesOf(c, j.task.spec.Drives) {
		if want.Volume != "" && !c.DriveMatches(slot, want) && !j.checking && len(j.steps) > 0 {
			return j.converge(ctx)
		}
	}
	return nil
}

func (j *containerJob) restart(ctx context.Context) error {
	t := j.task
	if t.State != restarted || j.hasRestarted() {
		return nil
	}
	if j.guest.Power != guest.Running {
		j.warn("%s is not running, so it is not restarted.", j.guest)
		return nil
	}
	step := j.guest.Reboot(t.shutdownTimeout())
	if t.Force {
		step = j.guest.ForceReboot(t.shutdownTimeout())
	}
	if j.checking {
		return j.assumeTaken(ctx, step)
	}
	return j.keepResult(j.engine.Perform(ctx, j.updateSpec(), j.guest.Ref, step))
}

func (j *containerJob) preview(ctx context.Context, spec ct.Spec, c *ct.Container) (guest.Plan, error) {
	plan, err := j.engine.Preview(ctx, spec, c)
	plan.Notes = j.task.reword(plan.Notes)
	return plan, err
}

// keepResult keeps what the engine did, which it reports beside an error too.
func (j *containerJob) keepResult(result ct.Result, err error) error {
	if result.Container != nil {
		j.see(result.Container.Guest, result.Result)
	}
	result.Planned, result.Notes = j.task.reword(result.Planned), j.task.reword(result.Notes)
	j.keep(result.Result)
	return err
}

// reword fits the engine's notes to the task.
func (t *containerTask) reword(notes []diag.Message) (kept []diag.Message) {
	for _, note := range notes {
		if note.Code == ct.OnlyAtCreation {
			note.Summary, note.Detail = inArguments(note.Summary), inArguments(note.Detail)
		}
		if note.Code != ct.NotLinked || t.CloneType != opportunistic {
			kept = append(kept, note)
		}
	}
	return kept
}

// inArguments renames the one key of a creation that is not named as its argument is.
func inArguments(text string) string {
	return strings.ReplaceAll(text, containerNames["pubkey"], "pubkey")
}

func (j *containerJob) describe(r *Result) {
	for _, key := range config.KeysWhere(j.guest.Config, config.IsNIC) {
		r.MAC[key] = j.guest.Fields(key)["hwaddr"]
	}
	for slot, drive := range j.guest.Attached {
		r.Devices[slot] = drive.Volume
	}
}
