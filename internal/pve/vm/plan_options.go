package vm

import (
	"maps"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
)

func (p *planner) planOptions() {
	claims := maps.Collect(maps.All(p.spec.Options))
	for _, key := range p.VM.Keys() {
		removable := p.OnceDeclared(key) || (config.VM.Row(key).Hardware && p.leavesOut(key))
		if removable && !p.spec.Declares(key) && !config.VM.Row(key).Essential {
			claims[key] = ""
		}
	}
	// Sorted, ipconfigN is settled before the NIC that it names.
	for _, key := range config.SortedKeys(claims) {
		addresses := "ipconfig" + key[min(len(key), len("net")):]
		spared := config.IsNIC(key) && !p.spec.Declares(key) && (p.config[addresses] != "" || p.spec.Undecided.Has(addresses))
		if key != "boot" && !spared && !p.spec.Undecided.Has(key) {
			p.planOption(key, claims[key])
		}
	}
	// Proxmox pins the machine of a VM that turns into a Windows one, unless the same write names a machine.
	p.postpone(waveReuse, func(e edit) bool {
		return e.key == "ostype" && p.Creating && isWindows(p.config) && p.edited("machine")
	})
	// Proxmox holds these against the values from before the write: it hashes the
	// password unless the OS is Windows, and refuses less memory than the balloon.
	p.postpone(waveLast, func(e edit) bool {
		return (e.key == "cipassword" && isWindows(p.config) != isWindows(p.VM.Config)) ||
			(e.key == "memory" && p.edited("balloon") && p.config["balloon"] == "")
	})
}

func (p *planner) planOption(key, claim string) {
	value, differs := config.VM.Apply(key, p.config[key], claim, p.spec.WholeValues)
	if key == "cipassword" && p.spec.keepsPassword() {
		return
	}
	if key == "cipassword" && p.config[key] != "" && value != "" {
		differs = p.Creating && p.VM.Record.Password == "" || !p.VM.hasPassword(p.spec)
	}
	if !differs {
		return
	}
	if p.Survey != nil && p.Survey.Identity != config.RootOnly && config.NamesHostDevice(key, value) {
		p.Refuse(key, "Only root@pam may set "+key, "%s names a device of its node, which Proxmox does not allow to %s. "+
			"Sign in as root@pam with a password; or, for a PCI or USB device, use a resource mapping.", p.VM, p.Survey.Identity)
	}
	var needs []cluster.Need
	if privilege := config.VM.Row(key).Privilege; privilege != "" {
		needs = p.Guest.Needs(privilege)
	}
	switch config.Family(key) {
	case "netN":
		needs = append(needs, cluster.BridgeNeeds(p.config[key], value)...)
	case "startup":
		needs = append(needs, cluster.Need{Path: "/", Privilege: "Sys.Modify"})
	}
	p.edit(edit{key: key, to: value, needs: needs})
}
