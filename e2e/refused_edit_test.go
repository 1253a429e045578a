package e2e

import (
	"testing"

	"firstboot/e2e/harness"
)

func TestARefusedEditDoesNotBlockADestroy(t *testing.T) {
	t.Parallel()
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		lab := harness.StartProxmox(t)
		vm := harness.BaseVM.With(`power_state = "stopped"`)
		w := lab.Workspace(cli).Resources(vm, vm.Named("web2"))
		w.Run("apply", "-auto-approve").Succeeds()
		w.Resources(vm.Replacing(`"10G"`, `"9G"`), vm.Named("web2").With(`clone = "typo"`), vm.Named("web3").With(`target_node = "n9"`))
		lab.WritesNothing(func() { w.ApplyFails("cannot shrink", "must exist beforehand", "n9") })
		w.Destroy()
		expect(t, "the VMs left", len(lab.VMs()), "1")
	})
}
