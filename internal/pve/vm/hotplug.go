package vm

import (
	"slices"

	"firstboot/internal/pve/config"
)

func (vm *VM) hotplugs(feature string) bool { return config.HasFeature(vm.Running("hotplug"), feature) }

// hotpluggable predicts whether Proxmox applies an edit to a running VM, or leaves it pending.
func hotpluggable(vm *VM, e edit) bool {
	live := vm.Running(e.key)
	if config.VM.Row(e.key).AtOnce || e.to == live {
		return true
	}
	// Proxmox takes a removed device out of the boot order, which then waits for a restart, and unplugs no boot disk.
	order := config.BootOrder(vm.Config["boot"])
	if e.to == "" && (slices.Contains(order, e.key) || len(order) == 0 && vm.Running("bootdisk") == e.key) {
		return false
	}
	if config.IsDriveKey(e.key) {
		return driveHotpluggable(vm, e, live)
	}
	return config.VM.Hotplugs(e.key, config.Change{From: live, To: e.to, Running: vm.Running})
}

func driveHotpluggable(vm *VM, e edit, live string) bool {
	pluggable := vm.hotplugs("disk") && (config.BusOf(e.key) == "scsi" || config.BusOf(e.key) == "virtio")
	before, after := config.DriveFormat.Parse(live), config.DriveFormat.Parse(e.to)
	order := config.BootOrder(vm.Config["boot"])
	switch {
	case config.IsFirmwareState(e.key):
		return false
	case after["media"] == "cdrom" && len(order) > 0 && !slices.Contains(order, e.key):
		// Proxmox appends every CD-ROM that is written to the boot order.
		return before["media"] == "cdrom" && e.wave != waveReuse
	case live == "" || e.to == "" || e.wave == waveReuse:
		return pluggable
	case before["media"] == "cdrom":
		return true
	}
	return !slices.ContainsFunc([]string{"aio", "cache", "discard", "iothread", "product", "queues", "ro", "ssd", "vendor"},
		func(field string) bool { return before[field] != after[field] })
}
