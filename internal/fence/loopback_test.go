package fence

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

// counter stands for the network, and sends nothing.
type counter int

func (c *counter) RoundTrip(*http.Request) (*http.Response, error) {
	*c++
	return nil, http.ErrAbortHandler
}

func TestUnderTheLabDownloadsStayOnLoopback(t *testing.T) {
	for _, c := range []struct {
		lab, address string
		want         counter
	}{
		{"", "https://example.invalid/a", 1},
		{"127.0.0.1:1", "https://example.invalid/a", 0},
		{"127.0.0.1:1", "http://127.0.0.2:2/a", 1},
		{"127.0.0.1:1", "http://localhost:2/a", 1},
	} {
		t.Setenv(Variable, c.lab)
		var sent counter
		_, err := Downloads(&sent).RoundTrip(httptest.NewRequest(http.MethodGet, c.address, nil)) //nolint:bodyclose // there is no reply
		if sent != c.want {
			t.Errorf("%+v: %d sent, %v", c, sent, err)
		}
	}
}
