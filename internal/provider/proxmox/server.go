// Package proxmox is the Terraform provider for Proxmox VE: a front door on
// package pve that takes the syntax of every generation of Telmate's provider.
//
// proxmox_vm_qemu is driven by one table of args (args*.go). A layout binds that
// table to a value, and finds the settings of the VM that the value spells.
// From layouts, settle.go completes a plan, spec.go builds the engine's Spec,
// and refresh.go writes drift into state. The small resources use the framework.
package proxmox

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-mux/tf6muxserver"

	"firstboot/internal/provider/tfresource"
)

// Address is the provider's source address.
const Address = "localhost/firstboot/proxmox"

// NewServer returns the whole provider.
func NewServer(ctx context.Context) (tfprotov6.ProviderServer, error) {
	shared := &cluster{}
	vm := &lifecycle{vmResource: &vmResource{section: vmSection(), cluster: shared}, known: map[string]*knownVM{}}
	return tf6muxserver.NewMuxServer(ctx,
		providerserver.NewProtocol6(&proxmoxProvider{shared}),
		func() tfprotov6.ProviderServer {
			return &tfresource.Server{TypeName: "proxmox_vm_qemu", Version: 1, Block: vm.schema(), Resource: vm}
		})
}
