// Package trial boots cloud-init's documents in a local, throwaway guest.
package trial

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/qemu"
	"firstboot/internal/qemu/serial"
	"firstboot/internal/tether"
)

// Options describe the guest.
type Options struct {
	Image     qemu.Disk // never written to
	MemoryMiB int
	Network   bool   // a route out
	Seal      string // as Boothook returned it
}

// A Guest is a running machine on its first boot.
type Guest struct {
	vm       *qemu.VM
	port     serial.Port
	fromBoot io.ReadCloser // the console, with all that it has shown
	composed userdata.Composed
	seal     string
	remove   func()
}

// rootShell takes the serial port from the login prompt, for which few
// documents leave a password. The reporter runs itself again, with an argument.
const rootShell = `[ $# = 0 ] && systemctl mask --runtime --quiet serial-getty@ttyS0.service &&
	systemd-run --quiet --no-block --unit=firstboot-shell -p DefaultDependencies=no -p Restart=always -p User=root \
	-p TTYPath=/dev/ttyS0 -p StandardInput=tty-force -p StandardOutput=tty -p SendSIGHUP=yes \
	-p Conflicts=shutdown.target /bin/sh -c 'exec "$SHELL" -l'
`

// Boothook returns what the documents of a trial must be composed with. With
// shell, the guest's console is a root shell.
func Boothook(shell bool) (boothook []byte, seal string) {
	proofs, seal := verdict.NewProofs(rand.Text())
	if !shell {
		return verdict.Reporter(proofs), seal
	}
	const interpreter = "#!/bin/sh\n"
	return bytes.Replace(verdict.Reporter(proofs), []byte(interpreter), []byte(interpreter+rootShell), 1), seal
}

// Start powers a guest on. The caller must Discard it.
func Start(ctx context.Context, composed userdata.Composed, o Options) (*Guest, error) {
	dir, remove, err := tether.Scratch()
	if err != nil {
		return nil, err
	}
	g := &Guest{composed: composed, seal: o.Seal, remove: remove}
	g.fromBoot = g.port.Connect(io.Discard)
	g.vm, err = g.powerOn(ctx, dir, o)
	if err != nil {
		remove()
		return nil, err
	}
	return g, nil
}

// spareRoom is added to the image's size, for what the documents install.
const spareRoom = 8 << 30

func (g *Guest) powerOn(ctx context.Context, dir string, o Options) (*qemu.VM, error) {
	root, err := o.Image.Overlay(ctx, filepath.Join(dir, "root.qcow2"), o.Image.Size+spareRoom)
	if err != nil {
		return nil, err
	}
	image := seed.Build(g.composed.Documents)
	cidata := qemu.Disk{Path: filepath.Join(dir, "seed.raw"), Format: "raw", Size: int64(len(image))}
	if err := os.WriteFile(cidata.Path, image, 0o600); err != nil {
		return nil, err
	}
	return qemu.Start(ctx, qemu.Config{
		MemoryMiB: o.MemoryMiB,
		Drives: []qemu.Drive{
			{Slot: qemu.Slot{Bus: qemu.SCSI}, Disk: root, Boot: 1},
			{Slot: qemu.Slot{Bus: qemu.Virtio}, Disk: cidata, ReadOnly: true},
		},
		NICs: nicsFor(g.composed.NetworkConfig), Network: o.Network, Agent: true, Console: &g.port,
	})
}

var macAddress = regexp.MustCompile(`\b[[:xdigit:]]{2}(:[[:xdigit:]]{2}){5}\b`)

// nicsFor returns a card for each MAC address that a network-config names:
// cloud-init fails if one is missing.
func nicsFor(networkConfig []byte) (nics []qemu.NIC) {
	for _, mac := range macAddress.FindAllString(strings.ToLower(string(networkConfig)), -1) {
		if nic := (qemu.NIC{MAC: mac}); !slices.Contains(nics, nic) {
			nics = append(nics, nic)
		}
	}
	if nics == nil {
		return []qemu.NIC{{}}
	}
	return nics
}

// Await returns the verdict, by the same channels and rules as on a cluster.
func (g *Guest) Await(ctx context.Context, documents seed.Documents, timeout time.Duration, progress func(news string)) verdict.Verdict {
	return verdict.Await(ctx, verdict.Watch{
		Agent:      agent{g.vm},
		Console:    g.watchConsole,
		IsInstance: func(id string) bool { return id == g.composed.InstanceID },
		Reporter:   g.composed.RunsBoothook,
		Seal:       g.seal,
		AnyAgent:   !g.composed.NeedsCloudInit,
		Documents:  &documents,
		Timing:     verdict.Timing{Timeout: timeout, Patience: verdict.DefaultPatience},
		Progress:   progress,
	})
}

func (g *Guest) watchConsole(context.Context) (io.ReadCloser, error) {
	// The stream ends only when the guest does.
	stream := g.fromBoot
	g.fromBoot = nil
	if stream == nil {
		return nil, verdict.ErrStopped
	}
	return stream, nil
}

// Shell connects to the root shell that Boothook started. Reading it ends when the guest is off.
func (g *Guest) Shell() io.ReadWriteCloser {
	console := g.port.Connect(g.vm.Keyboard())
	// The reporter would repeat itself, and the shell predates the guest's name.
	// A guest that is off shows at the first read.
	_, _ = io.WriteString(console, "systemctl stop --no-block firstboot-reporter; exec \"$SHELL\" -l\n")
	return console
}

// Discard cuts the power, and removes the guest's disks.
func (g *Guest) Discard() {
	g.vm.Kill()
	g.remove()
}
