package xenorchestra

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"firstboot/internal/provider/tfkit"
	"firstboot/internal/xo"
	"firstboot/internal/xo/xoapi"
)

// configured holds the engine, which is nil while the provider's settings are unknown.
type configured struct{ engine *xo.Engine }

// backend is the tfkit.Backend of Xen Orchestra.
type backend struct {
	*configured
	// isRecord says that the object belongs to no pool, so that only its origin tells another server from a deletion.
	isRecord bool
}

// simple describes a resource whose plan follows from its schema.
func simple[M any, P tfkit.Model[M, *xo.Engine]](b backend, name string, shape schema.Schema) *tfkit.Resource[M, *xo.Engine, P] {
	return &tfkit.Resource[M, *xo.Engine, P]{
		Backend: b, TypeName: typePrefix + name, Shape: shape, Timeout: defaultWorkTimeout,
		Noun: "the " + typePrefix + name, Verbs: map[tfkit.Operation]string{tfkit.Plan: "replace", tfkit.Delete: "destroy"},
		Import: func(_ context.Context, _ *xo.Engine, id string) (map[string]string, error) {
			return map[string]string{"id": id}, nil
		},
	}
}

func (b backend) IsConfigured() bool { return b.engine != nil }

func (backend) Report(call tfkit.Call[*xo.Engine], summary string, err error) {
	call.Diagnostics.AddError(summary, sentence(err))
}

// origin is the private state of a record: which Xen Orchestra has it.
type origin struct {
	Version int    `json:"version"`
	Server  string `json:"server"`
}

const originVersion = 1

// Guard runs a plan's checks only on a change, where they keep a replacement from deleting what it cannot make again.
func (b backend) Guard(ctx context.Context, call tfkit.Call[*xo.Engine], act func(*xo.Engine) error) error {
	switch {
	case call.Operation == tfkit.Plan && (b.engine == nil || call.Exists == nil):
		return nil
	case !b.isRecord || b.engine == nil || call.Operation == tfkit.Plan || call.Operation == tfkit.Update:
		return act(b.engine)
	}
	var from origin // one that is missing or damaged names no server
	if err := tfkit.LoadPrivate(ctx, call.Private, originVersion, &from); errors.Is(err, tfkit.ErrNewerRelease) {
		return err
	}
	if call.Operation == tfkit.Delete {
		switch exists, err := call.Exists(b.engine); {
		case err != nil:
			return err
		case !exists:
			return b.engine.ConfirmDeleted(ctx, from.Server)
		}
		return act(b.engine)
	}
	if err := act(b.engine); errors.Is(err, tfkit.ErrGone) {
		return cmp.Or(b.engine.ConfirmDeleted(ctx, from.Server), err)
	} else if err != nil {
		return err
	}
	// A failure is left to the next refresh, so that it taints nothing.
	if server, _ := b.engine.Identity(ctx); server != "" {
		call.Diagnostics.Append(tfkit.SavePrivate(ctx, call.Private, origin{originVersion, server})...)
	}
	return nil
}

func importListed[T xoapi.Object](ctx context.Context, e *xo.Engine, id string) (map[string]string, error) {
	return map[string]string{"id": id}, mustBeListed[T](ctx, e, id)
}

// allListed passes over ids that are not known yet.
func allListed[T xoapi.Object](ctx context.Context, e *xo.Engine, ids ...string) (err error) {
	for _, id := range ids {
		if id != "" && err == nil {
			err = mustBeListed[T](ctx, e, id)
		}
	}
	return err
}

func mustBeListed[T xoapi.Object](ctx context.Context, e *xo.Engine, id string) error {
	if e == nil {
		return errUnconfigured
	}
	object, err := xoapi.Get[T](ctx, e.API, id)
	if object == nil {
		return cmp.Or(err, fmt.Errorf("there is no %s with the id %q: check it, and that its pool is connected", (*new(T)).Type(), id))
	}
	return nil
}
