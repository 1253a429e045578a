package e2e

import (
	"testing"

	"firstboot/e2e/harness"
)

func TestAnImportedVMIsNotItsOwnReplacement(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	w := lab.Workspace(harness.Tofu).Resources(harness.BaseVM.With("lifecycle { create_before_destroy = true }"))
	release := lab.HoldTask("qmstart")
	process := w.Start("apply", "-auto-approve")
	harness.Await(t, "the start", func() bool {
		writes := lab.Writes()
		return len(writes) > 0 && writes[len(writes)-1].Path == "/nodes/n1/qemu/100/status/start"
	})
	process.Kill()
	process.Wait()
	release()

	w.Run("import", harness.BaseAddress, "n1/qemu/100").Succeeds()
	w.Apply("-replace=" + harness.BaseAddress)
	w.PlanIsEmpty()
	expectDone(t, w)
	expect(t, "the new VM's id", lab.Only("web1").ID, "101")
}
