package vmkit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

// The parts of a storage.Drive that only a VM's has, and that are not among its fields.
const (
	Format   binding.Extra = "format"
	HostCD   binding.Extra = "host"
	Image    binding.Extra = "image"
	Checksum binding.Extra = "checksum"
)

// The volumes of an empty CD drive, and of the node's own.
const (
	NoMedium  = "none"
	HostDrive = "cdrom"
)

// What a slot can hold.
const (
	Disk        = binding.Kind(storage.Disk)
	CDROM       = binding.Kind(storage.CDROM)
	NativeDrive = binding.Kind(storage.Native)
	Passthrough = binding.Kind(storage.Passthrough)
	Ignored     = binding.Kind(storage.Ignored)
)

// Buses are those of disks and CD drives.
var Buses = []string{"ide", "sata", "scsi", "virtio"}

// SlotRanges lists the slots for a message.
func SlotRanges() string {
	ranges := make([]string, len(Buses))
	for i, bus := range Buses {
		ranges[i] = fmt.Sprintf("%s0 to %[1]s%d", bus, len(config.VM.Slots(bus))-1)
	}
	return strings.Join(ranges[:len(ranges)-1], ", ") + " or " + ranges[len(ranges)-1]
}

// BusOf is a key without its number.
func BusOf(slot string) string { return strings.TrimRight(slot, "0123456789") }

// IsSlot reports a slot on one of the Buses.
func IsSlot(slot string) bool {
	bus := BusOf(slot)
	index, err := strconv.Atoi(slot[len(bus):])
	return err == nil && slices.Contains(Buses, bus) && index < len(config.VM.Slots(bus)) && slot == bus+strconv.Itoa(index)
}

// InSlotOrder puts scsi2 before scsi10.
func InSlotOrder(a, b string) int {
	return cmp.Or(strings.Compare(BusOf(a), BusOf(b)), len(a)-len(b), strings.Compare(a, b))
}

// BusHas is false for an option of a disk that the bus lacks.
func BusHas(bus, field string) bool {
	switch field {
	case "ssd":
		return bus != "virtio"
	case "iothread", "ro":
		return bus == "scsi" || bus == "virtio"
	}
	return true
}

func driveOf(kind binding.Kind, fields pveapi.Props) storage.Drive {
	drive := storage.Drive{Kind: storage.DriveKind(kind), Fields: maps.Clone(fields)}
	maps.DeleteFunc(drive.Fields, func(field, _ string) bool { return binding.ExtraOf(field) != "" })
	switch drive.Kind {
	case storage.Disk:
		drive.Storage, drive.Format = lifecycle.Storage.In(fields), Format.In(fields)
		drive.Image, drive.ImageChecksum = Image.In(fields), Checksum.In(fields)
		drive.Size, _ = binding.ParseSize(lifecycle.Size.In(fields))
	case storage.Native:
		drive.Storage, drive.Format = lifecycle.Storage.In(fields), Format.In(fields)
	case storage.Passthrough:
		drive.Volume = lifecycle.Volume.In(fields)
	case storage.CDROM:
		drive.Volume = cmp.Or(lifecycle.Volume.In(fields), NoMedium)
		if HostCD.In(fields) != "" {
			drive.Volume = HostDrive
		}
	}
	return drive
}
