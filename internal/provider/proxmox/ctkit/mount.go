package ctkit

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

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
	// taken holds a takenMount for each mount point that this run has applied.
	taken sync.Map
}

// MountPoint is the resource type for a table with the key AnySlot and the attributes id, container, slot, mp and volume.
// Of the names it takes Type, Spelling and Restart.
func MountPoint(cluster *connection.Cluster, table *binding.Section, names Names) tfresource.Type {
	r := &mountResource{Finder: finderBy(cluster, "container"), table: table, names: names}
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

// fail only warns of a dead node where that must not stop the plan of the rest.
func (r *mountResource) fail(verb tfkit.Operation, root tfresource.Object, err error) tfresource.Diagnostics {
	summary := fmt.Sprintf("Cannot %s the mount point %s of %s", verb, slotOf(root), root.Text("container"))
	isFatal := verb != tfkit.Read && verb != tfkit.Plan || !errors.Is(err, cluster.ErrUnreachable)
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
		return current, r.fail(tfkit.Read, values, err)
	case !r.refresh(values, p, c):
		return tfresource.State{}, nil
	}
	// The label makes the volume the container's own. An import has not written it, and an edit of the notes can lose it.
	drive := c.Attached[slotOf(values)]
	p.NeedsRepair = drive.Kind == storage.Disk && !c.Label().Lists(drive)
	return tfresource.State{Values: values, Private: p.Bytes()}, nil
}

// presentSlot follows the volume to another slot, and the path to another volume. It is "" if neither is still there.
func presentSlot(values tfresource.Object, c *ct.Container) string {
	slot, path := slotOf(values), strings.Trim(values.Text("mp"), "/")
	isIt := func(d storage.Drive) bool { return d.Volume == values.Text("id") }
	if have := c.Attached[slot]; !isIt(have) && (have.Volume == "" || strings.Trim(have.Fields["mp"], "/") != path) {
		slot = c.FindDrive(func(d storage.Drive) bool { return isIt(d) && !config.IsHostPath(d.Volume) })
	}
	return slot
}

// refresh reports whether the mount point is still there.
func (r *mountResource) refresh(values tfresource.Object, p lifecycle.Private, c *ct.Container) bool {
	slot := presentSlot(values, c)
	if slot == "" {
		return false
	}
	r.table.LayOut(values).Refresh(inSlot(c, slot), p.History())
	values["id"], values["slot"] = c.Attached[slot].Volume, strconv.Itoa(config.Index(slot))
	return true
}
