package pve

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/poll"
)

const (
	// glance bounds a question to an agent that is not waited for. One that is there answers well within it.
	glance = 1500 * time.Millisecond
	// leaseGrace is how long a guest that shows IPv6 alone may still take to get an IPv4 lease.
	leaseGrace = 5 * time.Second
	// maxAddresses caps what an untrusted guest can put into a result.
	maxAddresses = 64
)

// Addresses are a guest's usable addresses, those of its lowest-numbered NIC first.
type Addresses struct {
	IPv4, IPv6 string
	All        []string
}

func (a *Addresses) add(address netip.Addr, want AddressWait) {
	text := address.WithZone("").String()
	if !address.IsGlobalUnicast() || (address.Is4() && !want.IPv4) || (address.Is6() && !want.IPv6) || slices.Contains(a.All, text) || len(a.All) == maxAddresses {
		return
	}
	if a.All = append(a.All, text); address.Is4() {
		a.IPv4 = cmp.Or(a.IPv4, text)
	} else {
		a.IPv6 = cmp.Or(a.IPv6, text)
	}
}

type nic struct {
	index int
	mac   string
}

func nicsOf(config map[string]string) []nic {
	var nics []nic
	for key, value := range config {
		if family(key) == "netN" {
			nics = append(nics, nic{index(key), strings.ToLower(nicFormat.parse(value)["macaddr"])})
		}
	}
	slices.SortFunc(nics, func(a, b nic) int { return cmp.Compare(a.index, b.index) })
	return nics
}

// addressPlan is what a VM's configuration says about its addresses.
type addressPlan struct {
	static Addresses
	// leased are the families that the guest is told to obtain. With none, and no static address, anything may come.
	leased AddressWait
}

// planAddresses trusts ipconfig0 only where it reaches the guest.
func planAddresses(vm *VM, want AddressWait) addressPlan {
	var plan addressPlan
	native := vm.findDrive(Drive.isNative) != "" && vm.Fields("cicustom")["network"] == ""
	if seed := vm.Record.Seed; !native && (seed == nil || !seed.Addresses) {
		return plan
	}
	settings := vm.Fields("ipconfig0")
	if seed := vm.Record.Seed; !native && vm.Record.Withheld && seed.FirstNIC != "" {
		settings = fieldsOf("ipconfig0", seed.FirstNIC)
	}
	for _, field := range []string{"ip", "ip6"} {
		if prefix, err := netip.ParsePrefix(settings[field]); err == nil {
			plan.static.add(prefix.Addr(), want)
		}
	}
	plan.leased = AddressWait{want.IPv4 && settings["ip"] == "dhcp", want.IPv6 && (settings["ip6"] == "dhcp" || settings["ip6"] == "auto")}
	return plan
}

func (p addressPlan) needsGuest() bool { return len(p.static.All) == 0 || p.leased != (AddressWait{}) }

// Addresses asks a guest once, briefly. It reports false when there was no answer.
func (e *Engine) Addresses(ctx context.Context, vm *VM, want AddressWait) (Addresses, bool) {
	plan := planAddresses(vm, want)
	if !plan.needsGuest() || want == (AddressWait{}) {
		return plan.static, true
	}
	if vm.Power != Running || !vm.hasAgent() {
		return plan.static, len(plan.static.All) > 0 && vm.Power == Running
	}
	ctx, cancel := context.WithTimeout(ctx, glance)
	defer cancel()
	agent := e.agentOf(vm)
	agent.answering.Store(true) // a glance cannot queue behind other guests
	found, err := agent.addresses(ctx, vm, plan, want)
	return found, err == nil
}

func (a *guestAgent) addresses(ctx context.Context, vm *VM, plan addressPlan, want AddressWait) (Addresses, error) {
	var reply struct {
		Result interfaceList
	}
	found := plan.static
	if err := a.get(ctx, "network-get-interfaces", nil, &reply); err != nil {
		return found, err
	}
	found.All = slices.Clone(found.All)
	// Going by MAC leaves out the guest's own bridges and tunnels.
	for _, nic := range nicsOf(vm.config) {
		for _, reported := range reply.Result {
			for _, entry := range reported.Addresses {
				if address, err := netip.ParseAddr(entry.Address); err == nil && strings.EqualFold(reported.MAC, nic.mac) {
					found.add(address, want)
				}
			}
		}
	}
	return found, nil
}

type interfaceList []struct {
	MAC       string `json:"hardware-address"`
	Addresses []struct {
		Address string `json:"ip-address"`
	} `json:"ip-addresses"`
}

// awaitAddresses waits for the families that the guest is going to have, and for no other.
func (r *run) awaitAddresses(ctx context.Context, agent *guestAgent, patience time.Duration) {
	want := r.spec.Addresses
	plan := planAddresses(r.vm, want)
	if patience <= 0 || !plan.needsGuest() || want == (AddressWait{}) || r.vm.Power != Running || !r.vm.hasAgent() || len(nicsOf(r.vm.config)) == 0 {
		if r.result.Addresses = plan.static; agent.answered.Load() || !r.booted {
			r.result.Addresses, _ = r.Addresses(ctx, r.vm, want)
		}
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if status := r.vm.Record.Verdict.Status; status == verdict.Done || status == verdict.Degraded {
		agent.expected.Store(true)
	}
	var onlyIPv6Since time.Time
	err := poll.Until(ctx, func() (bool, error) {
		found, err := agent.addresses(ctx, r.vm, plan, want)
		r.result.Addresses = found
		switch {
		case errors.Is(err, verdict.ErrForbidden), errors.Is(err, verdict.ErrStopped):
			return true, err
		case plan.leased != (AddressWait{}):
			return (!plan.leased.IPv4 || found.IPv4 != "") && (!plan.leased.IPv6 || found.IPv6 != ""), nil
		case found.IPv4 != "" || found.IPv6 == "" || !want.IPv4:
			return len(found.All) > 0, nil
		}
		onlyIPv6Since = cmp.Or(onlyIPv6Since, time.Now())
		return time.Since(onlyIPv6Since) > leaseGrace, nil
	})
	switch {
	case err == nil:
	case errors.Is(err, verdict.ErrForbidden), errors.Is(err, verdict.ErrStopped):
		r.warn("The guest's addresses are unknown", "%s: %v", r.vm, err)
	case !agent.answered.Load():
		r.warn("The guest's addresses are unknown", "The agent of %s never answered. Install and enable qemu-guest-agent in the image, or raise "+diag.AgentTimeout+"; without an agent, turn the VM's agent option off.", r.vm)
	default:
		r.warn("The guest has no address yet", "The agent of %s answers, but reported no usable address of each expected family within "+diag.AgentTimeout+". Check DHCP on its bridge and VLAN.", r.vm)
	}
}
