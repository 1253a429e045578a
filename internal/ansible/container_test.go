package ansible

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/pve/guest"
)

const (
	fromDebian = "ostemplate: 'local:vztmpl/debian-13.tar.zst', "
	newDB      = "node: n1, hostname: db, " + fromDebian
)

// newContainerLab runs the module proxmox. It has the container template 9100, and the running container 130, named app.
func newContainerLab(t *testing.T) *lab {
	t.Helper()
	l := newLab(t, func(c *pvelab.Cluster) {
		c.Pools = []string{"red", "blue"}
		c.ContainerTemplates = []pvelab.Container{{ID: 9100, Name: "base", Config: map[string]string{
			"rootfs": "rbd:4", "net0": "name=eth0,bridge=vmbr0,ip=dhcp", "net1": "name=eth1,bridge=vmbr0",
		}}}
		c.Containers = []pvelab.Container{{ID: 130, Name: "app", Running: true, Config: map[string]string{
			"rootfs": "rbd:4", "mp0": "rbd:1,mp=/a", "mp1": "rbd:1,mp=/b", "cores": "2", "unprivileged": "1",
			"net0": "name=eth0,bridge=vmbr0,hwaddr=02:00:00:00:01:30,ip=192.0.2.30/24",
		}}}
	})
	l.module = containerModule.name
	for _, path := range []string{"/data", "/a/data", "/b/data"} {
		if err := l.WriteContainerFile(130, path, path); err != nil {
			t.Fatal(err)
		}
	}
	return l
}

func (l *lab) container(name string) pvelab.ContainerState {
	l.t.Helper()
	found := l.ContainersNamed(name)
	if len(found) != 1 {
		l.t.Fatalf("%d containers are named %s, want 1", len(found), name)
	}
	return found[0]
}

func (l *lab) keepsItsData() {
	l.t.Helper()
	for _, path := range []string{"/data", "/a/data", "/b/data"} {
		content, _ := l.ReadContainerFile(130, path)
		equal(l.t, path, content, path)
	}
}

func TestEveryContainerSetting(t *testing.T) {
	const settings = `cmode: console, cores: 3, cpus: 2, cpuunits: 200, description: "Two\nlines", features: [nesting=1], memory: 256,
		swap: 0, nameserver: 192.0.2.53, searchdomain: example.com, onboot: true, ostype: debian, startup: [order=2, up=5], tags: [b, a],
		timezone: host, pool: red, disk: 'rbd:6', mounts: {mp2: 'lvm:0.5,mp=/srv,backup=1'},
		netif: {net0: 'name=eth0,bridge=vmbr0,ip=dhcp'}, delete: [net1], allow_restart: true, state: started`
	for name, task := range map[string]string{
		"new": newDB, "clone": "clone: 9100, hostname: db, ", "updated": "vmid: 130, hostname: db, update: true, ",
	} {
		t.Run(name, func(t *testing.T) {
			l := newContainerLab(t)
			l.converges(task + settings)
			l.has("db", "cmode", "console", "cores", "3", "cpulimit", "2", "cpuunits", "200", "description", "(?s)Two\nlines.*",
				"features", "nesting=1", "memory", "256", "swap", "0?", "nameserver", "192.0.2.53", "searchdomain", "example.com",
				"onboot", "1", "ostype", "debian", "startup", "order=2,up=5", "tags", "a;b", "timezone", "host", "rootfs", "rbd:.*size=6G",
				"mp2", "lvm:.*mp=/srv.*size=512M", "net0", ".*ip=dhcp.*", "net1", "")
			db, again := l.container("db"), l.leaves(task+settings).warns()
			equal(t, "the pool", db.Pool, "red")
			equal(t, "the id", again.VMID, db.ID)
			contains(t, db.Config["net0"], "hwaddr="+again.MAC["net0"]+",")
			contains(t, db.Config["mp2"], again.Devices["mp2"]+",")
			contains(t, fmt.Sprint(db.Addresses["eth0"]), again.IPv4Address+"/")
			equal(t, "having an address", again.IPv4Address != "", true)
		})
	}
}

func TestAnUnchangedContainerTaskIsCheap(t *testing.T) {
	l := newContainerLab(t)
	const task = newDB + "disk: 'rbd:2', password: secret, netif: {net0: 'bridge=vmbr0,ip=dhcp'}, state: started"
	equal(t, "having an address", l.converges(task).warns().IPv4Address != "", true)
	l.isCheap(task).warns()
	l.isCheap("vmid: 130, cores: 2").warns()
	l.has("db", "unprivileged", "1")
}

func TestWhatOnlyRootMaySet(t *testing.T) {
	l := newContainerLab(t)
	const task = newDB + "disk: 'rbd:2', features: [nesting=1, 'mount=cifs,nfs'], mounts: {mp0: '/tank,mp=/tank'}, unprivileged: false"
	l.refuses(task, "Only root@pam may set features", "Only root@pam may set mp0")
	l.becomeRoot()
	l.converges(task)
	l.has("db", "features", "mount=cifs;nfs,nesting=1", "mp0", "/tank,mp=/tank", "unprivileged", "0?")
}

func TestNoUpdateCostsAVolume(t *testing.T) {
	for task, want := range map[string][]string{
		"disk: 8":                                          {"rootfs", "rbd:vm-130-disk-.,size=8G"},
		"disk: 8, storage: lvm":                            {"rootfs", "rbd:vm-130-disk-.,size=8G"},
		"disk_volume: {storage: lvm, size: 5}":             {"rootfs", "lvm:.*size=5G"},
		"disk: 'rbd:1', cores: 1":                          {"rootfs", "rbd:.*size=4G"},
		"mounts: {mp0: 'rbd:2,mp=/b', mp1: 'rbd:1,mp=/a'}": {"mp0", ".*mp=/b,size=2G"},
		"mount_volumes: [{id: mp5, storage: rbd, size: 1, mountpoint: /c}]": {"mp5", ".*mp=/c,size=1G", "mp0", ".*mp=/a.*"},
		"mounts: {mp1: 'MP1,mp=/b,size=3G'}":                                {"mp1", ".*mp=/b,size=3G"},
		"mounts: {mp4: 'MP1,mp=/b,size=3G'}, delete: [mp1]":                 {"mp4", ".*mp=/b,size=3G", "mp1", ""},
	} {
		t.Run(task, func(t *testing.T) {
			l := newContainerLab(t)
			volume, _, _ := strings.Cut(l.container("app").Config["mp1"], ",")
			l.converges("vmid: 130, allow_restart: true, " + strings.ReplaceAll(task, "MP1", volume))
			l.has("app", want...)
			l.keepsItsData()
			equal(t, "running", l.container("app").Running, true)
		})
	}
}

func TestAMountPointIsDetachedAndComesBackByName(t *testing.T) {
	l := newContainerLab(t)
	volume := l.leaves("vmid: 130").Devices["mp0"]
	l.converges("vmid: 130, delete: [mp0], allow_restart: true").warns("will be detached")
	l.has("app", "mp0", "", "unused0", volume)
	l.refuses("vmid: 130, delete: [unused0]", "never changed or deleted")
	l.converges("vmid: 130, mounts: {mp0: '" + volume + ",mp=/a'}")
	l.keepsItsData()
}

func TestContainerRefusals(t *testing.T) {
	l := newContainerLab(t)
	for task, want := range map[string]string{
		"vmid: 130, disk: 'rbd:vm-131-disk-0'":                "The root cannot be exchanged",
		"vmid: 130, disk: 'lvm:4'":                            "set allow_restart: true",
		"vmid: 130, state: absent":                            "give force: true",
		"vmid: 130, state: template":                          "give force: true",
		"vmid: 130, hostname: db, state: absent, force: true": "is not named db",
		newDB + "vmid: 130":                                   "vmid is taken by container 130 (app)",
		newDB + "vmid: 9000, disk: 'rbd:1'":                   "the id 9000 is taken",
		newDB + "password: abc":                               "5 characters",
		fromDebian + "hostname: db":                           "give the node",
		"hostname: app, node: n2, cores: 1":                   "may be another",
		"vmid: 9100, state: started":                          "cannot run",
		"vmid: 130, coers: 1":                                 "`ansible-doc firstboot.vm.proxmox` lists",
	} {
		l.refuses(task, want)
	}
	l.failsAgain("hostname: db, cores: 1", "does not exist in cluster", "give ostemplate or clone")
	l.check("hostname: db, state: started").changed(false).warns("Unless an earlier task creates it")
}

func TestAContainerRestartsOnlyWhenAllowed(t *testing.T) {
	l := newContainerLab(t)
	const task = "vmid: 130, features: [nesting=1]"
	equal(t, "restart_required", l.converges(task).RestartRequired, true)
	equal(t, "restart_required later", l.leaves(task).RestartRequired, true)
	starts := l.container("app").Starts
	equal(t, "the starts", starts, 1)
	for _, next := range []string{
		task + ", allow_restart: true", "vmid: 130, state: restarted", "vmid: 130, state: restarted, force: true",
		"vmid: 130, state: restarted, update: true, features: []",
	} {
		l.check(next).changed(true)
		equal(t, "restart_required after "+next, l.run(next).changed(true).RestartRequired, false)
		starts++
		equal(t, "the starts after "+next, l.container("app").Starts, starts)
	}
}

func TestContainerStates(t *testing.T) {
	l := newContainerLab(t)
	l.leaves("hostname: app, state: started, cores: 4").warns("without update: true", "cores: 2 -> 4")
	l.leaves("hostname: app, update: false, delete: [cores]").warns("cores: 2 -> (unset)")
	equal(t, "the status", l.converges("hostname: app, state: stopped").Status, guest.Stopped)
	l.leaves("hostname: app, state: restarted").warns("is not running")
	equal(t, "the address", l.converges("hostname: app, state: started").IPv4Address, "192.0.2.30")
	l.converges("hostname: app, state: template, force: true")
	equal(t, "being a template", l.container("app").Template, true)
	contains(t, l.converges("hostname: app, state: absent, purge: true").String(), "These go, with their data", "mp1: rbd:")
	equal(t, "the containers", len(l.Containers()), 1)
}

func TestContainerClones(t *testing.T) {
	l := newContainerLab(t)
	l.converges("clone: 9100, hostname: linked, storage: lvm").warns("storage does nothing")
	l.has("linked", "rootfs", "rbd:base-9100.*")
	l.converges("clone: 9100, hostname: full, clone_type: full, storage: lvm, node: n2, password: secret").warns("password has no effect")
	l.has("full", "rootfs", "lvm:.*")
	equal(t, "the node", l.container("full").Node, "n2")
	l.converges("vmid: 130, state: stopped")
	l.converges("clone: 130, vmid: 140").warns()
	l.converges("clone: 130, hostname: asked, clone_type: linked").warns("is not a template")
}

func TestWhatOnlyACreationTakes(t *testing.T) {
	l := newContainerLab(t)
	task := func(password, key, more string) string {
		return fmt.Sprintf("%sdisk: 'rbd:1', password: %s, pubkey: '%s', %s", newDB, password, key, more)
	}
	const first, second = "correct-horse", "battery-staple"
	outcomes := []outcome{
		l.check(task(first, l.Key, "")),
		l.converges(task(first, l.Key, "")).warns(),
		l.leaves(task(second, l.Key, "")).warns(),
		l.leaves(task(first, harness.NewKey(t), "update: false")).warns("The pubkey cannot be changed"),
		l.leaves(task(first, l.Key, "unprivileged: false")).warns("The unprivileged cannot be changed"),
		l.leaves(task(first, l.Key, "force: true")).warns("force does not replace"),
		l.failsAgain(task(first, harness.NewKey(t), "force: true"), "another pubkey", "state: absent"),
		l.leaves("vmid: 130, pubkey: '" + l.Key + "'").warns("pubkey cannot apply to container 130"),
	}
	contains(t, outcomes[2].Msg, "the password is set at creation alone")
	db := l.container("db")
	equal(t, "the password", db.Password, first)
	equal(t, "the keys", fmt.Sprint(db.SSHKeys), "["+l.Key+"]")
	harness.HoldsNoSecret(t, fmt.Sprint(outcomes, db.Config), first, second, l.Token().Secret)
}

func TestAFailedContainerIsFinishedOnAnotherMachine(t *testing.T) {
	l := newContainerLab(t)
	const task = newDB + "disk: 'rbd:1', state: started, "
	l.run(task + "tags: [a], netif: {net0: 'name=eth0,bridge=absent'}").fails("exists, unfinished")
	l.setEnv("XDG_CACHE_HOME=" + t.TempDir())
	l.converges(task + "netif: {net0: 'name=eth0,bridge=vmbr0'}")
	equal(t, "running", l.container("db").Running, true)
}

func TestParallelCreationsOfBothKindsNeverCollide(t *testing.T) {
	l := newContainerLab(t)
	vms := *l
	vms.module = vmModule.name
	outcomes := make([]outcome, 8)
	var forks sync.WaitGroup
	for i := 0; i < len(outcomes); i += 2 {
		forks.Go(func() { outcomes[i] = l.run(fmt.Sprint(fromDebian, "node: n1, disk: 'rbd:1', hostname: ct", i)) })
		forks.Go(func() { outcomes[i+1] = vms.run(fmt.Sprint("clone: tpl, name: vm", i)) })
	}
	forks.Wait()
	for i := 0; i < len(outcomes); i += 2 {
		equal(t, "the container's id", outcomes[i].changed(true).VMID, l.container(fmt.Sprint("ct", i)).ID)
		equal(t, "the VM's id", outcomes[i+1].changed(true).VMID, l.Only(fmt.Sprint("vm", i)).ID)
	}
}

func TestAnInterruptedContainerIsFinished(t *testing.T) {
	l := newContainerLab(t)
	const task = newDB + "disk: 'rbd:1', tags: [a], password: secret, state: started"
	ctx, interrupt := context.WithCancel(t.Context())
	l.OnWrite(func(r pvelab.Request, _ pvelab.Moment) {
		if r.Method == http.MethodPut {
			interrupt()
		}
	})
	l.runUntil(ctx, task).fails("exists, unfinished")
	l.converges(task).warns("The password is not set again")
	l.has("db", "tags", "a")
}

func TestAContainerThatWasChangedByHand(t *testing.T) {
	l := newContainerLab(t)
	const task = newDB + "vmid: 140, disk: 'rbd:1', cores: 2, description: Ours, "
	l.converges(task + "pubkey: '" + l.Key + "'")
	l.leaves(task + `pubkey: "` + l.Key + `\r\n"`).warns()
	l.leaves(task + `pubkey: "\uFEFF` + l.Key + `"`).warns()
	_, err := l.Do(http.MethodPut, "/nodes/n1/lxc/140/config", "cores", "4", "memory", "64", "description", "Theirs", "protection", "1")
	if err := errors.Join(err, l.MoveContainer(140, "n2")); err != nil {
		t.Fatal(err)
	}
	equal(t, "the node", l.converges(task).Node, "n2")
	l.has("db", "cores", "2", "memory", "64", "description", "Ours\\s*")
	l.refuses("vmid: 140, state: absent, force: true", "delete: [protection]")
	l.converges("vmid: 140, delete: [protection, description]")
	l.converges("vmid: 140, state: absent")
}
