package vm

import (
	"strings"

	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

// planSerialPort gives a VM that has yet to boot with its first seed a channel that needs no agent.
func (p *planner) planSerialPort() {
	isNew := p.VM.Power == guest.Stopped && (p.Creating || p.VM.seedName() == noSeed && p.deliversSeed())
	isUnwanted := p.spec.FirstBoot.NoSerialPort || p.spec.FirstBoot.Verify == verdict.Off
	if !isNew || isUnwanted || p.config["serial0"] != "" || p.spec.Declares("serial0") {
		return
	}
	if s := p.subject(); !s.NoData && !s.Template && !s.OtherAgent && !s.BlankDisk {
		p.edit(edit{key: "serial0", to: "socket", needs: p.Guest.Needs(config.Hardware)})
	}
}

func (p *planner) deliversSeed() bool {
	return p.Creating || len(p.rerunFor)+len(p.nextBootFor) > 0 || p.amends
}

// subject describes the planned VM to the first-boot policy.
func (p *planner) subject() verdict.Subject {
	planned := p.planned()
	s := planned.describe()
	if p.spec.CloudInit != nil {
		s.OtherAgent = s.OtherAgent || userdata.ForAnotherAgent(p.spec.CloudInit.UserData)
	}
	refusesToken := p.Survey != nil && strings.Contains(p.Survey.Identity, "!") && !p.Survey.Release.AtLeast(8, 4)
	if s.NoChannel == "" && !planned.hasAgent() && refusesToken {
		s.NoChannel = "The serial console of Proxmox VE " + p.Survey.Release.String() + " takes no API token. " +
			"Install qemu-guest-agent in the template, and set " + diag.AgentOn + "."
	}
	return s
}

// predictVerdict says what is certain of the first boot of a new seed.
func (p *planner) predictVerdict() {
	bearsOnIt := func(key string) bool {
		return key == "agent" || key == "serial0" || key == "ostype" || config.IsDriveKey(key) || config.IsCloudInitSetting(key)
	}
	if !p.deliversSeed() {
		return
	}
	s := p.subject()
	if u := p.spec.Undecided; u.Power || u.Hardware || u.Documents || u.HasSome(bearsOnIt) {
		s = verdict.Subject{Name: s.Name, Template: s.Template, Running: s.Running || p.spec.Undecided.Power}
	}
	p.Notes = append(p.Notes, p.spec.FirstBoot.Predict(s)...)
	disk := storage.FindSlot(p.spec.Drives, storage.Drive.IsSeedDisk)
	if id, _ := p.spec.Drives[disk].SeedID(); isWindows(p.config) && id.Stamp.Kind() == storage.ReportingSeed {
		p.Warn(disk, "Windows does not read this seed", "%s runs Windows, and the user-data of its seed disk is for cloud-init. "+
			"By default cloudbase-init reads no cidata drive.", p.VM)
	}
}
