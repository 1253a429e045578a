package proxmox

import (
	"context"
	"fmt"
	"regexp"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/pve"
)

// isoResource is proxmox_storage_iso.
type isoResource struct{ *cluster }

type iso struct {
	ID        types.String `tfsdk:"id"`
	URL       types.String `tfsdk:"url"`
	Node      types.String `tfsdk:"pve_node"`
	Storage   types.String `tfsdk:"storage"`
	Filename  types.String `tfsdk:"filename"`
	Checksum  types.String `tfsdk:"checksum"`
	Algorithm types.String `tfsdk:"checksum_algorithm"`
	Timeouts  types.Object `tfsdk:"timeouts"`
}

func (i iso) spec() pve.ISO {
	return pve.ISO{
		URL: i.URL.ValueString(), Node: i.Node.ValueString(), Storage: i.Storage.ValueString(), Filename: i.Filename.ValueString(),
		Checksum: i.Checksum.ValueString(), Algorithm: i.Algorithm.ValueString(),
	}
}

func (*isoResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = "proxmox_storage_iso"
}

func (*isoResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	// Where an imported file came from cannot be read back.
	replacesUnlessImported := []planmodifier.String{stringplanmodifier.RequiresReplaceIf(
		func(ctx context.Context, req planmodifier.StringRequest, resp *stringplanmodifier.RequiresReplaceIfFuncResponse) {
			var source types.String
			resp.Diagnostics.Append(req.State.GetAttribute(ctx, path.Root("url"), &source)...)
			resp.RequiresReplace = !source.IsNull() && (req.PlanValue.IsUnknown() || req.PlanValue.ValueString() != req.StateValue.ValueString())
		}, "", "")}
	resp.Schema = schema.Schema{
		Description: "An ISO, downloaded where Terraform runs, checked, and uploaded. Any change replaces it. Import it as `NODE/STORAGE:iso/FILENAME`.",
		Blocks:      timeoutsBlock(),
		Attributes: map[string]schema.Attribute{
			"id":       schema.StringAttribute{Computed: true, PlanModifiers: stays, Description: "`STORAGE:iso/FILENAME`, for a `cdrom`'s `iso`."},
			"url":      schema.StringAttribute{Required: true, PlanModifiers: replacesUnlessImported, Description: "An http or https address."},
			"pve_node": schema.StringAttribute{Required: true, PlanModifiers: replaces, Description: "The node to upload to."},
			"storage":  schema.StringAttribute{Required: true, PlanModifiers: replaces, Description: "A storage that holds ISOs."},
			"filename": schema.StringAttribute{Required: true, PlanModifiers: replaces, Description: "The file's name, ending in `.iso` or `.img`."},
			"checksum": schema.StringAttribute{Optional: true, PlanModifiers: replacesUnlessImported, Description: "The download's checksum, in hex."},
			"checksum_algorithm": schema.StringAttribute{
				Optional: true, PlanModifiers: replacesUnlessImported,
				Description: "`md5`, `sha1`, `sha224`, `sha256`, `sha384` or `sha512`. Default: the one that fits the checksum's length.",
			},
		},
	}
}

func (r *isoResource) thing(i iso) thing {
	return thing{"ISO " + i.ID.ValueString(), func(ctx context.Context) (bool, error) { return r.engine.ISOExists(ctx, i.spec()) }}
}

func (r *isoResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if !req.State.Raw.IsNull() {
		var prior iso
		resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
		r.checkPlan(ctx, r.thing(prior), req.Private, &resp.Diagnostics)
	}
	if req.Plan.Raw.IsNull() || !req.State.Raw.IsNull() || !req.Config.Raw.IsFullyKnown() {
		return
	}
	var planned iso
	resp.Diagnostics.Append(req.Plan.Get(ctx, &planned)...)
	failed(&resp.Diagnostics, "Cannot plan ISO "+planned.Filename.ValueString(), planned.spec().Check())
}

func (r *isoResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var planned iso
	resp.Diagnostics.Append(req.Plan.Get(ctx, &planned)...)
	k, ok := r.begin(ctx, &resp.Diagnostics)
	if !ok {
		return
	}
	ctx, cancel := within(ctx, planned.Timeouts, "create")
	defer cancel()
	file := planned.spec()
	if !failed(&resp.Diagnostics, "Cannot store ISO "+file.Filename, explainTimeout(ctx, r.engine.PutISO(ctx, file), "create")) {
		planned.ID = types.StringValue(file.Volume())
		resp.Diagnostics.Append(resp.State.Set(ctx, planned)...)
		k.store(ctx, resp.Private, &resp.Diagnostics)
	}
}

func (r *isoResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var current iso
	if resp.Diagnostics.Append(req.State.Get(ctx, &current)...); resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := within(ctx, current.Timeouts, "read")
	defer cancel()
	r.refresh(ctx, r.thing(current), resp)
}

// Update records new timeouts, or the origin of an imported file.
func (*isoResource) Update(_ context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	resp.State.Raw = req.Plan.Raw
}

func (r *isoResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var current iso
	resp.Diagnostics.Append(req.State.Get(ctx, &current)...)
	if _, ok := r.mayChange(ctx, r.thing(current), req.Private, &resp.Diagnostics); !ok {
		return
	}
	ctx, cancel := within(ctx, current.Timeouts, "delete")
	defer cancel()
	failed(&resp.Diagnostics, "Cannot delete ISO "+current.ID.ValueString(), r.engine.DeleteISO(ctx, current.spec()))
}

var isoImportID = regexp.MustCompile(`^([^/:]+)/(([^/:]+):iso/([^/]+))$`)

func (r *isoResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	match := isoImportID.FindStringSubmatch(req.ID)
	if match == nil {
		resp.Diagnostics.AddError("Cannot import the ISO", fmt.Sprintf("%q names no file on a node: write NODE/STORAGE:iso/FILENAME, such as pve1/local:iso/debian.iso.", req.ID))
		return
	}
	for i, name := range []string{"pve_node", "id", "storage", "filename"} {
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root(name), match[i+1])...)
	}
	if k, ok := r.begin(ctx, &resp.Diagnostics); ok {
		k.store(ctx, resp.Private, &resp.Diagnostics)
	}
}
