package bench

import (
	"testing"

	"firstboot/e2e/harness"
)

// BenchmarkFirstPlan measures the processor time of the CLI and the provider together.
func BenchmarkFirstPlan(b *testing.B) {
	measure(b, []contender{firstboot, inBpgsSyntax, bpg, telmate}, func(b *testing.B, c contender) {
		w := c.workspace(harness.StartProxmox(b))
		b.ReportMetric(median(3, func() float64 { return w.Run("plan", vms(100)).Succeeds().Says("100 to add").CPU.Seconds() }), "s-cpu")
	})
}

// BenchmarkRefresh counts the requests of a plan with nothing to do, at two sizes of fleet.
func BenchmarkRefresh(b *testing.B) {
	const few, many = 2, 12
	running := contender{name: "firstboot-running", vm: stoppedClone.Without("vm_state")}
	measure(b, []contender{firstboot, running, inBpgsSyntax, bpg, tuned}, func(b *testing.B, c contender) {
		requests := func(count int) float64 {
			lab := harness.StartProxmox(b)
			w := c.workspace(lab)
			apply(w, count)
			lab.RefreshStatistics()
			lab.ClearLog()
			w.Run("plan", vms(count)).Succeeds()
			return float64(len(lab.Requests()))
		}
		least := requests(few)
		each := (requests(many) - least) / (many - few)
		b.ReportMetric(each, "requests/vm")
		b.ReportMetric(least-few*each, "requests/run")
	})
}
