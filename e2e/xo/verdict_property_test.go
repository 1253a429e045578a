package xo_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestAnApplyChangesOnlyAStatusThatThePlanLeftUnknown(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s, random := newSite(t, options{}), rand.New(rand.NewPCG(seed, 12))
			choices := [][]string{
				{"echo one", "echo two", "exit 3"}, {"rerun", "ignore"}, {"Running", "Halted"},
				{"auto", "warn", "off"}, {"2147483648", "1073741824"},
			}
			chosen := make([]int, len(choices))
			for step := range 7 {
				pick := func(i int) string { return choices[i][chosen[i]] }
				config := x("hostname: web1", "runcmd: ["+pick(0)+"]", "2147483648", pick(4), "",
					fmt.Sprintf("cloud_init { on_change = %q }\npower_state = %q\nfirst_boot { verify = %q }", pick(1), pick(2), pick(3)))
				change := s.config(config).Plan().Changes()[vmX]
				result := s.Run("apply", "-auto-approve")
				got := s.Resource(vmX).Text(status)
				if change.AfterUnknown.Get(status) != true && change.After.Text(status) != got {
					t.Fatalf("step %d: planned %q, got %q, with\n%s", step, change.After.Text(status), got, config)
				}
				if got == "failed" && pick(3) == "auto" {
					result.Fails("First boot failed")
				} else {
					result.Succeeds()
					// A verdict that the apply kept to itself would show here.
					s.PlanIsEmpty()
					s.refresh().state(status, got)
				}
				if got == "done" && pick(0) == "exit 3" {
					t.Fatalf("step %d is done, with\n%s", step, config)
				}
				for _, i := range random.Perm(len(choices))[:2] {
					chosen[i] = (chosen[i] + 1 + random.IntN(len(choices[i])-1)) % len(choices[i])
				}
			}
		})
	}
}
