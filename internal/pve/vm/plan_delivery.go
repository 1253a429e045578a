package vm

import (
	"cmp"
	"slices"
	"strings"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

// seedChange is what the planner has found out about the guest's cloud-init data.
type seedChange struct {
	// seed describes the VM's own seed as it will be.
	seed *storage.SeedRecord
	// withheld is set when the Spec's seed differs from that, and is not to be delivered.
	withheld bool
	// swapsSeedDisk is set when the VM gets another seed disk; keepsInstance, if that has the same instance id.
	swapsSeedDisk, keepsInstance bool
	// rerunFor and nextBootFor name the changes that rerun cloud-init: at once, and whenever the guest next boots.
	rerunFor, nextBootFor []string
	// amends is set when the guest gets other settings as the same instance; restores, when a seed is put back as it was.
	amends, restores bool
}

// delivery is what a plan does to the guest's cloud-init data.
type delivery struct {
	seed     *storage.SeedRecord
	withheld bool
	// mends is set when the VM gets other documents, and not only other settings.
	mends bool
	// keepsInstance is set when it gets a seed disk that cloud-init will take for the old one.
	keepsInstance bool
}

func (c seedChange) delivery() delivery {
	mends := len(c.rerunFor) > 0 || c.swapsSeedDisk && !c.keepsInstance
	return delivery{seed: c.seed, withheld: c.withheld, mends: mends, keepsInstance: c.keepsInstance}
}

// announceDelivery says when the guest applies its new data, and what it then runs again.
func (p *planner) announceDelivery() {
	boots := p.Restarts() || (p.VM.Power == guest.Stopped && p.spec.WantedPower() == guest.Running)
	owed := p.VM.verdict()
	isOwed := owed.Status == verdict.Pending && owed.AwaitsRestart && (!p.spec.Piecemeal || owed.Delivered != 0)
	switch reasons := strings.Join(slices.Concat(p.rerunFor, p.nextBootFor), ", "); {
	case boots && (reasons != "" || isOwed && !p.VM.seed().Amends):
		p.Warn("", "cloud-init will run again",
			"%s boots as a new instance, for: %s. %s", p.VM, cmp.Or(reasons, "an earlier change"), p.whatReruns())
	case reasons != "":
		p.Warn("", "cloud-init will run again at the next boot",
			"%s is not restarted. Its next boot is that of a new instance, and applies: %s. %s", p.VM, reasons, p.whatReruns())
	case p.amends && !boots:
		p.Warn("", "The settings wait for the next boot",
			"%s applies them at its next boot, and keeps its present name, keys, password and addresses until then. "+
				"That boot runs nothing of user-data again.", p.VM)
	}
}

func (p *planner) whatReruns() string {
	if p.spec.CloudInit != nil {
		return "All of its user-data runs again, but formats no disk that is in use. Its SSH host keys stay."
	}
	again := "All of its user-data runs again, and by default replaces its SSH host keys."
	switch snippets := config.VM.Fields("cicustom", p.config["cicustom"]); {
	case !p.willHave(storage.Drive.IsNative):
	case snippets["user"]+snippets["vendor"] != "":
		again = "Proxmox chooses the instance id, so all of its snippets run again, an fs_setup with overwrite too. " +
			"By default that replaces its SSH host keys."
	default:
		again = "Proxmox chooses the instance id, so cloud-init sets up the account and the network again, " +
			"upgrades packages if ciupgrade is on, and replaces the SSH host keys."
	}
	return again + " SSH keys that it was given before stay in authorized_keys."
}
