package modelguest

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"firstboot/internal/lab/guest"
)

// volume is a disk of any size, of which only the leading bytes are stored.
type volume struct {
	data   []byte  // replaced under mu and never edited, so clones share it; zeros follow it
	system *system // nil unless an operating system is installed

	mu      sync.Mutex
	size    int64
	writer  bool // a running machine may write to it
	removed bool
}

func (v *volume) Size() int64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.size
}

func (v *volume) Clone() (guest.Volume, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.removed {
		return nil, guest.ErrRemoved
	}
	clone := &volume{size: v.size, data: v.data}
	if v.system != nil {
		clone.system = v.system.clone()
	}
	return clone, nil
}

func (v *volume) Grow(size int64) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.removed {
		return guest.ErrRemoved
	}
	if size < v.size {
		return fmt.Errorf("a volume of %d bytes cannot shrink to %d", v.size, size)
	}
	v.size = size
	return nil
}

func (v *volume) Open() (io.ReadCloser, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.removed {
		return nil, guest.ErrRemoved
	}
	return memoryFile{io.NewSectionReader(zeroPadded(v.data), 0, v.size)}, nil
}

func (v *volume) Remove() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.removed = true
	return nil
}

// claim reserves the drive's volume, as QEMU's image lock does.
func claim(drive guest.Drive) error {
	if drive.Volume == nil {
		return nil
	}
	v, ok := drive.Volume.(*volume)
	if !ok {
		return fmt.Errorf("%s: the volume belongs to another kind of guest", drive.Slot())
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.removed:
		return fmt.Errorf("%s: %w", drive.Slot(), guest.ErrRemoved)
	case v.writer:
		return fmt.Errorf("%s: %w", drive.Slot(), guest.ErrInUse)
	}
	v.writer = !drive.CDROM && !drive.ReadOnly
	return nil
}

func release(drives ...guest.Drive) {
	for _, drive := range drives {
		if v, ok := drive.Volume.(*volume); ok && !drive.CDROM && !drive.ReadOnly {
			v.mu.Lock()
			v.writer = false
			v.mu.Unlock()
		}
	}
}

// zeroPadded reads as its bytes, followed by zeros without end.
type zeroPadded []byte

func (z zeroPadded) ReadAt(into []byte, offset int64) (int, error) {
	n, _ := bytes.NewReader(z).ReadAt(into, offset)
	clear(into[n:])
	return len(into), nil
}

type randomAccess interface {
	io.ReadSeeker
	io.ReaderAt
}

// memoryFile passes bytes in memory off as an open file.
type memoryFile struct{ randomAccess }

func (memoryFile) Close() error               { return nil }
func (memoryFile) Stat() (fs.FileInfo, error) { return nil, fs.ErrInvalid }
