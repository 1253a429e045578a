package xoapi

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"firstboot/internal/fence"
	"firstboot/internal/lab/xolab"
)

func TestTransfersFollowTheLabToHTTPSInsideTheFence(t *testing.T) {
	lab := startLab(t)
	lab.SetFaults(xolab.Faults{RedirectToHTTPS: true})
	t.Setenv(fence.Variable, strings.TrimPrefix(lab.URL(), "ws://"))
	client, sr := open(t, Config{URL: lab.URL(), Insecure: true}), lab.Objects("SR", Params{"name_label": "shared"})[0].ID()
	content := append(make([]byte, 16<<20), "the end"...)
	id := must(client.Import(t.Context(), Image{SR: sr, Name: "a/b c", Content: bytes.NewReader(content), Size: int64(len(content))}))
	if !bytes.HasPrefix(must(client.Export(t.Context(), id)), content) {
		t.Error("the content differs")
	}
}

func TestWhichRedirectsAreFollowed(t *testing.T) {
	var arrived atomic.Bool
	target := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if string(must(io.ReadAll(r.Body))) == "seed" {
			arrived.Store(true)
		}
	})
	secure, plain := httptest.NewTLSServer(target), httptest.NewServer(target)
	defer secure.Close()
	defer plain.Close()
	for name, c := range map[string]struct {
		location     string
		fenced, want bool
	}{
		"https on the same host": {location: secure.URL + "/api/ticket", want: true},
		"plain http":             {location: plain.URL + "/api/ticket"},
		"another host":           {location: strings.Replace(secure.URL, "127.0.0.1", "localhost", 1) + "/api/ticket"},
		"a sign-in page":         {location: secure.URL + "/signin"},
		"out of the lab":         {location: secure.URL + "/api/ticket", fenced: true},
	} {
		t.Run(name, func(t *testing.T) {
			origin := httptest.NewServer(http.RedirectHandler(c.location, http.StatusFound))
			defer origin.Close()
			t.Setenv(fence.Variable, "")
			if c.fenced {
				t.Setenv(fence.Variable, origin.Listener.Addr().String())
			}
			client := open(t, Config{URL: origin.URL, Insecure: true})
			arrived.Store(false)
			response, err := client.http.Do(must(client.transfer(t.Context(), http.MethodPost, "/api/ticket", strings.NewReader("seed"))))
			if err == nil {
				response.Body.Close()
			}
			if arrived.Load() != c.want || isLasting(err) != c.fenced {
				t.Errorf("arrived: %t, with %v", arrived.Load(), err)
			}
		})
	}
}
