package pvelab

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
)

// No recording has this call. Its outcomes follow from the source of pve-manager.
func TestURLMetadata(t *testing.T) {
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodHead || r.URL.Path == "/gone" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("Content-Length", r.FormValue("size"))
		w.Header().Set("Content-Disposition", r.FormValue("as"))
	}))
	defer origin.Close()
	l := startLab(t)
	const path = "/nodes/n1/query-url-metadata"
	for rest, want := range map[string]string{
		"/a/b.img?size=7":                   "map[filename:b.img mimetype:text/plain size:7]",
		"/a/?size=0":                        "map[mimetype:text/plain]",
		"/b?size=0&as=filename=%22c.iso%22": "map[filename:c.iso mimetype:text/plain]",
		"/b?size=0&as=filename=d.iso%3Bx":   "map[filename:d.iso mimetype:text/plain]",
	} {
		equal(t, rest, fmt.Sprint(l.get(path, "url", origin.URL+rest)), want)
	}
	l.fails("500 invalid server response: '404 Not Found'", "GET "+path, "url", origin.URL+"/gone")
}
