package pvelab

import (
	"strconv"
	"testing"
)

func TestReplayOfSnapshots(t *testing.T) {
	t.Parallel()
	// The setup names roles that it does not define. The recording grants anew before it uses them.
	p, lines := startTwoNodeReplay(t, "snapshots", nil, func(c *Cluster) {
		c.Roles["Rlim0"], c.Roles["Rlim1"] = []string{"VM.Audit"}, []string{"Datastore.Audit"}
	})
	counts := &tally{}
	for _, r := range lines {
		p.adoptSnapshotTimes(510, r.Body)
		p.play(r, counts)
	}
	t.Logf("%d calls agree", counts.agreed)
	if counts.unserved > 0 {
		t.Errorf("%d calls are not served", counts.unserved)
	}
}

// adoptSnapshotTimes dates the lab's snapshots as a recorded list does.
func (p *replay) adoptSnapshotTimes(id int, body any) {
	envelope, _ := body.(object)
	list, _ := envelope["data"].([]any)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, item := range list {
		name, _ := item.(object)["name"].(string)
		if at, dated := item.(object)["snaptime"].(float64); dated && p.instances[id].snapshots[name] != nil {
			p.instances[id].snapshots[name].config["snaptime"] = strconv.Itoa(int(at))
		}
	}
}
