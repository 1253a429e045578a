package xenorchestra

import (
	"net/netip"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/xo"
	"firstboot/internal/xo/xoapi"
)

func unknownAddresses() addresses {
	return addresses{types.ListUnknown(types.StringType), types.ListUnknown(types.StringType)}
}

// keepAddresses leaves known the addresses that none of the steps can change.
func (c *change) keepAddresses(steps []xo.Step) {
	plan, prior := &c.plan, &c.prior
	if !plan.Power.Equal(prior.Power) || slices.ContainsFunc(steps, func(s xo.Step) bool { return s.Readdresses }) {
		return
	}
	// A rerun that a killed run began has no restart left among its steps.
	restarts := c.documentEdit() == rerun || slices.ContainsFunc(steps, func(s xo.Step) bool { return s.Restarts })
	static := c.lastingAddresses()
	keep := func(a addresses) addresses {
		if !restarts || plan.Power.ValueString() == string(xoapi.Halted) {
			return a
		}
		return addresses{IPv4: ifAmong(a.IPv4, static), IPv6: ifAmong(a.IPv6, static)}
	}
	sameOrder := true
	for i, j := range c.nics {
		// The expected range comes first in a list.
		if j >= 0 && plan.NICs[i].Expected.Equal(prior.NICs[j].Expected) {
			plan.NICs[i].addresses = keep(prior.NICs[j].addresses)
		} else {
			sameOrder = false
		}
	}
	if sameOrder {
		plan.addresses = keep(prior.addresses)
	}
}

// lastingAddresses are the static ones, if the change leaves them as they are.
func (c *change) lastingAddresses() []netip.Addr {
	static := xo.StaticAddresses(c.plan.delivered(userdata.NetworkConfig))
	if !slices.Equal(static, xo.StaticAddresses(c.prior.delivered(userdata.NetworkConfig))) {
		return nil
	}
	return static
}

// ifAmong returns a list that has addresses, all of them static, or else an unknown one.
func ifAmong(list types.List, static []netip.Addr) types.List {
	listed := texts(list)
	if len(listed) == 0 || slices.ContainsFunc(listed, func(text string) bool {
		return !slices.ContainsFunc(static, func(a netip.Addr) bool { return a.String() == text })
	}) {
		return types.ListUnknown(types.StringType)
	}
	return list
}
