package telmate

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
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

// withDeclaredSizes completes a record of version 1, which left the sizes to state.
func (r *vmResource) withDeclaredSizes(encoded []byte, stored tfresource.Object) []byte {
	p, privateErr := parsePrivate(encoded, stored)
	record, recordErr := guest.ParseRecord(p.Record)
	if privateErr != nil || recordErr != nil || !p.Applied || p.Placement != "" {
		return encoded
	}
	for slot, want := range (request{prior: r.LayOut(stored), private: p}).priorSpec().Drives {
		if disk, known := record.Disks[slot]; known && disk.Size == 0 {
			disk.Size = want.Size
			record.Disks[slot] = disk
		}
	}
	p.Record = record.Bytes()
	return p.bytes()
}

// Import implements tfresource.Resource.
func (r *vmResource) Import(ctx context.Context, id string) (_ tfresource.State, diags tfresource.Diagnostics) {
	values := tfresource.Object{"id": id}
	p, ref, vm, err := r.open(ctx, nil, nil)
	if err == nil {
		p, vm, err = r.find(ctx, privateState{Record: ref.Record.Bytes()}.bytes(), values)
	}
	if err != nil {
		diags.Error(nil, "Cannot import "+id, describe(err))
		return tfresource.State{}, diags
	}
	seen := observe(vm)
	seen.addEmptyBlocks(values)
	r.LayOut(values).Import(seen)
	// Blocks say these already.
	delete(values, "startup")
	delete(values, "cloudinit_cdrom_storage")
	r.refreshState(values, &p, vm)
	return tfresource.State{Values: values, Private: p.bytes()}, nil
}

// addEmptyBlocks adds an empty block, in today's spelling, for each thing that the VM has.
func (o observation) addEmptyBlocks(root tfresource.Object) {
	add := func(name string, block tfresource.Object) {
		list, _ := root[name].(tfresource.List)
		root[name] = append(list, block)
	}
	add("cpu", tfresource.Object{})
	if o.Fields("cpu")["flags"] != "" {
		root.Block("cpu")["flags"] = tfresource.List{tfresource.Object{}}
	}
	if smbios := o.Fields("smbios1"); slices.ContainsFunc(smbiosTexts, func(field string) bool { return smbios[field] != "" }) {
		add("smbios", tfresource.Object{})
	}
	numbered := map[string]string{"net": "network", "serial": "serial", "usb": "usb", "hostpci": "pci"}
	single := map[string]string{"vga": "vga", "rng0": "rng", "startup": "startup_shutdown", "efidisk0": "efidisk", "tpmstate0": "tpm_state"}
	keys := slices.Concat(o.Keys(), slices.Collect(maps.Keys(o.drives)))
	slices.SortFunc(keys, inSlotOrder)
	for _, key := range slices.Compact(keys) {
		drive, isDrive := o.drives[key]
		switch prefix := busOf(key); {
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
