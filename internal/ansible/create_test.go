package ansible

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/pve/guest"
)

// everySetting gives each setting a value that is not Proxmox's default, and says what Proxmox must then hold.
var everySetting = []struct{ argument, key, want string }{
	{"acpi: false", "acpi", "0"}, {"agent: 'enabled=1, fstrim_cloned_disks=true'", "agent", "1,fstrim_cloned_disks=1"},
	{"allow_ksm: false", "allow-ksm", "0"}, {"args: -no-hpet", "args", "-no-hpet"}, {"autostart: true", "autostart", "1"},
	{"audio: {audio0: 'device=intel-hda,driver=none'}", "audio0", "device=intel-hda,driver=none"}, {"balloon: 512", "balloon", "512"},
	{"bios: ovmf", "bios", "ovmf"}, {"boot: 'order=scsi0;net0'", "boot", "order=scsi0;net0"}, {"bootdisk: scsi0", "bootdisk", "scsi0"},
	{"cicustom: 'vendor=local:snippets/v.yaml'", "cicustom", "vendor=local:snippets/v.yaml"},
	{"cipassword: hunter2", "cipassword", `\$5\$.+`},
	{"citype: nocloud", "citype", "nocloud"}, {"ciupgrade: false", "ciupgrade", "0"}, {"ciuser: ops", "ciuser", "ops"},
	{"cores: 2", "cores", "2"}, {"cpu: host", "cpu", "host"}, {"cpulimit: 1", "cpulimit", "1"}, {"cpuunits: 200", "cpuunits", "200"},
	{`description: "a: b\n#c é\n"`, "description", `a: b\n#c é\s*(<!-- firstboot verdict .* -->)?`},
	{"efidisk0: {storage: rbd, format: raw, " +
		"efitype: 4m, pre_enrolled_keys: 1}", "efidisk0", "rbd:vm-.*,efitype=4m,.*pre-enrolled-keys=1,.*"},
	{"freeze: true", "freeze", "1"}, {"hookscript: 'local:snippets/hook.sh'", "hookscript", "local:snippets/hook.sh"},
	{"hostpci: {hostpci0: 'host=0000:01:00.0,pcie=1'}", "hostpci0", "0000:01:00.0,pcie=1"},
	{"hotplug: 'network, disk'", "hotplug", "disk,network"},
	{"hugepages: 2", "hugepages", "2"}, {"ide: {ide0: 'none,media=cdrom'}", "ide0", "none,media=cdrom"},
	{"ipconfig: {ipconfig0: 'ip=192.0.2.10/24, gw=192.0.2.1'}", "ipconfig0", "gw=192.0.2.1,ip=192.0.2.10/24"},
	{"keyboard: de", "keyboard", "de"}, {"kvm: false", "kvm", "0"}, {"localtime: true", "localtime", "1"},
	{"machine: q35", "machine", "q35"},
	{"memory: 2048", "memory", "2048"}, {"migrate_downtime: 2", "migrate_downtime", "2"}, {"migrate_speed: 50", "migrate_speed", "50"},
	{"nameservers: '192.0.2.1, 192.0.2.2'", "nameserver", "192.0.2.1 192.0.2.2"},
	{"net: {net0: 'e1000,bridge=vmbr0,tag=7'}", "net0", "e1000=.*,bridge=vmbr0,tag=7"},
	{"numa: {numa0: 'cpus=0-3,memory=2048'}", "numa0", "cpus=0-3,memory=2048"}, {"numa_enabled: true", "numa", "1"},
	{"onboot: true", "onboot", "1"},
	{"ostype: l24", "ostype", "l24"}, {"parallel: {parallel0: /dev/parport0}", "parallel0", "/dev/parport0"},
	{"protection: true", "protection", "1"},
	{"reboot: false", "reboot", "0"}, {"rng0: /dev/urandom", "rng0", "source=/dev/urandom"},
	{"sata: {sata1: 'rbd:cloudinit'}", "sata1", `rbd:vm-\d+-cloudinit,.*`},
	{"scsi: {scsi0: 'rbd:12,ssd=1'}", "scsi0", "rbd:vm-.*,size=12G,ssd=1"}, {"scsihw: pvscsi", "scsihw", "pvscsi"},
	{"searchdomains: [a.example, b.example]", "searchdomain", "a.example b.example"}, {"serial: {serial1: socket}", "serial1", "socket"},
	{"shares: 500", "shares", "500"}, {"smbios: 'serial=YWJj,base64=1'", "smbios1", "base64=1,serial=YWJj,uuid=.+"},
	{"sockets: 2", "sockets", "2"},
	{"spice_enhancements: 'videostreaming=all, foldersharing=1'", "spice_enhancements", "foldersharing=1,videostreaming=all"},
	{"sshkeys: KEY", "sshkeys", "ssh-ed25519%20.+"}, {"startdate: '2020-01-01'", "startdate", "2020-01-01"},
	{"startup: 'up=5,order=2'", "startup", "order=2,up=5"},
	{"tablet: false", "tablet", "0"}, {"tags: [Web, blue]", "tags", "blue;web"}, {"tdf: true", "tdf", "1"},
	{"tpmstate0: {storage: rbd}", "tpmstate0", "rbd:vm-.*,version=v2.0"}, {"usb: {usb0: spice}", "usb0", "host=spice"},
	{"vcpus: 3", "vcpus", "3"},
	{"vga: 'qxl,memory=32'", "vga", "qxl,memory=32"}, {"virtio: {virtio1: 'lvm:1,backup=0'}", "virtio1", "lvm:vm-.*,backup=0,size=1G"},
	{"virtiofs: {virtiofs0: 'dirid=data,cache=always'}", "virtiofs0", "data,cache=always"},
	{"watchdog: 'i6300esb,action=reset'", "watchdog", "i6300esb,action=reset"},
}

func TestEverySettingReachesTheVM(t *testing.T) {
	l := newLab(t, func(c *pvelab.Cluster) {
		c.Storages[2].Content = append(c.Storages[2].Content, "snippets")
		c.Files = append(c.Files, pvelab.File{Volume: "local:snippets/hook.sh", Content: "#!/bin/sh\n"},
			pvelab.File{Volume: "local:snippets/v.yaml", Content: "#cloud-config\n"})
		c.VMs = []pvelab.VM{{ID: 120, Name: "updated", Config: map[string]string{"scsi0": "rbd:10"}}}
	})
	l.becomeRoot()
	var given, want []string
	for _, setting := range everySetting {
		given = append(given, strings.Replace(setting.argument, "KEY", l.Key, 1))
		want = append(want, setting.key, setting.want)
	}
	arguments := ", " + strings.Join(given, ", ")
	for _, name := range slices.Concat(plainSettings, numberedSettings) {
		contains(t, arguments, ", "+name+": ")
	}
	for name, how := range map[string]string{"made": "node: n1", "cloned": "clone: tpl", "updated": "update: true"} {
		l.converges("name: " + name + ", " + how + arguments)
		l.has(name, want...)
		l.leaves("name: " + name + arguments).warns()
	}
}

func TestClone(t *testing.T) {
	l := newLab(t, withWeb1, func(c *pvelab.Cluster) { c.Pools = []string{"team"} })
	first := l.converges("clone: anything, vmid: 9000, name: a, node: n1, target: n2, pool: team, storage: lvm").warns()
	vm := l.Only("a")
	equal(t, "the result", fmt.Sprint(first.VMID, first.Node, first.Status, first.Devices["scsi0"]),
		fmt.Sprint(vm.ID, "n2", guest.Stopped, "lvm:vm-100-disk-0"))
	equal(t, "the place", vm.Node+vm.Pool, "n2team")
	l.has("a", "net0", "virtio="+first.MAC["net0"]+",.*")
	equal(t, "the id of a repeat", l.leaves("clone: anything, vmid: 9000, name: a, node: n1").VMID, vm.ID)

	l.converges("clone: anything, vmid: 9000, name: tpl, full: false")
	equal(t, "the number of VMs named tpl", len(l.Named("tpl")), 2)
	l.refuses("name: tpl, state: absent", "are both named tpl")

	l.ByHand("web1", "POST", "/snapshot", "snapname", "small")
	l.ByHand("web1", "PUT", "/config", "cpulimit", "2")
	l.converges("clone: web1, snapname: small, name: b")
	l.has("b", "cpulimit", "")

	l.leaves("clone: tpl, newid: 120, name: c").warns("name: web1 -> c")
	l.refuses("clone: tpl, newid: 120, name: c, update: true", "newid is taken by VM 120 (web1)")
	l.run("clone: tpl, vmid: 130, name: c").fails("that of the new VM is newid")
	l.check("clone: later, name: c").changed(true).warns("no VM or template named", "Unless an earlier task creates it")
	l.run("clone: 9000, name: c").fails("give vmid: 9000 as well")
}

func TestTemplateFromAnImage(t *testing.T) {
	l := newLab(t)
	l.converges("name: base, node: n1, scsi: {scsi0: 'rbd:12,import-from=local:import/debian-13.qcow2'}, state: template")
	l.has("base", "template", "1", "scsi0", "rbd:base-100-disk-0,size=12G", "boot", "order=scsi0")
	l.refuses("name: base, state: started", "is a template")
	l.refuses("name: base, template: false, update: true", "cannot be undone")
}

func TestABootOrderMayNameADiskThatComesLater(t *testing.T) {
	l := newLab(t, func(c *pvelab.Cluster) {
		c.Files = append(c.Files, pvelab.File{Volume: "local:iso/tools.iso", Content: "tools"})
	})
	const base = "name: base, node: n1, boot: 'order=scsi0;net0', net: {net0: 'virtio,bridge=vmbr0'}, " +
		"ide: {ide0: 'local:iso/tools.iso,media=cdrom', ide2: 'rbd:cloudinit'}"
	l.converges(base).warns("no scsi0 until a later task adds it")
	l.has("base", "boot", "order=scsi0;net0", "ide0", "local:iso/tools.iso,media=cdrom.*", "ide2", "rbd:.*cloudinit.*")
	l.leaves(base + ", update: true").warns()
	l.converges("name: base, update: true, scsi: {scsi0: 'rbd:0,import-from=local:import/debian-13.qcow2'}")
	l.leaves(base).warns()
	l.refuses("name: base, update: true, boot: order=virtio0", "has no virtio0")
}

func TestACloneKeepsItsNetworkBoot(t *testing.T) {
	l := newLab(t, func(c *pvelab.Cluster) { c.Templates[0].Config["boot"] = "order=net0" })
	l.converges("clone: tpl, name: pxe, cores: 2")
	l.has("pxe", "boot", "order=net0")
}

func TestAdviceNamesThisModulesArguments(t *testing.T) {
	l := newLab(t, withWeb1)
	l.check("name: web1, update: true, cicustom: 'user=local:snippets/u.yaml'").warns("through the argument user_data is checked")
	l.refuses("name: web1, update: true, ide: {ide2: 'lvm:cloudinit'}", "set allow_restart: true")
}

func TestRestore(t *testing.T) {
	const archive = "local:backup/vzdump-qemu-120-2026_01_01-00_00_00.vma.zst"
	l := newLab(t, withWeb1, func(c *pvelab.Cluster) {
		c.VMs[0].Config["description"] = "the notes"
		c.Storages[2].Content = append(c.Storages[2].Content, "backup")
		c.Files = append(c.Files, pvelab.File{Volume: archive, BackupOf: 120})
	})
	l.refuses("name: copy, node: n1, storage: local, archive: '"+archive+"'", "would do: lvm, rbd")
	l.converges("name: copy, node: n1, storage: lvm, cores: 2, boot: order=scsi0, archive: '" + archive + "'")
	l.has("copy", "scsi0", "lvm:vm-100-disk-0,size=10G", "cores", "2", "memory", "1024", "description", `the notes\s*`)
}

func TestAMissingVMIsMadeOnlyFromADescription(t *testing.T) {
	l := newLab(t)
	for _, arguments := range []string{
		"state: started", "update: true, cores: 2", "state: stopped", "delete: cores", "state: current", "clone: tpl, state: restarted",
	} {
		l.WritesNothing(func() { l.run("name: wbe1, node: n1, " + arguments).fails("VM wbe1 does not exist") })
	}
	l.check("name: wbe1, state: started").warns("Unless an earlier task creates it")
	l.refuses("name: web1", "give the node")
}

const (
	goodData = `, user_data: {write_files: [{path: /srv/ok, content: one}]}`
	nextData = `, user_data: {write_files: [{path: /srv/ok, content: two}]}`
	badData  = `, user_data: {runcmd: [[sh, -c, "exit 7"]]}`
	web      = "clone: tpl, node: n1, name: web, ciuser: ops, cipassword: hunter2, ipconfig: {ipconfig0: ip=dhcp}"
)

func TestDocumentsAreChecked(t *testing.T) {
	l := newLab(t)
	l.refuses(web+`, user_data: "packages: [jq]"`, "would not apply the user_data", "#cloud-config")
	l.refuses(web+`, network_config: "version: ["`, "would not apply the network_config")
	l.converges(web + `, user_data: "packages: [jq]", check_documents: false, seed_storage: lvm`)
	l.has("web", "virtio15", "lvm:.*serial=fb.*", "ide2", "")
	l.refuses(web+`, user_data: "packages: [git]", update: true`, "would not apply the user_data")
}

func TestALaterStartIsJudged(t *testing.T) {
	l := newLab(t)
	equal(t, "the status while it is off", l.converges(web+goodData).warns().FirstBootStatus, verdict.Pending)
	equal(t, "the status", l.converges("name: web, state: started").warns().FirstBootStatus, verdict.Done)
	equal(t, "the remembered status", l.leaves(web+goodData).warns().FirstBootStatus, verdict.Done)

	l.converges("clone: tpl, name: native, ciuser: ops, ipconfig: {ipconfig0: ip=dhcp}")
	equal(t, "the status", l.converges("name: native, state: started, first_boot: {verify: require}").FirstBootStatus, verdict.Done)
}

func TestEditingUserData(t *testing.T) {
	l := newLab(t)
	first := l.converges(web + goodData + ", state: started").warns()
	equal(t, "the status", first.FirstBootStatus, verdict.Done)
	if again := l.leaves(web + goodData + ", state: started"); again.IPv4Address == "" || again.IPv4Address != first.IPv4Address {
		t.Errorf("the address went from %q to %q", first.IPv4Address, again.IPv4Address)
	}
	pid := l.Only("web").PID

	l.leaves(web + nextData).warns("not reconfigured without update: true")
	equal(t, "restart_required", l.converges(web+nextData+", update: true").warns("waits for a restart").RestartRequired, true)
	equal(t, "the process", l.Only("web").PID, pid)
	equal(t, "the status", l.run("name: web, state: restarted").changed(true).FirstBootStatus, verdict.Done)
	equal(t, "the file", l.GuestFile("web", "/srv/ok"), "two")

	l.run(web + badData + ", update: true, allow_restart: true").fails("First boot failed")
	equal(t, "the status", l.converges(web+goodData+", update: true, allow_restart: true").FirstBootStatus, verdict.Done)
	equal(t, "the file", l.GuestFile("web", "/srv/ok"), "one")
}

func TestAFailedFirstBootFailsUntilItIsMended(t *testing.T) {
	l := newLab(t)
	for _, wantChange := range []bool{true, false} {
		failed := l.run(web+badData+", state: started").fails("First boot failed", "keeps running")
		equal(t, "the result", fmt.Sprint(failed.Changed, failed.VMID, failed.FirstBootStatus), fmt.Sprint(wantChange, 100, verdict.Failed))
	}

	ours := l.env["XDG_CACHE_HOME"]
	l.setEnv("XDG_CACHE_HOME=" + t.TempDir())
	l.failsAgain(web+badData+", state: started", "First boot failed")
	l.setEnv("XDG_CACHE_HOME=" + ours)

	equal(t, "the status", l.converges(web+goodData+", vmid: 9000, state: started").FirstBootStatus, verdict.Done)
	equal(t, "the file", l.GuestFile("web", "/srv/ok"), "one")

	l.converges("clone: tpl, name: lax, state: started, first_boot: {verify: warn}" + badData).warns("First boot failed")
}

func TestAnOptionThatProxmoxRefusesLeavesOneVM(t *testing.T) {
	l := newLab(t)
	equal(t, "changed",
		l.run("clone: tpl, name: web, cores: 2, hugepages: 2").fails("only root", "VM 100 (web) exists, unfinished").Changed, true)
	l.setEnv("XDG_CACHE_HOME=" + t.TempDir())
	l.converges("name: web, update: true, onboot: true")
	l.has("web", "description", "firstboot is creating this VM .*\\s*")
	l.converges("clone: tpl, name: web, cores: 2")
	l.has("web", "cores", "2", "description", "")
}

func TestAnUnchangedTaskMakesThreeRequests(t *testing.T) {
	l := newLab(t)
	for _, arguments := range []string{
		web + goodData + ", update: true, state: started",
		"clone: tpl, node: n1, name: a, cipassword: hunter2, update: true",
		"clone: tpl, node: n1, name: b, ciuser: ops, ipconfig: {ipconfig0: ip=192.0.2.10/24}, state: started",
		"clone: tpl, node: n1, name: c, newid: 130, cipassword: hunter2, ipconfig: {ipconfig0: ip=192.0.2.10/24}, state: started",
	} {
		l.converges(arguments)
		if requests := l.Requests(); len(requests) > 3 {
			t.Errorf("%s made %v", arguments, requests)
		}
	}
}
