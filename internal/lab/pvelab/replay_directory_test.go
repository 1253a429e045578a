package pvelab

import (
	"path/filepath"
	"strings"
	"testing"

	"firstboot/internal/testenv"
)

// TestReplayUploadDirectoryRace plays a recording of two threads, whose lines are in order of completion.
// Where an upload failed, the deletion ran between its request and its copy. Elsewhere the copy came first or began afterwards.
func TestReplayUploadDirectoryRace(t *testing.T) {
	t.Parallel()
	const name = "upload-directory-race"
	lines := readTranscript(t, filepath.Join(testenv.Shared(t, "proxmox/two-nodes"), name+".jsonl"))
	cluster := (&setup{Node: "pve1", Users: lines[0].Setup.Users, ACLs: lines[0].Setup.ACLs}).cluster()
	cluster.Nodes = []Node{{Name: "pve1"}, {Name: "pve2"}}
	cluster.Storages = []Storage{{Name: "local", Type: "dir", Content: []string{"import"}}}
	p := &replay{lab: startLab(t, func(c *Cluster) { *c = cluster }).with(nil), name: name, ours: map[string]string{}}

	counts := &tally{}
	for i := 1; i < len(lines); i++ {
		if i+1 == len(lines) || lines[i+1].Task == nil || lines[i+1].Task.Status["exitstatus"] == "OK" {
			p.play(lines[i], counts)
			continue
		}
		deletion, upload := lines[i], lines[i+1]
		release := p.HoldTask("imgcopy")
		begun := p.do(p.request(upload))
		p.play(deletion, counts)
		release()
		equal(t, "the upload's end", strings.TrimPrefix(p.outcome(begun), "task: "), upload.Task.Status["exitstatus"].(string))
		counts.agreed++
		i++
	}
	equal(t, "calls that agree", counts.agreed, 36)
}
