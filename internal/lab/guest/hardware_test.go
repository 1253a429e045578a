package guest_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"firstboot/internal/lab/guest"
)

// TestHardware covers what needs no operating system.
func TestHardware(t *testing.T) {
	for name, test := range map[string]func(bench){
		"volumes": volumes, "formats": formats, "blank disk": blankDisk,
	} {
		t.Run(name, func(t *testing.T) { onBothKinds(t, test) })
	}
}

func (b bench) content(volume guest.Volume) string {
	b.Helper()
	reader, err := volume.Open()
	b.check(err)
	defer reader.Close()
	content, err := io.ReadAll(reader)
	b.check(err)
	return string(content)
}

func (b bench) refused(what string, err, want error) {
	b.Helper()
	if err == nil || want != nil && !errors.Is(err, want) {
		b.Errorf("%s: got %v, want a refusal (%v)", what, err, want)
	}
}

func volumes(b bench) {
	data := strings.Repeat("x", 1000)
	original := b.raw([]byte(data))
	b.equal("the size in whole sectors", original.Size(), int64(1024))
	clone, err := original.Clone()
	b.check(err)
	b.check(clone.Grow(4096))
	b.equal("the original's size", original.Size(), int64(1024))
	b.check(original.Remove())
	b.equal("the grown clone", b.content(clone), data+strings.Repeat("\x00", 3096))
	b.refused("shrinking", clone.Grow(512), nil)
	_, err = original.Clone()
	b.refused("cloning a removed volume", err, guest.ErrRemoved)

	huge, err := b.Blank(4 << 40)
	b.check(err)
	b.equal("a huge volume's size", huge.Size(), int64(4<<40))
}

func formats(b bench) {
	data := strings.Repeat("\x00", 1<<17) + strings.Repeat("seed", 1<<15)
	dir := b.directory(files{"raw": data})
	for _, options := range [][]string{{}, {"-c"}} {
		b.tool("qemu-img",
			append([]string{"convert", "-O", "qcow2", filepath.Join(dir, "raw"), filepath.Join(dir, "qcow2")}, options...)...)
		image, err := os.ReadFile(filepath.Join(dir, "qcow2"))
		b.check(err)
		volume, err := b.Import(bytes.NewReader(image), "qcow2")
		b.check(err)
		b.equal("the content came through", b.content(volume) == data, true)
	}
	for _, format := range []string{"qcow2", "vmdk", "vhd"} {
		_, err := b.Import(strings.NewReader(data), format)
		b.refused("raw bytes as "+format, err, nil)
	}

	// An upload must not be able to name a file of the host.
	b.tool("qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", filepath.Join(dir, "raw"), filepath.Join(dir, "overlay"))
	overlay, err := os.ReadFile(filepath.Join(dir, "overlay"))
	b.check(err)
	_, err = b.Import(bytes.NewReader(overlay), "qcow2")
	b.refused("an image with a backing file", err, nil)

	image, err := b.ImageFile()
	b.check(err)
	defer image.Close()
	imported, err := b.Import(image, "qcow2")
	b.check(err)
	b.equal("the cloud image's size", imported.Size(), b.system(guest.Traits{}).Volume.Size())
}

func blankDisk(b bench) {
	blank, err := b.Blank(1 << 30)
	b.check(err)
	disk := guest.Drive{Bus: guest.SCSI, Volume: blank, Boot: true}
	v := b.boot(disk, guest.Drive{Bus: guest.IDE, Index: 2, CDROM: true})
	_, err = b.Start(guest.Machine{Drives: []guest.Drive{disk}})
	b.refused("a second machine on the same disk", err, guest.ErrInUse)
	b.check(blank.Grow(2 << 30))
	b.equal("the size of a disk that grew in use", blank.Size(), int64(2<<30))

	medium := b.raw(make([]byte, 1<<16))
	b.check(v.Attach(guest.Drive{Bus: guest.IDE, Index: 2, CDROM: true, Volume: medium}))
	b.check(v.Attach(guest.Drive{Bus: guest.IDE, Index: 2, CDROM: true}))
	b.refused("plugging in an IDE disk", v.Attach(guest.Drive{Bus: guest.IDE, Volume: medium}), nil)
	b.refused("a slot that is taken", v.Attach(guest.Drive{Bus: guest.SCSI, Volume: medium}), nil)
	for _, bus := range []guest.Bus{guest.SCSI, guest.Virtio} {
		b.check(v.Attach(guest.Drive{Bus: bus, Index: 1, Volume: medium}))
		b.check(v.Detach(bus, 1))
		b.refused("unplugging twice", v.Detach(bus, 1), nil)
	}
	b.check(errors.Join(v.Pause(), v.Resume(), v.PowerButton(), v.Reset()))
	b.equal("the power button stopped a machine with no system", v.isOff(), false)

	b.check(v.Kill())
	b.equal("it is off", v.isOff(), true)
	b.refused("resetting a machine that is off", v.Reset(), guest.ErrOff)
	b.boot(disk)
}
