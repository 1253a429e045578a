package ct

import (
	"context"

	"firstboot/internal/pve/guest"
)

// Interface is a NIC, by its name in the container, with its addresses.
type Interface struct {
	Name string
	guest.Addresses
}

// Interfaces is Addresses for each NIC, in the order of their numbers.
func (e *Engine) Interfaces(ctx context.Context, c *Container, want guest.AddressWait) (nics []Interface, known bool) {
	var reported []reportedNIC
	known = c.isStatic(want)
	if !known && c.Power == guest.Running {
		ctx, cancel := context.WithTimeout(ctx, briefly)
		defer cancel()
		known = e.API.Get(ctx, c.Path("interfaces"), nil, &reported) == nil
	}
	for _, nic := range nicsOf(c.Config) {
		alone := Container{Kind.New(guest.Ref{}, map[string]string{nic: c.Config[nic]}, nil)}
		nics = append(nics, Interface{c.Fields(nic)["name"], alone.addresses(want, reported)})
	}
	return nics, known
}
