package proxmox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
)

// This file asks the engine, before each use of a resource's state, whether that state is this cluster's.

// clusterOf falls back on the copy of the memory, since the replacement of a tainted VM has an empty one.
func clusterOf(ref pve.Ref, vm tfresource.Object) string {
	if ref.Record.Cluster != "" {
		return ref.Record.Cluster
	}
	copied, _ := recall(nil, vm)
	record, _ := pve.ParseRecord(copied.Record) // a damaged copy vouches for nothing
	return record.Cluster
}

// vouch completes ref with its cluster. It returns the VM if it had to read it for that.
func (r *vmResource) vouch(ctx context.Context, ref *pve.Ref, values tfresource.Object) (vm *pve.VM, err error) {
	ref.Record.Cluster, err = r.cluster.engine.Vouch(ctx, clusterOf(*ref, values), func() (bool, error) {
		var err error
		if vm, err = r.cluster.engine.Observe(ctx, *ref); errors.Is(err, pve.ErrGone) {
			return false, nil
		}
		return err == nil, err
	})
	return vm, err
}

// checkCluster comes ahead of every plan, since a refresh can be skipped.
func (r *vmResource) checkCluster(ctx context.Context, change *tfresource.Change) (diags tfresource.Diagnostics) {
	if change.Prior == nil || r.cluster.engine == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(change.Prior, "read"))
	defer cancel()
	_, ref, err := refOf(tfresource.State{Values: change.Prior, Private: change.Private})
	if err == nil {
		_, err = r.vouch(ctx, &ref, change.Prior)
	}
	if err != nil && !errors.Is(err, pve.ErrUnreachable) {
		diags.Error(nil, "Cannot plan "+label(change.Prior), describe(err))
	}
	return diags
}

const (
	keptKey     = "firstboot"
	keptVersion = 1
)

// kept is the private state of a small resource.
type kept struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster,omitempty"`
	// Mark is a seed disk's file as it was written, or first seen.
	Mark string `json:"mark,omitempty"`
	// Former is a seed disk's earlier file, which a VM still had attached.
	Former *seedFile `json:"former,omitempty"`
}

// privateState is the framework's type, which it does not export.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

func (k kept) store(ctx context.Context, private privateState, diags *diag.Diagnostics) {
	k.Version = keptVersion
	encoded, _ := json.Marshal(k) // plain data always encodes
	diags.Append(private.SetKey(ctx, keptKey, encoded)...)
}

// thing is a small resource that state holds.
type thing struct {
	label  string
	exists func(context.Context) (bool, error)
}

func (c *cluster) vouchFor(ctx context.Context, t thing, private privateState) (k kept, err error) {
	if stored, _ := private.GetKey(ctx, keptKey); len(stored) > 0 { // it refuses only reserved keys
		if err := json.Unmarshal(stored, &k); err != nil {
			return k, fmt.Errorf("its private state is damaged: %w", err)
		}
	}
	if k.Version > keptVersion {
		return k, fmt.Errorf("a newer release wrote its private state (version %d): upgrade the provider", k.Version)
	}
	k.Cluster, err = c.engine.Vouch(ctx, k.Cluster, func() (bool, error) { return t.exists(ctx) })
	return k, err
}

// begin returns the private state of a resource that is about to be made.
func (c *cluster) begin(ctx context.Context, diags *diag.Diagnostics) (k kept, ok bool) {
	if diags.HasError() || !c.isReady(diags) {
		return k, false
	}
	var err error
	k.Cluster, err = c.engine.ClusterID(ctx)
	return k, !failed(diags, "Cannot reach Proxmox", err)
}

// checkPlan lets a dead node pass, which must not stop the plan of the rest.
func (c *cluster) checkPlan(ctx context.Context, t thing, private privateState, diags *diag.Diagnostics) {
	if diags.HasError() || c.engine == nil {
		return
	}
	if _, err := c.vouchFor(ctx, t, private); !errors.Is(err, pve.ErrUnreachable) {
		failed(diags, "Cannot plan "+t.label, err)
	}
}

func (c *cluster) mayChange(ctx context.Context, t thing, private privateState, diags *diag.Diagnostics) (kept, bool) {
	if diags.HasError() || !c.isReady(diags) {
		return kept{}, false
	}
	k, err := c.vouchFor(ctx, t, private)
	return k, !failed(diags, "Cannot change "+t.label, err)
}

// refresh drops from state what is gone from its own cluster, and keeps what cannot be reached.
func (c *cluster) refresh(ctx context.Context, t thing, resp *resource.ReadResponse) (k kept, exists bool) {
	if resp.Diagnostics.HasError() || c.engine == nil {
		return k, false
	}
	k, err := c.vouchFor(ctx, t, resp.Private)
	if err == nil {
		k.store(ctx, resp.Private, &resp.Diagnostics)
		exists, err = t.exists(ctx)
	}
	switch {
	case errors.Is(err, pve.ErrUnreachable):
		resp.Diagnostics.AddWarning("Cannot reach "+t.label, describe(err)+". Its state is kept as it was.")
	case !failed(&resp.Diagnostics, "Cannot read "+t.label, err) && !exists:
		resp.State.RemoveResource(ctx)
	}
	return k, exists
}
