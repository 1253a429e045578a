package xolab

import (
	"fmt"
	"slices"
	"strconv"

	"firstboot/internal/lab/guest"
)

const (
	cdPosition = 3
	vhdBlock   = 2 * mib
	largestVDI = 2040 * gib
)

func (s *Server) diskMethods() map[string]method {
	ownVM := lookup{"vm", "VM", administrate}
	ownVDI := []lookup{{"id", "VDI", administrate}}
	onVBD := func(act func(*vbd) error) method {
		return method{params: "id:string", objects: []lookup{{"id", "VBD", administrate}},
			run: func(c *call) (any, error) { return true, act(s.vbds[c.text("id")]) }}
	}
	return map[string]method{
		"disk.create": {
			params:  "name:string size:integer sr:string vm?:string bootable?:boolean mode?:string position?:string",
			objects: []lookup{ownVM, {"sr", "SR", unchecked}}, run: s.createDisk,
		},
		"vm.attachDisk": {
			params:  "vm:string vdi:string bootable?:boolean mode?:string position?:string",
			objects: []lookup{ownVM, {"vdi", "VDI", administrate}}, run: s.attachDisk,
		},
		"vdi.set":    {params: "id:string name_label?:string name_description?:text size?:integer", objects: ownVDI, run: s.setVDI},
		"vdi.delete": {params: "id:string", objects: ownVDI, run: s.deleteVDI},
		"vdi.migrate": {
			params:  "id:string sr_id:string resourceSet?:string",
			objects: append(ownVDI, lookup{"sr_id", "SR", unchecked}), run: s.migrateVDI,
		},
		"vbd.connect":    onVBD((*vbd).plug),
		"vbd.disconnect": onVBD((*vbd).unplug),
		"vbd.delete":     onVBD(s.deleteVBD),
		"vm.insertCd": {
			params: "id:string cd_id:string force?:boolean", objects: []lookup{{"id", "VM", operate}, {"cd_id", "VDI", unchecked}},
			run: func(c *call) (any, error) { return true, s.insert(s.vms[c.text("id")], s.vdis[c.text("cd_id")]) },
		},
		"vm.ejectCd": {
			params: "id:string", objects: []lookup{{"id", "VM", operate}},
			run: func(c *call) (any, error) { return true, s.insert(s.vms[c.text("id")], nil) },
		},
	}
}

func (s *Server) addVDI(label string, storage *sr, volume guest.Volume, size int64) (*vdi, error) {
	disk := &vdi{named: newNamed(label), sr: storage, volume: volume}
	if err := disk.grow(size); err != nil {
		return nil, err
	}
	s.vdis[disk.id] = disk
	return disk, nil
}

func (s *Server) addBlankVDI(label string, storage *sr, size int64) (*vdi, error) {
	volume, err := s.runtime.Blank(512)
	if err != nil {
		return nil, err
	}
	return s.addVDI(label, storage, volume, size)
}

func (s *Server) copyVDI(original *vdi, storage *sr) (*vdi, error) {
	volume, err := original.volume.Clone()
	if err != nil {
		return nil, err
	}
	disk, err := s.addVDI(original.label, storage, volume, original.size)
	if err == nil {
		disk.description = original.description
	}
	return disk, err
}

// grow rounds up, as an SR of VHD files does.
func (d *vdi) grow(size int64) error {
	if size < 1 || size > largestVDI {
		return xapiError("SR_BACKEND_FAILURE_79", "", "VDI Invalid size", "")
	}
	if !d.sr.iso {
		size = (size + vhdBlock - 1) / vhdBlock * vhdBlock
	}
	d.size = size
	if size <= d.volume.Size() {
		return nil
	}
	return d.volume.Grow(size)
}

func (s *Server) removeVDI(disk *vdi) {
	delete(s.vdis, disk.id)
	_ = disk.volume.Remove() // what is left goes when the runtime closes
}

func (s *Server) drivesOf(disk *vdi) []*vbd {
	return where(s.vbds, func(b *vbd) bool { return b.vdi == disk })
}

func (s *Server) notInUse(disk *vdi, operation string) error {
	if slices.ContainsFunc(s.drivesOf(disk), func(b *vbd) bool { return b.attached }) {
		return &rpcError{17, "VDI in use", fields{"objectId": disk.id, "operation": operation}}
	}
	return nil
}

func (s *Server) addVBD(drive *vbd) {
	drive.id = newID()
	s.vbds[drive.id] = drive
	drive.vm.vbds = append(drive.vm.vbds, drive)
}

func (s *Server) removeVBD(drive *vbd) {
	delete(s.vbds, drive.id)
	drive.vm.vbds = slices.DeleteFunc(drive.vm.vbds, func(b *vbd) bool { return b == drive })
}

func (m *vm) occupies(position int) bool {
	return slices.ContainsFunc(m.vbds, func(b *vbd) bool { return b.position == position })
}

func (m *vm) freePosition() int {
	position := 0
	for position == cdPosition || m.occupies(position) {
		position++
	}
	return position
}

// wire makes the VBD that a call describes, unplugged.
func (s *Server) wire(c *call, disk *vdi) (*vbd, error) {
	m := s.vms[c.text("vm")]
	position := m.freePosition()
	if c.has("position") {
		var err error
		position, err = strconv.Atoi(c.text("position"))
		if err != nil {
			return nil, xapiError("INVALID_DEVICE", c.text("position"))
		}
	}
	if m.occupies(position) {
		return nil, xapiError("DEVICE_ALREADY_EXISTS", c.text("position"))
	}
	drive := &vbd{vm: m, vdi: disk, position: position, bootable: c.flag("bootable"), readOnly: c.text("mode") == "RO"}
	s.addVBD(drive)
	return drive, nil
}

func (b *vbd) forGuest() guest.Drive {
	drive := guest.Drive{Bus: guest.Virtio, Index: b.position, ReadOnly: b.readOnly, Boot: b.bootable}
	if b.cd {
		drive.Bus, drive.Index, drive.CDROM = guest.IDE, 2, true
	}
	if b.vdi != nil {
		drive.Volume = b.vdi.volume
	}
	return drive
}

func (b *vbd) plug() error {
	if err := b.vm.canHotPlug(); err != nil {
		return err
	}
	if b.attached {
		return xapiError("DEVICE_ALREADY_ATTACHED", b.id)
	}
	if b.vdi != nil && b.vdi.sr.host != nil && b.vdi.sr.host != b.vm.residentOn {
		return xapiError("SR_HAS_NO_PBDS", b.vdi.sr.id)
	}
	err := b.vm.domain.guest.Attach(b.forGuest())
	b.attached = err == nil
	return err
}

func (b *vbd) unplug() error {
	if err := b.vm.canHotPlug(); err != nil {
		return err
	}
	if !b.attached {
		return xapiError("DEVICE_ALREADY_DETACHED", b.id)
	}
	drive := b.forGuest()
	err := b.vm.domain.guest.Detach(drive.Bus, drive.Index)
	b.attached = err != nil
	return err
}

func (s *Server) deleteVBD(drive *vbd) error {
	if drive.attached && drive.unplug() != nil {
		return xapiError("OPERATION_NOT_ALLOWED", fmt.Sprintf("VBD '%s' still attached to '%s'", drive.id, drive.vm.id))
	}
	s.removeVBD(drive)
	return nil
}

// mayAddDisk holds a VM of a resource set to the set, and any other to the SR's ACLs.
func (s *Server) mayAddDisk(user *user, m *vm, storage *sr, size int64) error {
	if m == nil || m.resourceSet == "" {
		return s.permit(user, storage.id, administrate)
	}
	if err := s.permitInSet(user, m.resourceSet, storage.id); err != nil {
		return err
	}
	return s.withinQuota(user, m, "disk", size)
}

func (s *Server) createDisk(c *call) (any, error) {
	m, storage := s.vms[c.text("vm")], s.srs[c.text("sr")]
	if err := s.mayAddDisk(c.user, m, storage, c.number("size")); err != nil {
		return nil, err
	}
	disk, err := s.addBlankVDI(c.text("name"), storage, c.number("size"))
	if err != nil {
		return nil, err
	}
	s.flush()
	if m != nil {
		drive, err := s.wire(c, disk)
		if err != nil {
			s.removeVDI(disk)
			return nil, err
		}
		_ = drive.plug() // xo-server only logs a failed hot-plug
	}
	return disk.id, nil
}

func (s *Server) attachDisk(c *call) (any, error) {
	m, disk := s.vms[c.text("vm")], s.vdis[c.text("vdi")]
	if m.resourceSet != "" {
		if err := s.mayAddDisk(c.user, m, disk.sr, disk.size); err != nil {
			return nil, err
		}
	}
	drive, err := s.wire(c, disk)
	if err == nil && m.power == running {
		err = drive.plug()
	}
	return true, err
}

func (s *Server) setVDI(c *call) (any, error) {
	disk := s.vdis[c.text("id")]
	if size := c.number("size"); c.has("size") {
		if size < disk.size {
			return nil, &rpcError{10, fmt.Sprintf("cannot set new size (%d) below the current size (%d)", size, disk.size), fields{}}
		}
		err := s.permit(c.user, disk.sr.id, operate)
		if drives := s.drivesOf(disk); len(drives) == 1 && drives[0].vm.resourceSet != "" {
			err = s.withinQuota(c.user, drives[0].vm, "disk", size-disk.size)
		}
		if err == nil {
			err = s.notInUse(disk, "resize")
		}
		if err == nil {
			err = disk.grow(size)
		}
		if err != nil {
			return nil, err
		}
	}
	disk.rename(c.fields)
	return true, nil
}

func (s *Server) deleteVDI(c *call) (any, error) {
	disk := s.vdis[c.text("id")]
	if err := s.notInUse(disk, "destroy"); err != nil {
		return nil, err
	}
	for _, drive := range s.drivesOf(disk) {
		drive.vdi = nil
		if !drive.cd {
			s.removeVBD(drive)
		}
	}
	s.removeVDI(disk)
	return true, nil
}

func (s *Server) migrateVDI(c *call) (any, error) {
	target := s.srs[c.text("sr_id")]
	err := s.permit(c.user, target.id, administrate)
	if c.has("resourceSet") && !c.user.admin {
		err = s.permitInSet(c.user, c.text("resourceSet"), target.id)
	}
	if err != nil {
		return nil, err
	}
	moved, err := s.move(s.vdis[c.text("id")], target)
	if err != nil || s.legacy {
		return true, err
	}
	return moved.id, nil
}

// move gives the disk a new id, and new VBDs too unless it moves live.
func (s *Server) move(disk *vdi, target *sr) (*vdi, error) {
	if disk.sr == target {
		return disk, nil
	}
	drives := s.drivesOf(disk)
	for _, drive := range drives {
		if drive.attached && target.host != nil && target.host != drive.vm.residentOn {
			return nil, xapiError("VM_REQUIRES_SR", drive.vm.id, target.id)
		}
	}
	delete(s.vdis, disk.id)
	disk.id, disk.sr = newID(), target
	s.vdis[disk.id] = disk
	for _, drive := range drives {
		if !drive.attached {
			s.removeVBD(drive)
			s.flush() // the cache may well show the VM between its two VBDs
			s.addVBD(drive)
		}
	}
	return disk, nil
}

// insert changes the CD, or ejects it when medium is nil.
func (s *Server) insert(m *vm, medium *vdi) error {
	i := slices.IndexFunc(m.vbds, func(b *vbd) bool { return b.cd })
	switch {
	case i < 0 && medium == nil:
		return nil
	case i < 0 && m.occupies(cdPosition):
		s.addVBD(&vbd{vm: m, vdi: medium, position: m.freePosition(), cd: true, readOnly: true})
		return nil
	case i < 0:
		s.addVBD(&vbd{vm: m, vdi: medium, position: cdPosition, cd: true, readOnly: true})
		return nil
	}
	drive := m.vbds[i]
	if medium == nil && drive.vdi == nil {
		return xapiError("VBD_IS_EMPTY", drive.id)
	}
	drive.vdi = medium
	if drive.attached {
		return m.domain.guest.Attach(drive.forGuest())
	}
	return nil
}
