package ct

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

// run is a guest.Run of a container, and its Driver.
type run struct {
	*guest.Run
	spec Spec
	// labels is set for a run that gives its container a token, where that has none.
	labels bool
	// added are the keys of the devices that the run has set out to add.
	added []string
}

func (e *Engine) newRun(spec Spec, c *Container) *run {
	r := &run{spec: spec}
	r.Run = &guest.Run{Engine: e.Engine, Driver: r, Spec: &r.spec.Spec}
	if c != nil {
		r.Guest = c.Guest
	}
	return r
}

func (r *run) result(err error) (Result, error) {
	return Result{Result: r.Result, Container: asContainer(r.Guest), Added: r.added}, err
}

func (r *run) Plan(observed guest.Observed) guest.Plan { return NewPlan(observed, r.spec) }

// Commit and NoteDelivery concern a seed, which a container does not get.
func (r *run) Commit()       {}
func (r *run) NoteDelivery() {}

func (r *run) Do(ctx context.Context, step guest.Step) error {
	if !r.labels || r.Guest.Label().Token != "" {
		r.declareAdded(step)
		return step.Action.(guest.Action).Do(ctx, r.Run)
	}
	// The step may change every other mark, and a kill would keep the new ones from the state.
	err := r.WriteNotes(ctx, func(notes guest.Notes) (guest.Notes, error) {
		notes.Label = new(r.labelWithToken())
		return notes, nil
	})
	return cmp.Or(err, cluster.ErrLookAgain)
}

// declareAdded answers for each new device from its step on, so that one which a failed update leaves can be taken out again.
func (r *run) declareAdded(step guest.Step) {
	record := &r.Guest.Record
	for _, change := range step.Changes {
		isNew := change.From == "" && config.Container.Row(change.Key).Slots > 0 && !record.Declares(change.Key)
		if isNew && r.spec.Exclusive && !r.Creating {
			record.Declared, r.added = append(slices.Clip(record.Declared), change.Key), append(r.added, change.Key)
		}
	}
}

func (r *run) labelWithToken() guest.Label {
	label := r.Guest.Label()
	label.Token = cmp.Or(tokenOf(r.Guest), tokenFrom(r.Guest.Record.UUID))
	return label
}

func (r *run) PlanCreation(ctx context.Context, survey *cluster.Survey, template *guest.Guest, node string) (guest.Creation, error) {
	spec := r.spec
	if node != "" {
		spec.Nodes = []string{node}
	}
	if err := r.Files.SurveyFile(ctx, survey, node, spec.Options["ostemplate"]); err != nil {
		return guest.Creation{}, err
	}
	c := planRequest(survey, spec, template, node)
	if c.Params["unprivileged"] == "0" && survey.Release.AtLeast(9, 0) {
		c.Plan.Notes = append(c.Plan.Notes, r.checkMayBePrivileged(ctx)...)
	}
	if c.Params["restore"] != "" {
		// What a backup holds shows once it is restored, so the rest is planned then.
		c.Plan.Steps = []guest.Step{c.Request}
		return c, nil
	}
	err := r.SurveyFor(ctx, guest.Observed{Guest: c.Guest, Survey: survey, Creating: true}, spec.Spec)
	c.Plan = planAfterRequest(c, survey, spec)
	return c, err
}

func (r *run) checkMayBePrivileged(ctx context.Context) []diag.Message {
	// Rights that cannot be read now show when they are used.
	if rights, err := r.Lists.Rights(ctx, cluster.Recently(), "/"); err != nil || rights["Sys.Modify"] {
		return nil
	}
	const detail = "Declare %s as unprivileged, which is safer too. Otherwise: %s"
	advice := r.Advise(cluster.Need{Path: "/", Privilege: "Sys.Modify"})
	return []diag.Message{diag.Errorf("A privileged container needs Sys.Modify", detail, r.spec.subject(), advice).About("unprivileged")}
}

// Prepare has the label go with the request, so that a run which finishes the creation knows what the request held.
func (r *run) Prepare(_ context.Context, c guest.Creation, record *guest.Record) error {
	record.Origin = OriginOf(r.spec)
	c.Guest.Notes.Label = &guest.Label{Token: randomText(), Origin: forNotes(record.Origin)}
	return nil
}

// PickUp lets the task of the creation end, which drops its lock before it has set the container up.
func (r *run) PickUp(ctx context.Context) error { return r.AwaitLostTask(ctx) }

// Remember takes a container of unknown origin to be as it is first declared, so that the next change shows.
func (r *run) Remember() {
	c, record, inState := asContainer(r.Guest), &r.Guest.Record, r.spec.Store == guest.InState
	if r.Creating && !c.KnowsOrigin("password") && r.spec.Options["password"] != "" {
		const detail = "%s has the one that the interrupted run gave it. If that has been changed since, replace the container."
		r.Warn("The password is not set again", detail, c)
	}
	switch {
	case record.Origin == nil && (r.Creating || inState):
		record.Origin = OriginOf(r.spec)
	case record.Origin != nil && inState && !c.KnowsOrigin("password"):
		record.Origin = forNotes(record.Origin) // a copy, since the label may share it
		record.Origin.Given["password"] = r.spec.fingerprint("password", record.Origin.Salt)
	}
}

func (r *run) CompleteNotes(final *guest.Notes) {
	g, label := r.Guest, r.Guest.Label()
	inState, wrote := r.spec.Store == guest.InState, len(r.Result.Steps) > 0
	// One that needs no change is not written to for a token alone, unless it has no MAC address either.
	if r.Creating || r.labels && len(macsOf(g)) == 0 {
		label = r.labelWithToken()
	}
	switch {
	case r.Creating && inState:
		label.Origin = nil
	case r.Creating && g.Record.Origin != nil:
		label.Origin = forNotes(g.Record.Origin)
	}
	if wrote || r.spec.single != nil {
		label.Mounts = r.singleMounts()
	}
	if label.Token != "" || label.Origin != nil || len(label.Mounts) > 0 {
		final.Label = &label
	}
}

// singleMounts brings those of the label up to date.
func (r *run) singleMounts() []string {
	g, m := r.Guest, r.spec.single
	renames := r.Result.Changed(func(key string) bool { return key == "node" || key == "template" })
	byVolume := map[string]string{}
	for _, value := range g.Label().Mounts {
		listed := ParseMount(value, g.VMID)
		successor := g.FindDrive(func(d storage.Drive) bool { return d.Kind == storage.Disk && pathOf(d) == pathOf(listed) })
		if g.RefersTo(listed.Volume) {
			byVolume[listed.Volume] = value
		} else if renames && successor != "" {
			byVolume[g.Attached[successor].Volume] = g.Config[successor]
		}
	}
	// A Mount has no other way to find a volume that its container has detached.
	for _, volume := range g.Unused() {
		if disk, isOwn := g.Record.Recorded(volume); isOwn && r.spec.Store == guest.InState {
			byVolume[volume] = disk.Value
		}
	}
	if m != nil && m.Drive.Kind == storage.Disk && g.Attached[m.Slot].Volume != "" {
		byVolume[g.Attached[m.Slot].Volume] = g.Config[m.Slot]
	}
	return slices.Sorted(maps.Values(byVolume))
}

// configure writes keys of the configuration.
type configure struct{ edits []edit }

func (c configure) Do(ctx context.Context, r *guest.Run) error {
	put, next := guest.Put{}, *r.Guest
	next.Config = maps.Clone(next.Config)
	var removed []string
	for _, e := range c.edits {
		next.Config[e.key] = e.to
		switch {
		case e.key == "description":
			next.Notes.Text = e.to
		case e.to == "":
			removed = append(removed, e.key)
		default:
			put[e.key] = e.to
		}
	}
	if len(removed) > 0 {
		put["delete"] = strings.Join(removed, ",")
	}
	if next.Notes != r.Guest.Notes {
		next.Notes.WriteTo(put)
	}
	// The write may change the marks by which the container is known.
	r.NextIdentity = next.Identity()
	return put.Do(ctx, r)
}

// move copies the volume in a slot to another storage, and deletes the original.
type move struct {
	slot, storage string
	from          source
}

func (m move) Do(ctx context.Context, r *guest.Run) error {
	params := pveapi.Params{"volume": m.slot, "storage": m.storage, "delete": "1", "digest": r.Guest.Digest}
	return r.Send(ctx, http.MethodPost, "move_volume", params)
}
