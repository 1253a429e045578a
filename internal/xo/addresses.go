package xo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"firstboot/internal/xo/xoapi"
)

// awaitAddresses waits, after a start, for the addresses that the spec expects.
func (r *run) awaitAddresses(ctx context.Context) error {
	if !r.started || r.Spec.Power == xoapi.Halted {
		return nil
	}
	if !r.Spec.WaitForIP && !slices.ContainsFunc(r.Spec.NICs, func(nic NIC) bool { return nic.Expect.IsValid() }) {
		r.hopeForAddress(ctx)
		return context.Cause(ctx)
	}
	ctx, cancel := limit(ctx, r.Spec.AddressTimeout, "addresses come from the Xen guest tools, so check that the guest has them")
	defer cancel()
	var lacking string
	err := r.await(ctx, func(o *Observed) bool {
		lacking = r.Spec.lackingAddress(o)
		return lacking == "" || o.Power == xoapi.Halted
	})
	if lacking != "" {
		return fmt.Errorf("%s: %w", lacking, cmp.Or(err, errors.New("the VM went off")))
	}
	return err
}

// hopeForAddress gives a guest that is likely to report an address the time to,
// though none was asked for, so that outputs do not come out empty.
func (r *run) hopeForAddress(ctx context.Context) {
	var patience time.Duration
	switch {
	case r.Delivered && r.Spec.CloudInit.Verdict.Status.Applied():
		patience = 10 * time.Second
	case r.hadAddress:
		patience = r.Spec.CloudInit.Patience
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = r.await(ctx, func(o *Observed) bool { return o.hasUsableAddress() || o.Power == xoapi.Halted })
}

func (o *Observed) hasUsableAddress() bool {
	return slices.ContainsFunc(o.NICs, func(vif xoapi.VIF) bool {
		return slices.ContainsFunc(AddressesOf(o.VM, int(vif.Device), netip.Prefix{}), netip.Addr.IsGlobalUnicast)
	})
}

// lackingAddress describes the first expected address that the guest has not reported.
func (spec Spec) lackingAddress(o *Observed) string {
	for _, nic := range spec.NICs {
		addresses := AddressesOf(o.VM, nic.device, nic.Expect)
		if nic.Expect.IsValid() && (len(addresses) == 0 || !satisfies(addresses[0], nic.Expect)) {
			reported := cmp.Or(strings.Trim(fmt.Sprint(addresses), "[]"), "none")
			return fmt.Sprintf("NIC %d has no address in %s (the guest reports %s)", nic.device, nic.Expect, reported)
		}
	}
	if spec.WaitForIP && !o.hasUsableAddress() {
		return "the guest has reported no usable address"
	}
	return ""
}
