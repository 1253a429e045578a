package userdata

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"firstboot/internal/cloudinit/seed"
)

const (
	talosConfig    = "version: v1alpha1\n"
	ignitionConfig = `{"ignition": {"version": "3.4.0"}}`
)

func TestComposeNetwork(t *testing.T) {
	var (
		servers, domains = []string{"192.0.2.53"}, []string{"example.com"}
		static, dhcp     = Interface{IPv4: "192.0.2.10/24"}, Interface{IPv4: "dhcp"}
	)
	version1 := func(subnets, rest string) string {
		return "{version: 1, config: [{type: physical, name: eth0, subnets: [" + subnets + "]}, " + rest + "]}"
	}
	staticWith := func(server, domain string) string {
		return version1("{type: static, address: 192.0.2.10/24, dns_nameservers: ["+server+"], dns_search: ["+domain+"]}",
			"{type: nameserver, address: ["+server+"], search: ["+domain+"]}")
	}
	for name, c := range map[string]struct {
		userData string
		settings Settings
		want     string
	}{
		"the host's values": {"", Settings{Interfaces: []Interface{static}}, staticWith("198.51.100.53", "host.example")},
		"the host's domain": {"", Settings{Interfaces: []Interface{static}, Nameservers: servers},
			staticWith("192.0.2.53", "host.example")},
		"the host's servers": {"", Settings{Interfaces: []Interface{static}, SearchDomains: domains},
			staticWith("198.51.100.53", "example.com")},
		"DHCP brings its own":     {"", Settings{Interfaces: []Interface{dhcp, {Index: 1}}}, version1("{type: dhcp4}", "")},
		"no address, no document": {"", Settings{Interfaces: []Interface{{}}}, ""},
		"DHCP and name servers": {
			"", Settings{Interfaces: []Interface{{MAC: "BC:24:11:00:00:01", IPv4: "dhcp", IPv6: "auto"}}, Nameservers: servers},
			`{version: 2, ethernets: ` +
				`{eth0: {match: {macaddress: "bc:24:11:00:00:01"}, set-name: eth0, dhcp4: true, nameservers: {addresses: [192.0.2.53]}}}}`,
		},
		"name servers alone go to the first NIC": {
			"", Settings{Interfaces: []Interface{{Index: 3}, {Index: 1}}, Nameservers: servers},
			"{version: 2, ethernets: {eth1: {dhcp4: true, nameservers: {addresses: [192.0.2.53]}}}}",
		},
		"DHCP and a domain alone": {
			"", Settings{Interfaces: []Interface{dhcp}, SearchDomains: domains},
			version1("{type: dhcp4, dns_search: [example.com]}", "{type: nameserver, address: [], search: [example.com]}"),
		},
		"SLAAC beside a private NIC": {
			"", Settings{Interfaces: []Interface{static, {Index: 1, IPv6: "auto"}}, Nameservers: servers},
			`{version: 2, ethernets: {eth0: {addresses: [192.0.2.10/24], nameservers: {addresses: [192.0.2.53], search: [host.example]}},
			  eth1: {dhcp6: true, nameservers: {addresses: [192.0.2.53]}}}}`,
		},
		"Talos without addresses":    {talosConfig, Settings{Interfaces: []Interface{{}}}, "{version: 1, config: []}"},
		"Ignition without addresses": {ignitionConfig, Settings{}, "{version: 1, config: []}"},
		"Talos with an address":      {talosConfig, Settings{Interfaces: []Interface{static}}, staticWith("198.51.100.53", "host.example")},
		"Talos with DHCP": {
			talosConfig, Settings{Interfaces: []Interface{{IPv6: "dhcp"}}, Nameservers: servers},
			version1("{type: ipv6_dhcpv6-stateful, dns_nameservers: [192.0.2.53]}",
				"{type: nameserver, address: [192.0.2.53], search: []}"),
		},
		"Windows with DHCP": {
			"", Settings{Windows: true, Interfaces: []Interface{{IPv4: "dhcp", IPv6: "auto"}}}, version1("{type: dhcp}", ""),
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.settings.HostNameservers, c.settings.HostSearchDomains = []string{"198.51.100.53"}, []string{"host.example"}
			sameYAML(t, string(mustCompose(t, userData(c.userData), c.settings).NetworkConfig), c.want)
		})
	}
}

func TestTheHostsValuesLeaveTheRestAlone(t *testing.T) {
	c := mustCompose(t, seed.Documents{NetworkConfig: []byte("version: 2")}, Settings{
		InstanceID: "id", Name: "web1", Interfaces: []Interface{{}},
		HostNameservers: []string{"198.51.100.53"}, HostSearchDomains: []string{"host.example"},
	})
	sameYAML(t, string(c.MetaData), "{instance-id: id, local-hostname: web1}")
	if string(c.NetworkConfig) != "version: 2" || c.Unapplied != nil {
		t.Errorf("network-config %q, unapplied %q", c.NetworkConfig, c.Unapplied)
	}
}

func TestEveryRendererGetsTheSettings(t *testing.T) {
	t.Parallel()
	library := cloudInit(t)
	const mac, otherMAC = "52:54:00:12:34:00", "52:54:00:12:34:01"
	for name, nics := range map[string][]Interface{
		"static": {
			{MAC: mac, IPv4: "192.0.2.10/24", Gateway4: "192.0.2.1", IPv6: "2001:db8::10/64", Gateway6: "2001:db8::1"},
		},
		"an off-link gateway":  {{MAC: mac, IPv4: "192.0.2.10/32", Gateway4: "198.51.100.1"}, {Index: 1, MAC: otherMAC, IPv4: "dhcp"}},
		"DHCP and SLAAC":       {{MAC: mac, IPv4: "dhcp", IPv6: "auto"}},
		"SLAAC":                {{MAC: mac, IPv6: "auto"}},
		"DHCP and private NIC": {{MAC: mac, IPv4: "dhcp"}, {Index: 1, MAC: otherMAC, IPv4: "192.0.2.10/24"}},
	} {
		t.Run(name, func(t *testing.T) {
			server := "192.0.2.53"
			if nics[0].IPv4 == "" {
				server = "2001:db8::53"
			}
			want := []string{server, "example.com"}
			for _, nic := range nics {
				want = append(want, nic.name(), nic.Gateway4, nic.Gateway6)
				for _, address := range []string{nic.IPv4, nic.IPv6} {
					if ip, _, static := strings.Cut(address, "/"); static {
						want = append(want, ip)
					}
				}
			}
			c := mustCompose(t, seed.Documents{}, Settings{
				Interfaces: nics, Nameservers: []string{server}, SearchDomains: []string{"example.com"},
			})
			cmd := exec.CommandContext(t.Context(), "/usr/bin/python3", "testdata/render.py")
			cmd.Env = append(os.Environ(), "PYTHONPATH="+library)
			cmd.Stdin, cmd.Stderr = bytes.NewReader(c.NetworkConfig), t.Output()
			out, err := cmd.Output()
			var rendered map[string]struct{ Files, Warnings string }
			if err != nil || json.Unmarshal(out, &rendered) != nil || len(rendered) != 5 {
				t.Fatalf("%v: %s", err, out)
			}
			for renderer, got := range rendered {
				if got.Warnings != "" {
					t.Errorf("%s warns: %s", renderer, got.Warnings)
				}
				want := want
				if renderer == "cloudinit.net.eni" && !slices.ContainsFunc(nics, Interface.isStatic) {
					want = want[2:] // the price of version 2: resolvers become a `dns` line that ifupdown ignores
				}
				for _, text := range want {
					if !strings.Contains(got.Files, text) {
						t.Errorf("%s leaves %s out of\n%s", renderer, text, got.Files)
					}
				}
			}
			if got := askCloudInit(t, []sample{{kind: NetworkConfig, text: string(c.NetworkConfig)}}); got[0] != "accepts" {
				t.Errorf("cloud-init %s\n%s", got[0], c.NetworkConfig)
			}
		})
	}
}
