package xenorchestra

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/xo"
	"firstboot/internal/xo/xoapi"
)

// configured holds the engine, which is nil while the provider's settings are unknown.
type configured struct{ engine *xo.Engine }

func (c *configured) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	c.engine, _ = req.ProviderData.(*xo.Engine)
}

// lifecycle is what the model of a simple resource can do. Create sets the id
// as soon as there is one, and read reports whether the object still exists.
type lifecycle[M any] interface {
	*M
	create(context.Context, *xo.Engine) error
	read(context.Context, *xo.Engine) (bool, error)
	update(context.Context, *xo.Engine) error
	delete(context.Context, *xo.Engine) error
}

// simple serves a resource whose plan follows from its schema.
type simple[M any, P lifecycle[M]] struct {
	configured
	name   string
	schema schema.Schema
	// importable says why an id cannot be imported. It is nil if read can tell.
	importable func(ctx context.Context, e *xo.Engine, id string) error
	// isRecord says that it belongs to no pool, so that only its origin tells another server from a deletion.
	isRecord bool
	// checkSuccessor, if set, looks for what a replacement is made of. It passes over other edits, and what is not known yet.
	checkSuccessor func(m P, ctx context.Context, e *xo.Engine, prior *M) error
}

func (s *simple[M, P]) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = typePrefix + s.name
}

func (s *simple[M, P]) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = s.schema
}

type source interface {
	Get(ctx context.Context, target any) diag.Diagnostics
}

// perform reads a model, acts on it, and reports whether all went well.
func (s *simple[M, P]) perform(ctx context.Context, verb string, from source, act func(P, context.Context, *xo.Engine) error, diags *diag.Diagnostics) (P, bool) {
	m := P(new(M))
	if diags.Append(from.Get(ctx, m)...); diags.HasError() {
		return m, false
	}
	ctx, cancel := context.WithTimeoutCause(ctx, defaultWorkTimeout, fmt.Errorf("timed out after %s", defaultWorkTimeout))
	defer cancel()
	if err := act(m, ctx, s.engine); err != nil {
		diags.AddError(fmt.Sprintf("Cannot %s the %s%s", verb, typePrefix, s.name), sentence(err))
	}
	return m, !diags.HasError()
}

// ModifyPlan fails a replacement that would delete the object and then fail to make the new one.
func (s *simple[M, P]) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if s.checkSuccessor == nil || s.engine == nil || req.State.Raw.IsNull() || req.Plan.Raw.IsNull() {
		return
	}
	var prior M
	resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	s.perform(ctx, "replace", req.Plan, func(m P, ctx context.Context, e *xo.Engine) error {
		return s.checkSuccessor(m, ctx, e, &prior)
	}, &resp.Diagnostics)
}

// Create saves an object that exists even after an error, so that it is not lost.
func (s *simple[M, P]) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m, _ := s.perform(ctx, "create", req.Plan, P.create, &resp.Diagnostics)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	resp.State.Raw = fillUnknown(resp.State.Raw, resp.State.Raw)
	var id types.String
	if resp.State.GetAttribute(ctx, path.Root("id"), &id); id.ValueString() == "" {
		resp.State.RemoveResource(ctx)
	} else {
		s.noteOrigin(ctx, resp.Private, &resp.Diagnostics)
	}
}

func (s *simple[M, P]) noteOrigin(ctx context.Context, private privateState, diags *diag.Diagnostics) {
	if s.isRecord && s.engine != nil {
		diags.Append(saveOrigin(ctx, s.engine, private)...)
	}
}

// find reads an object, and fails if it is missing from a server that is not known to be its own.
func (s *simple[M, P]) find(ctx context.Context, m P, from origin) (bool, error) {
	exists, err := m.read(ctx, s.engine)
	if !exists && err == nil && s.isRecord {
		err = s.engine.ConfirmDeleted(ctx, from.Server)
	}
	return exists, err
}

func (s *simple[M, P]) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	if s.engine == nil {
		return
	}
	var exists bool
	from := loadOrigin(ctx, req.Private, &resp.Diagnostics)
	m, ok := s.perform(ctx, "read", req.State, func(m P, ctx context.Context, _ *xo.Engine) (err error) {
		exists, err = s.find(ctx, m, from)
		return err
	}, &resp.Diagnostics)
	if ok && exists {
		s.noteOrigin(ctx, resp.Private, &resp.Diagnostics)
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	} else if ok {
		resp.State.RemoveResource(ctx)
	}
}

func (s *simple[M, P]) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	if m, ok := s.perform(ctx, "update", req.Plan, P.update, &resp.Diagnostics); ok {
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

func (s *simple[M, P]) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	from := loadOrigin(ctx, req.Private, &resp.Diagnostics)
	s.perform(ctx, "destroy", req.State, func(m P, ctx context.Context, e *xo.Engine) error {
		if s.isRecord {
			if exists, err := s.find(ctx, m, from); !exists || err != nil {
				return err
			}
		}
		return m.delete(ctx, e)
	}, &resp.Diagnostics)
}

func (s *simple[M, P]) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	if s.importable != nil {
		if err := s.importable(ctx, s.engine, req.ID); err != nil {
			resp.Diagnostics.AddError("Cannot import the "+typePrefix+s.name, sentence(err))
			return
		}
	}
	resource.ImportStatePassthroughID(ctx, path.Root("id"), req, resp)
	s.noteOrigin(ctx, resp.Private, &resp.Diagnostics)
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
