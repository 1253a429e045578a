package pveapi

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// OutageLimit is how long something in front of Proxmox may fail in its place before a caller gives up.
const OutageLimit = time.Minute

// ForeignError is a reply that is not Proxmox's own, such as a reverse proxy's
// page or cut JSON. Whatever its status, it says nothing of the request's fate.
type ForeignError struct {
	URL              string
	Status           int
	Reason, Location string
	// Lasting means that Proxmox has never answered at this address, and is not merely away.
	Lasting bool
}

func (e *ForeignError) Error() string {
	switch {
	case e.Location != "":
		return fmt.Sprintf("%s redirects to %s: set the API URL to where Proxmox itself answers", e.URL, e.Location)
	case e.Lasting:
		return fmt.Sprintf("%s is not a Proxmox API (it answered %d %s): the URL is usually https://NODE:8006/api2/json",
			e.URL, e.Status, e.Reason)
	}
	return fmt.Sprintf("the reply from %s (%d %s) is cut short or not Proxmox's own: check any proxy in front of it",
		e.URL, e.Status, e.Reason)
}

// Outage reports a foreign reply of a kind that ends by itself.
func Outage(err error) bool {
	reply, ok := errors.AsType[*ForeignError](err)
	return ok && !reply.Lasting && (reply.Status >= http.StatusInternalServerError || reply.Status == http.StatusTooManyRequests)
}

// isBareRefusal recognises the errors that Proxmox gives without JSON. A proxy
// may have replaced their Server header and their reason phrase.
func isBareRefusal(req request, reply replyHead, body []byte) bool {
	switch {
	case reply.StatusCode < http.StatusBadRequest, bytes.HasPrefix(body, []byte("{")), bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")):
		return false
	case strings.HasPrefix(reply.Server, "pve-api-daemon"):
		return true
	case len(body) > 0:
		return reply.Reason != "" && reply.Reason != http.StatusText(reply.StatusCode) && bytes.HasPrefix(body, []byte(reply.Reason))
	}
	return reply.StatusCode == http.StatusUnauthorized || reply.StatusCode >= StatusNoConnection ||
		req.upload != nil && (reply.StatusCode == http.StatusBadRequest || reply.StatusCode == http.StatusForbidden)
}

func (c *Client) foreign(req request, reply replyHead, body []byte) error {
	failure := &ForeignError{URL: c.base, Status: reply.StatusCode, Reason: reply.Reason, Location: reply.Location}
	isHarmless, isCut := req.method == http.MethodGet || req.path == ticketPath, bytes.HasPrefix(body, []byte(`{"data"`))
	failure.Lasting = !c.answered.Load() && isHarmless && !isCut && (!Outage(failure) || isWrongPath(reply))
	return failure
}

// isWrongPath recognises Proxmox's web server, asked for something outside the API.
func isWrongPath(reply replyHead) bool { return strings.HasPrefix(reply.Reason, "no such file") }
