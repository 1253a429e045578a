package ctkit

import (
	"context"
	"maps"

	"firstboot/internal/diag"
	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/guest"
)

func (r *resource) Converge(ctx context.Context, req lifecycle.Request, ref guest.Ref) (_ lifecycle.Outcome, err error) {
	var result ct.Result
	engine := engineOf(r.Cluster)
	spec, loans := r.specAndLoans(req)
	if req.IsCreation() {
		result, err = engine.Create(ctx, spec, nil)
	} else {
		result, err = engine.Update(ctx, spec, ref)
	}
	outcome, c := lifecycle.Outcome{Result: result.Result, Added: result.Added}, result.Container
	if c == nil {
		return outcome, err
	}
	if !req.IsCreation() {
		adviseOnUnmet(c, outcome.Notes)
	}
	if result.Converged {
		c.Record.Declared = without(c.Record.Declared, loans)
	}
	outcome.Guest, outcome.Seen, outcome.Facts = c.Guest, observe(c), r.facts(c)
	nics, _ := engine.Interfaces(ctx, c, spec.Addresses) // the engine has warned of what cannot be asked
	maps.Copy(outcome.Facts, r.dialect.Addresses(nics))
	return outcome, err
}

// Destroy shuts down first, since a container may be writing to what outlasts it, such as a path of the node.
func (r *resource) Destroy(ctx context.Context, root tfresource.Object, ref guest.Ref) ([]diag.Message, error) {
	return engineOf(r.Cluster).Destroy(ctx, ref, guest.Removal{Grace: r.dialect.Grace(root)})
}
