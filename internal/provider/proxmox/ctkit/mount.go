package ctkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

// AnySlot is the key of a table that describes one mount point, whichever slot that is in.
const AnySlot = "mp0"

// mountResource is one mount point that is managed apart from its container.
type mountResource struct {
	lifecycle.Finder
	table *binding.Section
	names Names
}

// MountPoint is the resource type for a table with the key AnySlot and the attributes id, container, slot, mp and volume.
// Of the names it takes Type, Spelling and Restart.
func MountPoint(cluster *connection.Cluster, table *binding.Section, names Names) tfresource.Type {
	r := &mountResource{finderBy(cluster, "container"), table, names}
	return tfresource.Type{Name: names.Type, Block: table.Compile(config.Container.Default), Resource: r}
}

func slotOf(root tfresource.Object) string {
	if root.Text("slot") == "" {
		return ""
	}
	return "mp" + root.Text("slot")
}

// subjectOf is the plan, or for a deletion the state.
func subjectOf(req lifecycle.Request) tfresource.Object {
	if req.Root == nil {
		return req.Prior.Root
	}
	return req.Root
}

// inSlot shows a table the container with one of its slots as AnySlot.
func inSlot(c *ct.Container, slot string) observation {
	values := map[string]string{AnySlot: c.Option(slot)}
	seen := observe(&ct.Container{Guest: ct.Kind.New(guest.Ref{VMID: c.VMID}, values, nil)})
	seen.drives[AnySlot] = c.Drives()[slot]
	return seen
}

func (r *mountResource) fail(verb string, root tfresource.Object, err error) tfresource.Diagnostics {
	summary := fmt.Sprintf("Cannot %s the mount point %s of %s", verb, slotOf(root), root.Text("container"))
	isFatal := !errors.Is(err, cluster.ErrUnreachable)
	return tfresource.Diagnostics{{IsError: isFatal, Summary: summary, Detail: r.names.Spelling.Text(err.Error())}}
}

func (*mountResource) within(ctx context.Context, root tfresource.Object, operation tfkit.Operation) (context.Context, context.CancelFunc) {
	return tfkit.WithTimeout(ctx, lifecycle.LimitIn(root, operation, connection.DefaultTimeout).Duration)
}

// Validate implements tfresource.Resource.
func (r *mountResource) Validate(given tfresource.Object) tfresource.Diagnostics {
	return r.table.LayOut(given).Validate()
}

// Upgrade implements tfresource.Resource.
func (*mountResource) Upgrade(int64, tfresource.Object) {}

// Import implements tfresource.Resource.
func (r *mountResource) Import(ctx context.Context, id string) (_ tfresource.State, diags tfresource.Diagnostics) {
	container, number, _ := strings.Cut(id, "/mp")
	if strings.Count(id, "/mp") != 1 || !config.IsMountKey("mp"+number) {
		diags.Error(nil, "Cannot import "+id, "Write the container's id and the slot, such as pve1/lxc/100/mp0.")
		return tfresource.State{}, diags
	}
	values := tfresource.Object{"container": container, "slot": number}
	p, c, err := r.find(ctx, nil, values)
	if err == nil && c.Option(slotOf(values)) == "" {
		err = errors.New("that slot is empty")
	}
	if err != nil {
		diags.Error(nil, "Cannot import "+id, r.names.Spelling.Text(err.Error()))
		return tfresource.State{}, diags
	}
	r.table.LayOut(values).Import(inSlot(c, slotOf(values)))
	values["id"] = values["volume"]
	return tfresource.State{Values: values, Private: p.Bytes()}, nil
}

func (r *mountResource) find(ctx context.Context, stored []byte, values tfresource.Object) (lifecycle.Private, *ct.Container, error) {
	p, ref, g, err := r.Open(ctx, stored, values)
	if err == nil && g == nil {
		g, err = engineOf(r.Cluster).Engine.Observe(ctx, ref, nil)
	}
	if err != nil {
		return p, nil, err
	}
	g.Record.Cluster = ref.Record.Cluster
	p.Record = g.Record.Bytes()
	return p, &ct.Container{Guest: g}, nil
}

// Read implements tfresource.Resource.
func (r *mountResource) Read(ctx context.Context, current tfresource.State) (tfresource.State, tfresource.Diagnostics) {
	values := current.Values
	if r.Cluster.Engine == nil {
		return current, nil
	}
	ctx, cancel := r.within(ctx, values, tfkit.Read)
	defer cancel()
	p, c, err := r.find(ctx, current.Private, values)
	switch {
	case errors.Is(err, guest.ErrGone):
		return tfresource.State{}, nil
	case err != nil:
		return current, r.fail("read", values, err)
	case !r.refresh(values, p, c):
		return tfresource.State{}, nil
	}
	return tfresource.State{Values: values, Private: p.Bytes()}, nil
}

// refresh follows the volume to another slot, and the path to another volume. It reports whether either is still there.
func (r *mountResource) refresh(values tfresource.Object, p lifecycle.Private, c *ct.Container) bool {
	slot, path := slotOf(values), strings.Trim(values.Text("mp"), "/")
	isIt := func(d storage.Drive) bool { return d.Volume == values.Text("id") }
	if have := c.Attached[slot]; !isIt(have) && (have.Volume == "" || strings.Trim(have.Fields["mp"], "/") != path) {
		slot = c.FindDrive(func(d storage.Drive) bool { return isIt(d) && !config.IsHostPath(d.Volume) })
	}
	if slot == "" {
		return false
	}
	r.table.LayOut(values).Refresh(inSlot(c, slot), p.History())
	values["id"], values["slot"] = c.Attached[slot].Volume, strconv.Itoa(config.Index(slot))
	return true
}

func (r *mountResource) mountOf(req lifecycle.Request) ct.Mount {
	m := ct.Mount{Slot: slotOf(req.Root), Former: slotOf(req.Prior.Root), NoRestart: subjectOf(req).Text(r.names.Restart) == "false"}
	if req.Root == nil {
		return m
	}
	claimed, _ := req.Claims(req.Prior, req.Private.History())
	ref, _ := ParseID(req.Root.Text("container")) // validation has read it, if it is known
	m.Drive = driveOf(claimed[AnySlot], formerMount(req, AnySlot), ref.VMID)
	return m
}

// Plan implements tfresource.Resource.
func (r *mountResource) Plan(ctx context.Context, change *tfresource.Change) ([]tfresource.Path, tfresource.Diagnostics) {
	planned, prior := change.Planned, change.Prior
	p, err := lifecycle.ParsePrivate(change.Private, nil)
	if err != nil {
		return nil, r.fail("plan", prior, err)
	}
	req := lifecycle.Request{Layout: r.table.LayOut(planned), Prior: r.table.LayOut(prior), Private: p}
	if planned == nil {
		return nil, r.preview(ctx, req, change.Private)
	}
	if prior == nil {
		// The record stays for the deletion of a mount point that this one replaces.
		req.Private = lifecycle.Private{Record: p.Record}
	}
	history := req.Private.History()
	history.IgnoredValues = true
	req.Private.Left = req.Complete(req.Prior, history)
	change.Private, planned["id"] = req.Private.Bytes(), tfresource.Unknown
	if prior != nil && planned["container"] != prior["container"] {
		return []tfresource.Path{{"container"}}, nil
	}
	_, undecided := req.Claims(req.Prior, history)
	isKnown := len(undecided) == 0 && !planned.IsUnknown("container", "slot", r.names.Restart) && len(req.UnknownBlocks) == 0
	before, after := r.mountOf(req.Before()), r.mountOf(req)
	if prior != nil && isKnown && !movesVolume(before.Drive, after.Drive) {
		planned["id"] = prior["id"]
	} else if req.Private.Left.Has(AnySlot+"."+lifecycle.FieldVolume) && change.Config["volume"] == nil {
		planned["volume"] = tfresource.Unknown
	}
	if !isKnown || prior != nil && reflect.DeepEqual(before, after) {
		return nil, nil
	}
	if notes := ct.CheckMount(after); diag.Refusal(notes) != nil {
		return nil, req.Report(r.names.Spelling, notes)
	}
	return nil, r.preview(ctx, req, change.Private)
}

// open points at the container: for a new mount point, at whichever has the id.
func (r *mountResource) open(ctx context.Context, req lifecycle.Request, stored []byte) (guest.Ref, error) {
	_, ref, _, err := r.Open(ctx, stored, req.Prior.Root)
	if err == nil && req.IsCreation() {
		return r.Ref(req.Root, ref.Record)
	}
	return ref, err
}

func (r *mountResource) preview(ctx context.Context, req lifecycle.Request, stored []byte) tfresource.Diagnostics {
	if r.Cluster.Engine == nil {
		return nil
	}
	root := subjectOf(req)
	ctx, cancel := r.within(ctx, root, tfkit.Read)
	defer cancel()
	var plan guest.Plan
	ref, err := r.open(ctx, req, stored)
	if err == nil {
		plan, err = engineOf(r.Cluster).PreviewMount(ctx, r.mountOf(req), ref)
	}
	// The same run may yet make the container.
	if err != nil && !errors.Is(err, guest.ErrGone) {
		return r.fail("plan", root, err)
	}
	diags := req.Report(r.names.Spelling, plan.Notes)
	for i := range diags {
		// Of warnings with one summary Terraform shows only the first. And nothing that drifted may block the plan of a destroy.
		diags[i].Summary += fmt.Sprintf(" (%s of %s)", slotOf(root), root.Text("container"))
		diags[i].IsError = diags[i].IsError && req.Root != nil
	}
	return diags
}

// Apply implements tfresource.Resource.
func (r *mountResource) Apply(ctx context.Context, change *tfresource.Change) (tfresource.State, tfresource.Diagnostics) {
	p, _ := lifecycle.ParsePrivate(change.Private, nil) // open reports the error
	req := lifecycle.Request{Layout: r.table.LayOutFinal(change.Planned), Prior: r.table.LayOut(change.Prior), Private: p}
	root, verb := subjectOf(req), tfkit.Update
	switch {
	case change.Planned == nil:
		verb = tfkit.Delete
	case req.IsCreation():
		verb = tfkit.Create
	}
	ctx, cancel := r.within(ctx, root, verb)
	defer cancel()
	var result ct.Result
	ref, err := r.open(ctx, req, change.Private)
	if err == nil {
		result, err = engineOf(r.Cluster).ApplyMount(ctx, r.mountOf(req), ref)
	}
	diags := req.Report(r.names.Spelling, result.Notes)
	if err != nil {
		failure := r.fail(string(verb), root, tfkit.ExplainTimeout(ctx, err, verb))
		failure[0].IsError = true
		// The next refresh finds what an update has done, and the next creation takes up a volume at its path.
		return tfresource.State{Values: change.Prior, Private: change.Private}, append(diags, failure...)
	}
	if change.Planned == nil {
		return tfresource.State{}, diags
	}
	c := result.Container
	c.Record.Cluster = ref.Record.Cluster
	req.FillUnknown(inSlot(c, slotOf(root)))
	root["id"] = cmp.Or(root.Text("id"), c.Attached[slotOf(root)].Volume)
	p.Applied, p.Record = true, c.Record.Bytes()
	return tfresource.State{Values: root, Private: p.Bytes()}, diags
}
