package pveapi

import (
	"errors"
	"net/http"
	"testing"
)

func TestOnlyProxmoxDecidesTheFateOfAWrite(t *testing.T) {
	const page = "<html><body>Sorry</body></html>"
	for name, c := range map[string]struct {
		head          replyHead
		body          string
		isOwn, outage bool
	}{
		"a refusal":            {replyHead{StatusCode: 500, Reason: "VM is locked"}, `{"data":null}`, true, false},
		"a 401 without a body": {replyHead{StatusCode: 401, Reason: "Unauthorized"}, "", true, false},
		"a dead node":          {replyHead{StatusCode: 595, Reason: "No route to host"}, "", true, false},
		"plain text": {
			replyHead{StatusCode: 501, Reason: "for data too large", Server: "nginx"}, "for data too large", true, false,
		},
		"a page with 200": {replyHead{StatusCode: 200, Reason: "OK"}, page, false, false},
		"a page with 401": {replyHead{StatusCode: 401, Reason: "Unauthorized"}, page, false, false},
		"a page with 403": {replyHead{StatusCode: 403, Reason: "Forbidden"}, page, false, false},
		"a page with 404": {replyHead{StatusCode: 404, Reason: "Not Found"}, page, false, false},
		"a page with 500": {replyHead{StatusCode: 500, Reason: "Internal Server Error"}, page, false, true},
		"a page with 524": {replyHead{StatusCode: 524}, page, false, true},
		"a proxy's text":  {replyHead{StatusCode: 500, Reason: "Internal Server Error"}, "Internal Server Error\n", false, true},
		"a proxy's JSON":  {replyHead{StatusCode: 429, Reason: "Too Many Requests"}, `{"message":"slow down"}`, false, true},
		"an empty 502":    {replyHead{StatusCode: 502, Reason: "Bad Gateway"}, "", false, true},
		"an empty 200":    {replyHead{StatusCode: 200, Reason: "OK", Server: "pve-api-daemon/3.0"}, "", false, false},
		"cut JSON": {
			replyHead{StatusCode: 200, Reason: "OK", Server: "pve-api-daemon/3.0"}, `{"data":"UPID:n1`, false, false,
		},
		"a redirect to a login page": {replyHead{StatusCode: 302, Location: "/login"}, "", false, false},
	} {
		err := (&Client{}).decode(request{method: http.MethodPost}, c.head, []byte(c.body), nil)
		if _, isOwn := errors.AsType[*Error](err); isOwn != c.isOwn || !isOwn && !Unanswered(err) || Outage(err) != c.outage {
			t.Errorf("%s gives %#v", name, err)
		}
	}
}

func TestAWrongAddressFailsAtOnce(t *testing.T) {
	for _, head := range []replyHead{{StatusCode: 200}, {StatusCode: 404}, {StatusCode: 500, Reason: "no such file '/x'"}} {
		if err := (&Client{}).decode(request{method: http.MethodGet}, head, []byte("<html>"), nil); err == nil || Unanswered(err) {
			t.Errorf("%v gives %v", head, err)
		}
	}
}
