package fence

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"strings"
)

// Downloads returns next itself outside the lab. Under it, a file comes from loopback alone, as it does for the lab's nodes.
func Downloads(next http.RoundTripper) http.RoundTripper {
	if strings.TrimSpace(os.Getenv(Variable)) == "" {
		return next
	}
	return loopbackOnly{next}
}

type loopbackOnly struct{ next http.RoundTripper }

// RoundTrip judges a host as it is written, so that not even a name lookup leaves the machine.
func (l loopbackOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	host := req.URL.Hostname()
	if address, _ := netip.ParseAddr(host); host != "localhost" && !address.IsLoopback() {
		return nil, fmt.Errorf("under firstboot-lab, files come from loopback addresses alone, not from %s", host)
	}
	return l.next.RoundTrip(req)
}
