package telmate

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/provider/proxmox/vmkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"
)

// Upgrade implements tfresource.Resource. Telmate's state has version 0 in
// every generation, so the shape tells what to do. Nearly everything fits as it is.
func (r *vmResource) Upgrade(_ int64, stored tfresource.Object) {
	if model, isText := stored["cpu"].(string); isText {
		delete(stored, "cpu")
		if stored.Text("cpu_type") == "" {
			stored["cpu_type"] = model
		}
	}
	if ref, err := parseID(stored.Text("id")); err == nil {
		stored["vmid"] = strconv.Itoa(ref.VMID)
		if !stored.Has("current_node") {
			stored["current_node"] = ref.Node
		}
	}
	if uuid := stored.Block("smbios").Text("uuid"); uuid != "" {
		stored["uuid"] = uuid
	}
	// Telmate 2.x stored the mask that Proxmox shows.
	if strings.Trim(stored.Text("cipassword"), "*") == "" {
		delete(stored, "cipassword")
	}
}

// addDeclaredSizes completes a record of version 1, which left the sizes to state.
func (r *vmResource) addDeclaredSizes(record *guest.Record, p lifecycle.Private, stored tfresource.Object) {
	if !p.Applied || p.Placement != "" {
		return
	}
	for slot, want := range r.VMSpec(lifecycle.Request{Prior: r.Table.LayOut(stored), Private: p}.Before()).Drives {
		if disk, known := record.Disks[slot]; known && disk.Size == 0 {
			disk.Size = want.Size
			record.Disks[slot] = disk
		}
	}
}

// Import implements tfresource.Resource.
func (r *vmResource) Import(ctx context.Context, id string) (tfresource.State, tfresource.Diagnostics) {
	return r.Adopt(ctx, id, func(values tfresource.Object, g *guest.Guest) {
		seen := vmkit.Observe(&vm.VM{Guest: g})
		addEmptyBlocks(seen, values)
		r.Table.LayOut(values).Import(seen)
		// Blocks say these already.
		delete(values, "startup")
		delete(values, "cloudinit_cdrom_storage")
	})
}

// addEmptyBlocks adds an empty block, in today's spelling, for each thing that the VM has.
func addEmptyBlocks(o vmkit.Observation, root tfresource.Object) {
	add := func(name string, block tfresource.Object) {
		list, _ := root[name].(tfresource.List)
		root[name] = append(list, block)
	}
	add("cpu", tfresource.Object{})
	if o.Fields("cpu")["flags"] != "" {
		root.Block("cpu")["flags"] = tfresource.List{tfresource.Object{}}
	}
	if smbios := o.Fields("smbios1"); slices.ContainsFunc(vmkit.SMBIOSTexts, func(field string) bool { return smbios[field] != "" }) {
		add("smbios", tfresource.Object{})
	}
	numbered := map[string]string{"net": "network", "serial": "serial", "usb": "usb", "hostpci": "pci"}
	single := map[string]string{"vga": "vga", "rng0": "rng", "startup": "startup_shutdown", "efidisk0": "efidisk", "tpmstate0": "tpm_state"}
	for _, key := range o.SortedKeys() {
		drive, isDrive := o.Slots[key]
		switch prefix := vmkit.BusOf(key); {
		case single[key] != "":
			add(single[key], tfresource.Object{})
		case numbered[prefix] != "":
			add(numbered[prefix], tfresource.Object{"id": key[len(prefix):]})
		case isDrive && drive.Kind == storage.Passthrough:
			add("disk", tfresource.Object{"slot": key, "type": "disk", "passthrough": "true"})
		case isDrive:
			add("disk", tfresource.Object{"slot": key, "type": string(drive.Kind)})
		}
	}
}
