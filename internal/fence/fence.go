// Package fence keeps what runs under firstboot-lab from reaching a real
// hypervisor, whatever address its configuration names.
package fence

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
)

// Variable is set by the lab, to the host and port of each of its servers.
const Variable = "FIRSTBOOT_LAB"

// Error is a request that was not sent, since it would not have reached the lab.
type Error struct {
	Host string
	// Cause is why the server could not be asked who it is, if it could not.
	Cause error
}

func (e *Error) Error() string {
	problem := "is not that lab"
	if e.Cause != nil {
		problem = fmt.Sprintf("cannot be shown to be that lab (%v)", e.Cause)
	}
	return fmt.Sprintf("this runs under firstboot-lab, and %s %s, so it was sent no credentials and no change. "+
		"Leave the address out of the provider block or the task, and the lab supplies its own. "+
		"For a real server, run without the lab and with %s unset", e.Host, problem, Variable)
}

// Wrap returns next itself outside the lab. Under it, a request passes only to
// one of the lab's addresses, or once the server at api has answered as the lab does.
func Wrap(next http.RoundTripper, api string) http.RoundTripper {
	addresses := strings.Fields(os.Getenv(Variable))
	if len(addresses) == 0 {
		return next
	}
	return &guard{next: next, api: api, addresses: addresses}
}

type guard struct {
	next      http.RoundTripper
	api       string
	addresses []string
	proven    atomic.Bool
}

func (g *guard) RoundTrip(req *http.Request) (*http.Response, error) {
	if !g.proven.Load() && !slices.Contains(g.addresses, req.URL.Host) {
		if isLab, err := g.ask(req); !isLab {
			if req.Body != nil {
				req.Body.Close()
			}
			return nil, &Error{req.URL.Host, err}
		}
		g.proven.Store(true)
	}
	return g.next.RoundTrip(req)
}

// ask sends nothing of the request: a user's own headers may be credentials too.
func (g *guard) ask(req *http.Request) (isLab bool, err error) {
	address, err := url.Parse(g.api)
	if err != nil {
		return false, err
	}
	address.User = nil
	question, err := http.NewRequestWithContext(req.Context(), http.MethodGet, address.JoinPath("firstboot-lab").String(), nil)
	if err != nil {
		return false, err
	}
	reply, err := g.next.RoundTrip(question)
	if err != nil {
		return false, err
	}
	defer reply.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(reply.Body, 256))
	listener, isLab := strings.CutPrefix(string(answer), "firstboot-lab ")
	return isLab && slices.Contains(g.addresses, listener), err
}

// CloseIdleConnections lets http.Client reach the transport's method.
func (g *guard) CloseIdleConnections() { (&http.Client{Transport: g.next}).CloseIdleConnections() }
