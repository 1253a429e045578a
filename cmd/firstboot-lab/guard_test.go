//go:build unix

package main

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"firstboot/internal/lab"
	"firstboot/internal/lab/guest"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/xo/xoapi"
)

func TestClientsReachThisLabOrNothing(t *testing.T) {
	var labs [2]*lab.Lab
	for i := range labs {
		running, err := lab.Start(t.Context(), lab.Options{Cluster: lab.Default(), Guests: guest.Model})
		if err != nil {
			t.Fatal(err)
		}
		defer running.Close()
		labs[i] = running
	}
	ours, other := labs[0], labs[1]
	for _, variable := range ours.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	proxyOf := func(address string) string {
		target, _ := url.Parse(strings.NewReplacer("/api2/json", "", "ws:", "http:").Replace(address))
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
		server := httptest.NewServer(proxy)
		t.Cleanup(server.Close)
		return server.URL
	}
	proxmox := func(address string) error {
		api, err := pveapi.New(pveapi.Config{
			URL: address, TokenID: os.Getenv("PM_API_TOKEN_ID"), TokenSecret: os.Getenv("PM_API_TOKEN_SECRET"), Insecure: true,
		})
		if err != nil {
			return err
		}
		return api.Get(t.Context(), "/version", nil, nil)
	}
	xenOrchestra := func(address string) error {
		api, err := xoapi.Settings{URL: address}.Client()
		if err != nil {
			return err
		}
		defer api.Close()
		_, err = api.IsAdmin(t.Context())
		return err
	}
	for name, c := range map[string]struct {
		err  error
		want string
	}{
		"another node":                 {proxmox(ours.Proxmox.NodeURL("n2")), "<nil>"},
		"Proxmox behind a proxy":       {proxmox(proxyOf(ours.Proxmox.URL())), "<nil>"},
		"another Proxmox":              {proxmox(other.Proxmox.URL()), "is not that lab"},
		"Xen Orchestra":                {xenOrchestra(""), "<nil>"},
		"Xen Orchestra behind a proxy": {xenOrchestra(proxyOf(ours.XenOrchestra.URL())), "<nil>"},
		"another Xen Orchestra":        {xenOrchestra(other.XenOrchestra.URL()), "is not that lab"},
	} {
		if !strings.Contains(fmt.Sprint(c.err), c.want) {
			t.Errorf("%s gives %v, want %q", name, c.err, c.want)
		}
	}
	if requests := other.Proxmox.Requests(); len(requests) > 0 {
		t.Errorf("the other cluster got %v", requests)
	}
}
