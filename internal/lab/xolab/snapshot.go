package xolab

import (
	"maps"
	"slices"
)

// Snapshot keeps the disks and the xenstore keys of a VM. Reverting halts the VM,
// and gives it copies of those disks under new ids, as XAPI does.
func (s *Server) Snapshot(vmID string) (revert func() error, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.vms[vmID]
	if m == nil {
		return nil, noSuchObject(vmID, "VM")
	}
	var drives []vbd
	for _, original := range m.vbds {
		drive := *original
		drive.attached = false
		if !drive.cd {
			disk := *drive.vdi
			disk.volume, err = disk.volume.Clone()
			if err != nil {
				return nil, err
			}
			drive.vdi = &disk
		}
		drives = append(drives, drive)
	}
	xenstore := maps.Clone(m.xenstore)
	return func() error { return s.revert(m, drives, xenstore) }, nil
}

func (s *Server) revert(m *vm, drives []vbd, xenstore map[string]string) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.flush()
	if m.domain != nil {
		s.cutPower(m)
	}
	for _, drive := range slices.Clone(m.vbds) {
		s.removeVBD(drive)
		if !drive.cd {
			s.removeVDI(drive.vdi)
		}
	}
	for _, drive := range drives {
		if !drive.cd {
			drive.vdi, err = s.copyVDI(drive.vdi, drive.vdi.sr)
			if err != nil {
				return err
			}
		}
		s.addVBD(&drive)
	}
	m.xenstore = maps.Clone(xenstore)
	return nil
}
