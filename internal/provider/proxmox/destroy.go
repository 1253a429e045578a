package proxmox

import (
	"context"

	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
)

func (r *vmResource) destroy(ctx context.Context, prior tfresource.Object, ref pve.Ref) tfresource.Diagnostics {
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(prior, "delete"))
	defer cancel()
	notes, err := r.cluster.engine.Destroy(ctx, ref)
	diags := r.layOut(nil).report(notes)
	if err != nil {
		diags.Error(nil, "Cannot destroy "+label(prior), describe(explainTimeout(ctx, err, "delete")))
	}
	return diags
}
