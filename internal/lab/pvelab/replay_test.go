package pvelab

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"firstboot/internal/testenv"
)

// replay is one transcript, played against a lab.
type replay struct {
	*lab
	name string
	// ours maps what the real server issued (task ids, tickets, digests, pids) to what the lab did.
	ours map[string]string
	held []func() // releases the tasks that the recording did not wait for
	// differences say, by line, why a call differs. A call that agrees may not be listed.
	differences map[int]string
}

func startReplay(t *testing.T, path string, edits ...func(*Cluster)) (*replay, []*recorded) {
	lines := readTranscript(t, path)
	return &replay{
		lab: lines[0].Setup.start(t, edits...).with(nil), name: strings.TrimSuffix(filepath.Base(path), ".jsonl"),
		ours: map[string]string{"<password>": replayPassword, "<token-secret>": replaySecret},
	}, lines[1:]
}

// startTwoNodeReplay returns the lab of a recording from two nodes, and the lines to play.
func startTwoNodeReplay(t *testing.T, name string, differences map[int]string, edits ...func(*Cluster)) (*replay, []*recorded) {
	p, lines := startReplay(t, filepath.Join(testenv.Shared(t, "proxmox/two-nodes"), name+".jsonl"), edits...)
	p.differences = differences
	return p, lines
}

type tally struct {
	sync.Mutex
	agreed, scripted, differing, unserved int
}

func (c *tally) String() string {
	return fmt.Sprintf("| %d | %d | %d | %d |", c.agreed, c.scripted, c.differing, c.unserved)
}

// TestReplay holds the lab to the calls that were recorded from real Proxmox code.
func TestReplay(t *testing.T) {
	paths := must(filepath.Glob(filepath.Join(testenv.Shared(t, "proxmox/transcripts"), "*.jsonl")))(t)
	counts := &tally{}
	t.Run("transcripts", func(t *testing.T) {
		for _, path := range paths {
			name := strings.TrimSuffix(filepath.Base(path), ".jsonl")
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				p, lines := startReplay(t, path)
				p.restoreLeftovers()
				for _, r := range inOrderOfArrival(name, lines) {
					p.play(r, counts)
				}
			})
		}
	})
	summary := counts.String()
	t.Log("| agree | of which with the recorded guest's reply | differ | not served |")
	t.Log(summary)
	if !t.Failed() && counts.agreed > 900 { // and not when -run chose some transcripts
		contains(t, fidelityPage(t), summary)
	}
}

func (p *replay) play(r *recorded, counts *tally) {
	if r.Method == "" {
		p.administer(r)
		return
	}
	at := line{p.name, r.line}
	reason, scripted := exceptions[at]+p.differences[r.line], slices.Contains(guestDependent[p.name], r.line)
	if scripted {
		script := &p.runtime.(*scriptedRuntime).script
		script.Store(r)
		defer script.Store(nil)
	}
	if followedByStart[at] {
		p.held = append(p.held, p.HoldTask("qmstart"))
	}
	got, difference := p.attempt(r)
	// The recordings omit the polls that came too early.
	mayCatchUp := reason == "" && isPoll(r) && got.status != http.StatusNotImplemented
	for deadline := time.Now().Add(10 * time.Second); difference != "" && mayCatchUp && time.Now().Before(deadline); {
		p.letTimePass()
		got, difference = p.attempt(r)
	}
	if followedByStart[line{p.name, r.line - 1}] {
		p.letTimePass()
	}

	counts.Lock()
	defer counts.Unlock()
	switch {
	case difference == "" && reason != "":
		p.t.Errorf("line %d agrees, and needs no exception", r.line)
	case difference == "":
		counts.agreed++
		counts.scripted += digit(scripted)
	case reason != "":
		counts.differing++
		p.t.Logf("line %d differs: %s", r.line, reason)
	case got.status == http.StatusNotImplemented:
		counts.unserved++
		p.t.Logf("line %d is not served: %s %s", r.line, r.Method, r.Path)
	default:
		p.t.Errorf("line %d, %s %s (-real +lab):\n%s", r.line, r.Method, r.Path, difference)
	}
}

func isPoll(r *recorded) bool {
	return r.Method == http.MethodGet || strings.HasSuffix(r.Path, "/ping")
}

func (p *replay) letTimePass() {
	p.releaseTasks()
	check(p.t, p.Settle(p.t.Context()))
	p.RefreshStatistics()
}

func (p *replay) releaseTasks() {
	for _, release := range p.held {
		release()
	}
	p.held = nil
}

// attempt makes a recorded call, and says how the answer differs.
func (p *replay) attempt(r *recorded) (answer, string) {
	theirTask := answer{body: encodeJSON(r.Body)}.upid()
	if theirTask != "" && r.Task == nil {
		p.held = append(p.held, p.HoldTask(strings.Split(theirTask, ":")[5]))
	}
	got := p.do(p.request(r))
	var body any
	if json.Unmarshal(got.body, &body) != nil {
		body = string(got.body)
	}
	p.learn(r.Body, body)
	want := object{"status": r.Status, "reason": r.Reason, "body": p.withoutStrangers(r, r.Body)}
	have := object{"status": got.status, "reason": got.reason, "body": p.withoutStrangers(r, body)}
	switch {
	case r.Task != nil:
		if slices.Contains(r.Task.Log, " OK") { // it got the lock that an earlier task held
			p.releaseTasks()
		}
		want["task"], have["task"] = r.Task.Status, p.finalStatus(got)
	case got.upid() != "":
		p.awaitSlowStep(got.upid())
	}
	return got, cmp.Diff(mask(want), mask(have))
}

func (p *replay) finalStatus(a answer) any {
	if a.upid() == "" {
		return nil
	}
	_ = p.waitForTask(a.upid())
	var status any
	check(p.t, json.Unmarshal(must(p.Do("GET", "/nodes/"+strings.Split(a.upid(), ":")[1]+"/tasks/"+a.upid()+"/status"))(p.t), &status))
	return status
}

func (p *replay) learn(theirs, ours any) {
	recording, _ := theirs.(object)
	lab, _ := ours.(object)
	for key, value := range recording {
		switch text := fmt.Sprint(value); {
		case lab[key] == nil:
		case strings.HasPrefix(text, "UPID:"), key == "digest", key == "ticket", key == "CSRFPreventionToken",
			key == "pid" && len(recording) == 1:
			p.ours[text] = fmt.Sprint(lab[key])
		default:
			p.learn(value, lab[key])
		}
	}
}

// withoutStrangers drops from lists what belongs to other scenarios, as the setup line allows.
func (p *replay) withoutStrangers(r *recorded, body any) any {
	envelope, _ := body.(object)
	list, isList := envelope["data"].([]any)
	if !isList || envelope["total"] != nil {
		return body
	}
	return object{"data": slices.DeleteFunc(slices.Clone(list), func(item any) bool {
		id, isOwned := item.(object)["vmid"].(float64)
		if item.(object)["special"] == 0.0 { // another scenario's role
			return true
		}
		if r.OnlyVM != 0 {
			return int(id) != r.OnlyVM
		}
		return isOwned && slices.Contains(strangers[p.name], int(id))
	})}
}

// administer does what the recording's administrator did on the node.
func (p *replay) administer(r *recorded) {
	switch {
	case r.Grant != nil:
		var grants []Grant
		for path, privileges := range r.Grant.Privileges {
			grants = append(grants, Grant{Path: path, Privileges: privileges})
		}
		check(p.t, p.SetGrants(r.Grant.User, grants...))
	case strings.HasPrefix(r.Step, "administrator writes "):
		check(p.t, p.AddFile(File{Volume: strings.Fields(r.Step)[2], Content: r.Observation["content"].(string)}))
	case r.Step == "administrator sets lock=backup":
		must(p.Do("PUT", "/nodes/pve1/qemu/200/config", "lock", "backup"))(p.t)
	case r.Step == "administrator unlocks":
		must(p.Do("PUT", "/nodes/pve1/qemu/200/config", "delete", "lock", "skiplock", "1"))(p.t)
	}
}

func fidelityPage(t *testing.T) string {
	return string(must(os.ReadFile(filepath.Join(testenv.Root(t), "docs", "lab-fidelity.md")))(t))
}
