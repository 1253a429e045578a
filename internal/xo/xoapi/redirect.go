package xoapi

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"firstboot/internal/fence"
)

// router follows one redirect, to https on the same host, and sends the same request there. That is what
// xo-server's redirectToHttps asks of every request but a WebSocket's, with a 302 even for a POST.
type router struct {
	base      *url.URL
	transport *http.Transport
	direct    http.RoundTripper
}

func newRouter(base *url.URL, transport *http.Transport) *router {
	return &router{base, transport, fence.Wrap(transport, base.String()+"/api")}
}

func (r *router) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.direct.RoundTrip(request)
	if err != nil || response.StatusCode/100 != 3 {
		return response, err
	}
	target, err := response.Location()
	if err != nil || target.Scheme != "https" || !strings.EqualFold(target.Hostname(), r.base.Hostname()) ||
		target.RequestURI() != request.URL.RequestURI() {
		return response, nil //nolint:nilerr // the caller reports the status
	}
	response.Body.Close()
	again := request.Clone(request.Context())
	again.URL.Scheme, again.URL.Host, again.Host = target.Scheme, target.Host, ""
	if request.GetBody != nil {
		again.Body, err = request.GetBody()
		if err != nil {
			return nil, err
		}
	}
	// Another port may be another server, so it has to pass the fence by itself.
	api := url.URL{Scheme: target.Scheme, Host: target.Host, Path: r.base.Path + "/api"}
	return fence.Wrap(r.transport, api.String()).RoundTrip(again)
}

// CloseIdleConnections lets http.Client reach the transport's method.
func (r *router) CloseIdleConnections() { r.transport.CloseIdleConnections() }

// CheckTransfers fails if the server redirects transfers to where they are certain to be refused.
func (c *Client) CheckTransfers(ctx context.Context) error {
	if c.base.Scheme == "https" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	request, err := c.transfer(ctx, http.MethodGet, "/api/", nil)
	if err != nil {
		return err
	}
	response, err := c.http.Do(request)
	if err == nil {
		response.Body.Close()
	} else if isLasting(err) {
		return fmt.Errorf("the Xen Orchestra at %s redirects uploads and downloads to https, where they fail: %s", c.Server(), explain(err))
	}
	return nil
}

func isLasting(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	refusal, fenced := errors.AsType[*fence.Error](err)
	return untrusted || fenced && refusal.Cause == nil
}
