package telmate

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"
)

// observation is the binding.Guest of a VM.
type observation struct {
	*vm.VM
	drives map[string]storage.Drive
}

func observe(vm *vm.VM) observation { return observation{vm, vm.Drives()} }

func (o observation) FieldsOf(key string) pveapi.Props {
	whole := func(value string, isKnown bool) pveapi.Props {
		if !isKnown {
			return nil
		}
		return pveapi.Props{"": value}
	}
	switch binding.ExtraOf(key) {
	case extraPool:
		return whole(o.Pool, o.PoolKnown)
	case extraHAState:
		return whole(o.HA.State, o.HAKnown)
	case extraHAGroup:
		return whole(o.HA.Group, o.HAKnown)
	case extraPower:
		return whole(string(o.Power), o.Power != "")
	case extraTemplate:
		return whole(pveapi.FormatBool(o.Template), true)
	case extraNative:
		for _, drive := range o.drives {
			if drive.Kind == storage.Native {
				return whole(drive.Storage, true)
			}
		}
		return whole("", true)
	}
	fields := pveapi.Props{}
	if drive, ok := o.drives[key]; ok {
		maps.Copy(fields, drive.Fields)
		fields[extraStorage.Name()], fields[extraFormat.Name()], fields[extraVolume.Name()] = drive.Storage, drive.Format, drive.Volume
		fields[extraSize.Name()] = writeDiskSize(strconv.FormatInt(drive.Size>>10, 10) + "K")
	} else {
		maps.Copy(fields, o.Fields(key))
		fields[""] = o.Option(key)
	}
	return fields
}

func (o observation) Meets(b binding.Bound, fields pveapi.Props) bool {
	switch key, claim := b.Key(), b.Claim(); {
	case binding.ExtraOf(key) == extraHAState:
		return isStarted(claim[""]) && isStarted(fields[""])
	case binding.ExtraOf(key) != "":
		return false
	case b.Kind != "":
		if b.Kind == kindPassthrough && b.Field != extraVolume.Name() {
			claim[extraVolume.Name()] = extraVolume.In(fields)
		}
		return o.DriveMatches(key, driveOf(b.Kind, claim))
	default:
		return o.Matches(key, optionOf(key, claim))
	}
}

func isStarted(hastate string) bool { return hastate == "started" || hastate == "enabled" }

// Exceeds is no drift from a size that is declared, since no plan could mend it.
func (o observation) Exceeds(b binding.Bound) bool {
	return b.Field == extraSize.Name() && len(vm.Outgrown("", b.Key(), o.drives[b.Key()].Size, driveOf(b.Kind, b.Claim()))) > 0
}

func (o observation) Has(d *binding.Device) bool {
	if d.Kind == "" {
		return o.Option(d.Key) != ""
	}
	found := binding.Kind(o.drives[d.Key].Kind)
	return found == d.Kind || d.Kind == kindIgnored || d.Kind == kindPassthrough && found == kindDisk
}

func (o observation) refreshNodes(root tfresource.Object) {
	switch {
	case slices.Contains(nodesOf(root), o.Node):
	case len(root.Texts("target_nodes")) > 0:
		root["target_nodes"] = tfresource.List{o.Node}
	default:
		root["target_node"] = o.Node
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
	for _, v := range o.Volumes(nil) {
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

func addressFacts(addresses guest.Addresses) tfresource.Object {
	return tfresource.Object{
		"default_ipv4_address": addresses.IPv4,
		"default_ipv6_address": addresses.IPv6,
		"ssh_host":             cmp.Or(addresses.IPv4, addresses.IPv6),
	}
}
