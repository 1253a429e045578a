package tfkit

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/defaults"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// MoveState takes the state of the types in MovesFrom from any provider, since the tools spell its address in several ways.
func (r *Resource[M, E, P]) MoveState(context.Context) []resource.StateMover {
	return []resource.StateMover{{StateMover: func(ctx context.Context, req resource.MoveStateRequest, resp *resource.MoveStateResponse) {
		if !slices.Contains(r.MovesFrom, req.SourceTypeName) || req.SourceSchemaVersion > r.Shape.Version {
			return
		}
		lenient := tfprotov6.UnmarshalOpts{ValueFromJSONOpts: tftypes.ValueFromJSONOpts{IgnoreUndefinedAttributes: true}}
		state, err := req.SourceRawState.UnmarshalWithOpts(r.Shape.Type().TerraformType(ctx), lenient)
		if err != nil {
			resp.Diagnostics.AddError("Cannot move the state of "+req.SourceTypeName, err.Error())
			return
		}
		resp.TargetState.Raw = state
		if req.SourcePrivate != nil {
			resp.TargetPrivate = req.SourcePrivate
		}
	}}}
}

// completed gives its default to each argument that an import, or an older release of another provider, left null.
func (r *Resource[M, E, P]) completed(ctx context.Context, state tfsdk.State) tfsdk.State {
	if !r.FillsDefaults || state.Raw.IsNull() {
		return state
	}
	// The callback fails only where a default does not fit its own attribute.
	state.Raw, _ = tftypes.Transform(state.Raw, func(path *tftypes.AttributePath, value tftypes.Value) (tftypes.Value, error) {
		if !value.IsNull() {
			return value, nil
		}
		attribute, _ := r.Shape.AttributeAtTerraformPath(ctx, path) // a block is none
		if a, ok := attribute.(schema.StringAttribute); ok && a.Default != nil {
			var resp defaults.StringResponse
			a.Default.DefaultString(ctx, defaults.StringRequest{}, &resp)
			return resp.PlanValue.ToTerraformValue(ctx)
		}
		if a, ok := attribute.(schema.BoolAttribute); ok && a.Default != nil {
			var resp defaults.BoolResponse
			a.Default.DefaultBool(ctx, defaults.BoolRequest{}, &resp)
			return resp.PlanValue.ToTerraformValue(ctx)
		}
		if a, ok := attribute.(schema.Int64Attribute); ok && a.Default != nil {
			var resp defaults.Int64Response
			a.Default.DefaultInt64(ctx, defaults.Int64Request{}, &resp)
			return resp.PlanValue.ToTerraformValue(ctx)
		}
		return value, nil
	})
	return state
}
