package proxmox

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/pve"
)

// seedDiskResource is proxmox_cloud_init_disk. Every change is an update, so that a VM is never without its file.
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

// seedFile is the file of a seed disk, with its mark as this state knows it.
type seedFile struct {
	ID   string `json:"id"`
	Node string `json:"node"`
	Mark string `json:"mark,omitempty"`
}

func (d seedDisk) file(k kept) seedFile {
	return seedFile{d.ID.ValueString(), d.Node.ValueString(), k.Mark}
}

func (d seedDisk) label() string { return "cloud-init disk " + d.Name.ValueString() }

// overwritten stands in state for the checksum of a file that something else has written.
const overwritten = "overwritten"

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

func (r *seedDiskResource) thing(d seedDisk) thing {
	return thing{d.label(), func(ctx context.Context) (bool, error) {
		mark, err := r.engine.SeedDiskMark(ctx, d.Node.ValueString(), d.ID.ValueString())
		return mark != "", err
	}}
}

func (r *seedDiskResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	var planned, prior seedDisk
	if !req.State.Raw.IsNull() {
		resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
		r.checkPlan(ctx, r.thing(prior), req.Private, &resp.Diagnostics)
	}
	if req.Plan.Raw.IsNull() || resp.Diagnostics.HasError() {
		return
	}
	resp.Diagnostics.Append(req.Plan.Get(ctx, &planned)...)
	isChanged := prior.SHA256.ValueString() == overwritten
	if isChanged {
		planned.ID, planned.SHA256, planned.Size = types.StringUnknown(), types.StringUnknown(), types.StringUnknown()
		resp.Diagnostics.Append(resp.Plan.Set(ctx, planned)...)
		resp.Diagnostics.AddWarning("The file of "+prior.label()+" was changed", "Something else has written "+prior.ID.ValueString()+". The disk will be stored again.")
	}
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
	if k, ok := r.begin(ctx, &resp.Diagnostics); ok && r.put(ctx, &planned, &k, seedFile{}, &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, planned)...)
		k.store(ctx, resp.Private, &resp.Diagnostics)
	}
}

func (r *seedDiskResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var planned, prior seedDisk
	resp.Diagnostics.Append(req.Plan.Get(ctx, &planned)...)
	resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	k, ok := r.mayChange(ctx, r.thing(prior), req.Private, &resp.Diagnostics)
	if ok && (!planned.ID.IsUnknown() || r.put(ctx, &planned, &k, prior.file(k), &resp.Diagnostics)) {
		resp.Diagnostics.Append(resp.State.Set(ctx, planned)...)
		k.store(ctx, resp.Private, &resp.Diagnostics)
	}
}

// put stores the disk in the place of the previous file, and fills in its outputs.
func (r *seedDiskResource) put(ctx context.Context, disk *seedDisk, k *kept, previous seedFile, diags *diag.Diagnostics) bool {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	moves, previousID := previous.ID != "" && previous.Node != disk.Node.ValueString(), previous.ID
	if moves || r.isAnothers(ctx, previous) {
		previousID = ""
	}
	stored, notes, err := r.engine.PutSeedDisk(ctx, disk.spec(), previousID)
	tfkit.Report(diags, spelling, notes...)
	if failed(diags, "Cannot store "+disk.label(), err) {
		return false
	}
	disk.ID, disk.SHA256 = types.StringValue(stored.ID), types.StringValue(stored.SHA256)
	disk.Size = types.StringValue(fmt.Sprintf("%.1f KiB", float64(stored.Size)/1024))
	if k.Mark = stored.Mark; stored.KeptPrevious {
		k.Former = &previous
	}
	if moves {
		r.removeOld(ctx, previous, diags)
	}
	return true
}

// isAnothers reports a file with a shared name that is no longer as this state knew it.
func (r *seedDiskResource) isAnothers(ctx context.Context, file seedFile) bool {
	if !pve.SharesSeedFile(file.ID) || file.Mark == "" {
		return false
	}
	mark, err := r.engine.SeedDiskMark(ctx, file.Node, file.ID)
	return err == nil && mark != file.Mark
}

func (r *seedDiskResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var disk seedDisk
	resp.Diagnostics.Append(req.State.Get(ctx, &disk)...)
	var mark string
	k, exists := r.refresh(ctx, thing{disk.label(), func(ctx context.Context) (_ bool, err error) {
		mark, err = r.engine.SeedDiskMark(ctx, disk.Node.ValueString(), disk.ID.ValueString())
		return mark != "", err
	}}, resp)
	switch {
	case !exists:
	case k.Mark == "":
		k.Mark = mark
		k.store(ctx, resp.Private, &resp.Diagnostics)
	case k.Mark != mark:
		disk.SHA256 = types.StringValue(overwritten)
		resp.Diagnostics.Append(resp.State.Set(ctx, disk)...)
	}
}

func (r *seedDiskResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var disk seedDisk
	resp.Diagnostics.Append(req.State.Get(ctx, &disk)...)
	k, ok := r.mayChange(ctx, r.thing(disk), req.Private, &resp.Diagnostics)
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	if !failed(&resp.Diagnostics, "Cannot delete "+disk.label(), r.remove(ctx, disk.file(k), &resp.Diagnostics)) && k.Former != nil {
		r.removeOld(ctx, *k.Former, &resp.Diagnostics)
	}
}

func (r *seedDiskResource) remove(ctx context.Context, file seedFile, diags *diag.Diagnostics) error {
	if r.isAnothers(ctx, file) {
		return nil
	}
	notes, err := r.engine.DeleteSeedDisk(ctx, file.Node, file.ID)
	tfkit.Report(diags, spelling, notes...)
	return err
}

func (r *seedDiskResource) removeOld(ctx context.Context, file seedFile, diags *diag.Diagnostics) {
	if err := r.remove(ctx, file, diags); err != nil {
		diags.AddWarning("An old seed was left behind", "Delete it by hand: "+describe(err))
	}
}
