package proxmox

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
	"firstboot/internal/pve/pveapi"
)

// observation reads a VM in the terms of the table of args.
type observation struct {
	*pve.VM
	drives map[string]pve.Drive
}

func observe(vm *pve.VM) observation { return observation{vm, vm.Drives()} }

// fields returns a key's fields, with its whole value under "". It returns nil
// for what the token may not see.
func (o observation) fields(key string) pveapi.Props {
	whole := func(value string, isKnown bool) pveapi.Props {
		if !isKnown {
			return nil
		}
		return pveapi.Props{"": value}
	}
	switch key {
	case keyPool:
		return whole(o.Pool, o.PoolKnown)
	case keyHAState:
		return whole(o.HA.State, o.HAKnown)
	case keyHAGroup:
		return whole(o.HA.Group, o.HAKnown)
	case keyPower:
		return whole(string(o.Power), o.Power != "")
	case keyTemplate:
		return whole(pveapi.FormatBool(o.Template), true)
	case keyNative:
		return whole(o.nativeStorage(), true)
	}
	fields := pveapi.Props{}
	if drive, ok := o.drives[key]; ok {
		maps.Copy(fields, drive.Fields)
		fields[fieldStorage], fields[fieldFormat], fields[fieldVolume] = drive.Storage, drive.Format, drive.Volume
		fields[fieldSize] = diskSize.write(strconv.FormatInt(drive.Size>>10, 10) + "K")
	} else {
		maps.Copy(fields, o.Fields(key))
		fields[""] = o.Option(key)
	}
	return fields
}

func (o observation) nativeStorage() string {
	for _, drive := range o.drives {
		if drive.Kind == pve.Native {
			return drive.Storage
		}
	}
	return ""
}

// valueOf returns the binding's value as the VM has it.
func (b binding) valueOf(fields pveapi.Props) string {
	if b.read != nil {
		return b.read(b, fields)
	}
	return b.parse(fields[b.field])
}

// hasDrifted reports whether the VM no longer means what the binding says.
func (o observation) hasDrifted(b binding, fields pveapi.Props) bool {
	claim := b.claims(b.value())
	switch key := b.key(); {
	case len(claim) == 0 || maps.Equal(claim, b.claims(b.valueOf(fields))):
		return false
	case key == keyHAState:
		return !isStarted(claim[""]) || !isStarted(fields[""])
	case strings.HasPrefix(key, "@"):
		return true
	case b.kind != "":
		if b.kind == pve.Passthrough && b.field != fieldVolume {
			claim[fieldVolume] = fields[fieldVolume]
		}
		return !o.DriveMatches(key, driveOf(b.kind, claim))
	default:
		return !o.Matches(key, optionOf(key, claim))
	}
}

func isStarted(hastate string) bool { return hastate == "started" || hastate == "enabled" }

// has reports whether the device of a block is still there.
func (o observation) has(d *device) bool {
	switch d.kind {
	case pve.Ignored:
		return true
	case "":
		return o.Option(d.key) != ""
	}
	found := o.drives[d.key].Kind
	return found == d.kind || d.kind == pve.Passthrough && found == pve.Disk
}

// refresh brings state up to date. It keeps the user's spelling until the meaning drifts.
func (o observation) refresh(l *layout, m memory) {
	for _, s := range l.settings {
		first := s.first()
		fields := o.fields(first.key())
		holders := s.holders()
		switch {
		case fields == nil, m.Left[s.name] == unsent:
		case len(holders) == 0:
			if first.isKept() || (first.claimsAbsence() || first.fallback != nil) && o.hasAnyDrifted(s.spellings, fields) {
				s.take(fields)
			}
		case o.hasAnyDrifted(holders, fields), first.field == fieldSize && m.leaves(s.name) && o.hasOutgrown(holders[0]):
			// Every spelling shows the drift, so that ignore_changes works whichever it names.
			for _, b := range s.spellings {
				b.take(fields)
			}
		case m.Left[s.name] == unspecified && first.asksNothing(first.value()):
			first.take(fields)
		}
	}
	o.dropMissing(l, m)
	o.refreshNodes(l.root)
}

// hasOutgrown is no drift from a size that is declared, since no plan could mend it.
func (o observation) hasOutgrown(b binding) bool {
	return len(pve.Outgrown("", b.key(), o.drives[b.key()].Size, driveOf(b.kind, b.claims(b.value())))) > 0
}

func (o observation) hasAnyDrifted(bindings []binding, fields pveapi.Props) bool {
	return slices.ContainsFunc(bindings, func(b binding) bool { return o.hasDrifted(b, fields) })
}

// take gives the VM's value to the first spelling that can hold it.
func (s *setting) take(fields pveapi.Props) {
	for _, b := range s.spellings {
		if b.take(fields); b.value() != nil {
			return
		}
	}
}

func (b binding) take(fields pveapi.Props) {
	if value := b.valueOf(fields); value != "" {
		b.set(value)
	} else if b.value() != "" {
		b.set(nil)
	}
}

// dropMissing removes the blocks whose device is gone, so that the plan adds them again.
func (o observation) dropMissing(l *layout, m memory) {
	if !m.Applied {
		// Telmate filled in arguments that mean nothing for their block.
		for _, b := range l.others {
			if !b.applies() {
				b.set(nil)
			}
		}
	}
	for _, d := range slices.Backward(l.devices) {
		if !d.declares() || o.has(d) {
			continue
		}
		if d.name == "" {
			for _, a := range d.args {
				delete(d.values, a.Name)
			}
		} else {
			d.parent.values[d.name] = slices.Delete(d.parent.values[d.name].(tfresource.List), d.index, d.index+1)
		}
	}
}

func (o observation) refreshNodes(vm tfresource.Object) {
	switch {
	case slices.Contains(nodesOf(vm), o.Node):
	case len(vm.Texts("target_nodes")) > 0:
		vm["target_nodes"] = tfresource.List{o.Node}
	default:
		vm["target_node"] = o.Node
	}
}

// resolve gives each unknown setting the value that the VM has.
func (o observation) resolve(l *layout) {
	for _, s := range l.settings {
		for _, b := range s.spellings {
			if b.value() == tfresource.Unknown {
				b.take(o.fields(b.key()))
			}
		}
	}
}

// facts are the top-level outputs that follow from the VM alone.
func (o observation) facts() tfresource.Object {
	linkedVMID := "0"
	for _, slot := range slices.Sorted(maps.Keys(o.drives)) {
		if template, _ := linkedTo(o.drives[slot].Volume); template != "0" {
			linkedVMID = template
		}
	}
	return tfresource.Object{
		"id":              formatID(o.Ref),
		"vmid":            strconv.Itoa(o.VMID),
		"uuid":            identityOf(o.Record),
		"current_node":    o.Node,
		"linked_vmid":     linkedVMID,
		"reboot_required": strconv.FormatBool(len(o.Pending()) > 0),
		"unused_disk":     o.unusedDisks(),
		"volumes":         o.volumes(),
		"ssh_port":        "22",
	}
}

// volumes makes every plan that deletes the VM show its disks, even after -replace, where Terraform drops the warnings.
func (o observation) volumes() tfresource.List {
	volumes := tfresource.List{}
	for _, v := range o.Volumes() {
		if !v.Foreign {
			volumes = append(volumes, tfresource.Object{"slot": v.Key, "id": v.ID, "size": pveapi.FormatSize(v.Size)})
		}
	}
	return volumes
}

func (o observation) unusedDisks() tfresource.List {
	unused, disks := o.Unused(), tfresource.List{}
	for _, key := range slices.SortedFunc(maps.Keys(unused), inSlotOrder) {
		storage, file, _ := strings.Cut(unused[key], ":")
		disks = append(disks, tfresource.Object{"slot": strings.TrimPrefix(key, "unused"), "storage": storage, "file": file})
	}
	return disks
}

// inSlotOrder puts scsi2 before scsi10.
func inSlotOrder(a, b string) int {
	return cmp.Or(strings.Compare(busOf(a), busOf(b)), len(a)-len(b), strings.Compare(a, b))
}

func addressFacts(addresses pve.Addresses) tfresource.Object {
	return tfresource.Object{
		"default_ipv4_address": addresses.IPv4,
		"default_ipv6_address": addresses.IPv6,
		"ssh_host":             cmp.Or(addresses.IPv4, addresses.IPv6),
	}
}
