package vm

import (
	"cmp"
	"context"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/pve/guest"
)

// Interface is a network interface as the guest's agent lists it. Loopback and the guest's own bridges are among them.
type Interface struct {
	Name, MAC  string
	IPv4, IPv6 []string
}

// These cap what an untrusted guest can put into a result.
const maxInterfaces, maxInterfaceAddresses, maxInterfaceName = 512, 64, 64

var (
	notInName       = regexp.MustCompile(`[^\pL\pN ()#*:@_.-]`)
	hardwareAddress = regexp.MustCompile(`^[0-9A-F]{2}(:[0-9A-F]{2}){0,31}$`)
)

// listed keeps the agent's order.
func (l interfaceList) listed() []Interface {
	interfaces := []Interface{}
	for _, reported := range l[:min(len(l), maxInterfaces)] {
		name := []rune(notInName.ReplaceAllString(reported.Name, "?"))
		next := Interface{Name: string(name[:min(len(name), maxInterfaceName)]), MAC: hardwareAddress.FindString(strings.ToUpper(reported.MAC))}
		for _, entry := range reported.Addresses[:min(len(reported.Addresses), maxInterfaceAddresses)] {
			switch address, err := netip.ParseAddr(entry.Address); {
			case err != nil:
			case address.Is4():
				next.IPv4 = append(next.IPv4, address.String())
			default:
				next.IPv6 = append(next.IPv6, address.WithZone("").String())
			}
		}
		interfaces = append(interfaces, next)
	}
	return interfaces
}

// Interfaces asks a guest once, briefly. One that is stopped or has no agent has none; isKnown is false if the agent is silent.
func (e *Engine) Interfaces(ctx context.Context, vm *VM) (_ []Interface, isKnown bool) {
	if vm.Power != guest.Running || !vm.hasAgent() {
		return nil, true
	}
	r := e.newRun(Spec{Interfaces: &InterfaceWait{}}, vm)
	r.addresses(ctx, guest.AddressWait{IPv4: true})
	return r.interfaces, r.interfaces != nil
}

// InterfaceWait asks for the guest's own list of its interfaces, whatever the VM's configuration says of its addresses.
type InterfaceWait struct {
	// Families must each have an address. With none, any address will do.
	Families guest.AddressWait
	// Patience is that of the first boot, unless it is set.
	Patience time.Duration
}

// addressPlan is what the run waits for.
func (r *run) addressPlan(want guest.AddressWait) addressPlan {
	if wait := r.spec.Interfaces; wait != nil {
		return addressPlan{leased: wait.Families}
	}
	return planAddresses(r.vm(), want)
}

// addressPatience bounds that wait.
func (s Spec) addressPatience() time.Duration {
	return cmp.Or(cmp.Or(s.Interfaces, &InterfaceWait{}).Patience, s.FirstBoot.Patience, verdict.DefaultPatience)
}
