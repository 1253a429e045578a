package qemuguest

import (
	"fmt"

	"firstboot/internal/lab/guest"
	"firstboot/internal/qemu"
)

// drive is a guest.Drive whose volume a machine has claimed.
type drive struct {
	guest.Drive
	volume *volume // nil for an empty drive; a clone when the drive is read-only
}

func (d drive) writable() bool { return !d.CDROM && !d.ReadOnly }

func (d drive) slot() qemu.Slot { return qemu.Slot{Bus: qemu.Bus(d.Bus), Index: d.Index} }

func claim(wanted guest.Drive) (drive, error) {
	d := drive{Drive: wanted}
	if wanted.Volume == nil {
		return d, nil
	}
	v, ok := wanted.Volume.(*volume)
	if !ok {
		return d, fmt.Errorf("%s: the volume belongs to another kind of guest", d.Slot())
	}
	err := v.locked(func() error {
		if v.claimed {
			return guest.ErrInUse
		}
		v.claimed = d.writable()
		return nil
	})
	d.volume = v
	if err == nil && !d.writable() {
		d.volume, err = v.clone()
	}
	if err != nil {
		return d, fmt.Errorf("%s: %w", d.Slot(), err)
	}
	return d, nil
}

func (d drive) release() {
	switch {
	case d.volume == nil:
	case d.writable():
		d.volume.mu.Lock()
		defer d.volume.mu.Unlock()
		d.volume.claimed, d.volume.vm = false, nil
	default:
		_ = d.volume.Remove()
	}
}

// handOver describes drives to QEMU, and keeps their volumes from changing
// until open has given them to a process.
func handOver(drives []drive, open func([]qemu.Drive) (*qemu.VM, error)) error {
	described := make([]qemu.Drive, len(drives))
	for i, d := range drives {
		described[i] = qemu.Drive{Slot: d.slot(), CDROM: d.CDROM, ReadOnly: d.ReadOnly, Serial: d.Serial}
		if d.volume == nil {
			continue
		}
		d.volume.mu.Lock()
		defer d.volume.mu.Unlock()
		var err error
		described[i].Disk, err = d.volume.disk(d.writable())
		if err != nil {
			return err
		}
	}
	vm, err := open(described)
	for _, d := range drives {
		if err == nil && d.volume != nil && d.writable() {
			d.volume.vm, d.volume.slot = vm, d.slot()
		}
	}
	return err
}
