package userdata

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"

	"firstboot/internal/cloudinit/seed"
)

// ComposeSnippets makes the seed that a hypervisor's own drive would hold, and adds the boothook. Nothing is merged: each
// document that is given takes the place of the one that the settings would make, and the others are made as Proxmox makes them.
func ComposeSnippets(snippets seed.Documents, s Settings) (Composed, error) {
	documents := snippets
	if len(snippets.UserData) == 0 {
		generated, err := generateUserData(s)
		if err != nil {
			return Composed{}, err
		}
		documents.UserData = []byte(generated)
	}
	rest := s
	rest.Name, rest.User, rest.Password, rest.SSHKeys, rest.Upgrade = "", "", "", nil, false
	c, err := newComposer(documents, rest)
	if err != nil {
		return Composed{}, err
	}
	// Other agents are given the generated user-data too, and pass over it.
	c.result.NeedsCloudInit = c.result.NeedsCloudInit && len(snippets.UserData)+len(snippets.VendorData) > 0
	if !c.networkIsTheirs {
		c.text[NetworkConfig] = generateNetworkConfig(s)
	}
	if len(snippets.UserData) > 0 {
		c.noteWhatUserDataReplaces(s)
	}
	return c.finish()
}

func (c *composer) noteWhatUserDataReplaces(s Settings) {
	const because = "because the user-data snippet takes the place of the document that would carry it. Put it in the snippet."
	c.noteIf(s.User != "" || s.Password != "" || len(s.SSHKeys) > 0, "The account of the VM's settings is not applied, "+because)
	isNamed := c.config.get("hostname") != nil || c.config.get("fqdn") != nil || c.meta.get(hostnameKey) != nil
	c.noteIf(c.agent == cloudInitAgent && s.Name != "" && !isNamed, "The VM's name does not become the host name, "+because)
}

func generateUserData(s Settings) (string, error) {
	hash, err := hashPassword(s.Password, s.InstanceID)
	if err != nil {
		return "", err
	}
	host, _, isQualified := strings.Cut(s.Name, ".")
	fqdn := s.Name
	if !isQualified && len(s.SearchDomains) > 0 {
		fqdn += "." + s.SearchDomains[0]
	}
	root, expiry := newMapping(), newMapping()
	setText(root, "hostname", host)
	root.set("manage_etc_hosts", boolValue(true))
	setText(root, "fqdn", fqdn)
	setText(root, "user", s.User)
	if s.User == "root" {
		root.set("disable_root", boolValue(false))
	}
	setText(root, "password", hash)
	if keys := nonBlankLines(s.SSHKeys); len(keys) > 0 {
		root.set("ssh_authorized_keys", textList(keys))
	}
	expiry.set("expire", boolValue(false))
	root.set("chpasswd", expiry)
	if s.User != "root" {
		root.set("users", textList([]string{"default"}))
	}
	if s.Upgrade {
		root.set("package_upgrade", boolValue(true))
	}
	return "#cloud-config\n" + root.yaml(), nil
}

func setText(mapping *value, key, text string) {
	if text != "" {
		mapping.set(key, textValue(text))
	}
}

func generateNetworkConfig(s Settings) string {
	config := &value{typ: listType}
	for _, nic := range slices.SortedFunc(slices.Values(s.Interfaces), func(a, b Interface) int { return a.Index - b.Index }) {
		if !nic.isAddressed() {
			continue
		}
		entry := newMapping()
		setText(entry, "type", "physical")
		setText(entry, "name", nic.name())
		setText(entry, "mac_address", strings.ToLower(nic.MAC))
		subnets := slices.Concat(
			network{}.subnet(nic.IPv4, nic.Gateway4, "static", map[string]string{"dhcp": "dhcp4"}),
			network{}.subnet(nic.IPv6, nic.Gateway6, "static6", map[string]string{"dhcp": "dhcp6", "auto": "ipv6_slaac"}))
		if prefix, err := netip.ParsePrefix(nic.IPv4); err == nil {
			mask := binary.BigEndian.AppendUint32(nil, ^uint32(0)<<(32-min(prefix.Bits(), 32)))
			setText(subnets[0], "address", prefix.Addr().String())
			setText(subnets[0], "netmask", netip.AddrFrom4([4]byte(mask)).String())
		}
		entry.set("subnets", &value{typ: listType, items: subnets})
		config.items = append(config.items, entry)
	}
	own := resolvers{s.Nameservers, s.SearchDomains}
	if len(own.servers) == 0 {
		own.servers = s.HostNameservers
	}
	if len(own.domains) == 0 {
		own.domains = s.HostSearchDomains
	}
	dns := newMapping()
	setText(dns, "type", "nameserver")
	config.items = append(config.items, own.addTo(dns, "address", "search"))
	return versioned("1", "config", config)
}
