package modelguest

import (
	"testing"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/lab/guest"
)

func TestNameServersAndRoutes(t *testing.T) {
	const (
		none   = "search .\n"
		listed = "nameserver 192.0.2.53\nsearch a.test b.test\n"
		static = "type: static, address: 192.0.2.10/24"
		own    = "dns_nameservers: [192.0.2.53], dns_search: a.test b.test"
		dns    = "nameservers: {addresses: [192.0.2.53], search: [a.test, b.test]}"
	)
	version1 := func(subnet string) string {
		return "version: 1\nconfig: [{type: physical, name: eth0, subnets: [{" + subnet + "}]}, {type: nameserver, address: [192.0.2.1]}]"
	}
	version2 := func(card string) string { return "version: 2\nethernets: {" + card + "}" }
	for config, want := range map[string]string{
		"":                              none,
		version1("type: dhcp4, " + own): none,
		version1(static + ", " + own):   listed,
		version1(static + ", gateway: 192.0.2.254"): "nameserver 192.0.2.1\n" +
			"search .\ndefault via 192.0.2.254 dev eth0 proto static\n",
		version2("eth0: {dhcp4: true, " + dns + "}"):           listed,
		version2("eth1: {dhcp4: true, " + dns + "}"):           none,
		version2("a: {match: {driver: virtio*}, " + dns + "}"): listed,
		version2("a: {match: {name: en*}, " + dns + "}"):       none,
		version2(`a: {match: {macaddress: "bc:24:11:00:01:02"}, set-name: lan, dhcp6: true,
  routes: [{to: default, via: "2001:db8::1"}, {to: 0.0.0.0/0, via: 192.0.2.254}]}`): none +
			"default via 192.0.2.254 dev lan proto static\ndefault via 2001:db8::1 dev lan proto static\n",
	} {
		onRig(t, config, guest.Traits{}, func(r *rig) {
			r.bootFrom(seed.Documents{
				NetworkConfig: []byte(config),
				UserData:      []byte("#!/bin/sh\n{ cat /run/systemd/resolve/resolv.conf; ip route; ip -6 route show; } > /out"),
			})
			if got := r.disk.system.text("/out"); got != want {
				r.Errorf("got %q, want %q", got, want)
			}
		})
	}
}
