package ansible

import (
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
)

func TestAnOldReleaseIsRefusedInCheckModeToo(t *testing.T) {
	t.Parallel()
	p := harness.StartProxmox(t, withWeb1, func(c *pvelab.Cluster) { c.Version = "7.4" })
	c := newController(t, p.Env()...)
	c.writeTasks(`
    - firstboot.vm.proxmox_kvm: {name: web1, state: absent, force: true}`)
	p.WritesNothing(func() {
		c.play("--check").fails("Proxmox VE 7.4 is too old")
		c.play().fails("Proxmox VE 7.4 is too old")
	})
}
