package proxmox

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

const (
	poolIDPrefix   = "pools/"
	defaultComment = "Managed by Terraform."
)

// poolResource is proxmox_pool.
type poolResource struct{ *cluster }

type pool struct {
	ID       types.String `tfsdk:"id"`
	Name     types.String `tfsdk:"poolid"`
	Comment  types.String `tfsdk:"comment"`
	Timeouts types.Object `tfsdk:"timeouts"`
}

var (
	replaces = []planmodifier.String{stringplanmodifier.RequiresReplace()}
	stays    = []planmodifier.String{stringplanmodifier.UseStateForUnknown()}
)

func (*poolResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = "proxmox_pool"
}

func (*poolResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		Description: "A pool. Import it as `pools/NAME`, or by its name.",
		Blocks:      timeoutsBlock(),
		Attributes: map[string]schema.Attribute{
			"id":     schema.StringAttribute{Computed: true, PlanModifiers: stays, Description: "`pools/NAME`."},
			"poolid": schema.StringAttribute{Required: true, PlanModifiers: replaces, Description: "The pool's name. A change replaces it."},
			"comment": schema.StringAttribute{
				Optional: true, Computed: true, PlanModifiers: stays,
				Description: "Unset gives a new pool `" + defaultComment + "`, and keeps what an existing one has.",
			},
		},
	}
}

func (r *poolResource) thing(p pool) thing {
	return thing{"pool " + p.Name.ValueString(), func(ctx context.Context) (bool, error) {
		_, exists, err := r.engine.PoolComment(ctx, p.Name.ValueString())
		return exists, err
	}}
}

func (r *poolResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if !req.State.Raw.IsNull() {
		var prior pool
		resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
		r.checkPlan(ctx, r.thing(prior), req.Private, &resp.Diagnostics)
	}
}

func (r *poolResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var planned pool
	resp.Diagnostics.Append(req.Plan.Get(ctx, &planned)...)
	k, ok := r.begin(ctx, &resp.Diagnostics)
	if !ok {
		return
	}
	ctx, cancel := within(ctx, planned.Timeouts, "create")
	defer cancel()
	name := planned.Name.ValueString()
	planned.ID = types.StringValue(poolIDPrefix + name)
	if planned.Comment.IsUnknown() {
		planned.Comment = types.StringValue(defaultComment)
	}
	if !failed(&resp.Diagnostics, "Cannot create pool "+name, r.engine.CreatePool(ctx, name, planned.Comment.ValueString())) {
		resp.Diagnostics.Append(resp.State.Set(ctx, planned)...)
		k.store(ctx, resp.Private, &resp.Diagnostics)
	}
}

func (r *poolResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var current pool
	if resp.Diagnostics.Append(req.State.Get(ctx, &current)...); resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := within(ctx, current.Timeouts, "read")
	defer cancel()
	var comment string
	t := r.thing(current)
	t.exists = func(ctx context.Context) (exists bool, err error) {
		comment, exists, err = r.engine.PoolComment(ctx, current.Name.ValueString())
		return exists, err
	}
	_, exists := r.refresh(ctx, t, resp)
	if exists && (current.Comment.IsNull() || strings.TrimSpace(comment) != strings.TrimSpace(current.Comment.ValueString())) {
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("comment"), comment)...)
	}
}

func (r *poolResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var planned pool
	resp.Diagnostics.Append(req.Plan.Get(ctx, &planned)...)
	if _, ok := r.mayChange(ctx, r.thing(planned), req.Private, &resp.Diagnostics); !ok {
		return
	}
	ctx, cancel := within(ctx, planned.Timeouts, "update")
	defer cancel()
	name := planned.Name.ValueString()
	if !failed(&resp.Diagnostics, "Cannot update pool "+name, r.engine.CommentPool(ctx, name, planned.Comment.ValueString())) {
		resp.Diagnostics.Append(resp.State.Set(ctx, planned)...)
	}
}

func (r *poolResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var current pool
	resp.Diagnostics.Append(req.State.Get(ctx, &current)...)
	if _, ok := r.mayChange(ctx, r.thing(current), req.Private, &resp.Diagnostics); !ok {
		return
	}
	ctx, cancel := within(ctx, current.Timeouts, "delete")
	defer cancel()
	name := current.Name.ValueString()
	failed(&resp.Diagnostics, "Cannot delete pool "+name, r.engine.DeletePool(ctx, name))
}

func (r *poolResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	name := strings.TrimPrefix(req.ID, poolIDPrefix)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("poolid"), name)...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("id"), poolIDPrefix+name)...)
	if k, ok := r.begin(ctx, &resp.Diagnostics); ok {
		k.store(ctx, resp.Private, &resp.Diagnostics)
	}
}
