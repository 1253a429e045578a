package telmate

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"
)

func (r *vmResource) planUpdate(ctx context.Context, req request) tfresource.Diagnostics {
	planned, prior, p := req.Root, req.prior.Root, req.private
	for _, a := range r.Args {
		if a.Mode == tfresource.Computed {
			planned.Set(a.Name, prior[a.Name])
		}
	}
	before, after := req.priorSpec(), req.spec()
	restarts := p.Applied && prior.Bool("reboot_required") && !after.NoRestart
	diags := req.checkNewValues()
	// A verdict that fails the run is planned as an update: an error here would block a replacement and a destroy too.
	stored := verdict.Record{Status: verdict.Status(prior.Text("first_boot_status")), Detail: prior.Text("first_boot_detail")}
	judges := p.AwaitsVerdict || after.FirstBoot.Rejects(stored) ||
		planned.IsUnknown("first_boot") || planned.Block("first_boot").IsUnknown("verify")
	reminder := req.report(after.FirstBoot.Remind(label(planned), stored))
	if p.Applied && !p.NeedsRepair && !restarts && !judges && reflect.DeepEqual(before, after) {
		return append(diags, reminder...)
	}
	if !p.Applied {
		before = adopted(before, after)
	}
	outputs := req.markOutputsUnknown(before, after, restarts)
	if judges || stored.Status == verdict.Pending {
		planned["first_boot_status"], planned["first_boot_detail"] = tfresource.Unknown, tfresource.Unknown
	}
	if !outputs.Verdict {
		diags = append(diags, reminder...)
	}

	known := vm.Check(before)
	notes := slices.DeleteFunc(vm.Check(after), func(note diag.Message) bool { return slices.Contains(known, note) })
	diags = slices.Concat(diags, req.report(notes))
	ref, err := p.ref(prior)
	if err != nil {
		diags.Error(nil, "Cannot plan "+label(planned), err.Error())
	}
	if diags.HasError() {
		return diags
	}
	preview, notesOfPreview := r.preview(ctx, req, after, &ref)
	if !p.Applied && preview != nil && len(preview.Steps) == 0 {
		diags.Warn(nil, "This update writes nothing to Proxmox", label(planned)+" was imported, or comes from another provider's state. "+
			"The update records what the configuration declares, and happens once.")
	}
	for i, note := range notesOfPreview {
		// Of warnings with one summary Terraform shows only the first, and each restart must be seen.
		if !strings.Contains(note.Summary, "("+planned.Text("name")+")") {
			notesOfPreview[i].Summary = note.Summary + " (" + label(planned) + ")"
		}
	}
	return append(diags, notesOfPreview...)
}

// adopted narrows what an imported or migrated state says to what the first
// update can change. That update removes nothing, and trusts the VM's password.
func adopted(before, after vm.Spec) vm.Spec {
	maps.DeleteFunc(before.Options, func(key, _ string) bool { _, isClaimed := after.Options[key]; return !isClaimed })
	maps.DeleteFunc(before.Drives, func(slot string, _ storage.Drive) bool { return after.Drives[slot].Kind == "" })
	before.Options["cipassword"], before.PasswordVersion = after.Options["cipassword"], after.PasswordVersion
	return before
}

// markOutputsUnknown makes unknown each computed value that the update can change.
func (r request) markOutputsUnknown(before, after vm.Spec, restarts bool) vm.Outputs {
	markUnknown := func(mayChange bool, names ...string) {
		for _, name := range names {
			if mayChange {
				r.Root[name] = tfresource.Unknown
			}
		}
	}
	if r.Root.IsUnknown("cloud_init") || r.Root.Block("cloud_init").IsUnknown("network_config", "on_change") {
		after.Undecided.NetworkConfig = true
	}
	outputs, repairs := vm.MayChange(before, after), r.private.NeedsRepair
	r.Root[privateCopy] = tfresource.Unknown
	for name, static := range addressFacts(outputs.Static) {
		isStatic := outputs.OnlyStatic || static != "" && (name != "ssh_host" || outputs.Static.IPv4 != "")
		markUnknown((outputs.Addresses || restarts || repairs) && (!isStatic || r.prior.Root[name] != static), name)
	}
	markUnknown(outputs.Verdict || repairs || !r.private.Applied, "first_boot_status", "first_boot_detail")
	mayMigrate := after.Undecided.Nodes || !slices.Contains(after.Nodes, r.prior.Root.Text("current_node"))
	markUnknown(mayMigrate, "id", "current_node")
	markUnknown(restarts || repairs || after.NoRestart || !r.private.Applied || r.Root.IsUnknown("automatic_reboot"), "reboot_required")
	uuid := r.Root.Block("smbios").Text("uuid")
	markUnknown(repairs || r.Root.IsUnknown("smbios") || r.Root.Block("smbios").IsUnknown("uuid") && !r.private.Left.Has("smbios1.uuid") ||
		uuid != "" && !strings.EqualFold(uuid, r.prior.Root.Text("uuid")), "uuid")

	isUndecided := after.Undecided.Hardware
	moves := func(slot string) bool {
		was, now := before.Drives[slot], after.Drives[slot]
		return was.Kind != "" && (after.Undecided.Has(slot) || before.Template != after.Template || r.Root.IsUnknown("id") ||
			was.Kind != now.Kind || was.Storage != now.Storage || was.Format != now.Format || was.Volume != now.Volume)
	}
	markUnknown(isUndecided || slices.ContainsFunc(slices.Collect(maps.Keys(before.Drives)), moves), "unused_disk", "linked_vmid")
	// Proxmox edits the boot order as devices come and go.
	changesDevices := isUndecided || r.private.Applied && !slices.Equal(r.DeclaredKeys(), r.prior.DeclaredKeys())
	for _, s := range r.Settings {
		b := s.First()
		describesVolume := b.Kind != "" && binding.ExtraOf(b.Field) != "" && moves(b.Key())
		if r.private.Left[s.Name] == binding.Unspecified && b.Given[b.Name] == nil &&
			(describesVolume || b.Key() == "boot" && changesDevices) {
			b.Set(tfresource.Unknown)
		}
	}
	return outputs
}
