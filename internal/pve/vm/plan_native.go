package vm

import (
	"cmp"
	"slices"
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

// HasCloudInitSettings reports a Spec with an option that the guest is to apply.
func (s Spec) HasCloudInitSettings() bool {
	return slices.ContainsFunc(config.SortedKeys(s.Options), config.IsCloudInitSetting)
}

func (p *planner) hasCloudInitSettings() bool {
	return slices.ContainsFunc(config.SortedKeys(p.config), config.IsCloudInitSetting) || p.spec.Undecided.HasSome(config.IsCloudInitSetting)
}

func (p *planner) editedSettings() []string {
	var keys []string
	for _, e := range p.edits {
		if config.IsCloudInitSetting(e.key) && e.to != "" {
			keys = append(keys, e.key)
		}
	}
	return keys
}

// planNativeDrive leaves the VM with Proxmox's own drive, in one slot, exactly when it needs it.
func (p *planner) planNativeDrive(wanted map[string]storage.Drive, seed seedPlan) {
	present := storage.FindSlot(p.drives, storage.Drive.IsNative)
	if wanted[present].Kind == storage.Ignored {
		return
	}
	slot, want := p.wantedNativeDrive(wanted, seed, present)
	if present != "" && (slot != present || p.drives[present].NeedsMove(want)) {
		p.removeDrive(present)
	}
	if have, attached := p.drives[slot]; slot == "" || have.IsNative() {
		return
	} else if attached {
		p.planDrive(slot, want)
	} else {
		p.addDrive(slot, want)
	}
	if !p.Creating && !p.VM.Has(storage.Drive.IsNative) && p.hasCloudInitSettings() {
		p.rerunFor = append(p.rerunFor, slot)
	}
}

// wantedNativeDrive returns no slot when the VM should have none.
func (p *planner) wantedNativeDrive(wanted map[string]storage.Drive, seed seedPlan, present string) (string, storage.Drive) {
	slot := storage.FindSlot(wanted, storage.Drive.IsNative)
	want := wanted[slot]
	want.Kind = storage.Native
	inherited := p.VM.Attached[p.VM.FindDrive(storage.Drive.IsNative)]
	if native := p.spec.NativeDrive; slot == "" && native != nil {
		want.Storage = native.Storage
		slot = present
		if slot == "" || p.Creating {
			slot = p.freeNativeSlot(wanted, present, native.Slot)
		}
	}

	switch {
	case seed.evicts || (seed.custom && present == ""):
		if slot != "" {
			p.standIn(slot, want)
		}
		return "", want
	case slot != "":
	case seed.custom || seed.undecided:
		return present, want
	case !p.hasCloudInitSettings():
		if p.leavesOut(present) || p.spec.Exclusive && !p.spec.Undecided.Hardware && p.VM.Record.NativeDrive {
			return "", want
		}
		return present, want
	case present != "":
		return present, want
	case inherited.IsNative() || (p.spec.Exclusive && (p.Creating || seed.dropsOwn || len(p.editedSettings()) > 0 || p.dropsSeedDisk())):
		slot = p.freeNativeSlot(wanted, present, "")
	default:
		if keys := p.editedSettings(); len(keys) > 0 && storage.FindSlot(p.drives, storage.Drive.IsOwnSeed) == "" {
			p.Warn(keys[0], "No cloud-init drive", "%s gets %s, but has no cloud-init drive, so the guest will not see them. Add one, such as ide2: STORAGE:cloudinit.",
				p.VM, strings.Join(keys, ", "))
		}
		return "", want
	}
	if slot != present || want.Storage != "" {
		want.Storage = cmp.Or(want.Storage, inherited.Storage, p.bootStorage())
	}
	return slot, want
}

func (p *planner) dropsSeedDisk() bool {
	return p.VM.Has(storage.Drive.IsSeedDisk) && storage.FindSlot(p.drives, storage.Drive.IsSeedDisk) == ""
}

func (p *planner) freeNativeSlot(wanted map[string]storage.Drive, present, preferred string) string {
	if preferred != "" && (preferred == present || p.freeSlot(wanted, []string{preferred}) != "") {
		return preferred
	}
	return cmp.Or(present, p.freeSlot(wanted, p.cdromSlots()))
}

// standIn notes a declared native drive that a custom seed displaces.
func (p *planner) standIn(slot string, want storage.Drive) {
	p.stoodIn[slot] = want
	if _, known := p.VM.Record.StoodIn[slot]; !known {
		p.Warn(slot, "The declared cloud-init drive does nothing",
			"%s has a custom seed, and the guest would prefer Proxmox's own drive to it. So %s is left empty; you can remove its declaration.", p.VM, slot)
	}
}

// planReruns finds the edits that make Proxmox's own drive a new instance.
func (p *planner) planReruns() {
	if storage.FindSlot(p.drives, storage.Drive.IsNative) == "" {
		if keys := p.editedSettings(); p.spec.CloudInit == nil && p.keepsBuiltSeed() {
			p.checkSettingsWithoutDocuments()
		} else if len(keys) > 0 && p.spec.CloudInit == nil && p.hasCustomSeed() {
			p.Warn(keys[0], "Cloud-init settings do nothing here", "The guest of %s reads its seed disk alone, not %s. Put them in its documents, or use %s, with which they are merged.",
				p.VM, strings.Join(keys, ", "), diag.Documents)
		}
		return
	}
	if p.edited("cicustom") && p.config["cicustom"] != "" {
		p.Warn("cicustom", "Snippets are not checked", "The API cannot read the snippets of %s, so they are unchecked, and a missing one fails the start. What is given through %s is checked.", p.VM, diag.Documents)
	}
	if p.config["citype"] == "configdrive2" && p.config["ostype"] == "l26" && config.VM.Fields("cicustom", p.config["cicustom"])["vendor"] == "" && (p.Creating || p.edited("citype")) {
		p.Warn("citype", "cloud-init may ignore this drive", "%s runs Linux with citype configdrive2. Proxmox leaves that drive's vendor_data.json empty, "+
			"and cloud-init 25.1 then ignores the whole drive. Use nocloud.", p.VM)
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
	for _, key := range p.spec.Undecided.Keys {
		if config.IsCloudInitSetting(key) && key != "sshkeys" {
			p.rerunFor = append(p.rerunFor, key)
		}
	}
}

// keepsBuiltSeed reports a seed that was built from documents, and stays.
func (p *planner) keepsBuiltSeed() bool {
	return storage.FindSlot(p.drives, storage.Drive.IsOwnSeed) != "" && p.seedStep == nil && !p.VM.seedStamp().IsDisk() && storage.FindSlot(p.stoodIn, storage.Drive.IsSeedDisk) == ""
}

// checkSettingsWithoutDocuments refuses what belongs in a seed that cannot be built again: the API reads none back.
func (p *planner) checkSettingsWithoutDocuments() {
	var keys []string
	for _, e := range p.edits {
		if config.IsCloudInitSetting(e.key) || p.changesConfiguredMAC(e) {
			keys = append(keys, e.key)
		}
	}
	if len(keys) > 0 {
		p.Refuse(keys[0], "The settings cannot reach the guest", "The guest of %s reads a seed that was built from documents, and %s can be merged into it only together with them. "+
			"Give %s here too.", p.VM, strings.Join(keys, ", "), diag.Documents)
	} else if p.edited("name") {
		p.Warn("name", "The name does not reach the guest", "The host name of %s is in its seed, which is built again only when %s is given too.", p.VM, diag.Documents)
	}
}

func (p *planner) hasCustomSeed() bool {
	return storage.FindSlot(p.drives, storage.Drive.IsSeedDisk) != "" || storage.FindSlot(p.drives, storage.Drive.IsOwnSeed) != ""
}

// changesConfiguredMAC matters because the guest finds a NIC's addresses by its MAC.
func (p *planner) changesConfiguredMAC(e edit) bool {
	return config.Family(e.key) == "netN" && p.config["ipconfig"+e.key[len("net"):]] != "" &&
		(e.from == "" || !strings.EqualFold(config.NICFormat.Parse(e.from)["macaddr"], config.NICFormat.Parse(e.to)["macaddr"]))
}

// FreeNativeSlot is where Proxmox's cloud-init drive would best go.
func (vm *VM) FreeNativeSlot() string {
	return newPlanner(guest.Observed{Guest: vm.Guest}, Spec{}).freeNativeSlot(nil, "", "")
}
