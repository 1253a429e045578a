package storage

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"firstboot/internal/lab/modelguest"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

// site is a lab, and a web server that answers each path with the same content.
type site struct {
	*pvelab.Server
	t         testing.TB
	web       string
	content   atomic.Value
	downloads atomic.Int32
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSite(t testing.TB, content string) *site {
	guests := modelguest.New(modelguest.Options{})
	s := &site{Server: must(pvelab.Start(pvelab.Quick(), guests)), t: t}
	s.content.Store(content)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "dead") {
			http.NotFound(w, r)
			return
		}
		if r.Method == http.MethodGet {
			s.downloads.Add(1)
		}
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(s.content.Load().(string)))
	}))
	s.web = web.URL
	t.Cleanup(func() {
		web.Close()
		s.Close()
		guests.Close()
	})
	return s
}

// run returns the files as a new run sees them.
func (s *site) run() *Files {
	token := s.Token()
	api := must(pveapi.New(pveapi.Config{URL: s.URL(), TokenID: token.TokenID, TokenSecret: token.Secret, CAFile: s.CAFile()}))
	files := New(cluster.New(api, cluster.Options{}))
	files.TempDir = s.t.TempDir()
	return files
}

func (s *site) add(volume, content string) {
	if err := s.AddFile(pvelab.File{Volume: volume, Node: "n1", Content: content}); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) read(volume string) string {
	content, _ := s.ReadVolume("n1", volume) // a file that is gone reads as ""
	return strings.TrimRight(string(content), "\x00")
}

func (s *site) fetch(image, checksum string) (string, error) {
	route := Route{"import", cluster.Storage{Name: "local"}}
	return s.run().FetchImage(s.t.Context(), "n1", Image{URL: image, Checksum: checksum, Route: route})
}

func says(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}
