package guest

import (
	"cmp"
	"net/netip"
	"slices"
)

// maxAddresses caps what an untrusted guest can put into a result.
const maxAddresses = 64

// Addresses are a guest's usable addresses, those of its lowest-numbered NIC first.
type Addresses struct {
	IPv4, IPv6 string
	All        []string
}

// Add takes an address that is usable and wanted.
func (a *Addresses) Add(address netip.Addr, want AddressWait) {
	text, isWanted := address.WithZone("").String(), address.Is4() && want.IPv4 || address.Is6() && want.IPv6
	if !address.IsGlobalUnicast() || !isWanted || slices.Contains(a.All, text) || len(a.All) == maxAddresses {
		return
	}
	a.All = append(a.All, text)
	if address.Is4() {
		a.IPv4 = cmp.Or(a.IPv4, text)
	} else {
		a.IPv6 = cmp.Or(a.IPv6, text)
	}
}

// AddressWait says which of a running guest's addresses are wanted.
type AddressWait struct{ IPv4, IPv6 bool }
