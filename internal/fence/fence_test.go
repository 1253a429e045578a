package fence_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"firstboot/internal/fence"
)

func TestOnlyTheLabGetsARequest(t *testing.T) {
	for name, c := range map[string]struct {
		variable, answer string
		passes           bool
	}{
		"no lab":                  {"", "", true},
		"the lab's own address":   {"lab.invalid:1 SERVER", "", true},
		"a proxy of the lab":      {"lab.invalid:1 lab.invalid:2", "firstboot-lab lab.invalid:2", true},
		"another lab":             {"lab.invalid:1", "firstboot-lab lab.invalid:2", false},
		"a server that is no lab": {"lab.invalid:1", `{"data":null}`, false},
		"a silent server":         {"lab.invalid:1", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method != http.MethodGet || r.URL.Path != "/api/firstboot-lab" || r.Header.Get("Authorization") != "" {
					got = append(got, r.Method+" "+r.URL.Path)
				}
				fmt.Fprint(w, c.answer)
			}))
			defer server.Close()
			host := server.Listener.Addr().String()
			t.Setenv(fence.Variable, strings.ReplaceAll(c.variable, "SERVER", host))
			api := "http://user:secret@" + host + "/api"
			client := &http.Client{Transport: fence.Wrap(http.DefaultTransport, api)}
			reply, err := client.Post(api+"/write", "text/plain", strings.NewReader("x"))
			if err == nil {
				reply.Body.Close()
			}
			if _, refused := errors.AsType[*fence.Error](err); refused == c.passes || (len(got) == 1) != c.passes {
				t.Errorf("the server got %v, and the client %v", got, err)
			}
		})
	}
}
