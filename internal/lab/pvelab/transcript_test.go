package pvelab

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/modelguest"
)

// recorded is a line of a transcript: the setup, a call, or something that the administrator did.
type recorded struct {
	line  int
	Setup *setup
	Step  string
	Grant *struct {
		User       string
		Privileges map[string][]string
	}
	Observation object

	As, Method, Path, Prefix, Encoding string
	Params                             object
	Headers                            map[string]string
	FieldOrder                         []string `json:"field_order"`
	RawBody                            string   `json:"raw_body"`
	TransferEncoding                   string   `json:"transfer_encoding"`
	OnlyVM                             int      `json:"filtered_to_vmid"`

	Status int
	Reason string
	Body   any
	Task   *struct {
		Status object
		Log    []string
	}
}

type setup struct {
	Node  string
	Nodes []string
	Users []struct {
		Userid string
		Tokens []struct {
			Tokenid         string
			Privsep, Expire int
		}
	}
	ACLs []struct {
		Path, Ugid, Roleid string
		Propagate          int
	}
	Roles    map[string]string
	Storages []struct{ Storage, Type, Content, Path, Pool, Vgname, Nodes string }
	VMs      map[string]object
}

func readTranscript(t *testing.T, path string) []*recorded {
	var lines []*recorded
	for text := range bytes.Lines(must(os.ReadFile(path))(t)) {
		r := &recorded{line: len(lines) + 1}
		check(t, json.Unmarshal(text, r))
		lines = append(lines, r)
	}
	return lines
}

// The recordings leave secrets out, so the replay uses these.
const (
	replaySecret   = "11111111-2222-3333-4444-555555555555"
	replayPassword = "replay-password"
)

func (s *setup) cluster() Cluster {
	c := Cluster{
		Version: "9.2", Nodes: []Node{{Name: s.Node}}, Roles: map[string][]string{},
		Timing: Timing{Statistics: time.Hour, LockLimit: 300 * time.Millisecond, AgentLimit: 500 * time.Millisecond},
		Users:  []User{{ID: rootUser, Tokens: []Token{{Name: "full", Secret: replaySecret}}}},
	}
	for _, name := range s.Nodes {
		if name != s.Node {
			c.Nodes = append(c.Nodes, Node{Name: name})
		}
	}
	for i := range c.Nodes {
		c.Nodes[i].Portless = []string{"vmbr0"}
	}
	for _, st := range s.Storages {
		c.Storages = append(c.Storages, Storage{
			Name: st.Storage, Type: st.Type, Content: strings.Split(st.Content, ","), Path: cmp.Or(st.Path, st.Pool, st.Vgname),
			Nodes: strings.Fields(strings.ReplaceAll(st.Nodes, ",", " ")),
		})
	}
	for role, privileges := range s.Roles {
		if !strings.HasPrefix(role, "PVE") && role != "Administrator" {
			c.Roles[role] = strings.Split(privileges, ",")
		}
	}
	for _, u := range s.Users {
		user := User{ID: u.Userid, Password: replayPassword}
		for _, token := range u.Tokens {
			user.Tokens = append(user.Tokens, Token{
				Name: token.Tokenid, Secret: replaySecret, Separated: token.Privsep == 1, Expired: token.Expire != 0,
			})
		}
		for _, acl := range s.ACLs {
			if acl.Ugid == u.Userid {
				user.Grants = append(user.Grants, Grant{Path: acl.Path, Roles: []string{acl.Roleid}, NoPropagate: acl.Propagate == 0})
			}
		}
		if user.ID != rootUser {
			c.Users = append(c.Users, user)
		}
	}
	return c
}

func (s *setup) start(t *testing.T, edits ...func(*Cluster)) *lab {
	cluster := s.cluster()
	for _, edit := range edits {
		edit(&cluster)
	}
	l := startOn(t, cluster, &scriptedRuntime{Runtime: modelguest.New(modelguest.Options{})})
	l.restoreVMs(s.VMs)
	return l
}

func (l *lab) restoreVMs(vms map[string]object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.asRoot(l.nodes[0])
	for id, options := range vms {
		v := l.addInstance(qemu, atoi(id), c.node, config{})
		for key, value := range options {
			v.config[key] = fmt.Sprint(value)
		}
		delete(v.config, "digest")
		for _, d := range v.config.drivesAndUnused() {
			if d.hasVolume() {
				restoreVolume(l.t, c, d.file(), cmp.Or(d.size(), 1<<30))
			}
		}
	}
	l.collectStatistics()
}

// restoreVolume makes a volume that a recording found in place: a system, a seed or a blank disk, by its size.
func restoreVolume(t testing.TB, c *call, volid string, size int64) *volume {
	v := &volume{volumeName: must(c.parseVolume(volid))(t), size: size}
	if old := v.on(c.node); old != nil {
		return old
	}
	if base, _, linked := strings.Cut(volid, "/vm-"); linked && strings.Contains(base, "base-") {
		v.base = restoreVolume(t, c, base, size)
	}
	check(t, c.fill(v, func() (guest.Volume, error) {
		switch size {
		case 768 << 20:
			return c.runtime.System(guest.Traits{})
		case 1 << 20:
			return c.runtime.Import(bytes.NewReader(recordedSeed(fmt.Sprint("seed-", v.owner), v.owner)), "raw")
		}
		return c.runtime.Blank(size)
	}))
	v.putOn(c.node)
	return v
}

// recordedSeed does what the recordings' seeds did, whose bytes were not kept.
func recordedSeed(name string, vmid int) []byte {
	return writeISO("cidata", map[string]string{
		"meta-data":      "instance-id: " + name + "\nlocal-hostname: " + name + "\n",
		"user-data":      "#cloud-config\nwrite_files: [{path: /etc/seed-marker, content: " + name + "}]\n",
		"network-config": fmt.Sprintf("version: 2\nethernets: {eth0: {addresses: [192.0.2.%d/24]}}\n", vmid),
	})
}

var seedName = regexp.MustCompile(`^seed-(\d+)`)

// uploadedBytes stands in for an upload, of which the name and the size were recorded.
func uploadedBytes(t *testing.T, runtime guest.Runtime, name string, size int) []byte {
	var content []byte
	switch m := seedName.FindStringSubmatch(name); {
	case name == "debian-13.qcow2":
		return must(io.ReadAll(must(runtime.ImageFile())(t)))(t)
	case name == "q.qcow2": // an image of a small disk
		content = uploadedBytes(t, runtime, "debian-13.qcow2", 0)
		copy(content[24:], []byte{0, 0, 0, 0, 0, 5, 0xc0, 0})
	case name == "tiny-13_amd64.tar.gz":
		content = systemArchive(t, "etc/os-release", "ID=debian\n")
	case name == "no-os.tar.gz":
		content = systemArchive(t, "etc/motd", "")
	case name == "seed-101b.raw":
		content = recordedSeed("second-01", 101)
	case m != nil && size == 131072:
		content = recordedSeed("fat-"+m[1], atoi(m[1]))
	case m != nil:
		content = recordedSeed(m[0], atoi(m[1]))
	}
	return append(content, make([]byte, size-len(content))...)
}

var filler = regexp.MustCompile(`^<(\d+) KiB of a>$`)

func (p *replay) text(value any) string {
	text := fmt.Sprint(value)
	if m := filler.FindStringSubmatch(text); m != nil {
		return strings.Repeat("a", atoi(m[1])<<10)
	}
	for _, theirs := range slices.SortedFunc(maps.Keys(p.ours), func(a, b string) int { return len(b) - len(a) }) {
		text = strings.ReplaceAll(text, theirs, p.ours[theirs])
	}
	return text
}

func (p *replay) request(r *recorded) *http.Request {
	target := strings.TrimSuffix(p.url, "/api2/json") + cmp.Or(r.Prefix, "/api2/json") + p.text(r.Path)
	form, fields := url.Values{}, object{}
	for key, value := range r.Params {
		items, isList := value.([]any)
		if !isList {
			items = []any{value}
		}
		for _, item := range items {
			form.Add(key, p.text(item))
		}
		fields[key] = value
		if value == "<password>" {
			fields[key] = replayPassword
		}
	}
	body, kind := []byte(form.Encode()), "application/x-www-form-urlencoded"
	switch {
	case r.RawBody != "":
		body, kind = []byte(r.RawBody), "application/json"
	case r.Encoding == "json":
		body, kind = encodeJSON(fields), "application/json"
	case r.Encoding == "multipart":
		body, kind = p.multipart(r)
	case r.Encoding == "" && (r.Method == http.MethodGet || r.Method == http.MethodDelete):
		target, body = target+"?"+form.Encode(), nil
	}
	request := must(http.NewRequest(r.Method, target, bytes.NewReader(body)))(p.t)
	request.Header.Set("Content-Type", kind)
	if r.TransferEncoding != "" {
		request.ContentLength = -1
	}
	if strings.Contains(r.As, "!") {
		request.Header.Set("Authorization", "PVEAPIToken="+r.As+"="+replaySecret)
	}
	for name, value := range r.Headers {
		request.Header.Set(name, p.text(value))
	}
	return request
}

func (p *replay) multipart(r *recorded) ([]byte, string) {
	var name string
	var content []byte
	for _, value := range r.Params {
		if file, isFile := value.(object); isFile {
			name = file["filename"].(string)
			content = uploadedBytes(p.t.(*testing.T), p.runtime, name, int(file["bytes"].(float64)))
		}
	}
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for _, field := range r.FieldOrder {
		value, isText := r.Params[field].(string)
		if field == "checksum" && strings.Trim(value, "0") != "" {
			value = fmt.Sprintf("%x", sha256.Sum256(content))
		}
		if isText {
			check(p.t, form.WriteField(field, value))
		} else {
			must(must(form.CreateFormFile(field, name))(p.t).Write(content))(p.t)
		}
	}
	check(p.t, form.Close())
	return body.Bytes(), form.FormDataContentType()
}
