package lifecycle

import (
	"cmp"
	"context"
	"errors"

	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/guest"
)

// Finder leads from a state to its guest.
type Finder struct {
	Kind    *guest.Kind
	Cluster *connection.Cluster
	// Ref points at the guest in a state, and completes its record from that.
	Ref func(root tfresource.Object, record guest.Record) (guest.Ref, error)
}

func (f Finder) engine() *guest.Engine { return guest.NewEngine(f.Cluster.Engine.Files, f.Kind) }

// Open reads a state, and has the engine confirm that it is this cluster's. It returns the guest if it had to read it for that.
func (f Finder) Open(ctx context.Context, stored []byte, values tfresource.Object) (Private, guest.Ref, *guest.Guest, error) {
	var g *guest.Guest
	p, ref, err := f.parseState(stored, values)
	err = cmp.Or(err, f.Cluster.Check())
	switch {
	case err != nil:
	case values == nil:
		ref.Record.Cluster, err = f.engine().ClusterID(ctx)
	default:
		ref.Record.Cluster, err = f.engine().Vouch(ctx, clusterOf(ref, values), func() (_ bool, err error) {
			g, err = f.engine().Observe(ctx, ref, nil)
			if errors.Is(err, guest.ErrGone) {
				return false, nil
			}
			return err == nil, err
		})
	}
	return p, ref, g, err
}

func (f Finder) find(ctx context.Context, stored []byte, values tfresource.Object) (Private, *guest.Guest, error) {
	p, ref, g, err := f.Open(ctx, stored, values)
	if err == nil && g == nil {
		g, err = f.engine().Observe(ctx, ref, nil)
	}
	if err == nil {
		g.Record.Cluster = ref.Record.Cluster
		f.engine().Track(g)
	}
	return p, g, err
}

// refOf identifies the guest in state. The attributes back up the record, which Terraform withholds when it replaces a tainted guest.
func (f Finder) refOf(p Private, root tfresource.Object) (_ guest.Ref, err error) {
	if len(p.Record) == 0 {
		p, err = ParsePrivate(nil, root)
		if err != nil {
			return guest.Ref{}, err
		}
	}
	record, err := guest.ParseRecord(p.Record)
	if err != nil {
		return guest.Ref{}, err
	}
	return f.Ref(root, record)
}

// parseState reads the private state, and the guest that it points at.
func (f Finder) parseState(stored []byte, root tfresource.Object) (Private, guest.Ref, error) {
	p, err := ParsePrivate(stored, root)
	if err != nil || root == nil {
		return p, guest.Ref{}, err
	}
	ref, err := f.refOf(p, root)
	return p, ref, err
}

// clusterOf falls back on the copy of the private state, since the replacement of a tainted guest has an empty one.
func clusterOf(ref guest.Ref, root tfresource.Object) string {
	if ref.Record.Cluster != "" {
		return ref.Record.Cluster
	}
	copied, _ := ParsePrivate(nil, root)
	record, _ := guest.ParseRecord(copied.Record) // a damaged copy vouches for nothing
	return record.Cluster
}
