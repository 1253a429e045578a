package pvelab

import (
	"path/filepath"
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
		p.play(r, counts)
	}
	t.Logf("%d agree, %d differ, %d are not served", counts.agreed, counts.differing, counts.unserved)
}
