package pvelab

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"strings"
	"testing"
	"time"

	"firstboot/internal/testenv"
)

const (
	archiveFile = "the lab's backup is no real archive"
	noOverwrite = "the lab restores over no container"
	anyOrder    = "of several missing privileges Proxmox names any, by the order of a Perl hash"
)

// containerDifferences do not list the calls that answer 501: those on backups and on the firewall.
var containerDifferences = map[string]map[int]string{
	"lxc-clone-destroy": {23: archiveFile, 28: noOverwrite, 29: archiveFile},
	"lxc-privileges":    {70: anyOrder, 78: anyOrder, 80: anyOrder},
}

// TestReplayOfContainers plays each series on one lab, as each recording goes on where the last one ended.
func TestReplayOfContainers(t *testing.T) {
	for _, series := range [][]string{{"lxc-create", "lxc-config", "lxc-clone-destroy"}, {"lxc-privileges"}, {"lxc-running"}} {
		t.Run(series[0], func(t *testing.T) {
			t.Parallel()
			p, _ := startTwoNodeReplay(t, series[0], nil, asRecordedForContainers)
			p.restoreVMs(map[string]object{"9000": recordedTemplate})
			if series[0] != "lxc-create" {
				check(t, p.AddFile(File{Volume: "local:vztmpl/tiny-13_amd64.tar.gz"}))
			}
			for _, name := range series {
				p.name, p.differences = name, containerDifferences[name]
				counts := &tally{}
				for _, r := range readTranscript(t, testenv.Shared(t, "proxmox/two-nodes/"+name+".jsonl"))[1:] {
					p.playContainerCall(r, counts)
				}
				if row := "| `" + name + "` " + counts.String(); !strings.Contains(fidelityPage(t), row) {
					t.Errorf("docs/lab-fidelity.md lacks the row %s", row)
				}
			}
		})
	}
}

// asRecordedForContainers adds what the setup lines leave out.
func asRecordedForContainers(c *Cluster) {
	for i := range c.Nodes {
		c.Nodes[i].CPUs, c.Nodes[i].Bridges = 2, []string{"vmbr0", "vmbr1"}
	}
	c.Roles["Rlim0"] = []string{"VM.Audit"}
	c.Users[0].Tokens = append(c.Users[0].Tokens, Token{Name: "ci", Secret: replaySecret})
}

// playContainerCall reproduces the moments at which the recording met work that was still under way.
func (p *replay) playContainerCall(r *recorded, counts *tally) {
	p.SetTiming(Timing{Statistics: time.Hour})
	switch (line{p.name, r.line}) {
	case line{"lxc-running", 2}:
		p.held = append(p.held, p.HoldTask("vzstart"))
	case line{"lxc-running", 4}:
		p.SetTiming(Timing{Statistics: time.Hour, Addresses: time.Hour})
	case line{"lxc-running", 51}:
		p.adoptSnapshotTimes(320, r.Body)
	case line{"lxc-clone-destroy", 13}:
		p.held = append(p.held, p.HoldTask("vztemplate"))
	case line{"lxc-clone-destroy", 23}:
		check(p.t, p.AddFile(File{Volume: "local:backup/vzdump-lxc-301-2026_12_31-21_27_36.tar.zst", Node: "pve1", BackupOf: 301}))
	}
	if r.As == rootUser {
		p.mu.Lock()
		r.Headers = map[string]string{"Cookie": "PVEAuthCookie=" + p.newTicket(rootUser), "CSRFPreventionToken": p.csrfToken(rootUser, "0")}
		p.mu.Unlock()
	}
	p.play(r, counts)
}

func systemArchive(t *testing.T, name, content string) []byte {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	check(t, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))}))
	must(archive.Write([]byte(content)))(t)
	check(t, errors.Join(archive.Close(), compressor.Close()))
	return packed.Bytes()
}
