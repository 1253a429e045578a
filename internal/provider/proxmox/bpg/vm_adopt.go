package bpg

import (
	"context"
	"slices"
	"strings"

	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/provider/proxmox/vmkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

// Upgrade implements tfresource.Resource. Every release of bpg's has version 0, and the first refresh fills in what an old one lacks.
func (*vmResource) Upgrade(_ int64, stored tfresource.Object) {
	if binding.IsBlank(stored["vm_id"]) {
		stored.Set("vm_id", stored["id"])
	}
	// A gap between two NICs is stored as null.
	list, _ := stored[nics].(tfresource.List)
	for i, block := range list {
		if block == nil {
			list[i] = tfresource.Object{"enabled": "false"}
		}
	}
}

// adopt takes state that bpg's provider wrote for the configuration that it applied. So the first plan
// is empty, and the first edit does what it would have done there.
func (r *vmResource) adopt(values tfresource.Object, p *lifecycle.Private, seen seenVM) {
	l := r.Table.LayOut(values)
	p.Applied, p.Left, p.Given = true, l.Adopt(seen), givenValues(values)
	for _, s := range l.Settings {
		// That provider may store a vga block which the configuration never had.
		if s.First().Key() == "vga" && !p.Left.Has(s.Name) {
			p.Left[s.Name] = binding.Inherited
		}
	}
	r.Cluster.Engine.Adopt(r.VMSpec(lifecycle.Request{Prior: l, Private: *p}.Before()), seen.VM)
}

// Import implements tfresource.Resource.
func (r *vmResource) Import(ctx context.Context, id string) (tfresource.State, tfresource.Diagnostics) {
	return r.Adopt(ctx, id, func(values tfresource.Object, g *guest.Guest) {
		seen := seeVM(g)
		values["vm_id"] = g.ID()
		seen.addEmptyBlocks(values)
		r.fillBlocks(values, seen)
	})
}

// fillBlocks gives empty blocks what the VM has, and bpg's blanks for what it lacks.
func (r *vmResource) fillBlocks(values tfresource.Object, seen seenVM) {
	l := r.Table.LayOut(values)
	l.Import(seen)
	l.Adopt(seen)
}

// inheritedNICs is network_device for a new VM whose configuration has none.
func (r *vmResource) inheritedNICs(seen seenVM) any {
	values := tfresource.Object{nics: seen.emptyBlocks("net")}
	seen.switchOffMissingNICs(values)
	r.fillBlocks(values, seen)
	return values[nics]
}

func (s seenVM) emptyBlocks(stem string) tfresource.List {
	blocks := tfresource.List{}
	for range s.slotsUpToLast(stem) {
		blocks = append(blocks, tfresource.Object{})
	}
	return blocks
}

// addEmptyBlocks adds a block for each thing that the VM has.
func (s seenVM) addEmptyBlocks(root tfresource.Object) {
	for name, stem := range map[string]string{
		nics: "net", "serial_device": "serial", "usb": "usb", "virtiofs": "virtiofs", "rng": "rng", "audio_device": "audio",
	} {
		root[name] = s.emptyBlocks(stem)
	}
	s.switchOffMissingNICs(root)
	addBlock(root, "cpu", tfresource.Object{})
	addBlock(root, "memory", tfresource.Object{})
	if smbios := s.Fields("smbios1"); slices.ContainsFunc(vmkit.SMBIOSTexts, func(field string) bool { return smbios[field] != "" }) {
		addBlock(root, "smbios", tfresource.Object{})
	}
	single := map[string]string{
		"agent": "agent", "ostype": "operating_system", "startup": "startup", "vga": "vga", "amd-sev": "amd_sev",
		"efidisk0": "efi_disk", "tpmstate0": "tpm_state",
	}
	for _, key := range s.SortedKeys() {
		switch drive, stem := s.Slots[key], vmkit.BusOf(key); {
		case single[key] != "":
			addBlock(root, single[key], tfresource.Object{})
		case key == "watchdog":
			addBlock(root, key, tfresource.Object{"enabled": "true"})
		case key != stem && (stem == "hostpci" || stem == "numa"):
			addBlock(root, stem, tfresource.Object{"device": key})
		case drive.IsNative():
			addBlock(root, initialization, s.emptyInitialization())
		case drive.IsCDROM() && !root.Has("cdrom"):
			addBlock(root, "cdrom", tfresource.Object{"interface": key})
		case drive.Kind == storage.Disk || drive.Kind == storage.Passthrough:
			addBlock(root, "disk", emptyDisk(key, drive))
		}
	}
}

func addBlock(parent tfresource.Object, name string, block tfresource.Object) {
	list, _ := parent[name].(tfresource.List)
	parent[name] = append(list, block)
}

func emptyDisk(slot string, drive storage.Drive) tfresource.Object {
	block := tfresource.Object{
		"interface": slot, "datastore_id": drive.Storage, "path_in_datastore": strings.TrimPrefix(drive.Volume, drive.Storage+":"),
	}
	isLimit := func(field string) bool { return strings.HasPrefix(field, "mbps_") || strings.HasPrefix(field, "iops_") }
	if slices.ContainsFunc(config.SortedKeys(drive.Fields), isLimit) {
		addBlock(block, "speed", tfresource.Object{})
	}
	return block
}

func (s seenVM) emptyInitialization() tfresource.Object {
	addIf := func(parent tfresource.Object, name, setting string) {
		if setting != "" {
			addBlock(parent, name, tfresource.Object{})
		}
	}
	block := tfresource.Object{}
	addIf(block, "dns", s.Option("nameserver")+s.Option("searchdomain"))
	addIf(block, "user_account", s.Option("ciuser")+s.Option("sshkeys")+s.Option("cipassword"))
	for _, key := range s.slotsUpToLast("ipconfig") {
		addresses := tfresource.Object{}
		addIf(addresses, "ipv4", s.Fields(key)["ip"])
		addIf(addresses, "ipv6", s.Fields(key)["ip6"])
		addBlock(block, "ip_config", addresses)
	}
	return block
}
