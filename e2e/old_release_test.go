package e2e

import (
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
)

func TestAnOldReleaseIsRefusedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		const tooOld = "Proxmox VE 7.4 is too old"
		lab := harness.StartProxmox(t, func(c *pvelab.Cluster) { c.Version = "7.4" })
		w := lab.Workspace(cli)
		lab.WritesNothing(func() {
			w.Resources(harness.BaseVM).PlanFails(tooOld, "8.0 or later")
			w.Resources(`resource "proxmox_pool" "team" { poolid = "team" }`).ApplyFails(tooOld)
		})
	})
}
