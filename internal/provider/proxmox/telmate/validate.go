package telmate

import (
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/diag"
	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/tfresource"
)

// Validate implements tfresource.Resource.
func (r *vmResource) Validate(config tfresource.Object) tfresource.Diagnostics {
	l := r.LayOut(config)
	return slices.Concat(l.Validate(), validateHardware(l), validateCombinations(config))
}

func validateHardware(l *binding.Layout) (diags tfresource.Diagnostics) {
	for _, s := range l.Settings {
		if b := s.Holder(nil); b.Field == "macaddr" && b.Text() == repeatableMAC && binding.IsBlank(l.Root["vmid"]) {
			diags.Error(b.Path(), "A repeatable MAC address needs a vmid",
				"The address is derived from the VM's id. Set vmid, or leave "+b.Name+" unset to get an address that never changes.")
		}
	}
	for _, d := range l.Devices {
		if d.Section.Name == "disk" && d.Parent.Parent == nil && !d.IsUndecided && !isSlot(d.Key) {
			diags.Error(d.Path(), "Invalid slot", fmt.Sprintf("A disk cannot be in slot %q: write one of %s.", d.Key, slotRanges()))
		}
	}
	for d := range l.Declared {
		switch given := func(name string) bool { return !binding.IsBlank(d.Values[name]) }; {
		case d.Kind == kindPassthrough && d.Section.Name == "disk" && !isOldForm(d) && !given("disk_file"):
			diags.Error(d.Path(), "Nothing to pass through",
				"passthrough = true needs disk_file: a volume, or the path of a device of the node.")
		case d.Kind == kindCDROM && d.Values.Bool("passthrough") && d.Values.Text("iso") != "":
			diags.Error(d.Path(), "A CD drive has two media", "Set iso or passthrough, not both.")
		case d.Section.Name == "pci" && !given("mapping_id") && !given("raw_id"), d.Section.Name == "hostpci" && !given("host"):
			diags.Error(d.Path(), "No PCI device is named", "Set mapping_id or raw_id in a pci block, or host in a hostpci block.")
		case d.Values.Text("mapping_id") != "" && l.ByName[d.Key+".host"] != nil && l.ByName[d.Key+".host"].Holder(nil).Text() != "":
			diags.Error(d.Path(), "A device is named twice", "Set mapping_id or the device's own id, not both.")
		}
	}
	return diags
}

func validateCombinations(root tfresource.Object) (diags tfresource.Diagnostics) {
	if binding.IsBlank(root["target_node"]) && binding.IsBlank(root["target_nodes"]) {
		diags.Error(nil, "No node is named", "Set target_node, or target_nodes to allow several.")
	}
	isSet := func(name string) bool { return root[name] != tfresource.Unknown && !binding.IsBlank(root[name]) }
	for _, pair := range [][2]string{
		{"target_node", "target_nodes"}, {"clone", "clone_id"}, {"clone", "pxe"}, {"clone_id", "pxe"},
		{"startup", "startup_shutdown"}, {"skip_ipv4", "skip_ipv6"},
	} {
		if isSet(pair[0]) && isSet(pair[1]) {
			diags.Error(tfresource.Path{pair[0]}, "Conflicting arguments", fmt.Sprintf("Set %s or %s, not both.", pair[0], pair[1]))
		}
	}
	if boot := root.Text("boot"); root.Bool("pxe") && boot != "" && !bootsFromNetwork(boot) {
		diags.Error(tfresource.Path{"boot"}, "The boot order has no NIC", `pxe = true needs a NIC in boot, as in "order=scsi0;net0".`)
	}
	// These point at no argument, since Terraform would print its secret.
	block := root.Block("cloud_init")
	for name, in := range map[string]tfresource.Object{"cipassword_wo": root, "user_data_wo": block} {
		if version := name + "_version"; in.Has(name) != in.Has(version) && !in.IsUnknown(name, version) {
			diags.Error(nil, "Incomplete write-only argument", fmt.Sprintf(
				"Set %s and %s together. Terraform keeps no copy of %[1]s, so only a new version shows that it changed.", name, version))
		}
	}
	if isSet("cipassword") && isSet("cipassword_wo") {
		diags.Error(nil, "Conflicting arguments", "Set cipassword or cipassword_wo, not both.")
	}
	if block.Text("user_data") != "" && block.Text("user_data_wo") != "" {
		diags.Error(nil, "Conflicting arguments", "Set user_data or user_data_wo, not both.")
	}
	return diags
}

// bootsFromNetwork reads both "order=net0" and the older letters, such as "cdn".
func bootsFromNetwork(boot string) bool {
	if strings.Contains(boot, "order=") {
		return strings.Contains(boot, "net")
	}
	return strings.Contains(boot, "n")
}

// checkNewValues judges what the engine does not see, and only where it is new or changed.
func (r request) checkNewValues() tfresource.Diagnostics {
	var idle []binding.Bound
	if hagroup := r.ByName[extraHAGroup.Name()].First(); hagroup.Text() != "" && binding.IsBlank(r.Root["hastate"]) {
		idle = append(idle, hagroup)
	}
	diags := r.WarnOfIdle(r.prior.Root, idle...)
	for _, s := range r.Settings {
		if b := s.Holder(nil); !r.private.Applied && r.private.Left[s.Name] == binding.Unsent {
			diags.Warn(b.Path(), b.Name+" = 0 does nothing on this VM", "Telmate's provider never sent that value, and "+label(r.Root)+
				" stays as it is. To make it take effect, apply another value and then this one.")
		}
	}
	if r.isCreation() && r.Root["vmid"] == "0" {
		diags.Warn(tfresource.Path{"vmid"}, "vmid reads as 0 until the next refresh",
			"A free id is taken, but Terraform does not let a provider change a value that the configuration gives. "+
				"Write vmid = null to read the id in the same run.")
	}
	return append(diags, r.checkDocuments()...)
}

func (r request) checkDocuments() tfresource.Diagnostics {
	block, was := r.Root.Block("cloud_init"), r.prior.Root.Block("cloud_init")
	if !block.Bool("check") {
		return nil
	}
	var messages []diag.Message
	review := func(name string, kind userdata.Kind, document string) {
		messages = append(messages, userdata.Review(name+" of "+label(r.Root), kind, []byte(document))...)
	}
	for _, kind := range userdata.Kinds {
		if name := kind.Argument(); block[name] != was[name] {
			review(name, kind, block.Text(name))
		}
	}
	if block["user_data_wo_version"] != was["user_data_wo_version"] {
		review("user_data_wo", userdata.UserData, r.config.Block("cloud_init").Text("user_data_wo"))
	}
	return r.report(messages)
}
