// Package ctkit serves containers for every dialect. A Dialect is a table of attributes and a few names;
// this package turns its values into the engine's Spec, shows it a container, and works out the outputs.
package ctkit

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/diag"
	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/guest"
)

// Dialect is one tool's way to write a container.
type Dialect interface {
	// Limit bounds an operation.
	Limit(root tfresource.Object, operation tfkit.Operation) lifecycle.Limit
	// Grace is how long a container may take to shut down before it is deleted.
	Grace(root tfresource.Object) time.Duration
	// Validate adds to what the table refuses.
	Validate(l *binding.Layout) tfresource.Diagnostics
	// Review judges, at plan, what the engine does not see.
	Review(req lifecycle.Request) tfresource.Diagnostics
	// Finish adds to a Spec what the table cannot say, its Source above all.
	Finish(req lifecycle.Request, spec *ct.Spec)
	// Defaults are for the keys that a new container does not claim, or that a change gives up.
	Defaults(root tfresource.Object) map[string]string

	// ID is the resource's id.
	ID(ref guest.Ref) string
	// Refresh writes into state what follows from the container, and is not in the table.
	Refresh(values tfresource.Object, c *ct.Container)
	// Addresses are the outputs that give them.
	Addresses(nics []ct.Interface) tfresource.Object
	// Outline gives the state of an import an empty block for each thing that the container has.
	Outline(values tfresource.Object, c *ct.Container)
}

// Adopter is a Dialect whose former provider stored all that its configuration declares, so that a switch needs no update.
type Adopter interface {
	// Adopt edits that state, and what it leaves as the container has it.
	Adopt(values tfresource.Object, c *ct.Container, left binding.Left)
}

// Names say where a dialect has what every container resource has.
type Names struct {
	Type     string
	Spelling diag.Spelling
	// VMID, Node and Restart are arguments. Restart is the flag that allows one.
	VMID, Node, Restart string
	// CurrentNode and Unused are outputs, which a dialect may lack.
	CurrentNode, Unused string
	Hostname            tfresource.Path
	// Proxmox takes these only at creation, and does not show them. A change of the first two replaces the container.
	OSTemplate, Clone, Password, Keys tfresource.Path
	// Unprivileged is set where a change of that replaces it too.
	Unprivileged tfresource.Path
}

// resource is the tfresource.Resource of a container, and the Driver of its life cycle.
type resource struct {
	*lifecycle.Resource
	names   Names
	dialect Dialect
}

// Container is the resource type of a dialect. Its table gains the life cycle's outputs.
func Container(cluster *connection.Cluster, table *binding.Section, names Names, dialect Dialect) tfresource.Type {
	waits := binding.Flag("reboot_required", "Changes are waiting for a restart.").Computed()
	table.Args = slices.Concat(table.Args, []*binding.Arg{waits}, lifecycle.Outputs(ct.Kind))
	r := &resource{names: names, dialect: dialect}
	r.Resource = &lifecycle.Resource{
		Finder: finderBy(cluster, "id"), Table: table, Spelling: names.Spelling, Driver: r, IDArg: names.VMID,
	}
	return tfresource.Type{Name: names.Type, Block: table.Compile(config.Container.Default), Resource: r}
}

// finderBy finds the container whose id is in an attribute.
func finderBy(cluster *connection.Cluster, attribute string) lifecycle.Finder {
	return lifecycle.Finder{Kind: ct.Kind, Cluster: cluster, Ref: func(root tfresource.Object, record guest.Record) (guest.Ref, error) {
		ref, err := ParseID(root.Text(attribute))
		ref.Record = record
		return ref, err
	}}
}

var idPattern = regexp.MustCompile(`^(?:([^/]+)/(?:lxc/)?)?([1-9]\d{0,8})$`)

// ParseID reads the id of any dialect: NODE/lxc/VMID, NODE/VMID or VMID.
func ParseID(id string) (guest.Ref, error) {
	match := idPattern.FindStringSubmatch(strings.TrimSpace(id))
	if match == nil {
		return guest.Ref{}, fmt.Errorf("%q is not the id of a container: write NODE/lxc/VMID, such as pve1/lxc/100, or just VMID", id)
	}
	vmid, _ := strconv.Atoi(match[2]) // the pattern admits numbers alone
	return guest.Ref{Node: match[1], VMID: vmid}, nil
}

func engineOf(cluster *connection.Cluster) *ct.Engine { return ct.New(cluster.Engine.Files) }

func (r *resource) Subject(root tfresource.Object) lifecycle.Subject {
	return lifecycle.Subject{
		Name: textAt(root, r.names.Hostname), NamesNode: root.Has(r.names.Node), IgnoredValues: r.knowsSource(root),
	}
}

// knowsSource is false for the state of an import.
func (r *resource) knowsSource(root tfresource.Object) bool {
	return textAt(root, r.names.OSTemplate) != "" || textAt(root, r.names.Clone) != ""
}

func (r *resource) Limit(root tfresource.Object, operation tfkit.Operation) lifecycle.Limit {
	return r.dialect.Limit(root, operation)
}

// Validate implements tfresource.Resource.
func (r *resource) Validate(given tfresource.Object) tfresource.Diagnostics {
	l := r.Table.LayOut(given)
	diags := append(l.Validate(), r.dialect.Validate(l)...)
	if binding.IsBlank(given[r.names.Node]) {
		diags.Error(nil, "No node is named", "Set "+r.names.Node+".")
	}
	return diags
}

// Upgrade implements tfresource.Resource. Every release of both peers wrote state that fits as it is.
func (*resource) Upgrade(int64, tfresource.Object) {}

// Import implements tfresource.Resource.
func (r *resource) Import(ctx context.Context, id string) (tfresource.State, tfresource.Diagnostics) {
	return r.Adopt(ctx, id, func(values tfresource.Object, g *guest.Guest) {
		seen := observe(&ct.Container{Guest: g})
		r.dialect.Outline(values, seen.Container)
		r.Table.LayOut(values).Import(seen)
	})
}

// valueAt is unknown inside a dynamic block that is.
func valueAt(root tfresource.Object, path tfresource.Path) any {
	for end := range path {
		if root.At(path[:end+1]) == tfresource.Unknown {
			return tfresource.Unknown
		}
	}
	return root.At(path)
}

// textAt gives a list as lines.
func textAt(root tfresource.Object, path tfresource.Path) string {
	holder := tfresource.Object{"": root.At(path)}
	return holder.Text("") + strings.Join(holder.Texts(""), "\n")
}

func isUnknownAt(root tfresource.Object, path tfresource.Path) bool {
	return tfresource.Flat(valueAt(root, path)) == tfresource.Unknown
}
