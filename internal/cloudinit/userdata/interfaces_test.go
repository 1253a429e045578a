package userdata

import (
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
		"the host's values":       {"", Settings{Interfaces: []Interface{static}}, staticWith("198.51.100.53", "host.example")},
		"the host's domain":       {"", Settings{Interfaces: []Interface{static}, Nameservers: servers}, staticWith("192.0.2.53", "host.example")},
		"the host's servers":      {"", Settings{Interfaces: []Interface{static}, SearchDomains: domains}, staticWith("198.51.100.53", "example.com")},
		"DHCP brings its own":     {"", Settings{Interfaces: []Interface{dhcp, {Index: 1}}}, version1("{type: dhcp4}", "")},
		"no address, no document": {"", Settings{Interfaces: []Interface{{}}}, ""},
		"DHCP and name servers": {
			"", Settings{Interfaces: []Interface{{MAC: "BC:24:11:00:00:01", IPv4: "dhcp", IPv6: "auto"}}, Nameservers: servers},
			`{version: 2, ethernets: {eth0: {match: {macaddress: "bc:24:11:00:00:01"}, set-name: eth0, dhcp4: true, nameservers: {addresses: [192.0.2.53]}}}}`,
		},
		"a domain alone goes to the first NIC": {
			"", Settings{Interfaces: []Interface{{Index: 3}, {Index: 1}}, SearchDomains: domains},
			"{version: 2, ethernets: {eth1: {dhcp4: true, nameservers: {search: [example.com]}}}}",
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
			version1("{type: ipv6_dhcpv6-stateful, dns_nameservers: [192.0.2.53]}", "{type: nameserver, address: [192.0.2.53], search: []}"),
		},
		"Windows with DHCP": {"", Settings{Windows: true, Interfaces: []Interface{{IPv4: "dhcp", IPv6: "auto"}}}, version1("{type: dhcp}", "")},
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
