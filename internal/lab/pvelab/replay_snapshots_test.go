package pvelab

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"firstboot/internal/testenv"
)

func TestReplayOfSnapshots(t *testing.T) {
	t.Parallel()
	lines := readTranscript(t, filepath.Join(testenv.Shared(t, "proxmox/two-nodes"), "snapshots.jsonl"))
	// The setup names roles that it does not define. The recording grants anew before it uses them.
	setup := lines[0].Setup
	setup.Roles = map[string]string{"Rlim0": "VM.Audit", "Rlim1": "Datastore.Audit"}
	// No call uses the btrfs storage, a type that the lab lacks.
	for i := range setup.Storages {
		setup.Storages[i].Type = strings.Replace(setup.Storages[i].Type, "btrfs", "dir", 1)
	}
	p := &replay{lab: setup.start(t).with(nil), name: "snapshots", ours: map[string]string{}}
	counts := &tally{}
	for _, r := range lines[1:] {
		p.adoptSnapshotTimes(r.Body)
		p.play(r, counts)
	}
	if t.Logf("%d calls agree", counts.agreed); counts.unserved > 0 {
		t.Errorf("%d calls are not served", counts.unserved)
	}
}

// adoptSnapshotTimes dates the lab's snapshots as a recorded list does.
func (p *replay) adoptSnapshotTimes(body any) {
	envelope, _ := body.(object)
	list, _ := envelope["data"].([]any)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, item := range list {
		name, _ := item.(object)["name"].(string)
		if at, dated := item.(object)["snaptime"].(float64); dated && p.vms[510].snapshots[name] != nil {
			p.vms[510].snapshots[name].config["snaptime"] = strconv.Itoa(int(at))
		}
	}
}
