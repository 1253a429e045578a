package userdata

import (
	"slices"
	"strconv"
	"strings"
)

// An Interface is a NIC and its addresses. One without any is left alone.
type Interface struct {
	Index          int // the guest names it eth0, eth1...
	MAC            string
	IPv4, Gateway4 string // IPv4 is a CIDR or "dhcp"
	IPv6, Gateway6 string // IPv6 is a CIDR, "dhcp" or "auto"
}

func isStatic(address string) bool { return address != "" && address != "dhcp" && address != "auto" }

func (i Interface) name() string      { return "eth" + strconv.Itoa(i.Index) }
func (i Interface) isAddressed() bool { return i.IPv4 != "" || i.IPv6 != "" }
func (i Interface) isStatic() bool    { return isStatic(i.IPv4) || isStatic(i.IPv6) }
func (i Interface) isDynamic() bool   { return !i.isStatic() }

func (i Interface) hasGateway() bool {
	return isStatic(i.IPv4) && i.Gateway4 != "" || isStatic(i.IPv6) && i.Gateway6 != ""
}

type resolvers struct{ servers, domains []string }

func (r resolvers) isEmpty() bool { return len(r.servers)+len(r.domains) == 0 }

// addTo sets the keys for which there is something to say.
func (r resolvers) addTo(mapping *value, serversKey, domainsKey string) *value {
	if len(r.servers) > 0 {
		mapping.set(serversKey, textList(r.servers))
	}
	if len(r.domains) > 0 {
		mapping.set(domainsKey, textList(r.domains))
	}
	return mapping
}

// A network is what the settings ask of network-config.
type network struct {
	nics    []Interface // those with addresses, in order
	own     resolvers   // the VM's settings
	orHosts resolvers   // and with the host's in the gaps, if an address is static
}

func networkOf(s Settings) network {
	all := slices.SortedFunc(slices.Values(s.Interfaces), func(a, b Interface) int { return a.Index - b.Index })
	n := network{own: resolvers{s.Nameservers, s.SearchDomains}}
	n.nics = slices.DeleteFunc(slices.Clone(all), func(i Interface) bool { return !i.isAddressed() })
	if len(n.nics) == 0 && len(all) > 0 && !n.own.isEmpty() {
		// Name servers alone need an interface too, or the guest would lose its default of DHCP.
		all[0].IPv4 = "dhcp"
		n.nics = all[:1]
	}
	n.orHosts = n.own
	if slices.ContainsFunc(n.nics, Interface.isStatic) {
		if len(s.Nameservers) == 0 {
			n.orHosts.servers = s.HostNameservers
		}
		if len(s.SearchDomains) == 0 {
			n.orHosts.domains = s.HostSearchDomains
		}
	}
	return n
}

func (c *composer) composeNetworkConfig() {
	switch n := networkOf(c.Settings); {
	case c.networkIsTheirs:
	case c.agent == talos || c.agent == ignition:
		// Even with nothing to say: without the file Talos sets no host name, and
		// Afterburn fails. Both keep their default of DHCP.
		c.text[NetworkConfig] = n.version1(c.agent)
	case len(n.nics) == 0: // the guest's own choice, DHCP on one interface, is right
	case c.agent == cloudInitAgent && n.needsVersion2():
		c.text[NetworkConfig] = n.version2()
	default:
		c.text[NetworkConfig] = n.version1(c.agent)
	}
}

// needsVersion2 reports whether netplan would be left without usable name
// servers: from version 1, it gets them only on NICs with a static address. One
// with a gateway is enough. That keeps gateways out of version 2, where
// `gateway6` is deprecated and cloud-init 22.4 renders a route to ::/0 as ::/64.
// Search domains alone stay in version 1: in version 2, every renderer but
// netplan refuses them with a warning.
func (n network) needsVersion2() bool {
	return len(n.own.servers) > 0 && slices.ContainsFunc(n.nics, Interface.isDynamic) && !slices.ContainsFunc(n.nics, Interface.hasGateway)
}

func (n network) version1(reader agent) string {
	config := &value{typ: listType}
	for _, nic := range n.nics {
		entry := mappingOf("type", textValue("physical"))
		entry.set("name", textValue(nic.name()))
		if nic.MAC != "" {
			entry.set("mac_address", textValue(strings.ToLower(nic.MAC)))
		}
		types := dynamicTypes[reader]
		entry.set("subnets", &value{typ: listType, items: slices.Concat(
			n.subnet(nic.IPv4, nic.Gateway4, "static", map[string]string{"dhcp": types.dhcp4}),
			n.subnet(nic.IPv6, nic.Gateway6, "static6", map[string]string{"dhcp": types.dhcp6, "auto": types.slaac}),
		)})
		config.items = append(config.items, entry)
	}
	if len(n.nics) > 0 && !n.orHosts.isEmpty() {
		dns := mappingOf("type", textValue("nameserver"))
		dns.set("address", textList(n.orHosts.servers))
		dns.set("search", textList(n.orHosts.domains))
		config.items = append(config.items, dns)
	}
	return versioned("1", "config", config)
}

// dynamicTypes are the names that each agent knows for subnets without an
// address. Where one has none for SLAAC, the guest's kernel does that unasked.
var dynamicTypes = map[agent]struct{ dhcp4, dhcp6, slaac string }{
	cloudInitAgent: {"dhcp4", "dhcp6", "ipv6_slaac"},
	talos:          {"dhcp4", "ipv6_dhcpv6-stateful", ""},
	ignition:       {"dhcp4", "dhcp6", ""},
	cloudbaseInit:  {"dhcp", "dhcp6", ""},
}

// subnet returns the subnet for one address family, or none.
func (n network) subnet(address, gateway, staticType string, dynamicTypes map[string]string) []*value {
	switch {
	case isStatic(address):
		v := mappingOf("type", textValue(staticType))
		v.set("address", textValue(address))
		if gateway != "" {
			v.set("gateway", textValue(gateway))
		}
		// Older NetworkManager renderers, and cloudbase-init, ignore a `nameserver` entry.
		return []*value{n.orHosts.addTo(v, "dns_nameservers", "dns_search")}
	case dynamicTypes[address] != "":
		return []*value{n.own.addTo(mappingOf("type", textValue(dynamicTypes[address])), "dns_nameservers", "dns_search")}
	}
	return nil
}

func (n network) version2() string {
	ethernets := newMapping()
	for _, nic := range n.nics {
		entry := newMapping()
		if nic.MAC != "" {
			entry.set("match", mappingOf("macaddress", textValue(strings.ToLower(nic.MAC))))
			entry.set("set-name", textValue(nic.name()))
		}
		if nic.IPv4 == "dhcp" {
			entry.set("dhcp4", boolValue(true))
		}
		// Version 2 has no word for SLAAC, which any NIC that is up does. One
		// that has nothing else gets what netplan makes of version 1's word.
		if nic.IPv6 == "dhcp" || nic.IPv6 == "auto" && nic.IPv4 == "" {
			entry.set("dhcp6", boolValue(true))
		}
		dns := n.own
		if nic.isStatic() {
			dns = n.orHosts
			entry.set("addresses", textList(slices.DeleteFunc([]string{nic.IPv4, nic.IPv6}, func(a string) bool { return !isStatic(a) })))
		}
		entry.set("nameservers", dns.addTo(newMapping(), "addresses", "search"))
		ethernets.set(nic.name(), entry)
	}
	return versioned("2", "ethernets", ethernets)
}

func versioned(version, key string, content *value) string {
	root := mappingOf("version", &value{typ: intType, text: version})
	root.set(key, content)
	return root.yaml()
}
