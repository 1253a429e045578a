// Command ansible-module serves the Ansible modules firstboot.vm.proxmox_kvm and firstboot.vm.proxmox.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"firstboot/internal/ansible"
)

func main() {
	// A dropped SSH connection arrives as SIGHUP, and must not cut the tidying short.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	status := ansible.Main(ctx, os.Args[1:], os.Stdin, os.Stdout)
	stop()
	os.Exit(status)
}
