package vm

import (
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/storage"
)

// planReruns finds the edits that make Proxmox's own drive a new instance.
func (p *planner) planReruns() {
	if !p.willHave(storage.Drive.IsNative) {
		if keys := p.editedSettings(); p.spec.CloudInit == nil && p.keepsBuiltSeed() {
			p.checkSettingsWithoutDocuments()
		} else if len(keys) > 0 && p.spec.CloudInit == nil && p.willHave(storage.Drive.IsSeed) {
			p.Warn(keys[0], "Cloud-init settings do nothing here",
				"The guest of %s reads its seed disk alone, not %s. Put them in its documents, or use %s, with which they are merged.",
				p.VM, strings.Join(keys, ", "), diag.Documents)
		}
		return
	}
	if p.edited("cicustom") && p.config["cicustom"] != "" {
		p.checkSnippetsOnNode()
		p.Warn("cicustom", "Snippets are not checked",
			"The API cannot read the snippets of %s, so they are unchecked, and a missing one fails the start. "+
				"What is given through %s is checked.", p.VM, diag.Documents)
	}
	lacksVendorData := p.config["citype"] == "configdrive2" && config.VM.Fields("cicustom", p.config["cicustom"])["vendor"] == ""
	if lacksVendorData && p.config["ostype"] == "l26" && (p.Creating || p.edited("citype")) {
		p.Warn("citype", "cloud-init may ignore this drive", "%s runs Linux with citype configdrive2. "+
			"Proxmox leaves that drive's vendor_data.json empty, and cloud-init 25.1 then ignores the whole drive. Use nocloud.", p.VM)
	}
	if p.Creating && !p.bootedUnfinished() {
		return
	}
	for _, e := range p.edits {
		switch {
		case !p.hasCloudInitSettings() && !config.IsCloudInitSetting(e.key):
		case !p.bootedUnfinished() && (e.key == "name" || e.key == "sshkeys" || e.key == "ciupgrade" && e.to == "0"):
			p.nextBootFor = append(p.nextBootFor, e.key)
		case e.key == "name", config.IsCloudInitOption(e.key), p.changesConfiguredMAC(e):
			p.rerunFor = append(p.rerunFor, e.key)
		}
	}
	p.rerunFor = append(p.rerunFor, p.undecidedUrgentSettings()...)
}

// keepsBuiltSeed reports a seed that was built from documents, and stays.
func (p *planner) keepsBuiltSeed() bool {
	return p.willHave(storage.Drive.IsOwnSeed) && p.seedSteps == nil &&
		!p.VM.seedStamp().IsDisk() && storage.FindSlot(p.stoodIn, storage.Drive.IsSeedDisk) == ""
}

// checkSettingsWithoutDocuments refuses what belongs in a seed that cannot be built again: the API reads none back.
func (p *planner) checkSettingsWithoutDocuments() {
	keys := p.editedKeys(func(e edit) bool { return config.IsCloudInitSetting(e.key) || p.changesConfiguredMAC(e) })
	if len(keys) > 0 {
		p.Refuse(keys[0], "The settings cannot reach the guest",
			"The guest of %s reads a seed that was built from documents, and %s can be merged into it only together with them. "+
				"Give %s here too.", p.VM, strings.Join(keys, ", "), diag.Documents)
	} else if p.edited("name") {
		p.Warn("name", "The name does not reach the guest",
			"The host name of %s is in its seed, which is built again only when %s is given too.", p.VM, diag.Documents)
	}
}

// changesConfiguredMAC matters because the guest finds a NIC's addresses by its MAC.
func (p *planner) changesConfiguredMAC(e edit) bool {
	return config.IsNIC(e.key) && p.config["ipconfig"+e.key[len("net"):]] != "" &&
		(e.from == "" || !strings.EqualFold(config.NICFormat.Parse(e.from)["macaddr"], config.NICFormat.Parse(e.to)["macaddr"]))
}
