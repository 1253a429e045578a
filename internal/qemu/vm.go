package qemu

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"sync"

	"firstboot/internal/tether"
)

// Names of the channels to QEMU. Each is a socket in the guest's scratch directory.
const (
	monitorChannel = "monitor"
	consoleChannel = "console"
	agentChannel   = "org.qemu.guest_agent.0"

	agentSync = "guest-sync-delimited"
)

// VM is a running QEMU process. A reboot from inside keeps it.
type VM struct {
	monitor, agent *channel
	console        net.Conn
	kill           func()
	stopped        chan struct{}

	mu     sync.Mutex // held during a change of drives
	drives map[Slot]*wiring
	lastID int
}

// Start powers a guest on, and returns without waiting for it to boot. ctx
// bounds only the start.
func Start(ctx context.Context, config Config) (*VM, error) {
	if err := Installed(); err != nil {
		return nil, err
	}
	vm := &VM{stopped: make(chan struct{}), drives: map[Slot]*wiring{}}
	line := config.board()
	for _, drive := range config.Drives {
		node, device := vm.wire(drive)
		if node != nil {
			line.describe("-blockdev", node)
		}
		line.describe("-device", device)
	}
	sockets, err := listen(config, &line)
	if err != nil {
		return nil, err
	}
	defer sockets.close()

	var complaints bytes.Buffer
	command := exec.Command(emulator, line...)
	command.Dir, command.Stderr = sockets.dir, &complaints
	cut, err := tether.Start(command, tether.Kill)
	if err != nil {
		return nil, err
	}
	vm.kill = cut
	defer context.AfterFunc(ctx, vm.kill)()
	go func() {
		_ = command.Wait()
		vm.kill()
		sockets.close()
		close(vm.stopped)
	}()
	if err := vm.connect(ctx, sockets, config); err != nil {
		vm.Kill()
		if complaints.Len() > 0 {
			err = errors.New(string(bytes.TrimSpace(complaints.Bytes())))
		}
		return nil, fmt.Errorf("starting QEMU: %w", errors.Join(context.Cause(ctx), err))
	}
	return vm, nil
}

// sockets are where QEMU connects as it starts, so that no output is missed.
type sockets struct {
	dir       string
	listeners map[string]net.Listener
	close     func()
}

func listen(config Config, line *commandLine) (*sockets, error) {
	dir, remove, err := tether.Scratch()
	if err != nil {
		return nil, err
	}
	s := &sockets{dir: dir, listeners: map[string]net.Listener{}}
	s.close = sync.OnceFunc(func() {
		for _, listener := range s.listeners {
			_ = listener.Close()
		}
		remove()
	})
	open := func(name string) (id string) {
		id = fmt.Sprintf("c%d", len(s.listeners))
		listener, failure := net.Listen("unix", filepath.Join(dir, id))
		err = errors.Join(err, failure)
		if failure == nil {
			s.listeners[name] = listener
		}
		line.add("-chardev", fmt.Sprintf("socket,id=%s,path=%[1]s", id))
		return id
	}
	port := func(name string) {
		line.describe("-device", object{"driver": "virtserialport", "chardev": open(name), "name": name})
	}
	line.add("-mon", "mode=control,chardev="+open(monitorChannel))
	if config.Console != nil {
		line.add("-serial", "chardev:"+open(consoleChannel))
	}
	if config.Agent || len(config.Ports) > 0 {
		line.add("-device", "virtio-serial-pci,max_ports=8")
	}
	if config.Agent {
		port(agentChannel)
	}
	for name := range config.Ports {
		port(name)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (vm *VM) connect(ctx context.Context, sockets *sockets, config Config) error {
	for name, listener := range sockets.listeners {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		switch name {
		case monitorChannel:
			vm.monitor = newChannel(conn)
		case agentChannel:
			vm.agent = newChannel(conn)
		case consoleChannel:
			vm.console = conn
			go forward(config.Console, conn)
		default:
			go forward(config.Ports[name], conn)
		}
	}
	return vm.control(ctx, "qmp_capabilities", nil)
}

// forward copies the guest's output until it is off.
func forward(receiver io.WriteCloser, conn net.Conn) {
	_, _ = io.Copy(receiver, conn)
	_ = conn.Close()
	_ = receiver.Close()
}

func (vm *VM) control(ctx context.Context, command string, arguments object) error {
	_, err := vm.monitor.call(ctx, command, arguments)
	return err
}

// Agent runs a guest agent command, and returns its "return" member. It waits
// for the agent until ctx ends. The agent's own errors are a *Refusal.
func (vm *VM) Agent(ctx context.Context, command string, arguments any) (json.RawMessage, error) {
	if vm.agent == nil {
		return nil, errors.New("the guest has no agent channel")
	}
	// What is sent before the agent starts is run once it does, so only this may wait in line.
	if _, err := vm.agent.call(ctx, agentSync, object{"id": 1}); err != nil {
		return nil, err
	}
	if command == "guest-shutdown" { // it answers only to fail
		return json.RawMessage("{}"), vm.agent.send(ctx, 0, command, arguments)
	}
	return vm.agent.call(ctx, command, arguments)
}

// Keyboard takes what is typed on the serial console. It is nil without Config.Console.
func (vm *VM) Keyboard() io.Writer { return vm.console }

// PowerButton asks the guest to shut down.
func (vm *VM) PowerButton(ctx context.Context) error { return vm.control(ctx, "system_powerdown", nil) }

// Reset restarts the machine without asking the guest.
func (vm *VM) Reset(ctx context.Context) error { return vm.control(ctx, "system_reset", nil) }

// Pause stops the guest's processor.
func (vm *VM) Pause(ctx context.Context) error { return vm.control(ctx, "stop", nil) }

// Resume undoes Pause.
func (vm *VM) Resume(ctx context.Context) error { return vm.control(ctx, "cont", nil) }

// Kill cuts the power, and returns once the images are free.
func (vm *VM) Kill() {
	vm.kill()
	<-vm.stopped
}

// Stopped is closed when the process has ended, for whatever reason.
func (vm *VM) Stopped() <-chan struct{} { return vm.stopped }
