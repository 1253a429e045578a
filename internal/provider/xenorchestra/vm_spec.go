package xenorchestra

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/xo"
	"firstboot/internal/xo/xoapi"
)

const (
	defaultWorkTimeout    = time.Hour
	defaultAddressTimeout = 5 * time.Minute
)

// change is a VM's plan, beside what it was made from.
type change struct {
	plan, config vmModel
	prior        vmModel // the zero value at creation
	creating     bool
	// unchanged is set when the configuration asks for nothing new.
	unchanged bool
	private   record
	// disks and nics give, for each planned block, the index of its prior one, or -1.
	disks, nics []int
}

func readChange(ctx context.Context, config tfsdk.Config, plan tfsdk.Plan, state tfsdk.State, private record) (*change, diag.Diagnostics) {
	c := &change{creating: state.Raw.IsNull(), private: private}
	diags := append(config.Get(ctx, &c.config), plan.Get(ctx, &c.plan)...)
	if !c.creating {
		diags.Append(state.Get(ctx, &c.prior)...)
		c.private.complete(&c.prior)
	}
	c.disks = match(c.config.Disks, c.prior.Disks,
		func(a, b diskModel, _ bool) bool {
			return a.Name.Equal(b.Name) && a.SR.Equal(b.SR) && a.Size.Equal(b.Size)
		},
		func(a, b diskModel, _ bool) bool { return a.Name.Equal(b.Name) },
		func(_, _ diskModel, samePlace bool) bool { return samePlace },
	)
	c.nics = match(c.config.NICs, c.prior.NICs,
		func(a, b nicModel, _ bool) bool { return a.mac() != "" && a.mac() == b.mac() },
		func(a, b nicModel, samePlace bool) bool { return a.Network.Equal(b.Network) && samePlace },
		func(a, b nicModel, _ bool) bool { return a.Network.Equal(b.Network) },
		func(_, _ nicModel, samePlace bool) bool { return samePlace },
	)
	return c, diags
}

// match pairs blocks with prior ones, by each test in turn from the surest. So
// removing or reordering a block leaves the others with their own devices.
func match[T any](blocks, prior []T, tests ...func(block, prior T, samePlace bool) bool) []int {
	pairs := slices.Repeat([]int{-1}, len(blocks))
	for _, same := range tests {
		for i, block := range blocks {
			for j := range prior {
				if pairs[i] < 0 && !slices.Contains(pairs, j) && same(block, prior[j], i == j) {
					pairs[i] = j
				}
			}
		}
	}
	return pairs
}

// unmatched returns the prior blocks that are no longer declared.
func unmatched[T any](prior []T, pairs []int) (left []T) {
	for j, block := range prior {
		if !slices.Contains(pairs, j) {
			left = append(left, block)
		}
	}
	return left
}

// spec reads an unknown value as zero, which only a preview ever sees.
func (c *change) spec(ctx context.Context) xo.Spec {
	m := &c.plan
	spec := xo.Spec{
		Template: m.Template.ValueString(), FullClone: m.CloneType.ValueString() == "full", NetworkBoot: !m.InstallationMethod.IsNull(),
		Name: m.Name.ValueString(), Description: m.Description.ValueString(), Power: xoapi.PowerState(m.Power.ValueString()),
		Tags: texts(m.Tags), BlockedOperations: texts(m.BlockedOperations),
		CPUs: m.CPUs.ValueInt64(), MemoryMax: m.MemoryMax.ValueInt64(), StartDelay: m.StartDelay.ValueInt64(),
		SecureBoot: m.SecureBoot.ValueBool(), NestedHVM: m.NestedHVM.ValueBool(), AutoPowerOn: m.AutoPowerOn.ValueBool(),
		HighAvailability: m.HighAvailability.ValueString(), AffinityHost: m.AffinityHost.ValueString(), ResourceSet: m.ResourceSet.ValueString(),
		VGA: m.VGA.ValueString(), VideoRAM: m.VideoRAM.ValueInt64(),
		// The plan has the VM's own values for these three when the user gives none.
		CoresPerSocket: c.config.CoresPerSocket.ValueInt64(), MemoryMin: c.config.MemoryMin.ValueInt64(), Firmware: c.config.Firmware.ValueString(),
		CPUCap: claimed(m.CPUCap, c.prior.CPUCap), CPUWeight: claimed(m.CPUWeight, c.prior.CPUWeight),
		XenStore: map[string]string{}, CD: only(m.CDROM).ID.ValueString(), WaitForIP: m.WaitForIP.ValueBool(),
		CloudInit: c.cloudInit(),
	}
	for key, value := range m.XenStore.Elements() {
		spec.XenStore[key] = value.(types.String).ValueString()
	}
	for key := range c.prior.XenStore.Elements() {
		spec.Drop.XenStore = append(spec.Drop.XenStore, key)
	}
	c.addDevices(&spec)
	timeout := m.Timeouts.Update
	if c.creating {
		timeout = m.Timeouts.Create
	}
	// The block's validators have refused what does not parse.
	spec.WorkTimeout, _ = timeout(ctx, defaultWorkTimeout)
	spec.AddressTimeout, _ = timeout(ctx, defaultAddressTimeout)
	return spec
}

// claimed leaves a value that was set by hand alone, unless the configuration has or had one.
func claimed(planned, prior types.Int64) *int64 {
	if planned.ValueInt64() == 0 && prior.ValueInt64() == 0 {
		return nil
	}
	return new(planned.ValueInt64())
}

func (c *change) addDevices(spec *xo.Spec) {
	for i, block := range c.plan.Disks {
		disk := xo.Disk{
			SR: block.SR.ValueString(), Name: block.Name.ValueString(), Description: block.Description.ValueString(),
			Size: block.Size.ValueInt64(), Attached: block.Attached.ValueBool(),
		}
		if j := c.disks[i]; j >= 0 {
			disk.Ref, disk.NewSize = new(c.prior.Disks[j].ref()), !block.Size.Equal(c.prior.Disks[j].Size)
		}
		spec.Disks = append(spec.Disks, disk)
	}
	for i, block := range c.plan.NICs {
		nic := xo.NIC{Network: block.Network.ValueString(), MAC: block.mac(), Attached: block.Attached.ValueBool(), Expect: block.expected()}
		if j := c.nics[i]; j >= 0 {
			nic.Device = new(place(c.prior.NICs[j].Device))
		}
		spec.NICs = append(spec.NICs, nic)
	}
	if !c.private.Declared {
		return
	}
	for _, disk := range unmatched(c.prior.Disks, c.disks) {
		spec.Drop.Disks = append(spec.Drop.Disks, disk.ref())
	}
	for _, nic := range unmatched(c.prior.NICs, c.nics) {
		spec.Drop.NICs = append(spec.Drop.NICs, place(nic.Device))
	}
	spec.Drop.CD = len(c.prior.CDROM) > 0
}

func (c *change) cloudInit() xo.CloudInit {
	m, rerunning := &c.plan, c.documentEdit() == rerun
	return xo.CloudInit{
		Documents: m.deliveredDocuments(), SR: only(m.CloudInit).Storage.ValueString(), Rerun: rerunning,
		Undecided: m.hasUnknownDocuments(), Withheld: !c.creating && !rerunning && c.private.Delivered != m.fingerprint(),
		// A verdict that the plan did not leave open could not be stored.
		Policy: m.policy(), Verdict: c.private.Verdict, Judge: m.Status.IsUnknown(),
		DiscardDrive: m.DiscardDrive.ValueBool(),
	}
}
