package xolab

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"firstboot/internal/poll"
	"firstboot/internal/testenv"
)

// knownDifferences are the calls that the lab answers otherwise, by transcript and method.
var knownDifferences = map[string]string{
	"16 vm.start":           "the stand-in for XAPI was told to find no host",
	"48 disk.exportContent": "the disk was made by a call that is not recorded",
}

// exchange is a recorded call and its answer.
type exchange struct {
	line           int
	method         string
	params, answer fields
	user           fields
	uploaded       string // the VDI that came of a disk.import
}

// shapes holds each "type.field.member: JSON type" that was seen.
type shapes map[string]bool

// freeKeys are the fields whose members are data, and no names.
var freeKeys = []string{"addresses", "blockedOperations", "current_operations", "xenStoreData", "limits"}

func (s shapes) note(path string, value any) {
	s[path+": "+strings.Replace(jsonType(value), "integer", "number", 1)] = true
	for _, item := range as[[]any](value) {
		s.note(path+"[]", item)
	}
	for name, member := range as[map[string]any](value) {
		if slices.Contains(freeKeys, path[strings.LastIndex(path, ".")+1:]) {
			name = "*"
		}
		s.note(path+"."+name, member)
	}
}

func (s shapes) noteObjects(byID fields) {
	for id, object := range byID {
		if kind := byID.object(id).text("type"); kind != "" {
			s.note(kind, object)
		}
	}
}

// replay sends the recorded calls to one lab, each about the lab's counterparts of the recorded objects.
type replay struct {
	*wire
	objects    map[string]fields // as last recorded
	drives     map[string]fields // a recorded VM's VBD, by its VDI
	user       string
	ids        map[string]string // from the recording's to the lab's
	real, ours shapes
}

func (r *replay) load(path string) (calls []*exchange) {
	content, err := os.ReadFile(path)
	if err != nil {
		r.t.Fatal(err)
	}
	open, users := map[string]*exchange{}, map[int64]fields{}
	var lastImport *exchange
	for i, text := range bytes.Split(content, []byte("\n")) {
		line := decode(text)
		sent, received, conn := line.object("send"), line.object("recv"), line.number("conn")
		if line.text("http") == http.MethodPost {
			lastImport.uploaded = decode([]byte(line.text("body"))).text("result")
		}
		if sent != nil {
			call := &exchange{line: i + 1, method: sent.text("method"), params: sent.object("params"), user: users[conn]}
			open[fmt.Sprint(conn, " ", sent["id"])], calls = call, append(calls, call)
		}
		listed := received.object("params").object("items")
		if call := open[fmt.Sprint(conn, " ", received["id"])]; call != nil {
			call.answer = received
			switch call.method {
			case "session.signIn":
				users[conn] = received.object("result")
				call.user = users[conn]
				r.ids[call.user.text("id")] = r.lab.UserID(call.user.text("email"))
			case "disk.import":
				lastImport = call
			case "xo.getAllObjects":
				listed = received.object("result")
			}
		}
		r.real.noteObjects(listed)
		for id := range listed {
			if object := listed.object(id); object != nil {
				r.objects[id] = object
				if object.text("type") == "VBD" && r.objects[object.text("VM")].text("type") == "VM" {
					r.drives[object.text("VDI")] = object
				}
			}
		}
	}
	return slices.DeleteFunc(calls, func(call *exchange) bool { return call.answer == nil })
}

// find returns a field of the first object of the lab that matches, or "".
func (r *replay) find(kind string, filter fields, field string) (text string) {
	r.lab.locked(func() {
		for _, object := range r.lab.cache {
			if object.text("type") == kind && matches(map[string]any(object.fields), map[string]any(filter)) {
				text = object.text(field)
			}
		}
	})
	return text
}

// counterpart returns the lab's id for a recorded one. Any other text stays.
func (r *replay) counterpart(id string) string {
	object := r.objects[id]
	if object == nil || r.ids[id] != "" {
		return cmp.Or(r.ids[id], id)
	}
	kind, named := object.text("type"), fields{"name_label": object["name_label"]}
	place := func(vbd fields) fields {
		return fields{"VM": r.counterpart(vbd.text("VM")), "position": vbd["position"]}
	}
	switch kind {
	case "pool", "host":
		return r.find(kind, fields{"name_label": map[string]string{"pool": "lab", "host": "xcp1"}[kind]}, "id")
	case "VM-template", "SR", "network":
		return cmp.Or(r.find(kind, named, "id"),
			r.find(kind, fields{"name_label": map[string]string{"SR": "ISOs", "network": "dmz"}[kind]}, "id"), id)
	case "PIF":
		device := cmp.Or(map[string]string{"eth3": "eth1"}[object.text("device")], object.text("device"))
		return r.find(kind, fields{"device": device, "vlan": object["vlan"], "$host": r.lab.master.id}, "id")
	case "VBD":
		r.ids[id] = r.find(kind, place(object), "id")
	case "VIF":
		r.ids[id] = r.find(kind, fields{"$VM": r.counterpart(object.text("$VM")), "device": object["device"]}, "id")
	case "VDI":
		if r.find("SR", fields{"id": r.counterpart(object.text("$SR"))}, "SR_type") == "iso" {
			r.ids[id] = cmp.Or(r.find(kind, named, "id"), r.find(kind, fields{"name_label": "a.iso"}, "id"))
		} else {
			named["name_description"] = object["name_description"]
			r.ids[id] = cmp.Or(r.find("VBD", place(r.drives[id]), "VDI"), r.find(kind, named, "id"))
		}
	}
	return cmp.Or(r.ids[id], id)
}

func (r *replay) translate(value any) any {
	switch value := value.(type) {
	case string:
		return r.counterpart(value)
	case []any:
		return each(value, r.translate)
	case map[string]any:
		translated := fields{}
		for key, member := range value {
			translated[key] = r.translate(member)
		}
		return translated
	}
	return value
}

// outcome is what an answer is held to: the result's type, or the error's code and the names in its data.
func outcome(answer fields) string {
	if refusal := answer.object("error"); refusal != nil {
		// These two are the XAPI client's own records.
		data := slices.DeleteFunc(slices.Sorted(maps.Keys(refusal.object("data"))), func(name string) bool {
			return name == "call" || name == "task"
		})
		return fmt.Sprint("error ", refusal["code"], " ", jsonType(refusal["data"]), data)
	}
	return jsonType(answer["result"])
}

// send makes a call as its user did, once the lab's cache has caught up.
func (r *replay) send(call *exchange) fields {
	email := call.user.text("email")
	account := fields{"email": email, "password": r.lab.users[cmp.Or(email, AdminUser)].password}
	if call.method == "session.signIn" {
		if email == "" {
			return r.call(call.method, fields{"token": "wrong"})
		}
		r.user = email
		return r.call(call.method, account)
	}
	if email == "" {
		r.lab.locked(func() {
			for client := range r.lab.sessions {
				client.user = nil
			}
		})
	} else if email != r.user {
		r.ok("session.signIn", account)
	}
	r.user = email
	params := r.translate(map[string]any(call.params)).(fields)
	// A VM was made a template by hand, which is not recorded.
	if r.ids[call.params.text("template")] != "" {
		params["template"] = r.find("VM-template", fields{"name_label": "golden"}, "id")
	}
	answer := r.call(call.method, params)
	if !(Request{Method: call.method}).isRead() && answer.has("result") {
		r.follow(call, answer)
		r.lab.locked(r.lab.flush)
	}
	return answer
}

// follow does what came after a write in the recording, and notes what it made.
func (r *replay) follow(call *exchange, answer fields) {
	idOf := func(answer fields) string {
		return cmp.Or(answer.text("result"), answer.object("result").text("id"), answer.object("result").text("uuid"))
	}
	if made := idOf(call.answer); made != "" {
		r.ids[made] = idOf(answer)
	}
	switch {
	case call.method == "disk.import" && call.params.text("name") != "unused":
		// Seeds are sent side by side, and known by their descriptions.
		if id := r.upload(answer.object("result").text("$sendTo")); call.params.text("description") == "" && call.uploaded != "" {
			r.ids[call.uploaded] = id
		}
	case call.method == "vm.start":
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
		defer cancel()
		vm := fields{"id": r.counterpart(call.params.text("id")), "pvDriversDetected": true}
		if !r.hasSystem(vm.text("id")) {
			return
		}
		if err := poll.Until(ctx, func() (bool, error) { return r.find("VM", vm, "id") != "", nil }); err != nil {
			r.t.Fatal(err)
		}
	}
}

func (r *replay) hasSystem(vm string) bool {
	template := r.lab.Objects("VM", fields{"id": vm})[0]["creation"].(map[string]any)["template"]
	return r.find("VM-template", fields{"uuid": template, "isDefaultTemplate": false}, "id") != ""
}

func (r *replay) upload(path string) string {
	const form = "--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\nimage\r\n--b--\r\n"
	request := httptest.NewRequestWithContext(r.t.Context(), http.MethodPost, path, strings.NewReader(form))
	request.Header.Set("Content-Type", "multipart/form-data; boundary=b")
	reply := httptest.NewRecorder()
	r.lab.serveTransfer(reply, request)
	if reply.Code != http.StatusOK || decode(reply.Body.Bytes()).text("result") == "" {
		r.t.Errorf("an upload got %d %s", reply.Code, reply.Body)
	}
	return decode(reply.Body.Bytes()).text("result")
}

// recordedPool has the names of the pool behind the recordings.
func recordedPool(c *Cluster) {
	c.Networks, c.ISOs = []string{"lan", "dmz"}, []string{"a.iso"}
	c.SRs = []SR{{Name: "shared"}, {Name: "shared2"}, {Name: "local2", Host: "xcp1"}}
	c.Users = []User{{Name: "self", Password: "a"}, {Name: "nobody", Password: "a"}, {Name: "padm", Password: "a", PoolRole: "admin"}}
	c.Templates = []Template{
		{Name: "Other install media"}, {Name: "tpl-2disks", SR: "shared", DisksGiB: []int64{1, 1}},
		{Name: "golden", SR: "shared", DisksGiB: []int64{1, 1}},
	}
	for _, name := range []string{"tpl", "tpl-4cpu", "tpl-dmc", "tpl-uefi-auto", "tpl-viridian"} {
		c.Templates = append(c.Templates, Template{Name: name, SR: "shared", DisksGiB: []int64{1}})
	}
}

func TestTheLabAnswersAsTheRealServerDid(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob(filepath.Join(testenv.Shared(t, "xo/transcripts"), "*.jsonl"))
	if err != nil || len(paths) == 0 {
		t.Fatal("there are no transcripts: ", err)
	}
	r := &replay{
		wire: connect(t, recordedPool), objects: map[string]fields{},
		drives: map[string]fields{}, ids: map[string]string{}, real: shapes{}, ours: shapes{},
	}
	sent, differing := 0, map[string]int{}
	for i, calls := range each(paths, r.load) {
		for _, call := range calls {
			answer, place := r.send(call), filepath.Base(paths[i])[:2]+" "+call.method
			sent++
			switch {
			case outcome(answer) != outcome(call.answer):
				differing[place]++
				if knownDifferences[place] == "" {
					t.Errorf("%s, line %d: got %s %s, want %s", place, call.line, outcome(answer),
						answer.object("error").text("message"), outcome(call.answer))
				}
			case call.method == "xo.getAllObjects":
				r.ours.noteObjects(answer.object("result"))
			default:
				r.real.note(call.method, call.answer["result"])
				r.ours.note(call.method, answer["result"])
			}
		}
		for _, event := range r.events {
			r.ours.noteObjects(event.object("items"))
		}
		r.events = nil
	}
	for place := range knownDifferences {
		if differing[place] == 0 {
			t.Errorf("%s no longer differs", place)
		}
	}
	for _, shape := range slices.Sorted(maps.Keys(r.ours)) {
		if !r.real[shape] {
			t.Errorf("the real server never gave %s", shape)
		}
	}
	t.Logf("%d transcripts, %d calls, of which these differ: %v. The lab gave %d of %d fields and types", len(paths),
		sent, differing, len(r.ours), len(r.real))
}
