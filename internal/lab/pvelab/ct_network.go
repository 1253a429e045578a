package pvelab

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/pvelab/schema"
)

// bridgeMTU is that of every bridge.
const bridgeMTU = 1500

// card is a network interface as a running container has it, which its option need not say.
type card struct {
	name, mac string
	up        bool
	ipv4      netip.Prefix
	ipv6      netip.Prefix
	since     time.Time // when the container began to bring it up
}

// veth parses a container's network option.
func (o config) veth(key string) schema.Props { return schema.ContainerOptions[key].Parse(o[key]) }

// setVeth stores a network option as Proxmox completes it: one without a MAC address gets a new one.
func (o config) setVeth(key string, nic schema.Props) {
	nic["type"], nic["hwaddr"] = "veth", cmp.Or(nic["hwaddr"], newMAC())
	o[key] = schema.ContainerOptions[key].Print(nic)
}

func (c *call) checkMTU(key string, nic schema.Props) error {
	return cmp.Or(
		refuseIf(!slices.Contains(c.node.Bridges, nic["bridge"]), "bridge '%s' does not exist", nic["bridge"]),
		refuseIf(atoi(nic["mtu"]) > bridgeMTU, "%s: MTU size '%s' is bigger than bridge MTU '%d'", key, nic["mtu"], bridgeMTU),
	)
}

// fromMAC completes an IPv6 network with the identifier that follows from a MAC address.
func fromMAC(network, mac string, bits int) netip.Prefix {
	address := netip.MustParseAddr(network).As16()
	m, _ := net.ParseMAC(mac) // validated when it was stored
	copy(address[8:], []byte{m[0] ^ 2, m[1], m[2], 0xff, 0xfe, m[3], m[4], m[5]})
	return netip.PrefixFrom(netip.AddrFrom16(address), bits)
}

// leasedNetwork is where SLAAC and DHCPv6 give addresses.
const leasedNetwork = "fd77::"

// newCard has the addresses that an option states, and with a DHCP client those that it asks for.
func newCard(nic schema.Props, dhcpClient bool) *card {
	k := &card{name: nic["name"], mac: strings.ToLower(nic["hwaddr"]), up: nic["link_down"] != "1"}
	k.ipv4, _ = netip.ParsePrefix(nic["ip"])
	k.ipv6, _ = netip.ParsePrefix(nic["ip6"])
	if !k.up {
		return k
	}
	if nic["ip"] == "dhcp" && dhcpClient {
		k.ipv4, _ = guest.NIC{MAC: k.mac}.Lease()
	}
	if nic["ip6"] == "dhcp" && dhcpClient {
		k.ipv6 = fromMAC(leasedNetwork, k.mac, 128)
	} else if nic["ip6"] == "auto" {
		k.ipv6 = fromMAC(leasedNetwork, k.mac, 64)
	}
	return k
}

// bootCards gives an unmanaged system no addresses, since Proxmox writes no network configuration into it.
func (o config) bootCards() map[string]*card {
	cards := map[string]*card{}
	for _, key := range o.family("net") {
		nic := o.veth(key)
		if o["ostype"] == unmanaged && nic["host-managed"] != "1" {
			nic = schema.Props{"name": nic["name"], "hwaddr": nic["hwaddr"], "link_down": "1"}
		}
		cards[key] = newCard(nic, true)
		cards[key].since = time.Now()
	}
	return cards
}

// installCard sets a running container's static addresses at once. It starts no DHCP client there, unless the host runs that.
func (e *containerEdit) installCard(key string) error {
	v := e.draft
	old, nic := v.config.veth(key), v.pending.veth(key)
	if !v.running() {
		v.pending.setVeth(key, nic)
		return nil
	}
	kept := v.config.has(key) && !differ(old, nic, "hwaddr", "name")
	if !kept && v.config.has(key) {
		// The old card is gone for good, whatever becomes of the new one.
		delete(v.process.cards, key)
		delete(v.config, key)
		e.save()
	}
	if err := cmp.Or(e.checkBridge(nic), e.checkVLAN(nic), e.hotplugFault()); err != nil {
		return err
	}
	v.pending.setVeth(key, nic)
	k := newCard(nic, nic["host-managed"] == "1")
	if before := v.process.cards[key]; kept && before != nil {
		k.since = before.since
		if !differ(old, nic, "ip") {
			k.ipv4 = before.ipv4
		}
		if !differ(old, nic, "ip6") {
			k.ipv6 = before.ipv6
		}
	}
	v.process.cards[key] = k
	v.config[key] = v.pending[key]
	e.save()
	return nil
}

func (c *call) unplugCard(v *instance, key string) error {
	err := c.hotplugFault()
	if err == nil {
		delete(v.process.cards, key)
	}
	return err
}

// addressesOf lists them as the kernel does: IPv4 first, and the link-local one last.
func (s *Server) addressesOf(k *card) []netip.Prefix {
	if time.Since(k.since) < s.timing.Addresses {
		return nil
	}
	addresses := []netip.Prefix{k.ipv4, k.ipv6}
	if k.up {
		addresses = append(addresses, fromMAC("fe80::", k.mac, 64))
	}
	return slices.DeleteFunc(addresses, func(p netip.Prefix) bool { return !p.IsValid() })
}

// listInterfaces answers null for a container that does not run here, or does not exist.
func (c *call) listInterfaces() (any, error) {
	if !c.runsHere() {
		return nil, nil
	}
	loopback := []netip.Prefix{netip.MustParsePrefix("127.0.0.1/8"), netip.MustParsePrefix("::1/128")}
	list := []object{c.describeInterface("lo", "00:00:00:00:00:00", loopback)}
	cards := c.instances[c.vmid()].process.cards
	for _, key := range sortedKeys(cards) {
		list = append(list, c.describeInterface(cards[key].name, cards[key].mac, c.addressesOf(cards[key])))
	}
	return list, nil
}

// describeInterface keeps the last address of each family under its name, so inet6 is mostly the link-local one.
func (s *Server) describeInterface(name, mac string, addresses []netip.Prefix) object {
	o, all := object{"name": name, "hwaddr": mac}, []object{}
	for _, address := range addresses {
		family := "inet6"
		if address.Addr().Is4() {
			family = "inet"
		}
		o[family] = address.String()
		all = append(all, object{"ip-address": address.Addr().String(), "ip-address-type": family, "prefix": strconv.Itoa(address.Bits())})
	}
	if s.since(schema.V84) {
		o["hardware-address"], o["ip-addresses"] = mac, all
	}
	return o
}
