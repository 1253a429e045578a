package pvelab

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/modelguest"
)

// lab is a cluster under test, and a client of it that knows nothing but HTTP.
type lab struct {
	*Server
	t      testing.TB
	client *http.Client
	url    string
	header http.Header
}

// startLab starts the Quick cluster with model guests, after the edits.
func startLab(t testing.TB, edits ...func(*Cluster)) *lab {
	t.Helper()
	cluster := Quick()
	for _, edit := range edits {
		edit(&cluster)
	}
	return startOn(t, cluster, modelguest.New(modelguest.Options{}))
}

func startOn(t testing.TB, cluster Cluster, runtime guest.Runtime) *lab {
	t.Helper()
	s := must(Start(cluster, runtime))(t)
	t.Cleanup(func() {
		check(t, s.Close())
		check(t, runtime.Close())
	})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(s.CAFile()))(t))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	return (&lab{Server: s, t: t, client: client, url: s.URL()}).as(s.Token())
}

func version(v string) func(*Cluster) { return func(c *Cluster) { c.Version = v } }

func withStorage(st Storage) func(*Cluster) {
	return func(c *Cluster) { c.Storages = append(c.Storages, st) }
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want it to contain %q", got, want)
	}
}

// eventually polls, ever more slowly. Its limit leaves a real guest time to boot on a busy machine.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	pause := time.Millisecond
	for deadline := time.Now().Add(8 * time.Minute); !done(); pause = min(2*pause, time.Second) {
		time.Sleep(pause)
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func (l *lab) as(token Credentials) *lab {
	return l.with(http.Header{"Authorization": {"PVEAPIToken=" + token.TokenID + "=" + token.Secret}})
}

func (l *lab) with(header http.Header) *lab {
	other := *l
	other.header = header
	return &other
}

func (l *lab) via(node string) *lab {
	other := *l
	other.url = l.NodeURL(node)
	return &other
}

// answer is an HTTP response. Its status is 0 when the connection was dropped.
type answer struct {
	status int
	reason string
	body   []byte
}

func (a answer) data() any {
	var envelope struct{ Data any }
	_ = json.Unmarshal(a.body, &envelope)
	return envelope.Data
}

func (a answer) upid() string {
	if text, _ := a.data().(string); strings.HasPrefix(text, "UPID:") {
		return text
	}
	return ""
}

func (l *lab) do(request *http.Request) answer {
	for name, values := range l.header {
		request.Header.Set(name, values[0])
	}
	response, err := l.client.Do(request)
	if err != nil {
		return answer{reason: err.Error()}
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	_, reason, _ := strings.Cut(response.Status, " ")
	return answer{response.StatusCode, reason, body}
}

// send makes a call such as "GET /version", with parameters as name, value, name, value.
func (l *lab) send(line string, params ...string) answer {
	method, path, _ := strings.Cut(line, " ")
	form := url.Values{}
	for pair := range slices.Chunk(params, 2) {
		form.Add(pair[0], pair[1])
	}
	target, body := l.url+path, form.Encode()
	if method == http.MethodGet || method == http.MethodDelete {
		target, body = target+"?"+body, ""
	}
	return l.do(must(http.NewRequest(method, target, strings.NewReader(body)))(l.t))
}

// outcome is "OK", a task's exit status, or the status and words of a refusal.
func (l *lab) outcome(a answer) string {
	if a.status != http.StatusOK {
		var envelope struct{ Errors map[string]string }
		_ = json.Unmarshal(a.body, &envelope)
		if envelope.Errors != nil {
			return fmt.Sprint(a.status, " ", envelope.Errors)
		}
		return fmt.Sprint(a.status, " ", a.reason)
	}
	if upid := a.upid(); upid != "" {
		if err := l.waitForTask(upid); err != nil {
			return "task: " + err.Error()
		}
	}
	return "OK"
}

// ok makes a call that must succeed, task and all, and returns its data.
func (l *lab) ok(line string, params ...string) any {
	l.t.Helper()
	a := l.send(line, params...)
	if outcome := l.outcome(a); outcome != "OK" {
		l.t.Fatalf("%s %v: %s", line, params, outcome)
	}
	return a.data()
}

func (l *lab) get(path string, params ...string) object {
	l.t.Helper()
	return l.ok("GET "+path, params...).(object)
}

// fails makes a call whose outcome must contain some words.
func (l *lab) fails(want, line string, params ...string) answer {
	l.t.Helper()
	a := l.send(line, params...)
	if outcome := l.outcome(a); !strings.Contains(outcome, want) {
		l.t.Errorf("%s %v: got %q, want %q", line, params, outcome, want)
	}
	return a
}

func (l *lab) taskLog(a answer) string {
	return fmt.Sprint(l.ok("GET /nodes/"+strings.Split(a.upid(), ":")[1]+"/tasks/"+a.upid()+"/log", "limit", "0"))
}

func (l *lab) upload(path, content, name string, file []byte) answer {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	check(l.t, form.WriteField("content", content))
	must(must(form.CreateFormFile("filename", name))(l.t).Write(file))(l.t)
	check(l.t, form.Close())
	request := must(http.NewRequest(http.MethodPost, l.url+path+"/upload", &body))(l.t)
	request.Header.Set("Content-Type", form.FormDataContentType())
	return l.do(request)
}

// Most tests work on VM 100 on n1, a clone of the template.
const (
	tpl   = "/nodes/n1/qemu/9000"
	vm100 = "/nodes/n1/qemu/100"
)

func (l *lab) clone(params ...string) {
	l.t.Helper()
	l.ok("POST "+tpl+"/clone", append([]string{"newid", "100", "name", "web1"}, params...)...)
}

func (l *lab) boot() {
	l.t.Helper()
	l.ok("POST " + vm100 + "/status/start")
}

func (l *lab) state() VMState {
	l.t.Helper()
	state, exists := l.VM(100)
	if !exists {
		l.t.Fatal("VM 100 does not exist")
	}
	return state
}

// guestFile waits for a file to appear in VM 100.
func (l *lab) guestFile(name string) string {
	l.t.Helper()
	var a answer
	eventually(l.t, name+" exists", func() bool {
		a = l.send("GET /nodes/"+l.state().Node+"/qemu/100/agent/file-read", "file", name)
		return a.status == http.StatusOK
	})
	return a.data().(object)["content"].(string)
}

func (l *lab) volumesOf100() string {
	var ids []string
	for _, v := range l.Volumes() {
		if v.Owner == 100 {
			ids = append(ids, strings.TrimPrefix(v.Node+"/"+v.ID, "/"))
		}
	}
	return strings.Join(ids, " ")
}

func seedImage(id string) []byte {
	return writeISO("cidata", map[string]string{
		"meta-data": "instance-id: " + id + "\nlocal-hostname: " + id + "\n",
		"user-data": "#cloud-config\nwrite_files: [{path: /etc/seed-marker, content: " + id + "}]\n",
	})
}

func (l *lab) awaitSlowStep(upid string) {
	eventually(l.t, "the task is held", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.tasks[upid].waiting || l.tasks[upid].done()
	})
}
