package pvelab

import (
	"net/http"
	"regexp"
	"strings"
)

var (
	quotedFileName = regexp.MustCompile(`filename="([^"]*)"`)
	bareFileName   = regexp.MustCompile(`filename=([^;]*)`)
	lastInURL      = regexp.MustCompile(`^[^?]+/([^?/]*)(?:\?.*)?$`)
)

// queryURL asks with HEAD. Perl's client reports a failure of its own as a status of 500.
func (c *call) queryURL() (any, error) {
	var response http.Response
	if err := c.unlocked(func() error {
		reply, err := c.requestURL(http.MethodHead)
		if err != nil {
			return err
		}
		response = *reply
		return reply.Body.Close()
	}); err != nil {
		return nil, refuse("invalid server response: '500 Can't connect (%v)'", err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, refuse("invalid server response: '%s'", response.Status)
	}
	o, disposition := object{}, response.Header.Get("Content-Disposition")
	for _, match := range [][]string{
		quotedFileName.FindStringSubmatch(disposition), bareFileName.FindStringSubmatch(disposition),
		lastInURL.FindStringSubmatch(c.text("url")),
	} {
		if match != nil {
			setIf(o, "filename", match[1])
			break
		}
	}
	kind, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
	setIf(o, "mimetype", kind)
	setIf(o, "size", max(response.ContentLength, 0))
	return o, nil
}
