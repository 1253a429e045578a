package qemu

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"firstboot/internal/poll"
)

// wiring holds QEMU's names for a drive.
type wiring struct {
	device string
	nodes  []string // its images, the one in use last
}

func (vm *VM) newName() string {
	vm.lastID++
	return fmt.Sprintf("d%d", vm.lastID)
}

// wire records a drive, and describes it to QEMU. An empty drive has no node.
func (vm *VM) wire(drive Drive) (node, device object) {
	w, name := &wiring{device: vm.newName()}, ""
	if drive.Disk.Path != "" {
		name = vm.newName()
		w.nodes, node = []string{name}, drive.node(name)
	}
	vm.drives[drive.Slot] = w
	return node, drive.device(w.device, name)
}

// onDrive changes the drive in a slot.
func (vm *VM) onDrive(slot Slot, change func(*wiring) error) error {
	vm.mu.Lock()
	defer vm.mu.Unlock()
	w, ok := vm.drives[slot]
	if !ok {
		return fmt.Errorf("%s%d holds no drive", slot.Bus, slot.Index)
	}
	return change(w)
}

// Plug adds a SCSI or virtio drive in a free slot.
func (vm *VM) Plug(ctx context.Context, drive Drive) (err error) {
	vm.mu.Lock()
	defer vm.mu.Unlock()
	if vm.drives[drive.Slot] != nil {
		return fmt.Errorf("%s%d is taken", drive.Bus, drive.Index)
	}
	node, device := vm.wire(drive)
	if node != nil {
		err = vm.control(ctx, "blockdev-add", node)
	}
	if err == nil {
		err = vm.control(ctx, "device_add", device)
		if err != nil {
			_ = vm.closeImages(ctx, vm.drives[drive.Slot])
		}
	}
	if err != nil {
		delete(vm.drives, drive.Slot)
	}
	return err
}

// Unplug removes a SCSI or virtio drive. It waits for the guest to let go of it.
func (vm *VM) Unplug(ctx context.Context, slot Slot) error {
	return vm.onDrive(slot, func(w *wiring) error {
		// A guest that is still booting misses the request, so it is repeated.
		err := poll.Until(ctx, func() (bool, error) {
			err := vm.control(ctx, "device_del", object{"id": w.device})
			if refusal, ok := errors.AsType[*Refusal](err); ok {
				return refusal.Class == "DeviceNotFound", nil
			}
			return false, err
		})
		if err != nil {
			return fmt.Errorf("the guest did not release %s%d: %w", slot.Bus, slot.Index, err)
		}
		delete(vm.drives, slot)
		return vm.closeImages(ctx, w)
	})
}

// closeImages waits for QEMU to drop its last reference to each image.
func (vm *VM) closeImages(ctx context.Context, w *wiring) error {
	for _, node := range slices.Backward(w.nodes) {
		err := poll.Until(ctx, func() (bool, error) {
			err := vm.control(ctx, "blockdev-del", object{"node-name": node})
			if _, busy := errors.AsType[*Refusal](err); busy {
				return false, nil
			}
			return true, err
		})
		if err != nil {
			return err
		}
	}
	w.nodes = nil
	return nil
}

// ChangeMedium puts a disc in a CD-ROM drive. The zero Disk empties it.
func (vm *VM) ChangeMedium(ctx context.Context, slot Slot, disc Disk) error {
	return vm.onDrive(slot, func(w *wiring) error {
		if err := vm.control(ctx, "eject", object{"id": w.device, "force": true}); err != nil {
			return err
		}
		if err := vm.closeImages(ctx, w); err != nil || disc.Path == "" {
			return err
		}
		name := vm.newName()
		if err := vm.control(ctx, "blockdev-add", Drive{Disk: disc, CDROM: true}.node(name)); err != nil {
			return err
		}
		w.nodes = []string{name}
		if err := vm.control(ctx, "blockdev-insert-medium", object{"id": w.device, "node-name": name}); err != nil {
			return err
		}
		return vm.control(ctx, "blockdev-close-tray", object{"id": w.device})
	})
}

// Resize grows a writable drive.
func (vm *VM) Resize(ctx context.Context, slot Slot, size int64) error {
	return vm.onDrive(slot, func(w *wiring) error {
		return vm.control(ctx, "block_resize", object{"node-name": w.nodes[len(w.nodes)-1], "size": size})
	})
}

// Divert sends a writable drive's writes to an Overlay of its image, which never changes again.
func (vm *VM) Divert(ctx context.Context, slot Slot, overlay Disk) error {
	return vm.onDrive(slot, func(w *wiring) error {
		name := vm.newName()
		node := Drive{Disk: overlay}.node(name)
		node["backing"] = nil
		if err := vm.control(ctx, "blockdev-add", node); err != nil {
			return err
		}
		if err := vm.control(ctx, "blockdev-snapshot", object{"node": w.nodes[len(w.nodes)-1], "overlay": name}); err != nil {
			return errors.Join(err, vm.control(ctx, "blockdev-del", object{"node-name": name}))
		}
		w.nodes = append(w.nodes, name)
		return nil
	})
}
