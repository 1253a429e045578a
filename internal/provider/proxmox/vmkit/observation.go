package vmkit

import (
	"maps"
	"slices"
	"strconv"

	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"
)

// Observation is the binding.Guest of a VM.
type Observation struct {
	*vm.VM
	// Slots are the drives as the user declares them.
	Slots map[string]storage.Drive
}

// Observe shows a VM to a table.
func Observe(vm *vm.VM) Observation { return Observation{vm, vm.Drives()} }

// FieldsOf implements binding.Guest.
func (o Observation) FieldsOf(key string) pveapi.Props {
	whole := func(value string, isKnown bool) pveapi.Props {
		if !isKnown {
			return nil
		}
		return pveapi.Props{"": value}
	}
	switch binding.ExtraOf(key) {
	case Pool:
		return whole(o.Pool, o.PoolKnown)
	case HAState:
		return whole(o.HA.State, o.HAKnown)
	case HAGroup:
		return whole(o.HA.Group, o.HAKnown)
	case Power:
		return whole(string(o.Power), o.Power != "")
	case Template:
		return whole(pveapi.FormatBool(o.Template), true)
	case Native:
		slot := storage.FindSlot(o.Slots, storage.Drive.IsNative)
		return pveapi.Props{"": o.Slots[slot].Storage, "slot": slot, "format": storage.FormatOf(o.Slots[slot].Volume)}
	}
	fields := pveapi.Props{}
	if drive, ok := o.Slots[key]; ok {
		maps.Copy(fields, drive.Fields)
		fields[Storage.Name()], fields[Format.Name()], fields[Volume.Name()] = drive.Storage, drive.Format, drive.Volume
		fields[Size.Name()] = WriteSize(strconv.FormatInt(drive.Size>>10, 10) + "K")
	} else {
		maps.Copy(fields, o.Fields(key))
		fields[""] = o.Option(key)
	}
	return fields
}

// Meets implements binding.Guest.
func (o Observation) Meets(b binding.Bound, fields pveapi.Props) bool {
	switch key, claim := b.Key(), b.Claim(); {
	case binding.ExtraOf(key) == HAState:
		return isStarted(claim[""]) && isStarted(fields[""])
	case binding.ExtraOf(key) != "":
		return false
	case b.Kind != "":
		if b.Kind == Passthrough && b.Field != Volume.Name() {
			claim[Volume.Name()] = Volume.In(fields)
		}
		return o.DriveMatches(key, driveOf(b.Kind, claim))
	default:
		return o.Matches(key, optionOf(key, claim))
	}
}

func isStarted(hastate string) bool { return hastate == "started" || hastate == "enabled" }

// Exceeds is no drift from a size that is declared, since no plan could mend it.
func (o Observation) Exceeds(b binding.Bound) bool {
	return b.Field == Size.Name() && len(vm.Outgrown("", b.Key(), o.Slots[b.Key()].Size, driveOf(b.Kind, b.Claim()))) > 0
}

// Has implements binding.Guest.
func (o Observation) Has(d *binding.Device) bool {
	if d.Kind == "" {
		return o.Option(d.Key) != ""
	}
	found := binding.Kind(o.Slots[d.Key].Kind)
	return found == d.Kind || d.Kind == Ignored || d.Kind == Passthrough && found == Disk
}

// volumes makes every plan that deletes the VM show its disks, even after -replace, where Terraform drops the warnings.
func (o Observation) volumes() tfresource.List {
	volumes := tfresource.List{}
	for _, v := range o.Volumes(nil) {
		if !v.Foreign {
			volumes = append(volumes, tfresource.Object{"slot": v.Key, "id": v.ID, "size": pveapi.FormatSize(v.Size)})
		}
	}
	return volumes
}

// SortedKeys are those of the VM's options and drives, for an import.
func (o Observation) SortedKeys() []string {
	keys := slices.Concat(o.Keys(), slices.Collect(maps.Keys(o.Slots)))
	slices.SortFunc(keys, InSlotOrder)
	return slices.Compact(keys)
}
