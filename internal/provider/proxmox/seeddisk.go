package proxmox

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/pve"
)

// seedDiskResource is proxmox_cloud_init_disk. Every change is an update: the
// old and the new file can have one name, so under create_before_destroy a
// replacement would delete the file that it had just made.
type seedDiskResource struct{ *cluster }

type seedDisk struct {
	ID            types.String `tfsdk:"id"`
	Name          types.String `tfsdk:"name"`
	Node          types.String `tfsdk:"pve_node"`
	Storage       types.String `tfsdk:"storage"`
	UserData      types.String `tfsdk:"user_data"`
	VendorData    types.String `tfsdk:"vendor_data"`
	MetaData      types.String `tfsdk:"meta_data"`
	NetworkConfig types.String `tfsdk:"network_config"`
	Check         types.Bool   `tfsdk:"check"`
	SHA256        types.String `tfsdk:"sha256"`
	Size          types.String `tfsdk:"size"`
}

// inputs are the arguments that decide the file.
func (d seedDisk) inputs() map[string]types.String {
	return map[string]types.String{
		"name": d.Name, "pve_node": d.Node, "storage": d.Storage,
		"user_data": d.UserData, "vendor_data": d.VendorData, "meta_data": d.MetaData, "network_config": d.NetworkConfig,
	}
}

func (d seedDisk) spec() pve.SeedDisk {
	return pve.SeedDisk{
		Name: d.Name.ValueString(), Node: d.Node.ValueString(), Storage: d.Storage.ValueString(),
		Documents: documentsOf(func(name string) string { return d.inputs()[name].ValueString() }),
	}
}

func (*seedDiskResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = "proxmox_cloud_init_disk"
}

func (*seedDiskResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		Description: "A cloud-init seed, on any storage, to be named by a VM's `cdrom`.",
		Attributes: map[string]schema.Attribute{
			"name":           schema.StringAttribute{Required: true, Description: "Part of the file's name."},
			"pve_node":       schema.StringAttribute{Required: true, Description: "The node to upload to."},
			"storage":        schema.StringAttribute{Required: true, Description: "A storage for ISOs, or one for disks, such as Ceph RBD or LVM."},
			"user_data":      schema.StringAttribute{Optional: true, Description: "User-data: cloud-config, a script, or whatever `cloudinit_config` renders."},
			"vendor_data":    schema.StringAttribute{Optional: true, Description: "Vendor-data."},
			"meta_data":      schema.StringAttribute{Optional: true, Description: "Meta-data. An instance id is supplied if it has none."},
			"network_config": schema.StringAttribute{Optional: true, Description: "Network configuration, version 1 or 2."},
			"check":          schema.BoolAttribute{Optional: true, Description: "Check the documents at plan. Default: `true`."},
			"id":             schema.StringAttribute{Computed: true, Description: "The value for a `cdrom`'s `iso`. It changes with the content."},
			"sha256":         schema.StringAttribute{Computed: true, Description: "The image's checksum."},
			"size":           schema.StringAttribute{Computed: true, Description: "The image's size, as text."},
		},
	}
}

func (r *seedDiskResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.Plan.Raw.IsNull() {
		return
	}
	var planned, prior seedDisk
	resp.Diagnostics.Append(req.Plan.Get(ctx, &planned)...)
	if !req.State.Raw.IsNull() {
		resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	}
	isChanged := false
	for name, value := range planned.inputs() {
		isChanged = isChanged || value.IsUnknown() || value.ValueString() != prior.inputs()[name].ValueString()
	}
	for _, kind := range userdata.Kinds {
		name := kind.Argument()
		if text := planned.inputs()[name].ValueString(); text != prior.inputs()[name].ValueString() && (planned.Check.IsNull() || planned.Check.ValueBool()) {
			tfkit.Report(&resp.Diagnostics, spelling, userdata.Review(name+" of cloud-init disk "+planned.Name.ValueString(), kind, []byte(text))...)
		}
	}
	switch {
	case !isChanged:
		planned.ID, planned.SHA256, planned.Size = prior.ID, prior.SHA256, prior.Size
		resp.Diagnostics.Append(resp.Plan.Set(ctx, planned)...)
	case r.engine != nil && !resp.Diagnostics.HasError() && !planned.Name.IsUnknown() && !planned.Node.IsUnknown() && !planned.Storage.IsUnknown():
		notes, err := r.engine.PreviewSeedDisk(ctx, planned.spec(), prior.ID.ValueString())
		tfkit.Report(&resp.Diagnostics, spelling, notes...)
		failed(&resp.Diagnostics, "Cannot plan cloud-init disk "+planned.Name.ValueString(), err)
	}
}

func (r *seedDiskResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var planned seedDisk
	resp.Diagnostics.Append(req.Plan.Get(ctx, &planned)...)
	if r.put(ctx, &planned, "", &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, planned)...)
	}
}

func (r *seedDiskResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var planned, prior seedDisk
	resp.Diagnostics.Append(req.Plan.Get(ctx, &planned)...)
	resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	previousID := prior.ID.ValueString()
	if !planned.Node.Equal(prior.Node) {
		r.remove(ctx, prior, &resp.Diagnostics)
		previousID = ""
	}
	if !planned.ID.IsUnknown() || r.put(ctx, &planned, previousID, &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, planned)...)
	}
}

// put stores the disk, unless there is an error already, and fills in its outputs.
func (r *seedDiskResource) put(ctx context.Context, disk *seedDisk, previousID string, diags *diag.Diagnostics) bool {
	if diags.HasError() || !r.isReady(diags) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	stored, notes, err := r.engine.PutSeedDisk(ctx, disk.spec(), previousID)
	tfkit.Report(diags, spelling, notes...)
	disk.ID, disk.SHA256 = types.StringValue(stored.ID), types.StringValue(stored.SHA256)
	disk.Size = types.StringValue(fmt.Sprintf("%.1f KiB", float64(stored.Size)/1024))
	return !failed(diags, "Cannot store cloud-init disk "+disk.Name.ValueString(), err)
}

func (r *seedDiskResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var disk seedDisk
	if resp.Diagnostics.Append(req.State.Get(ctx, &disk)...); resp.Diagnostics.HasError() || r.engine == nil {
		return
	}
	exists, err := r.engine.SeedDiskExists(ctx, disk.Node.ValueString(), disk.ID.ValueString())
	refreshExistence(ctx, resp, "cloud-init disk "+disk.Name.ValueString(), exists, err)
}

func (r *seedDiskResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var disk seedDisk
	resp.Diagnostics.Append(req.State.Get(ctx, &disk)...)
	r.remove(ctx, disk, &resp.Diagnostics)
}

func (r *seedDiskResource) remove(ctx context.Context, disk seedDisk, diags *diag.Diagnostics) {
	if diags.HasError() || !r.isReady(diags) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	notes, err := r.engine.DeleteSeedDisk(ctx, disk.Node.ValueString(), disk.ID.ValueString())
	tfkit.Report(diags, spelling, notes...)
	failed(diags, "Cannot delete cloud-init disk "+disk.Name.ValueString(), err)
}

// refreshExistence drops from state what is gone, and keeps what cannot be reached.
func refreshExistence(ctx context.Context, resp *resource.ReadResponse, what string, exists bool, err error) {
	switch {
	case errors.Is(err, pve.ErrUnreachable):
		resp.Diagnostics.AddWarning("Cannot reach "+what, describe(err)+". Its state is kept as it was.")
	case !failed(&resp.Diagnostics, "Cannot read "+what, err) && !exists:
		resp.State.RemoveResource(ctx)
	}
}
