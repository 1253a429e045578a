package telmate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"firstboot/internal/diag"
	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/provider/proxmox/vmkit"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/vm"
)

// vmResource is proxmox_vm_qemu.
type vmResource struct {
	*vmkit.Resource
	// taken are the ids that this run has given to resources with force_create.
	taken sync.Map
}

// Subject implements lifecycle.Driver. Validate refuses a real configuration without a node.
func (*vmResource) Subject(root tfresource.Object) lifecycle.Subject {
	return lifecycle.Subject{
		Name: root.Text("name"), NamesNode: root.Has("target_node") || root.Has("target_nodes"), TakesOver: root.Bool("force_create"),
		IgnoredValues: root.Has("preprovision"), // only Telmate 2.x stored it
	}
}

// Limit implements lifecycle.Driver.
func (*vmResource) Limit(root tfresource.Object, operation tfkit.Operation) lifecycle.Limit {
	const roomToClone = 5 * time.Minute
	return lifecycle.LimitIn(root, operation, max(connection.DefaultTimeout, firstBootOf(root).Timeout+roomToClone))
}

// Apply implements tfresource.Resource.
func (r *vmResource) Apply(ctx context.Context, change *tfresource.Change) (_ tfresource.State, diags tfresource.Diagnostics) {
	// With create_before_destroy and force_create, the new VM is the old one.
	if _, isNew := r.taken.Load(change.Prior.Int("vmid")); isNew && change.Planned == nil {
		diags.Warn(nil, r.Label(change.Prior)+" is not deleted", "This run has just taken it over with force_create.")
		return tfresource.State{}, diags
	}
	return r.Resource.Apply(ctx, change)
}

// Converge implements lifecycle.Driver.
func (r *vmResource) Converge(ctx context.Context, req lifecycle.Request, ref guest.Ref) (lifecycle.Outcome, error) {
	result, err := r.Run(ctx, req, ref)
	outcome := r.Outcome(req, result)
	if result.VM == nil {
		return outcome, err
	}
	maps.Copy(outcome.Facts, facts(vmkit.Observe(result.VM)))
	maps.Copy(outcome.Facts, addressFacts(result.Addresses))
	if err == nil {
		outcome.Diagnostics = r.forbiddenRestart(req, result)
	}
	if req.IsCreation() && req.Root.Bool("force_create") {
		r.taken.Store(result.VM.VMID, true)
	}
	return outcome, err
}

// Destroy implements lifecycle.Driver.
func (r *vmResource) Destroy(ctx context.Context, _ tfresource.Object, ref guest.Ref) ([]diag.Message, error) {
	return r.Cluster.Engine.Destroy(ctx, ref, guest.Removal{})
}

// forbiddenRestart fails the apply whose own changes wait for a restart, and no later one.
func (r *vmResource) forbiddenRestart(req lifecycle.Request, result vm.Result) (diags tfresource.Diagnostics) {
	if !result.RestartNeeded || req.Root.Text("automatic_reboot_severity") != "error" {
		return nil
	}
	var waiting []string
	for _, step := range result.Steps {
		for _, change := range step.Changes {
			if slices.Contains(result.VM.Pending(), change.Key) {
				waiting = append(waiting, change.Key)
			}
		}
		if step.Reruns {
			waiting = append(waiting, "cloud-init")
		}
	}
	if len(waiting) > 0 {
		diags.Error(tfresource.Path{"automatic_reboot"}, r.Label(req.Root)+" needs a restart", fmt.Sprintf(
			"The changes are saved, but these wait for a restart, which automatic_reboot = false forbids: %s. Restart the VM through "+
				"Proxmox, or set automatic_reboot = true. With automatic_reboot_severity = \"warning\" this is no error.",
			strings.Join(slices.Compact(waiting), ", ")))
	}
	return diags
}
