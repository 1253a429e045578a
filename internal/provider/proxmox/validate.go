package proxmox

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
)

// Validate implements tfresource.Resource.
func (r *vmResource) Validate(config tfresource.Object) tfresource.Diagnostics {
	v := validation{layout: r.layOut(config)}
	v.values()
	v.devices()
	v.spellings()
	v.combinations()
	return v.diags
}

type validation struct {
	*layout
	diags tfresource.Diagnostics
}

func (v *validation) values() {
	check := func(b binding) {
		if value, isKnown := b.value().(string); isKnown && b.check != nil {
			if err := b.check(value); err != nil {
				v.diags.Error(b.path(), "Invalid "+b.Name, fmt.Sprintf("%s cannot be %q: %v.", b.Name, value, err))
			}
		}
	}
	for _, b := range v.others {
		check(b)
	}
	for _, s := range v.settings {
		for _, b := range s.spellings {
			check(b)
			if b.field == "macaddr" && b.text() == repeatableMAC && isBlank(v.root["vmid"]) {
				v.diags.Error(b.path(), "A repeatable MAC address needs a vmid", "The address is derived from the VM's id. Set vmid, or leave "+b.Name+" unset to get an address that never changes.")
			}
		}
	}
}

func (v *validation) devices() {
	taken := map[string]bool{}
	for _, d := range v.layout.devices {
		if d.name == "disk" && d.parent.parent == nil && !d.isUndecided && !isSlot(d.key) {
			v.diags.Error(d.path(), "Invalid slot", fmt.Sprintf("A disk cannot be in slot %q: write one of ide0 to ide3, sata0 to sata5, scsi0 to scsi30 or virtio0 to virtio15.", d.key))
		}
		if !d.declares() {
			continue
		}
		if taken[d.key] {
			v.diags.Error(d.path(), d.key+" is declared twice", "Each slot holds one device. Remove one of the two, or give it another slot or id.")
		}
		taken[d.key] = true
		switch given := func(name string) bool { return !isBlank(d.values[name]) }; {
		case d.kind == pve.Passthrough && d.name == "disk" && !isOldForm(d) && !given("disk_file"):
			v.diags.Error(d.path(), "Nothing to pass through", "passthrough = true needs disk_file: a volume, or the path of a device of the node.")
		case d.kind == pve.CDROM && d.values.Bool("passthrough") && d.values.Text("iso") != "":
			v.diags.Error(d.path(), "A CD drive has two media", "Set iso or passthrough, not both.")
		case d.name == "pci" && !given("mapping_id") && !given("raw_id"), d.name == "hostpci" && !given("host"):
			v.diags.Error(d.path(), "No PCI device is named", "Set mapping_id or raw_id in a pci block, or host in a hostpci block.")
		case d.values.Text("mapping_id") != "" && v.byName[d.key+".host"] != nil && v.byName[d.key+".host"].holder(nil).text() != "":
			v.diags.Error(d.path(), "A device is named twice", "Set mapping_id or the device's own id, not both.")
		}
	}
}

// spellings refuses two names for one setting, unless they agree or one is empty.
func (v *validation) spellings() {
	for _, s := range v.settings {
		given := slices.DeleteFunc(s.holders(), func(b binding) bool { return b.text() == "" })
		for _, b := range given {
			if first := given[0]; b.arg != first.arg && !maps.Equal(b.claims(b.value()), first.claims(first.value())) {
				v.diags.Error(b.path(), "Conflicting arguments", fmt.Sprintf("%s and %s are two names for one setting, and they differ. Remove one.", first.fullName(), b.fullName()))
			}
		}
	}
}

func (b binding) fullName() string { return strings.TrimPrefix(b.name+"."+b.Name, ".") }

func (v *validation) combinations() {
	vm := v.root
	if isBlank(vm["target_node"]) && isBlank(vm["target_nodes"]) {
		v.diags.Error(nil, "No node is named", "Set target_node, or target_nodes to allow several.")
	}
	isSet := func(name string) bool { return vm[name] != tfresource.Unknown && !isBlank(vm[name]) }
	for _, pair := range [][2]string{
		{"target_node", "target_nodes"}, {"clone", "clone_id"}, {"clone", "pxe"}, {"clone_id", "pxe"},
		{"startup", "startup_shutdown"}, {"skip_ipv4", "skip_ipv6"},
	} {
		if isSet(pair[0]) && isSet(pair[1]) {
			v.diags.Error(tfresource.Path{pair[0]}, "Conflicting arguments", fmt.Sprintf("Set %s or %s, not both.", pair[0], pair[1]))
		}
	}
	if boot := vm.Text("boot"); vm.Bool("pxe") && boot != "" && !bootsFromNetwork(boot) {
		v.diags.Error(tfresource.Path{"boot"}, "The boot order has no NIC", `pxe = true needs a NIC in boot, as in "order=scsi0;net0".`)
	}
	// These point at no argument, since Terraform would print its secret.
	block := vm.Block("cloud_init")
	v.versioned(vm, "cipassword_wo")
	v.versioned(block, "user_data_wo")
	if isSet("cipassword") && isSet("cipassword_wo") {
		v.diags.Error(nil, "Conflicting arguments", "Set cipassword or cipassword_wo, not both.")
	}
	if block.Text("user_data") != "" && block.Text("user_data_wo") != "" {
		v.diags.Error(nil, "Conflicting arguments", "Set user_data or user_data_wo, not both.")
	}
}

// versioned asks for a write-only argument and its version together.
func (v *validation) versioned(block tfresource.Object, name string) {
	version := name + "_version"
	if block.Has(name) != block.Has(version) && !block.IsUnknown(name, version) {
		v.diags.Error(nil, "Incomplete write-only argument", fmt.Sprintf("Set %s and %s together. Terraform keeps no copy of %[1]s, so only a new version shows that it changed.", name, version))
	}
}

// bootsFromNetwork reads both "order=net0" and the older letters, such as "cdn".
func bootsFromNetwork(boot string) bool {
	if strings.Contains(boot, "order=") {
		return strings.Contains(boot, "net")
	}
	return strings.Contains(boot, "n")
}
