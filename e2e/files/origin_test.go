// Package files tests bpg's resources that are no guest, and images in either dialect.
package files

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ulikunitz/xz"

	"firstboot/e2e/harness"
)

// origin serves files, which a test may change.
type origin struct {
	URL   string
	files sync.Map
}

func serve(t *testing.T, files map[string]string) *origin {
	o := &origin{}
	for name, content := range files {
		o.files.Store("/"+name, content)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content, ok := o.files.Load(r.URL.Path); ok {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content.(string)))
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	o.URL = server.URL
	return o
}

// disk is a raw image that a test can tell from another.
func disk(label string) string { return label + strings.Repeat("\x00", 8192-len(label)) }

func packed(t *testing.T, content string) string {
	var buffer bytes.Buffer
	writer, err := xz.NewWriter(&buffer)
	if err == nil {
		_, err = io.WriteString(writer, content)
	}
	if err != nil || writer.Close() != nil {
		t.Fatal(err)
	}
	return buffer.String()
}

// filesOn lists those of node n1 whose id has a prefix.
func filesOn(lab *harness.Proxmox, prefix string) (ids []string) {
	for _, volume := range lab.Volumes() {
		if volume.Node == "n1" && strings.HasPrefix(volume.ID, prefix) {
			ids = append(ids, volume.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

func holds(t *testing.T, lab *harness.Proxmox, volume, want string) {
	t.Helper()
	if got, err := lab.ReadVolume("n1", volume); err != nil || !strings.HasPrefix(string(got), want) {
		t.Errorf("%s holds %.20q (%v), want %.20q", volume, got, err, want)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// changed lists what a plan does, as "ACTION NAME" without the type.
func changed(plan harness.Plan) string {
	var lines []string
	for address, change := range plan.Changes() {
		if _, name, _ := strings.Cut(address, "."); change.Action() != "no-op" {
			lines = append(lines, change.Action()+" "+name)
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}
