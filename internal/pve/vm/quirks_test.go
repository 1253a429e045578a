package vm_test

import (
	"testing"

	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"

	"firstboot/internal/lab/pvelab"
)

// The habits of Proxmox in this file are known from its source, and from no recording.

func noRestart(s *vm.Spec) { s.NoRestart = true }

func TestABootDiskLeavesARunningVMAtItsNextStart(t *testing.T) {
	second := drive("scsi1", storage.Drive{Kind: storage.Disk, Storage: "rbd", Size: gib})
	for name, boot := range map[string]func(*vm.Spec){
		"in the order": set("boot", "order=scsi0;scsi1"),
		"as bootdisk":  set("boot", "c", "bootdisk", "scsi1"),
	} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t)
			created := l.create(l.web(second, boot))
			says(t, l.preview(created, l.web(noRestart)).Notes, "waits for a restart", "scsi1")
			waiting := l.update(created, l.web(noRestart))
			equal(t, "needing a restart", waiting.RestartNeeded, true)
			says(t, l.update(waiting, l.web()).VM.Unused(), "rbd:vm-100-disk-1")
		})
	}
}

func TestValuesThatProxmoxRewritesOrRefuses(t *testing.T) {
	l := startLab(t)
	l.create(l.web(stopped, set("cpuunits", "262144", "sshkeys", "# the team\n"+l.Key, "bios", "ovmf"),
		drive("efidisk0", storage.Drive{Kind: storage.Disk, Storage: "lvm", Fields: map[string]string{"pre-enrolled-keys": "1"}})))
	equal(t, "cpuunits", l.Only("web1").Config["cpuunits"], "10000")
}

func TestATemplateStaysLinkableAfterAnImport(t *testing.T) {
	l := startLab(t)
	template := func(s *vm.Spec) { s.Template, s.Power, s.Options["name"] = true, "", "base" }
	created := l.create(l.web(template))
	l.update(created, l.web(template, userData("runcmd: [ls]"),
		drive("scsi1", storage.Drive{Kind: storage.Disk, Storage: "rbd", Image: "local:import/debian-13.qcow2"})))
	l.create(l.web(stopped, func(s *vm.Spec) { s.Source = guest.Source{Name: "base", Linked: true} }))
}

func TestANewMediumLeavesBootdiskAlone(t *testing.T) {
	l := startLab(t, func(c *pvelab.Cluster) {
		c.Files = append(c.Files, pvelab.File{Volume: "local:iso/tools.iso", Content: "tools"})
		c.Templates[0].Config["bootdisk"], c.Templates[0].Config["ide0"] = "scsi0", "none,media=cdrom"
	})
	created := l.create(l.web(drive("ide0", storage.Drive{Kind: storage.CDROM})))
	l.update(created, l.web(drive("ide0", storage.Drive{Kind: storage.CDROM, Volume: "local:iso/tools.iso"})))
	equal(t, "bootdisk", l.Only("web1").Config["bootdisk"], "scsi0")
}

func TestLessMemoryThanTheBalloonThatGoes(t *testing.T) {
	l := startLab(t)
	l.update(l.create(l.web(stopped, set("balloon", "2048"))), l.web(stopped, set("memory", "1024")))
	equal(t, "memory", l.Only("web1").Config["memory"], "1024")
}

func TestWindowsGetsItsPasswordUnhashed(t *testing.T) {
	l := startLab(t)
	l.create(l.web(stopped, set("ostype", "win11", "cipassword", "s3cret")))
	equal(t, "the password", l.Only("web1").Config["cipassword"], "s3cret")
}

func TestWhatCouldNotStartIsRefusedBeforehand(t *testing.T) {
	l := startLab(t)
	l.refuses(l.web(set("cores", "2", "vcpus", "3")), "could not start", "3 vcpus")
	l.refuses(l.web(set("hotplug", "disk,memory")), "needs NUMA")
	l.refuses(l.web(set("hotplug", "memory", "numa", "1", "memory", "2000")), "a multiple of 512")
	l.refuses(l.web(set("hostpci0", "mapping=gpu,pcie=1")), "q35")
	l.refuses(l.web(drive("scsi1", storage.Drive{
		Kind: storage.Disk, Storage: "rbd", Size: gib, Fields: map[string]string{"bps_rd": "1000"},
	})), "as mbps_rd")

	created := l.create(l.web(set("cores", "2", "vcpus", "2", "hotplug", "memory", "numa", "1", "memory", "1536")))
	says(t, l.preview(created, l.web(set("cores", "1", "vcpus", "2"))).Notes, "could not start")
	says(t, vm.Check(l.web(set("cpuunits", "20000"))), "gets 10000")
}

func TestLinuxCannotReadProxmoxsConfigDrive(t *testing.T) {
	l := startLab(t)
	result, err := l.engine().Create(l.ctx(), l.web(set("citype", "configdrive2")), nil)
	says(t, result.Planned, "may ignore this drive")
	says(t, err, "First boot failed")
}
