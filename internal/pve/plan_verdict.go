package pve

import (
	"slices"
	"strings"

	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
)

// planSerialPort gives a VM that has yet to boot with its first seed a channel that needs no agent.
func (p *planner) planSerialPort() {
	isNew := p.VM.Power == Stopped && (p.Creating || p.VM.seedName() == noSeed && p.deliversSeed())
	if !isNew || p.config["serial0"] != "" || p.spec.declares("serial0") || p.spec.FirstBoot.NoSerialPort || p.spec.FirstBoot.Verify == verdict.Off {
		return
	}
	if s := p.subject(); !s.NoData && !s.Template && !s.OtherAgent && !s.BlankDisk {
		p.edit(edit{key: "serial0", to: "socket", needs: p.need(configHardware)})
	}
}

// needsOnlyForSerialPort reports a step that was refused for a privilege which, but for planSerialPort, it might not need.
func (r *run) needsOnlyForSerialPort(step Step, privileges []string) bool {
	return slices.Contains(privileges, configHardware) && !r.spec.declares("serial0") &&
		slices.ContainsFunc(step.Changes, func(c Change) bool { return c.Key == "serial0" && c.To != "" })
}

func (p *planner) deliversSeed() bool {
	return p.Creating || len(p.rerunFor)+len(p.nextBootFor) > 0 || p.amends
}

// planned is the VM as it will be.
func (p *planner) planned() *VM {
	planned := &VM{Ref: p.VM.Ref, config: p.config, drives: p.drives, Template: p.VM.Template || p.spec.Template, Power: Stopped}
	if planned.Record.Seed = p.seed; p.staysUp() || p.spec.wantedPower() == Running {
		planned.Power = Running
	}
	return planned
}

// subject describes that VM to the first-boot policy.
func (p *planner) subject() verdict.Subject {
	planned := p.planned()
	s := planned.describe()
	if p.spec.CloudInit != nil {
		s.OtherAgent = s.OtherAgent || userdata.ForAnotherAgent(p.spec.CloudInit.UserData)
	}
	if c := p.Cluster; s.NoChannel == "" && !planned.hasAgent() && c != nil && strings.Contains(c.Identity, "!") && !c.Release.atLeast(8, 4) {
		s.NoChannel = "The serial console of Proxmox VE " + c.Release.String() + " takes no API token. Install qemu-guest-agent in the template, and set " + diag.AgentOn + "."
	}
	return s
}

// foreseeVerdict says what is certain of the first boot of a new seed.
func (p *planner) foreseeVerdict() {
	bearsOnIt := func(key string) bool {
		return key == "agent" || key == "serial0" || key == "ostype" || key == UndecidedPower || key == UndecidedHardware ||
			key == UndecidedCloudInit || IsDriveKey(key) || isCloudInitSetting(key)
	}
	if !p.deliversSeed() {
		return
	}
	s := p.subject()
	if slices.ContainsFunc(p.spec.Undecided, bearsOnIt) {
		s = verdict.Subject{Name: s.Name, Template: s.Template, Running: s.Running || p.spec.undecided(UndecidedPower)}
	}
	p.notes = append(p.notes, p.spec.FirstBoot.Foresee(s)...)
	if disk := findSlot(p.spec.Drives, Drive.isSeedDisk); isWindows(p.config) && disk != "" {
		if id, _ := p.spec.Drives[disk].seedID(); id.stamp.kind() == reportingSeed {
			p.warn(disk, "Windows does not read this seed", "%s runs Windows, and the user-data of its seed disk is for cloud-init. "+
				"By default cloudbase-init reads no cidata drive.", p.VM)
		}
	}
}

// warnOfUnapplied names the settings that the documents leave without effect.
func (p *planner) warnOfUnapplied(record SeedRecord) {
	composed, err := p.compose(record)
	if err != nil {
		p.refuse("cloud_init", "The seed cannot be built", "For %s: %v.", p.VM, strings.TrimSuffix(err.Error(), "."))
	}
	p.notes = append(p.notes, composed.Warnings(p.VM.String())...)
}
