package pvelab

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"

	"firstboot/internal/lab/guest"
)

// line is a line of a transcript, counted from 1.
type line struct {
	transcript string
	number     int
}

// exceptions are the recorded calls that differ. A call that agrees may not be listed.
var exceptions = map[line]string{
	{"concurrency", 37}:   "the call lost a race inside its task, and the replay makes one call at a time",
	{"discovery", 36}:     "the list holds the tasks of earlier scenarios",
	{"errors", 33}:        "the words are those of Perl's JSON parser",
	{"resources-lag", 15}: "a worker with an older copy of the statistics answered",
	{"resources-lag", 21}: "a worker with an older copy of the statistics answered",
}

// guestDependent are the calls whose answer depends on the recorded guest's
// programs or speed. For them the guest's reply is derived from the recording,
// and what is tested is how Proxmox passes it on. Other agent calls meet a model guest.
var guestDependent = map[string][]int{
	"agent-privileges": {10, 22, 26, 28, 30, 34, 35, 36, 38, 39},
	"seed-boot-cdrom":  {10, 12, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 28},
	"seed-boot-disk":   {8, 10, 14, 15, 16, 17, 18, 19, 20, 21, 23},
}

// strangers are the VMs of other scenarios that a transcript's lists show.
var strangers = map[string][]int{"discovery": {101, 102, 110}, "resources-lag": {102}, "lxc-create": {100, 233, 234, 235}}

// followedByStart are the calls whose task leads to a start, which still ran at the next call.
var followedByStart = map[line]bool{{"power", 35}: true, {"running-vm", 24}: true}

// restoreLeftovers adds what a scenario found in place, and its setup line does not record.
func (p *replay) restoreLeftovers() {
	switch p.name {
	case "agent-privileges", "running-vm":
		must(p.Do("POST", "/nodes/pve1/qemu/101/status/start"))(p.t)
	case "pool-scoped-token":
		must(p.Do("POST", "/pools", "poolid", "team"))(p.t)
	case "pools-destroy":
		must(p.Do("POST", "/nodes/pve1/storage/ceph-storage/content", "vmid", "200", "filename", "vm-200-seed", "size", "4M"))(p.t)
	case "discovery":
		var grants []Grant
		for path := range strings.FieldsSeq("/vms/101 /vms/9000 /storage/ceph-storage /sdn/zones/localnetwork/vmbr0") {
			grants = append(grants, Grant{Path: path, Roles: []string{"PVEAuditor"}})
		}
		must(p.AddToken("lim@pve", grants...))(p.t)
		p.restoreImage()
	case "seed-privileges":
		check(p.t, p.AddUser(User{
			ID: "ops@pve", Tokens: []Token{{Name: "ci", Secret: replaySecret}}, Grants: []Grant{{Path: "/", Roles: []string{"PVEAdmin"}}},
		}))
		p.restoreImage()
	case "seed-import-rbd":
		p.restoreImage()
	}
}

func (p *replay) restoreImage() {
	const image = "local:import/debian-13.qcow2"
	check(p.t, p.AddFile(File{Volume: image, CloudImage: true}))
	p.mu.Lock()
	defer p.mu.Unlock()
	must(p.asRoot(p.nodes[0]).existing(image))(p.t).fileSize = 279904256
}

// inOrderOfArrival puts the winner of each race for a VMID first. Transcripts are in order of completion.
func inOrderOfArrival(transcript string, lines []*recorded) []*recorded {
	for i, r := range lines {
		if transcript == "concurrency" && r.Params["name"] == "racer0" {
			lines[i], lines[i-2] = lines[i-2], lines[i]
		}
	}
	return lines
}

// scriptedRuntime runs model guests whose agent can be made to reply as a recorded one did.
type scriptedRuntime struct {
	guest.Runtime
	script atomic.Pointer[recorded]
}

func (r *scriptedRuntime) Start(m guest.Machine) (guest.Guest, error) {
	g, err := r.Runtime.Start(m)
	return scriptedGuest{g, r}, err
}

type scriptedGuest struct {
	guest.Guest
	runtime *scriptedRuntime
}

func (g scriptedGuest) Agent(ctx context.Context, command string, arguments any) (json.RawMessage, error) {
	r := g.runtime.script.Load()
	if r == nil {
		return g.Guest.Agent(ctx, command, arguments)
	}
	data, _ := r.Body.(object)["data"].(object)
	refusal, refused := strings.CutPrefix(r.Reason, "Agent error: ")
	switch {
	case r.Reason == "QEMU guest agent is not running":
		return nil, guest.ErrNoAgent
	case command == "guest-ping", command == "guest-file-seek", command == "guest-file-close":
		return encodeJSON(object{}), nil
	case refused:
		return nil, &guest.AgentError{Class: "GenericError", Desc: refusal}
	case command == "guest-file-open":
		return encodeJSON(1000), nil
	case command == "guest-file-read":
		return encodeJSON(object{"buf-b64": latin1(data["content"].(string)), "eof": data["truncated"] == nil}), nil
	case data["result"] != nil:
		return encodeJSON(data["result"]), nil
	}
	reply := object{}
	for key, value := range data {
		if text, isText := value.(string); isText {
			value = latin1(text)
		} else if key == "exited" || strings.HasSuffix(key, "-truncated") {
			value = value == 1.0
		}
		reply[key] = value
	}
	return encodeJSON(reply), nil
}

func latin1(text string) []byte {
	var data bytes.Buffer
	for _, r := range text {
		data.WriteByte(byte(r))
	}
	return data.Bytes()
}
