package proxmox

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
)

func (r *vmResource) planUpdate(ctx context.Context, req request) tfresource.Diagnostics {
	planned, prior, m := req.root, req.prior.root, req.memory
	for _, a := range r.args {
		if a.Mode == tfresource.Computed {
			planned.Set(a.Name, prior[a.Name])
		}
	}
	before := request{req.prior, req.prior, req.config, m}.spec()
	after := req.spec()
	restarts := m.Applied && prior.Bool("reboot_required") && !after.NoRestart
	diags := req.checkNewValues()
	// A verdict that fails the run is planned as an update: an error here would block a replacement and a destroy too.
	shown := verdict.Record{Status: verdict.Status(prior.Text("first_boot_status")), Detail: prior.Text("first_boot_detail")}
	judges := m.AwaitsVerdict || after.FirstBoot.Rejects(shown) || planned.IsUnknown("first_boot") || planned.Block("first_boot").IsUnknown("verify")
	reminder := req.report(after.FirstBoot.Remind(label(planned), shown))
	if m.Applied && !m.NeedsRepair && !restarts && !judges && reflect.DeepEqual(before, after) {
		return append(diags, reminder...)
	}
	if !m.Applied {
		before = adopted(before, after)
	}
	outputs := req.forgetWhatMayChange(before, after, restarts)
	if judges || shown.Status == verdict.Pending {
		planned["first_boot_status"], planned["first_boot_detail"] = tfresource.Unknown, tfresource.Unknown
	}
	if !outputs.Verdict {
		diags = append(diags, reminder...)
	}

	known := pve.Check(before)
	notes := slices.DeleteFunc(pve.Check(after), func(note diag.Message) bool { return slices.Contains(known, note) })
	diags = slices.Concat(diags, req.report(notes))
	ref, err := m.ref(prior)
	if err != nil {
		diags.Error(nil, "Cannot plan "+label(planned), err.Error())
	}
	if diags.HasError() {
		return diags
	}
	preview, notesOfPreview := r.preview(ctx, req, after, &ref)
	if !m.Applied && preview != nil && len(preview.Steps) == 0 {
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
func adopted(before, after pve.Spec) pve.Spec {
	maps.DeleteFunc(before.Options, func(key, _ string) bool { _, isClaimed := after.Options[key]; return !isClaimed })
	maps.DeleteFunc(before.Drives, func(slot string, _ pve.Drive) bool { return after.Drives[slot].Kind == "" })
	before.Options["cipassword"], before.PasswordVersion = after.Options["cipassword"], after.PasswordVersion
	return before
}

// forgetWhatMayChange makes unknown each computed value that the update can change.
func (r request) forgetWhatMayChange(before, after pve.Spec, restarts bool) pve.Outputs {
	forget := func(mayChange bool, names ...string) {
		for _, name := range names {
			if mayChange {
				r.root[name] = tfresource.Unknown
			}
		}
	}
	if r.root.IsUnknown("cloud_init") || r.root.Block("cloud_init").IsUnknown("network_config", "on_change") {
		after.Undecided = append(slices.Clone(after.Undecided), pve.UndecidedNetworkConfig)
	}
	outputs, repairs := pve.MayChange(before, after), r.memory.NeedsRepair
	r.root[memoryCopy] = tfresource.Unknown
	for name, static := range addressFacts(outputs.Static) {
		isSettled := outputs.OnlyStatic || static != "" && (name != "ssh_host" || outputs.Static.IPv4 != "")
		forget((outputs.Addresses || restarts || repairs) && (!isSettled || r.prior.root[name] != static), name)
	}
	forget(outputs.Verdict || repairs || !r.memory.Applied, "first_boot_status", "first_boot_detail")
	forget(slices.Contains(after.Undecided, pve.UndecidedNodes) || !slices.Contains(after.Nodes, r.prior.root.Text("current_node")), "id", "current_node")
	forget(restarts || repairs || after.NoRestart || !r.memory.Applied || r.root.IsUnknown("automatic_reboot"), "reboot_required")
	uuid := r.root.Block("smbios").Text("uuid")
	forget(repairs || r.root.IsUnknown("smbios") || r.root.Block("smbios").IsUnknown("uuid") && !r.memory.leaves("smbios1.uuid") ||
		uuid != "" && !strings.EqualFold(uuid, r.prior.root.Text("uuid")), "uuid")

	isUndecided := slices.Contains(after.Undecided, pve.UndecidedHardware)
	moves := func(slot string) bool {
		was, now := before.Drives[slot], after.Drives[slot]
		return was.Kind != "" && (slices.Contains(after.Undecided, slot) || before.Template != after.Template || r.root.IsUnknown("id") ||
			was.Kind != now.Kind || was.Storage != now.Storage || was.Format != now.Format || was.Volume != now.Volume)
	}
	forget(isUndecided || slices.ContainsFunc(slices.Collect(maps.Keys(before.Drives)), moves), "unused_disk", "linked_vmid")
	// Proxmox edits the boot order as devices come and go.
	changesDevices := isUndecided || r.memory.Applied && !slices.Equal(r.declaredKeys(), r.prior.declaredKeys())
	for _, s := range r.settings {
		b := s.first()
		describesVolume := b.kind != "" && strings.HasPrefix(b.field, "@") && moves(b.key())
		if r.memory.Left[s.name] == unspecified && b.given[b.Name] == nil && (describesVolume || b.key() == "boot" && changesDevices) {
			b.set(tfresource.Unknown)
		}
	}
	return outputs
}

func (l *layout) declaredKeys() (keys []string) {
	for _, d := range l.devices {
		if d.declares() {
			keys = append(keys, d.key)
		}
	}
	slices.Sort(keys)
	return keys
}
