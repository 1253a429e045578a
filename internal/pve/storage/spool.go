package storage

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
)

// spool holds a file between its download and its upload, whose length Proxmox must know beforehand.
// It has no name on the disk, so a kill leaves nothing, and runs of zeros take no space.
type spool struct {
	file *os.File
	size int64
	// leftover is the file's name, on a system that cannot delete an open file.
	leftover string
}

func newSpool(dir string) (*spool, error) {
	var file *os.File
	var err error
	// Many systems keep the usual directory in memory.
	if dir == "" && os.Getenv("TMPDIR") == "" {
		file, _ = os.CreateTemp("/var/tmp", "firstboot-")
	}
	if file == nil {
		file, err = os.CreateTemp(dir, "firstboot-")
	}
	if err != nil {
		return nil, spoolError(err)
	}
	s := &spool{file: file}
	if os.Remove(file.Name()) != nil {
		s.leftover = file.Name()
	}
	return s, nil
}

func spoolError(err error) error {
	return fmt.Errorf("cannot keep the file until its upload: %w. Set TMPDIR to a directory that has room", err)
}

var zeros [64 << 10]byte

// fill copies all of r.
func (s *spool) fill(r io.Reader) error {
	block := make([]byte, len(zeros))
	for {
		// Unlike io.ReadFull, this tells a source that ends from one that was cut off.
		n, err := 0, error(nil)
		for n < len(block) && err == nil {
			var more int
			more, err = r.Read(block[n:])
			n += more
		}
		if !bytes.Equal(block[:n], zeros[:n]) {
			if _, err := s.file.WriteAt(block[:n], s.size); err != nil {
				return spoolError(err)
			}
		}
		s.size += int64(n)
		if errors.Is(err, io.EOF) {
			return s.file.Truncate(s.size)
		} else if err != nil {
			return fmt.Errorf("it broke off, or is damaged: %w", err)
		}
	}
}

func (s *spool) Close() error {
	err := s.file.Close()
	if s.leftover != "" {
		err = errors.Join(err, os.Remove(s.leftover))
	}
	return err
}
