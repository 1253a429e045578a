// Package qemuguest runs the lab's real guests: a cloud image under QEMU, on
// real disk images, with the drives that the VM really has.
package qemuguest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"firstboot/internal/lab/guest"
	"firstboot/internal/qemu"
	"firstboot/internal/tether"
)

// Options choose the image and the network. The zero value is good.
type Options struct {
	// Image is the path or URL of a cloud image. The default is built once, and cached.
	Image string
	// Release is what is built where no Image is named.
	Release qemu.Release
	// Network gives guests a route to all that the host reaches.
	Network bool
	// Progress hears of long steps, such as building the image.
	Progress qemu.Progress
}

// Runtime is a guest.Runtime whose volumes are files in a scratch directory.
type Runtime struct {
	options Options
	image   qemu.Disk
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	dir     string
	remove  func()
	files   atomic.Int64
	qcow2   func() (string, error) // the path of the image in that format

	mu      sync.Mutex
	running map[*machine]struct{} // nil once closed
}

var _ guest.Runtime = (*Runtime)(nil)

// New gets the image, which the first time takes minutes. The Runtime works
// until it is closed, or ctx ends.
func New(ctx context.Context, options Options) (*Runtime, error) {
	image, err := options.Release.Image(ctx, options.Image, options.Progress)
	if err != nil {
		return nil, fmt.Errorf("%w\nModel guests need neither QEMU nor an image: use `firstboot-lab --guests model`, "+
			"or `GUESTS=model` with make", err)
	}
	r := &Runtime{options: options, image: image, running: map[*machine]struct{}{}}
	r.dir, r.remove, err = tether.Scratch()
	if err != nil {
		return nil, err
	}
	r.ctx, r.cancel = context.WithCancel(ctx)
	r.qcow2 = sync.OnceValues(func() (string, error) {
		if image.Format == "qcow2" {
			return image.Path, nil
		}
		path := r.newPath()
		return path, image.Convert(r.ctx, path, "qcow2")
	})
	return r, nil
}

func (r *Runtime) newPath() string {
	return filepath.Join(r.dir, strconv.FormatInt(r.files.Add(1), 10))
}

// Kind returns guest.QEMU.
func (*Runtime) Kind() guest.Kind { return guest.QEMU }

// ImagePath returns where the cloud image is on the host.
func (r *Runtime) ImagePath() string { return r.image.Path }

// Blank returns an empty volume.
func (r *Runtime) Blank(size int64) (guest.Volume, error) {
	if size < 0 {
		return nil, fmt.Errorf("a volume cannot have %d bytes", size)
	}
	return &volume{runtime: r, size: size}, nil
}

// System returns a copy of the cloud image. NoCloudInit and NotCleaned each
// cost one boot, the first time that an image is given them.
func (r *Runtime) System(traits guest.Traits) (guest.Volume, error) {
	disk, err := r.imageWith(traits)
	if err != nil {
		return nil, err
	}
	return &volume{runtime: r, size: disk.Size, top: &layer{Disk: disk, cached: true}, bootable: true, traits: traits}, nil
}

// ImageFile opens the cloud image as a qcow2 file.
func (r *Runtime) ImageFile() (io.ReadSeekCloser, error) {
	path, err := r.qcow2()
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

// Import returns a volume with the image's content.
func (r *Runtime) Import(image io.Reader, format string) (_ guest.Volume, err error) {
	if !slices.Contains([]string{"raw", "qcow2", "vmdk"}, format) {
		return nil, fmt.Errorf("unknown image format %q", format)
	}
	file, err := os.Create(r.newPath())
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.Remove(file.Name())
		}
	}()
	_, err = io.Copy(file, image)
	err = errors.Join(err, file.Close())
	if err != nil {
		return nil, err
	}
	disk, err := qemu.Inspect(r.ctx, file.Name(), format)
	if err != nil {
		return nil, err
	}
	bootable, err := disk.Bootable(r.ctx)
	if err != nil {
		return nil, err
	}
	return &volume{runtime: r, size: disk.Size, top: newLayer(disk, nil), bootable: bootable}, nil
}

// Start powers a machine on.
func (r *Runtime) Start(hardware guest.Machine) (guest.Guest, error) {
	m, err := startMachine(r, hardware)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running == nil {
		return nil, errors.Join(errors.New("the guests' runtime is closed"), m.Kill())
	}
	r.running[m] = struct{}{}
	go func() {
		<-m.stopped
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.running, m)
	}()
	return m, nil
}

// Close ends every guest and discards every volume.
func (r *Runtime) Close() error {
	r.cancel()
	r.mu.Lock()
	machines := slices.Collect(maps.Keys(r.running))
	r.running = nil
	r.mu.Unlock()
	var errs []error
	for _, m := range machines {
		errs = append(errs, m.Kill())
	}
	r.remove()
	return errors.Join(errs...)
}
