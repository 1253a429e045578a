package pvelab

import (
	"cmp"
	"crypto/sha1"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

// Every node's resolver, which guests get when their VM names none.
const (
	nodeSearchDomain = "example.test"
	nodeNameserver   = "192.0.2.10"
)

// seed writes the documents of the built-in drive.
type seed struct {
	config
	vmid int
}

// lines is a document under construction.
type lines struct{ strings.Builder }

func (l *lines) add(format string, args ...any) { fmt.Fprintf(l, format+"\n", args...) }

// addIf adds a line about a value, unless that is empty.
func (l *lines) addIf(format, value string) {
	if value != "" {
		l.add(format, value)
	}
}

func (s seed) isConfigDrive() bool {
	return s.config["citype"] == "configdrive2" || s.config["citype"] == "" && s.isWindows()
}

// userData quotes nothing, as Proxmox does not.
func (s seed) userData() string {
	fqdn := cmp.Or(s.config["name"], fmt.Sprint("VM", s.vmid))
	host, _, qualified := strings.Cut(fqdn, ".")
	if domain := s.config["searchdomain"]; !qualified && domain != "" {
		fqdn += "." + domain
	}
	user := s.config["ciuser"]
	var doc lines
	doc.add("#cloud-config\nhostname: %s\nmanage_etc_hosts: true\nfqdn: %s", host, fqdn)
	doc.addIf("user: %s", user)
	if user == "root" {
		doc.add("disable_root: False")
	}
	doc.addIf("password: %s", s.config["cipassword"])
	if s.has("sshkeys") {
		doc.add("ssh_authorized_keys:")
	}
	for _, key := range s.sshKeys() {
		doc.add("  - %s", key)
	}
	doc.add("chpasswd:\n  expire: False")
	if user != "root" {
		doc.add("users:\n  - default")
	}
	if s.config["ciupgrade"] != "0" {
		doc.add("package_upgrade: true")
	}
	return doc.String()
}

// seedNIC is a network card that has an ipconfig.
type seedNIC struct {
	index int
	mac   string
	ip    schema.Props
}

func (s seed) nics() []seedNIC {
	var nics []seedNIC
	for _, key := range s.family("net") {
		option := fmt.Sprint("ipconfig", schema.Index(key))
		if !s.has(option) {
			continue
		}
		ip := s.props(option)
		switch {
		case ip["gw"] != "" && ip["ip"] == "dhcp", ip["gw6"] != "" && !strings.Contains(ip["ip6"], "/"):
			ip = nil // Proxmox drops the whole entry
		case ip["ip"] == "" && ip["ip6"] == "":
			ip = schema.Props{"ip": "dhcp", "ip6": "dhcp"}
		}
		nics = append(nics, seedNIC{schema.Index(key), strings.ToLower(s.props(key)["macaddr"]), ip})
	}
	return nics
}

func (s seed) resolver() (nameservers, domains []string) {
	return strings.Fields(cmp.Or(s.config["nameserver"], nodeNameserver)),
		strings.Fields(cmp.Or(s.config["searchdomain"], nodeSearchDomain))
}

func splitIPv4(cidr string) (address, netmask string) {
	prefix, err := netip.ParsePrefix(cidr)
	if err != nil {
		return cidr, ""
	}
	return prefix.Addr().String(), net.IP(net.CIDRMask(prefix.Bits(), 32)).String()
}

func (s seed) networkData() string {
	if s.isConfigDrive() {
		return s.interfacesFile()
	}
	var doc lines
	doc.add("version: 1\nconfig:")
	for _, nic := range s.nics() {
		doc.add("    - type: physical\n      name: eth%d\n      mac_address: '%s'\n      subnets:", nic.index, nic.mac)
		if ip := nic.ip["ip"]; ip == "dhcp" {
			doc.add("      - type: dhcp4")
		} else if ip != "" {
			address, netmask := splitIPv4(ip)
			doc.add("      - type: static\n        address: '%s'\n        netmask: '%s'", address, netmask)
			doc.addIf("        gateway: '%s'", nic.ip["gw"])
		}
		if automatic := map[string]string{"dhcp": "dhcp6", "auto": "ipv6_slaac"}[nic.ip["ip6"]]; automatic != "" {
			doc.add("      - type: %s", automatic)
		} else {
			doc.addIf("      - type: static6\n        address: '%s'", nic.ip["ip6"])
			doc.addIf("        gateway: '%s'", nic.ip["gw6"])
		}
	}
	nameservers, domains := s.resolver()
	doc.add("    - type: nameserver")
	doc.addIf("      address:\n      - '%s'", strings.Join(nameservers, "'\n      - '"))
	doc.addIf("      search:\n      - '%s'", strings.Join(domains, "'\n      - '"))
	return doc.String()
}

func (s seed) interfacesFile() string {
	var doc lines
	nameservers, domains := s.resolver()
	doc.add("auto lo\niface lo inet loopback\n")
	doc.addIf("        dns_nameservers %s", strings.Join(nameservers, " "))
	doc.addIf("        dns_search %s", strings.Join(domains, " "))
	for _, nic := range s.nics() {
		doc.add("auto eth%d", nic.index)
		for _, family := range []struct{ name, ip, gateway string }{
			{"inet", nic.ip["ip"], nic.ip["gw"]}, {"inet6", nic.ip["ip6"], nic.ip["gw6"]},
		} {
			address, netmask, static := strings.Cut(family.ip, "/")
			if family.name == "inet" {
				address, netmask = splitIPv4(family.ip)
			}
			if static {
				doc.add("iface eth%d %s static\n        address %s\n        netmask %s", nic.index, family.name, address, netmask)
				doc.addIf("        gateway %s", family.gateway)
			} else if family.ip != "" {
				doc.add("iface eth%d %s %s", nic.index, family.name, family.ip)
			}
		}
	}
	return doc.String()
}

// metaData holds the instance id, which follows the two documents and nothing else.
func (s seed) metaData(user, network string) string {
	id := fmt.Sprintf("%x", sha1.Sum([]byte(user+network)))
	switch {
	case !s.isConfigDrive():
		return "instance-id: " + id + "\n"
	case !s.isWindows():
		return "{\n     \"uuid\": \"" + id + "\",\n     \"network_config\": { \"content_path\": \"/content/0000\" }\n}\n"
	}
	meta := object{"uuid": id, "network_config": object{"content_path": "/content/0000"}}
	setIf(meta, "admin_pass", s.config["cipassword"])
	keys := object{}
	for i, key := range s.sshKeys() {
		keys[fmt.Sprint("key-", i)] = key
		meta["public_keys"] = keys
	}
	return string(encodeJSON(meta))
}
