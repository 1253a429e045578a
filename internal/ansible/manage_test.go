package ansible

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/pve/guest"
)

func TestWithoutUpdateDifferencesAreListed(t *testing.T) {
	l := newLab(t, withWeb1)
	l.becomeRoot()
	l.leaves("name: web1, node: n2, memory: 2048, scsi: {scsi0: 'rbd:8'}, net: {net0: 'virtio,bridge=vmbr0'}, template: "+
		"true, lock: backup").
		warns("memory: 1024 -> 2048", "A disk is larger than declared", "template: false -> true", "lock: (unset) -> backup")
	l.converges("name: web1, cores: 4, state: stopped").warns("cores: (unset) -> 4")
	l.has("web1", "cores", "")
}

func TestUpdateKeepsVolumes(t *testing.T) {
	l := newLab(t, withWeb1, func(c *pvelab.Cluster) { c.Pools = []string{"team"} })
	const update = "vmid: 120, update: true, "
	l.converges(update + "scsi: {scsi0: 'rbd:20,backup=0', scsi1: 'lvm:1'}, ide: {ide2: 'rbd:cloudinit'}, pool: team")
	l.has("web1", "scsi0", "rbd:vm-120-disk-0,backup=0,size=20G", "scsi1", "lvm:vm-120-disk-0,size=1G", "unused0", "")
	equal(t, "the pool", l.Only("web1").Pool, "team")
	l.converges(update + "scsi: {scsi0: 'rbd:vm-120-disk-0,size=30G'}")
	l.has("web1", "scsi0", "rbd:vm-120-disk-0,size=30G")
	l.leaves(update + "scsi: {scsi0: 'rbd:20'}").warns("A disk is larger than declared")
	l.refuses(update+"scsi: {scsi0: 'lvm:vm-120-disk-0'}", "The slot holds another disk")
	l.refuses(update+"ipconfig: {ipconfig0: ip=192.0.2.10}", "prefix length")

	l.converges("vmid: 120, delete: scsi1")
	l.refuses(update+"scsi: {scsi1: 'lvm:1'}", "A detached disk may be the one that is meant", "lvm:vm-120-disk-0")
	l.converges(update + "scsi: {scsi2: 'lvm:vm-120-disk-0'}")
	l.has("web1", "scsi1", "", "scsi2", "lvm:vm-120-disk-0,size=1G", "unused0", "")
}

func TestPassword(t *testing.T) {
	l := newLab(t, withWeb1)
	for _, password := range []string{"hunter2", "hunter3"} {
		l.leaves("name: web1, cipassword: " + password).warns("-> (a new password)")
		result := l.converges("name: web1, update: true, description: login with " + password + ", cipassword: " + password).String()
		contains(t, result, "cipassword: (a new password)", "login with ********")
		equal(t, "a secret in "+result, strings.Contains(result, "hunter"+password[6:]) || strings.Contains(result, l.Token().Secret),
			false)
	}
}

func TestRestarts(t *testing.T) {
	l := newLab(t, withWeb1)
	pid := l.Only("web1").PID
	restarted := func(want bool) {
		t.Helper()
		vm := l.Only("web1")
		equal(t, "whether it restarted and runs", fmt.Sprint(vm.PID != pid, vm.Running), fmt.Sprint(want, true))
		pid = vm.PID
	}
	const update = "name: web1, update: true, "
	equal(t, "restart_required in check mode", l.check(update+"memory: 2048").RestartRequired, true)
	l.converges(update + "memory: 2048").warns("waits for a restart")
	equal(t, "restart_required later", l.leaves(update+"memory: 2048").RestartRequired, true)
	l.leaves(update + "cores: 1, allow_restart: true")
	restarted(false)
	equal(t, "restart_required", l.converges(update+"memory: 2048, allow_restart: true").RestartRequired, false)
	restarted(true)

	l.converges(update + "cores: 2, sockets: 2")
	l.converges("name: web1, revert: sockets")
	l.run("name: web1, state: restarted, force: true").changed(true)
	restarted(false)
	equal(t, "the status", l.run("name: web1, state: restarted").changed(true).Status, guest.Running)
	restarted(true)
	equal(t, "the steps", strings.Join(l.run(update+"memory: 512, state: restarted").Steps, ", "), "shut down, configure (memory), start")
	l.has("web1", "memory", "512", "cores", "2", "sockets", "")
}

func TestPowerStates(t *testing.T) {
	l := newLab(t, withWeb1)
	for _, c := range []struct{ state, want string }{
		{"paused", "running running paused=true lock="},
		{"started", "running running paused=false lock="},
		{"hibernated", "running stopped paused=false lock=suspended"},
		{"started", "stopped running paused=false lock="},
		{"stopped", "running stopped paused=false lock="},
	} {
		result, vm := l.converges("name: web1, state: "+c.state).warns(), l.Only("web1")
		equal(t, c.state, fmt.Sprintf("%s %s paused=%t lock=%s", result.PreviousStatus, result.Status, vm.Paused, vm.Config["lock"]),
			c.want)
	}
	for _, state := range []string{"restarted", "paused", "hibernated"} {
		l.leaves("name: web1, state: " + state).warns("is not running")
	}
	equal(t, "the status", l.leaves("vmid: 120, state: current").Status, guest.Stopped)
	l.converges("name: web1, state: started")
	l.refuses("name: web1, state: template", "give force: true")
	l.converges("name: web1, state: template, force: true")
	l.has("web1", "template", "1")
}

func TestASleepingVM(t *testing.T) {
	l := newLab(t)
	l.converges(web + goodData + ", state: started")
	l.converges(web + nextData + ", update: true")
	l.converges("name: web, state: hibernated")
	l.refuses("name: web, update: true, cores: 2", "is hibernated", "Wake it first")
	equal(t, "the status of a seed that no boot has read", l.converges("name: web, state: started").FirstBootStatus, verdict.Pending)
	equal(t, "the status after a boot", l.run("name: web, state: restarted").changed(true).FirstBootStatus, verdict.Done)

	l.converges("name: web, state: paused")
	l.run("name: web, state: stopped").fails("is paused", "force: true")
	l.converges("name: web, state: stopped, force: true")
}

func TestNoLogHidesWarnings(t *testing.T) {
	l := newLab(t, withWeb1)
	result := l.leaves("_ansible_no_log: true, name: web1, description: private").warns("which no_log hides")
	equal(t, "the number of warnings", len(result.Warnings), 1)
}

func TestAbsent(t *testing.T) {
	l := newLab(t, withWeb1)
	l.refuses("name: web1, state: absent", "is running", "force: true")
	l.refuses("vmid: 120, name: db1, state: absent, force: true", "is not named db1")
	l.converges("name: web1, update: true, protection: true")
	l.refuses("name: web1, state: absent, force: true", "is protected")
	l.converges("name: web1, delete: protection")
	l.leaves("clone: tpl, vmid: 9000, name: web2, state: absent")

	const removal = "name: web1, state: absent, force: true, purge: true, destroy_unreferenced_disks: true"
	l.check(removal).changed(true)
	equal(t, "the id", l.run(removal).changed(true).VMID, 120)
	writes := l.Writes()
	equal(t, "the parameters", writes[len(writes)-1].Params.Encode(), "destroy-unreferenced-disks=1&purge=1")
	l.leaves(removal)
	equal(t, "the number of VMs", len(l.VMs()), 1)
}

func TestMigrate(t *testing.T) {
	l := newLab(t, withWeb1, func(c *pvelab.Cluster) { c.VMs[0].Config["scsi1"] = "lvm:1" })
	l.converges("vmid: 120, node: n2, update: true, tags: [web]")
	equal(t, "the node", l.Only("web1").Node, "n1")
	l.refuses("name: web1, node: n2, migrate: true", "with_local_disks")
	equal(t, "the node", l.converges("name: web1, node: n2, migrate: true, with_local_disks: true").Node+l.Only("web1").Node, "n2n2")
}

func TestDigest(t *testing.T) {
	l := newLab(t, withWeb1)
	var config struct{ Digest string }
	if err := json.Unmarshal(l.ByHand("web1", "GET", "/config"), &config); err != nil {
		t.Fatal(err)
	}
	l.converges("name: web1, update: true, onboot: true, digest: '" + config.Digest + "'")
	for _, write := range []string{"update: true, onboot: false", "delete: onboot", "state: absent, force: true"} {
		l.refuses("name: web1, digest: '"+config.Digest+"', "+write, "has changed")
	}
}

func TestLocks(t *testing.T) {
	l := newLab(t)
	l.becomeRoot()
	l.converges("name: a, node: n1, cores: 2, lock: backup")
	l.converges("name: a, update: true, cores: 3, skiplock: true")
	l.has("a", "cores", "3", "lock", "backup")
	l.converges("name: a, delete: 'lock, cores', skiplock: true")
	l.has("a", "cores", "", "lock", "")
	l.leaves("name: a, delete: 'coers,nameservers'").warns("has no coers", "nameservers is nameserver")
	l.converges("name: a, update: true, lock: snapshot")
	l.converges("name: a, state: absent, skiplock: true")
}

func TestANarrowToken(t *testing.T) {
	l := newLab(t, withWeb1)
	token, err := l.AddToken("ci@pve", pvelab.Grant{Path: "/vms/120", Privileges: []string{"VM.Audit", "VM.Config.CPU"}})
	if err != nil {
		t.Fatal(err)
	}
	l.setEnv(l.EnvFor(l.URL(), token)...)
	l.converges("name: web1, update: true, cpulimit: 1")
	l.leaves("name: web1, update: true, pool: team").warns("Pool.Audit")
	l.run("name: web1, state: restarted").fails("VM.PowerMgmt", "pveum")
	l.run("vmid: 9000, state: absent").fails("VM.Audit")
}
