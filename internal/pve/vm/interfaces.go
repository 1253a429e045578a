package vm

import (
	"context"
	"net/netip"
	"regexp"
	"strings"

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
		next := Interface{Name: string(name[:min(len(name), maxInterfaceName)])}
		next.MAC = hardwareAddress.FindString(strings.ToUpper(reported.MAC))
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
	r := e.newRun(Spec{Interfaces: &guest.AddressWait{}}, vm)
	r.addresses(ctx, guest.AddressWait{IPv4: true})
	return r.interfaces, r.interfaces != nil
}

// addressPlan is what the run waits for.
func (r *run) addressPlan(want guest.AddressWait) addressPlan {
	if families := r.spec.Interfaces; families != nil {
		return addressPlan{leased: *families}
	}
	return planAddresses(r.vm(), want)
}
