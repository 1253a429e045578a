package vm

import (
	"context"

	"firstboot/internal/pve/guest"
)

// Adopt makes the VM's Record say that a Spec was applied, as another tool did. What a later Spec leaves out of it is then removed.
func (e *Engine) Adopt(spec Spec, vm *VM) {
	r := e.newRun(spec, vm)
	r.last.seed = vm.Record.Seed
	r.Run.Remember()
	vm.Record.Password = "" // the next update compares it with the VM's own
}

// HasPassword compares a password with the one that Proxmox stores for cloud-init.
func (e *Engine) HasPassword(ctx context.Context, ref guest.Ref, password string) (bool, error) {
	ref.Record.Password = ""
	spec := Spec{Spec: guest.Spec{Options: map[string]string{"cipassword": password}}}
	vm, err := e.Observe(ctx, ref, &spec)
	if err != nil {
		return false, err
	}
	return vm.Config["cipassword"] != "" && vm.hasPassword(spec), nil
}
