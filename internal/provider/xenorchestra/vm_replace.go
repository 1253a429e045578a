package xenorchestra

import (
	"context"
	"encoding/json"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"firstboot/internal/provider/tfkit"
	"firstboot/internal/xo"
	"firstboot/internal/xo/xoapi"
)

// Terraform plans a replacement as an update, and then again as a creation that is
// handed the first plan's private state. It shows no warning of that second plan.
// A tainted VM is planned only as a creation, with nothing but its refresh before.

// predecessorKey is where the first plan leaves the VM for the second.
const predecessorKey = "firstboot-predecessor"

func (m *vmModel) predecessor(private record) *xo.Predecessor {
	old := &xo.Predecessor{Ref: m.ref(private)}
	for _, disk := range m.Disks {
		old.Disks = append(old.Disks, disk.ref())
	}
	return old
}

func (c *change) leavePredecessor(ctx context.Context, private tfkit.Private, disksKnown bool) diag.Diagnostics {
	old := c.prior.predecessor(c.private)
	if disksKnown {
		for _, disk := range unmatched(c.prior.Disks, c.disks) {
			old.Undeclared = append(old.Undeclared, "disk "+disk.Name.String())
		}
	}
	data, _ := json.Marshal(old) // it has only texts and numbers
	return private.SetKey(ctx, predecessorKey, data)
}

// unplanned holds the VMs that were refreshed, and have had no plan of their own since. The tainted ones stay in it.
type unplanned struct{ byID sync.Map }

type refreshed struct {
	name string
	*xo.Predecessor
}

// find returns the one VM with a name, and whether there is any VM at all.
func (u *unplanned) find(name string) (old *xo.Predecessor, some bool) {
	namesakes := 0
	for _, value := range u.byID.Range {
		some = true
		if value.(refreshed).name == name {
			old, namesakes = value.(refreshed).Predecessor, namesakes+1
		}
	}
	if namesakes > 1 {
		return nil, true
	}
	return old, some
}

func (c *change) replacements() (paths path.Paths) {
	// An import may not know the template, or only its uuid, which ends the id of a default template.
	if known := c.prior.Template.ValueString(); known != "" && !strings.HasSuffix(c.plan.Template.ValueString(), known) {
		paths.Append(path.Root("template"))
	}
	if c.documentEdit() == replace {
		paths.Append(path.Root("cloud_config"), path.Root("cloud_network_config"), path.Root("cloud_init"))
	}
	return paths
}

// planDestroy never fails: whatever stands in the way, the apply says it again.
func (r *vmResource) planDestroy(ctx context.Context, req resource.ModifyPlanRequest, diags *diag.Diagnostics) {
	var m vmModel
	diags.Append(req.State.Get(ctx, &m)...)
	if diags.HasError() {
		return
	}
	r.unplanned.byID.Delete(m.ID.ValueString())
	if blocked := r.announceRemoval(ctx, m.title(), m.predecessor(loadRecord(ctx, req.Private, diags)), diags); blocked != nil {
		diags.AddWarning(m.title()+" cannot be destroyed yet", sentence(blocked))
	}
}

func (r *vmResource) announceRemoval(ctx context.Context, title string, old *xo.Predecessor, diags *diag.Diagnostics) (blocked error) {
	if r.engine == nil {
		return nil
	}
	removal, err := r.engine.PreviewDestroy(ctx, old.Ref, old.Disks)
	if err != nil {
		return err
	}
	tfkit.Report(diags, spelling, removal.Notes(title)...)
	return removal.Blocked
}

// checkReplacement holds a creation that follows a deletion to all that it needs.
func (r *vmResource) checkReplacement(ctx context.Context, c *change, private tfkit.Private, diags *diag.Diagnostics) {
	var old *xo.Predecessor
	data, _ := private.GetKey(ctx, predecessorKey)
	advice := "The VM that it would replace is untouched. To destroy it all the same, add -refresh=false."
	if json.Unmarshal(data, &old) != nil {
		tainted, some := r.unplanned.find(c.plan.Name.ValueString())
		if !some && !r.hasNamesake(ctx, c) {
			return
		}
		// The VM is only guessed, so a block on it is no reason to fail.
		if tainted != nil {
			if blocked := r.announceRemoval(ctx, c.plan.title(), tainted, diags); blocked != nil {
				diags.AddWarning(c.plan.title()+" cannot be destroyed yet", sentence(blocked))
			}
		}
		advice = "Nothing was changed. To destroy a tainted VM all the same, add -refresh=false."
	}
	spec := c.spec(ctx)
	if c.plan.ResourceSet.IsUnknown() {
		spec.Disks = nil
	}
	if err := r.engine.CheckReplacement(ctx, old, spec); err != nil {
		diags.AddError("Cannot replace "+c.plan.title(), sentence(err)+"\n\n"+advice)
	}
}

// hasNamesake stands in for the refresh of a tainted VM, in a run without one.
func (r *vmResource) hasNamesake(ctx context.Context, c *change) bool {
	ids, _ := xo.IDs[xoapi.VM](ctx, r.engine, xoapi.Params{"name_label": c.plan.Name.ValueString()}) // the preview reports a failure
	return len(ids) > 0
}
