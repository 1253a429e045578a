package pvelab

import (
	"strings"
	"testing"
	"time"
)

// haDifferences are the lines of the recording that differ. One that agrees may not be listed.
var haDifferences = map[int]string{
	12: "the status has the watchdogs, which the lab lacks, and whichever node won the election as master",
	22: "the migration check has empty entries for resource affinity, which the lab lacks",
}

// TestReplayHA holds the lab to the real HA manager on two nodes. The lab's manager
// makes a loop only where the recording waited, so every other call comes between two.
func TestReplayHA(t *testing.T) {
	t.Parallel()
	p, lines := startTwoNodeReplay(t, "ha", haDifferences, func(c *Cluster) { c.Timing.HALoop = time.Hour })

	agreed := 0
	for _, r := range lines {
		if wanted, waits := strings.CutPrefix(r.Step, "polled until "); waits {
			// The recording gave up on the request that the manager dropped.
			if gaveUp := r.Observation["seconds"].(float64) > 90; p.loopUntil(wanted) == gaveUp {
				t.Fatalf("line %d, %s: the lab differs", r.line, r.Step)
			}
		}
		if r.Method == "" {
			continue
		}
		switch _, difference := p.attempt(r); {
		case (difference == "") == (haDifferences[r.line] != ""):
			t.Errorf("line %d, %s %s, listed as %q (-real +lab):\n%s", r.line, r.Method, r.Path, haDifferences[r.line], difference)
		case difference == "":
			agreed++
		}
	}
	t.Logf("%d calls agree, and %d differ", agreed, len(haDifferences))
}

// loopUntil runs the manager until the recording's VM is, say, "running on pve1".
func (p *replay) loopUntil(wanted string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	v, resource := p.instances[535], p.ha.resources[535]
	for range 5 {
		p.manageAll()
		check(p.t, p.asRoot(v.node).await(forever, func() bool { return !resource.busy }))
		if wanted == map[bool]string{true: "running", false: "stopped"}[v.running()]+" on "+v.node.Name {
			return true
		}
	}
	return false
}
