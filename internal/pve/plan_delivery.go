package pve

import (
	"cmp"
	"slices"
	"strings"

	"firstboot/internal/cloudinit/verdict"
)

// seedChange is what the planner has found out about the guest's cloud-init data.
type seedChange struct {
	// seed describes the VM's own seed as it will be.
	seed *SeedRecord
	// withheld is set when the Spec's seed differs from that, and is not to be delivered.
	withheld bool
	// swapsSeedDisk is set when the VM gets another seed disk; keepsInstance, if that has the same instance id.
	swapsSeedDisk, keepsInstance bool
	// rerunFor and nextBootFor name the changes that rerun cloud-init: at once, and whenever the guest next boots.
	rerunFor, nextBootFor []string
}

// delivery is what a plan does to the guest's cloud-init data.
type delivery struct {
	seed     *SeedRecord
	withheld bool
	// mends is set when the VM gets other documents or settings, and not only another name or keys.
	mends bool
	// keepsInstance is set when it gets a seed disk that cloud-init will take for the old one.
	keepsInstance bool
}

func (c seedChange) delivery() delivery {
	return delivery{seed: c.seed, withheld: c.withheld, mends: len(c.rerunFor) > 0 || c.swapsSeedDisk && !c.keepsInstance, keepsInstance: c.keepsInstance}
}

// announceDelivery says when cloud-init runs again.
func (p *planner) announceDelivery() {
	hostKeys := ""
	if p.spec.CloudInit == nil {
		hostKeys = " By default that replaces its SSH host keys."
	}
	boots := p.restarts() || (p.VM.Power == Stopped && p.spec.wantedPower() == Running)
	switch reasons := strings.Join(slices.Concat(p.rerunFor, p.nextBootFor), ", "); {
	case boots && (reasons != "" || p.VM.verdict().Status == verdict.Pending && p.VM.verdict().AwaitsRestart && (!p.spec.Stateless || p.VM.verdict().Delivered != 0)):
		p.warn("", "cloud-init will run again", "%s boots as a new instance, for: %s.%s", p.VM, cmp.Or(reasons, "an earlier change"), hostKeys)
	case reasons != "":
		p.warn("", "cloud-init will run again at the next boot", "%s is not restarted. Its next boot is that of a new instance, and applies: %s.%s", p.VM, reasons, hostKeys)
	}
}
