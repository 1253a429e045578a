package xolab

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat16"
)

const configDriveSize = 10 * mib

// addConfigDrive builds and attaches the drive that Xen Orchestra makes. Nothing
// in the documents is expanded: that is the work of its web page.
func (s *Server) addConfigDrive(m *vm, storage *sr, userData, networkConfig string) error {
	files := map[string]string{
		"meta-data":                       "instance-id: " + m.uuid + "\n",
		"user-data":                       userData,
		"openstack/latest/meta_data.json": fmt.Sprintf(`{"uuid":%q}`, m.uuid),
		"openstack/latest/user_data":      userData,
	}
	if networkConfig != "" {
		files["network-config"] = networkConfig
	}
	image, err := fatImage(files)
	if err != nil {
		return err
	}
	if m.viridian && !s.legacy {
		image = append(masterBootRecord(), image...)
	}
	disk, err := s.addImage("XO CloudConfigDrive", storage, image, s.faults.BlankDrive)
	if err != nil {
		return err
	}
	drive := &vbd{vm: m, vdi: disk, position: m.freePosition()}
	s.addVBD(drive)
	_ = drive.plug() // xo-server only logs a failed hot-plug
	return nil
}

func fatImage(files map[string]string) ([]byte, error) {
	scratch, err := os.CreateTemp("", "xolab-drive")
	if err != nil {
		return nil, err
	}
	defer scratch.Close()
	// The documents may hold secrets, so the file has no name while it holds them.
	if err := errors.Join(os.Remove(scratch.Name()), scratch.Truncate(configDriveSize)); err != nil {
		return nil, err
	}
	fat, err := fat16.Create(file.New(scratch, false), configDriveSize, 0, 512, "cidata", true)
	if err != nil {
		return nil, err
	}
	if err := fat.Mkdir("openstack/latest"); err != nil {
		return nil, err
	}
	for name, content := range files {
		entry, err := fat.OpenFile(name, os.O_CREATE|os.O_RDWR)
		if err != nil {
			return nil, err
		}
		_, err = entry.Write([]byte(content))
		err = errors.Join(err, entry.Close())
		if err != nil {
			return nil, err
		}
	}
	image := make([]byte, configDriveSize)
	_, err = scratch.ReadAt(image, 0)
	return image, err
}

// masterBootRecord declares one bootable FAT16 partition, from sector 1.
func masterBootRecord() []byte {
	record := make([]byte, 512)
	record[446], record[450], record[510], record[511] = 0x80, 0x0e, 0x55, 0xaa
	binary.LittleEndian.PutUint32(record[454:], 1)
	binary.LittleEndian.PutUint32(record[458:], configDriveSize/512+1)
	return record
}
