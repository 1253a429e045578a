package ct

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"firstboot/internal/poll"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
)

const (
	// briefly bounds a question that is not waited for.
	briefly = 5 * time.Second
	// ipv6Grace is how long IPv6 is waited for once there is IPv4. Many a NIC asks for it on a network that has none.
	ipv6Grace = 5 * time.Second
)

// reportedNIC is an entry of the container's interfaces. Older releases give one address of each family, and no list.
type reportedNIC struct {
	HWAddr, Inet, Inet6 string
	Addresses           []struct {
		Address string `json:"ip-address"`
	} `json:"ip-addresses"`
}

func (n reportedNIC) texts() (texts []string) {
	for _, entry := range n.Addresses {
		texts = append(texts, entry.Address)
	}
	return append(texts, n.Inet, n.Inet6)
}

// addresses puts those of each NIC together: first what is configured, then what is reported for its MAC.
func (c *Container) addresses(want guest.AddressWait, reported []reportedNIC) (found guest.Addresses) {
	for _, nic := range nicsOf(c.Config) {
		texts := []string{c.Fields(nic)["ip"], c.Fields(nic)["ip6"]}
		for _, entry := range reported {
			if strings.EqualFold(entry.HWAddr, macOf(c.Guest, nic)) {
				texts = append(texts, entry.texts()...)
			}
		}
		for _, text := range texts {
			host, _, _ := strings.Cut(text, "/")
			if address, err := netip.ParseAddr(host); err == nil {
				found.Add(address, want)
			}
		}
	}
	return found
}

// leased are the wanted families that a connected NIC is told to obtain.
func (c *Container) leased(want guest.AddressWait) (leased guest.AddressWait) {
	for _, nic := range nicsOf(c.Config) {
		if fields := c.Fields(nic); fields["link_down"] != "1" {
			leased.IPv4 = leased.IPv4 || want.IPv4 && fields["ip"] == "dhcp"
			leased.IPv6 = leased.IPv6 || want.IPv6 && (fields["ip6"] == "dhcp" || fields["ip6"] == "auto")
		}
	}
	return leased
}

// isStatic reports a container whose configuration says all about its addresses.
func (c *Container) isStatic(want guest.AddressWait) bool {
	isConfigured := len(c.addresses(want, nil).All) > 0 && c.leased(want) == guest.AddressWait{}
	return isConfigured || want == guest.AddressWait{} || len(nicsOf(c.Config)) == 0
}

// Addresses asks a container at most once, and never waits. Where it cannot be asked, only the static ones are given, and known is false.
func (e *Engine) Addresses(ctx context.Context, c *Container, want guest.AddressWait) (found guest.Addresses, known bool) {
	if c.isStatic(want) || c.Power != guest.Running {
		return c.addresses(want, nil), c.isStatic(want)
	}
	ctx, cancel := context.WithTimeout(ctx, briefly)
	defer cancel()
	found, err := askAddresses(ctx, e.API, c, want)
	return found, err == nil
}

func askAddresses(ctx context.Context, api *pveapi.Client, c *Container, want guest.AddressWait) (guest.Addresses, error) {
	var reported []reportedNIC
	err := api.Get(ctx, c.Path("interfaces"), nil, &reported)
	return c.addresses(want, reported), err
}

// Await waits for the leases of a container that has just been started or rewired.
func (r *run) Await(ctx context.Context) error {
	c, want := asContainer(r.Guest), r.spec.Addresses
	leased, isFresh := c.leased(want), r.Booted || r.Result.Changed(func(key string) bool { return config.IsNIC(key) || key == "node" })
	if r.spec.AddressPatience <= 0 || !isFresh || c.Power != guest.Running || leased == (guest.AddressWait{}) {
		r.Result.Addresses, _ = (&Engine{r.Engine}).Addresses(ctx, c, want)
		return nil
	}
	patient, cancel := context.WithTimeout(ctx, r.spec.AddressPatience)
	defer cancel()
	r.Result.Addresses = c.addresses(want, nil)
	var hasIPv4Since time.Time
	err := poll.Until(patient, func() (bool, error) {
		found, err := askAddresses(patient, r.API, c, want)
		if err != nil {
			return !pveapi.Unanswered(err), unlessUnanswered(err)
		}
		r.Result.Addresses = found
		if found.IPv4 == "" {
			return !leased.IPv4 && found.IPv6 != "", nil
		}
		hasIPv4Since = cmp.Or(hasIPv4Since, time.Now())
		return !leased.IPv6 || found.IPv6 != "" || !r.spec.InsistsOnIPv6 && time.Since(hasIPv4Since) > ipv6Grace, nil
	})
	switch {
	case err == nil || !hasIPv4Since.IsZero() && !r.spec.InsistsOnIPv6:
	case patient.Err() != nil:
		r.Warn("The container has no address yet", "%s got no lease in %s. Check DHCP on its bridge and VLAN.", c, r.spec.AddressPatience)
	default:
		r.Warn("The container's addresses are unknown", "Proxmox VE tells them from 8.1 on. For %s: %v", c, r.Explain(err))
	}
	return context.Cause(ctx)
}

func unlessUnanswered(err error) error {
	if pveapi.Unanswered(err) {
		return nil
	}
	return err
}

// Outputs says whether an apply can change the addresses that it reports.
type Outputs struct {
	Addresses bool
	// Static are the addresses that the apply reports whatever the container says. With OnlyStatic, it reports no other.
	Static     guest.Addresses
	OnlyStatic bool
}

// MayChange reads the outputs off the plan from one Spec to another. That plan starts from the
// container which the first Spec makes, so that a saved plan gives the same answer at apply.
func MayChange(before, after Spec) Outputs {
	before.Undecided = guest.Undecided{}
	first := newPlanner(guest.Observed{Guest: Kind.New(guest.Ref{}, nil, nil)}, before)
	first.planOptions()
	imagined := Kind.New(guest.Ref{Record: guest.Record{Declared: nicsOf(before.Options)}}, first.config, nil)
	p := newPlanner(guest.Observed{Guest: imagined}, after)
	p.planOptions()

	isUndecided := after.Undecided.Hardware || after.Undecided.HasSome(config.IsNIC)
	isRewired := slices.ContainsFunc(p.edits, func(e edit) bool { return config.IsNIC(e.key) })
	starts := (after.WantedPower() == guest.Running || after.Undecided.Power) && before.WantedPower() != guest.Running
	outputs := Outputs{Addresses: isUndecided || isRewired || starts || before.Addresses != after.Addresses}
	// A clone that declares no NIC has those of its template.
	if planned := asContainer(Kind.New(guest.Ref{}, p.config, nil)); !isUndecided && len(nicsOf(p.config)) > 0 {
		outputs.Static, outputs.OnlyStatic = planned.addresses(after.Addresses, nil), planned.isStatic(after.Addresses)
	}
	return outputs
}
