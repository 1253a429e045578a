package qemuguest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"firstboot/internal/lab/guest"
	"firstboot/internal/qemu"
	"firstboot/internal/qemu/serial"
)

// controlLimit bounds a request to QEMU, some of which wait for the guest.
const controlLimit = 2 * time.Minute

// machine is a guest that is powered on. While no drive can boot, it has no process.
type machine struct {
	runtime  *Runtime
	hardware guest.Machine
	port     serial.Port
	vm       atomic.Pointer[qemu.VM]
	power    context.Context // ends when the power is cut
	cut      context.CancelFunc
	stopped  chan struct{}

	mu     sync.Mutex // held during a request
	drives []drive
	traits guest.Traits // of the system that was booted
}

func startMachine(r *Runtime, hardware guest.Machine) (*machine, error) {
	m := &machine{runtime: r, hardware: hardware, stopped: make(chan struct{})}
	m.power, m.cut = context.WithCancel(r.ctx)
	context.AfterFunc(m.power, m.powerOff)
	err := m.whileOn(func(ctx context.Context, _ *qemu.VM) error {
		for _, wanted := range hardware.Drives {
			d, err := claim(wanted)
			if err != nil {
				return err
			}
			m.drives = append(m.drives, d)
		}
		return m.boot(ctx)
	})
	if err != nil {
		return nil, errors.Join(err, m.Kill())
	}
	return m, nil
}

// boot starts a process, if a drive in the boot order has something to boot.
func (m *machine) boot(ctx context.Context) error {
	order := m.bootOrder()
	if len(order) == 0 {
		return nil
	}
	m.traits = order[0].Volume.(*volume).traits
	config, err := m.config()
	if err != nil {
		return err
	}
	visible := slices.DeleteFunc(slices.Clone(m.drives), func(d drive) bool { return !m.sees(d) })
	return handOver(visible, func(described []qemu.Drive) (*qemu.VM, error) {
		for i, d := range visible {
			described[i].Boot = 1 + slices.Index(order, d.Drive)
			if order[0].CDROM && d.volume != nil && d.writable() {
				d.volume.bootable = true // an installer may write to it
			}
		}
		config.Drives = described
		vm, err := qemu.Start(ctx, config)
		if err != nil {
			return nil, err
		}
		m.vm.Store(vm)
		go func() {
			<-vm.Stopped()
			m.cut()
		}()
		return vm, nil
	})
}

func (m *machine) bootOrder() []guest.Drive {
	var all []guest.Drive
	for _, d := range m.drives {
		all = append(all, d.Drive)
	}
	return slices.DeleteFunc(guest.BootOrder(all), func(d guest.Drive) bool {
		v := d.Volume.(*volume)
		v.mu.Lock()
		defer v.mu.Unlock()
		return !v.bootable
	})
}

// sees tells whether a drive is wired up: to a kernel without its driver, it is not there.
func (m *machine) sees(d drive) bool { return !m.traits.NoIDE || d.Bus.Hotplug() }

func (m *machine) config() (qemu.Config, error) {
	config := qemu.Config{UUID: m.hardware.UUID, Network: m.runtime.options.Network, Agent: m.hasAgent()}
	for _, nic := range slices.SortedFunc(slices.Values(m.hardware.NICs), func(a, b guest.NIC) int { return a.Index - b.Index }) {
		lease, err := nic.Lease()
		if err != nil {
			return config, fmt.Errorf("net%d: %w", nic.Index, err)
		}
		config.NICs = append(config.NICs, qemu.NIC{MAC: nic.MAC, Lease: lease})
	}
	if m.hardware.SerialPort {
		config.Console = &m.port
	}
	if m.traits.BlockedFileCalls {
		config.Files = append(config.Files, blockFileCalls)
	}
	if m.hardware.Store != nil {
		config.Files = append(config.Files, xenstoreFiles...)
		config.Ports = map[string]io.WriteCloser{xenstorePort: xenstore(m.hardware.Store)}
	}
	return config, nil
}

func (m *machine) hasAgent() bool { return m.hardware.Agent && !m.traits.NoAgent }

func (m *machine) powerOff() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if vm := m.vm.Load(); vm != nil {
		vm.Kill()
	} else {
		_ = m.port.Close()
	}
	for _, d := range m.drives {
		d.release()
	}
	close(m.stopped)
}

// whileOn runs a request that only a running machine takes. vm is nil while it has no process.
func (m *machine) whileOn(request func(ctx context.Context, vm *qemu.VM) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	ctx, cancel := context.WithTimeout(m.power, controlLimit)
	defer cancel()
	if ctx.Err() != nil {
		return guest.ErrOff
	}
	err := request(ctx, m.vm.Load())
	if errors.Is(err, qemu.ErrStopped) || errors.Is(err, context.Canceled) {
		return guest.ErrOff
	}
	return err
}

// press sends a request that means nothing to a machine with no process.
func (m *machine) press(button func(*qemu.VM, context.Context) error) error {
	return m.whileOn(func(ctx context.Context, vm *qemu.VM) error {
		if vm == nil {
			return nil
		}
		return button(vm, ctx)
	})
}

func (m *machine) Agent(ctx context.Context, command string, arguments any) (json.RawMessage, error) {
	if vm := m.vm.Load(); vm != nil && m.hasAgent() {
		reply, err := vm.Agent(ctx, command, arguments)
		if refusal, ok := errors.AsType[*qemu.Refusal](err); ok {
			return nil, &guest.AgentError{Class: refusal.Class, Desc: refusal.Desc}
		}
		if ctx.Err() == nil && !errors.Is(err, qemu.ErrStopped) {
			return reply, err
		}
	}
	select {
	case <-ctx.Done():
	case <-m.stopped:
	}
	return nil, guest.ErrNoAgent
}

func (m *machine) Console() (io.ReadWriteCloser, error) {
	switch vm := m.vm.Load(); {
	case !m.hardware.SerialPort:
		return nil, guest.ErrNoSerialPort
	case m.power.Err() != nil:
		return nil, guest.ErrOff
	case vm == nil:
		return m.port.Connect(io.Discard), nil
	default:
		return m.port.Connect(vm.Keyboard()), nil
	}
}

func (m *machine) find(bus guest.Bus, index int) int {
	return slices.IndexFunc(m.drives, func(d drive) bool { return d.Bus == bus && d.Index == index })
}

func (m *machine) Attach(wanted guest.Drive) error {
	return m.whileOn(func(ctx context.Context, vm *qemu.VM) error {
		at := m.find(wanted.Bus, wanted.Index)
		var occupant *guest.Drive
		if at >= 0 {
			occupant = &m.drives[at].Drive
		}
		if err := wanted.CheckPlug(occupant); err != nil {
			return err
		}
		d, err := claim(wanted)
		if err != nil {
			return err
		}
		if vm != nil && m.sees(d) {
			err = handOver([]drive{d}, func(described []qemu.Drive) (*qemu.VM, error) {
				if at >= 0 {
					return vm, vm.ChangeMedium(ctx, d.slot(), described[0].Disk)
				}
				return vm, vm.Plug(ctx, described[0])
			})
		}
		switch {
		case err != nil:
			d.release()
		case at >= 0:
			m.drives[at].release()
			m.drives[at] = d
		default:
			m.drives = append(m.drives, d)
		}
		return err
	})
}

func (m *machine) Detach(bus guest.Bus, index int) error {
	return m.whileOn(func(ctx context.Context, vm *qemu.VM) error {
		at := m.find(bus, index)
		if at < 0 || !bus.Hotplug() {
			return fmt.Errorf("%s%d cannot be unplugged", bus, index)
		}
		if vm != nil {
			if err := vm.Unplug(ctx, m.drives[at].slot()); err != nil {
				return err
			}
		}
		m.drives[at].release()
		m.drives = slices.Delete(m.drives, at, at+1)
		return nil
	})
}

func (m *machine) Reset() error {
	return m.whileOn(func(ctx context.Context, vm *qemu.VM) error {
		if vm == nil {
			return m.boot(ctx)
		}
		return vm.Reset(ctx)
	})
}

func (m *machine) PowerButton() error { return m.press((*qemu.VM).PowerButton) }

func (m *machine) Pause() error { return m.press((*qemu.VM).Pause) }

func (m *machine) Resume() error { return m.press((*qemu.VM).Resume) }

func (m *machine) Kill() error {
	m.cut()
	<-m.stopped
	return nil
}

func (m *machine) Stopped() <-chan struct{} { return m.stopped }
