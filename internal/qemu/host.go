// Package qemu runs a local x86-64 guest, and builds and caches its image.
// No process or scratch file that it makes outlives the program.
package qemu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"sync"

	"firstboot/internal/tether"
)

const (
	emulator  = "qemu-system-x86_64"
	imageTool = "qemu-img"
)

// Installed returns an error that says what to install, if QEMU is missing.
func Installed() error {
	for _, program := range []string{emulator, imageTool} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("QEMU is not installed: %s is not on PATH (on Debian: sudo apt-get install qemu-system-x86 qemu-utils)",
				program)
		}
	}
	return nil
}

// Accelerated tells whether guests run under KVM, and not by emulation.
var Accelerated = sync.OnceValue(func() bool {
	// Some sandboxes offer the device on a processor that cannot run guests.
	processor, _ := os.ReadFile("/proc/cpuinfo")
	if runtime.GOARCH != "amd64" || !regexp.MustCompile(`\b(vmx|svm)\b`).Match(processor) {
		return false
	}
	device, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	return err == nil && device.Close() == nil
})

func runImageTool(ctx context.Context, arguments ...string) ([]byte, error) {
	var output, complaints bytes.Buffer
	command := exec.Command(imageTool, arguments...)
	command.Stdout, command.Stderr = &output, &complaints
	err := tether.Run(ctx, command)
	if err != nil && complaints.Len() > 0 {
		err = errors.New(string(bytes.TrimSpace(complaints.Bytes())))
	}
	return output.Bytes(), err
}
