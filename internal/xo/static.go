package xo

import (
	"net/netip"
	"slices"

	"go.yaml.in/yaml/v4"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
)

// StaticAddresses returns, in order, the addresses that a network-config of either version gives the guest.
func StaticAddresses(networkConfig []byte) (addresses []netip.Addr) {
	plain, err := userdata.Compose(seed.Documents{NetworkConfig: networkConfig}, userdata.Settings{})
	var root any
	if err != nil || yaml.Unmarshal(plain.NetworkConfig, &root) != nil {
		return nil
	}
	var walk func(node any, isAddress bool)
	walk = func(node any, isAddress bool) {
		switch node := node.(type) {
		case map[string]any:
			for key, child := range node {
				if key != "nameservers" && node["type"] != "nameserver" {
					walk(child, key == "address" || key == "addresses")
				}
			}
		case []any:
			for _, child := range node {
				walk(child, isAddress)
			}
		case string:
			address, err := netip.ParseAddr(node)
			if err != nil {
				prefix, _ := netip.ParsePrefix(node) // what is neither gives an invalid address
				address = prefix.Addr()
			}
			if isAddress && address.IsValid() {
				addresses = append(addresses, address)
			}
		}
	}
	walk(root, false)
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses
}
