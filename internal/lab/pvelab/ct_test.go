package pvelab

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

const (
	ct100    = "/nodes/n1/lxc/100"
	debian13 = "local:vztmpl/debian-13.tar.zst"
	opsKey   = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl ops@example"
)

func containerStorages(c *Cluster) {
	for _, kind := range []string{"dir", "zfspool", "btrfs"} {
		c.Storages = append(c.Storages, Storage{Name: kind, Type: kind, Content: []string{"rootdir"}})
	}
	c.Storages = append(c.Storages, Storage{Name: "thick", Type: "lvm", Content: []string{"rootdir"}})
	c.Pools = []string{"team"}
}

// createContainer makes container 100 on n1, with its root on rbd unless the parameters say otherwise.
func (l *lab) createContainer(params ...string) {
	l.t.Helper()
	if !slices.Contains(params, "rootfs") {
		params = append(params, "rootfs", "rbd:1")
	}
	l.ok("POST /nodes/n1/lxc", append([]string{"vmid", "100", "ostemplate", debian13}, params...)...)
	l.settle()
}

func (l *lab) container(id int) ContainerState {
	l.t.Helper()
	state, exists := l.Container(id)
	if !exists {
		l.t.Fatalf("container %d does not exist", id)
	}
	return state
}

func (l *lab) holds(id int, name, want string) {
	l.t.Helper()
	equal(l.t, name, must(l.ReadContainerFile(id, name))(l.t), want)
}

func TestContainerVolumesOnEachStorage(t *testing.T) {
	for _, c := range []struct{ storage, volume, base, clone string }{
		{"rbd", "vm-100-disk-0", "base-100-disk-0", "rbd:base-100-disk-0/vm-101-disk-0"},
		{"lvm", "vm-100-disk-0", "base-100-disk-0", "lvm:vm-101-disk-0"},
		{"zfspool", "subvol-100-disk-0", "basevol-100-disk-0", "zfspool:basevol-100-disk-0/subvol-101-disk-0"},
		{"btrfs", "100/vm-100-disk-0.raw", "100/base-100-disk-0.raw", "btrfs:101/vm-101-disk-0.raw"},
		{"dir", "100/vm-100-disk-0.raw", "100/base-100-disk-0.raw", ""},
		{"thick", "vm-100-disk-0", "vm-100-disk-0", ""},
	} {
		t.Run(c.storage, func(t *testing.T) {
			l := startLab(t, containerStorages)
			l.createContainer("rootfs", c.storage+":2")
			equal(t, "rootfs", l.container(100).Config["rootfs"], c.storage+":"+c.volume+",size=2G")
			contains(t, fmt.Sprint(l.ok("GET /nodes/n1/storage/"+c.storage+"/content", "content", "rootdir")), c.volume)
			check(t, l.WriteContainerFile(100, "/srv/a", "kept"))

			l.ok("POST " + ct100 + "/template")
			l.settle()
			equal(t, "base", l.container(100).Config["rootfs"], c.storage+":"+c.base+",size=2G")
			if c.clone == "" {
				l.fails("500 Linked clone feature for", "POST "+ct100+"/clone", "newid", "101", "full", "0")
				return
			}
			l.ok("POST "+ct100+"/clone", "newid", "101")
			equal(t, "clone", l.container(101).Config["rootfs"], c.clone+",size=2G")
			l.holds(101, "/srv/a", "kept")
			if strings.Contains(c.clone, c.base) {
				l.fails("still in use by linked clones", "DELETE "+ct100)
			}
			l.ok("DELETE /nodes/n1/lxc/101")
			l.ok("DELETE " + ct100)
			equal(t, "volumes left", l.volumesOf100(), "")
		})
	}
}

func TestAMountPointKeepsItsFiles(t *testing.T) {
	l := startLab(t, containerStorages)
	l.createContainer("mp0", "lvm:1,mp=/data", "mp1", "rbd:1,mp=/logs")
	check(t, l.WriteContainerFile(100, "/data/db", "rows"))
	for _, step := range [][]string{
		{"PUT /resize", "disk", "mp0", "size", "3G"},
		{"POST /move_volume", "volume", "mp0", "storage", "zfspool", "delete", "1"},
		{"POST /move_volume", "volume", "mp0", "target-vmid", "100", "target-volume", "mp5"},
		{"POST /move_volume", "volume", "mp5", "storage", "dir", "delete", "1"},
		{"PUT /config", "mp5", "rbd:vm-100-disk-1,mp=/logs", "mp1", "dir:100/vm-100-disk-0.raw,mp=/data"},
		{"POST /migrate", "target", "n2", "target-storage", "lvm"},
	} {
		method, path, _ := strings.Cut(step[0], " ")
		l.ok(method+" "+ct100+path, step[1:]...)
		l.holds(100, "/data/db", "rows")
	}
	equal(t, "mp1", l.container(100).Config["mp1"], "lvm:vm-100-disk-0,mp=/data,size=3G")
	equal(t, "volumes", l.volumesOf100(), "n2/lvm:vm-100-disk-0 rbd:vm-100-disk-0 rbd:vm-100-disk-1")

	l.ok("PUT /nodes/n2/lxc/100/config", "mp1", "lvm:3,mp=/data")
	_, err := l.ReadContainerFile(100, "/data/db")
	equal(t, "lost from view", errors.Is(err, fs.ErrNotExist), true)
	equal(t, "detached", must(l.VolumeFiles("n2", l.container(100).Config["unused0"]))(t)["/db"], "rows")
}

func TestAVolumeGoesToAnotherContainer(t *testing.T) {
	l := startLab(t)
	l.createContainer("mp0", "rbd:1,mp=/data,ro=1")
	check(t, l.WriteContainerFile(100, "/data/db", "rows"))
	l.ok("POST /nodes/n1/lxc", "vmid", "101", "ostemplate", debian13, "rootfs", "rbd:1")
	l.fails("Cannot move to/from 'rootfs'", "POST "+ct100+"/move_volume", "volume", "rootfs", "target-vmid", "101")
	l.fails("could not find CT 9000", "POST "+ct100+"/move_volume", "volume", "mp0", "target-vmid", "9000")
	l.ok("POST "+ct100+"/move_volume", "volume", "mp0", "target-vmid", "101")
	l.ok("DELETE " + ct100)
	equal(t, "mp0", l.container(101).Config["mp0"], "rbd:vm-101-disk-1,mp=/data,ro=1,size=1G")
	l.holds(101, "/data/db", "rows")
}

func TestWhatARunningContainerTakes(t *testing.T) {
	for _, c := range []struct{ key, value, pending string }{
		{"swap", "64", ""},
		{"mp1", "rbd:1,mp=/new", ""},
		{"delete", "net0", ""},
		{"mp0", "rbd:vm-100-disk-1,mp=/other,size=1G", "mp0"},
		{"mp0", "rbd:vm-100-disk-1,size=1G,mp=/data", "mp0"},
		{"delete", "mp0", "mp0"},
		{"delete", "net10", "net10"},
		{"rootfs", "rbd:vm-100-disk-0,acl=1,size=1G", "rootfs"},
		{"timezone", "Europe/Vienna", "timezone"},
	} {
		l := startLab(t)
		l.createContainer("start", "1", "mp0", "rbd:1,mp=/data", "net0", "name=eth0,bridge=vmbr0", "net10", "name=eth10,bridge=vmbr0")
		l.ok("PUT "+ct100+"/config", c.key, c.value)
		equal(t, "pending after "+c.value, strings.Join(sortedKeys(l.container(100).Pending), " "), c.pending)
		equal(t, "starts", l.container(100).Starts, 1)
		l.ok("POST " + ct100 + "/status/reboot")
		equal(t, "pending after a reboot", len(l.container(100).Pending), 0)
		equal(t, "starts", l.container(100).Starts, 2)
	}
}

func TestContainerAddresses(t *testing.T) {
	const card = "name=eth0,bridge=vmbr0,hwaddr=BC:24:11:00:01:02,"
	const local = "fe80::be24:11ff:fe00:102/64]"
	l := startLab(t)
	addresses := func() string { return fmt.Sprint(l.container(100).Addresses["eth0"]) }
	l.createContainer("start", "1", "net0", card+"ip=192.0.2.5/24,ip6=2001:db8::5/64")
	equal(t, "static", addresses(), "[192.0.2.5/24 2001:db8::5/64 "+local)
	l.ok("PUT "+ct100+"/config", "net0", card+"ip=dhcp,ip6=dhcp")
	equal(t, "with no DHCP client yet", addresses(), "["+local)
	l.ok("POST " + ct100 + "/status/reboot")
	equal(t, "leased", addresses(), "[10.77.2.3/16 fd77::be24:11ff:fe00:102/128 "+local)
	l.ok("PUT "+ct100+"/config", "net0", card+"ip=dhcp,ip6=dhcp,rate=5")
	contains(t, fmt.Sprint(l.ok("GET "+ct100+"/interfaces")), "inet:10.77.2.3/16 inet6:fe80::")
	l.ok("POST " + ct100 + "/status/stop")
	equal(t, "stopped", l.ok("GET "+ct100+"/interfaces"), nil)
}

func TestWhatAContainerWasCreatedWith(t *testing.T) {
	for _, c := range []struct{ ostype, detected, secrets string }{
		{"alpine", "debian", "hunter22 [" + opsKey + "]"},
		{"unmanaged", "unmanaged", " []"},
	} {
		l := startLab(t)
		l.createContainer("ostype", c.ostype, "password", "hunter22", "ssh-public-keys", opsKey+"\n")
		l.ok("POST "+ct100+"/clone", "newid", "101", "hostname", "copy")
		clone := l.ContainersNamed("copy")[0]
		equal(t, "ostype", clone.Config["ostype"], c.detected)
		equal(t, "secrets", fmt.Sprint(clone.Password, " ", clone.SSHKeys), c.secrets)
		equal(t, "archive", clone.OSTemplate, debian13)
		equal(t, "logging the password", strings.Contains(fmt.Sprint(l.Requests()), "hunter22"), false)
	}
}

func TestContainersAndVMsShareIDs(t *testing.T) {
	l := startLab(t, containerStorages)
	l.createContainer("pool", "team")
	equal(t, "next id", l.ok("GET /cluster/nextid"), any("101"))
	l.fails("CT 100 already exists on node 'n1'", "POST /nodes/n2/qemu", "vmid", "100")
	l.fails("task: close (rename) atomic file", "POST "+tpl+"/clone", "newid", "100")
	l.fails("VM 9000 already exists on node 'n1'", "POST "+ct100+"/clone", "newid", "9000")
	l.fails("qemu-server/100.conf' does not exist", "DELETE "+vm100)
	contains(t, fmt.Sprint(l.get("/pools/team", "type", "lxc")), "id:lxc/100")
	equal(t, "VMs in the pool", len(l.get("/pools/team", "type", "qemu")["members"].([]any)), 0)
	equal(t, "VMs listed", len(l.ok("GET /nodes/n1/qemu").([]any)), 1)
	equal(t, "VMs", len(l.VMs()), 1)
}

func TestACloneLocksItsSource(t *testing.T) {
	l := startLab(t)
	l.createContainer()
	release := l.HoldTask("vzclone")
	first := l.send("POST "+ct100+"/clone", "newid", "101")
	l.fails("500 CT is locked (disk)", "POST "+ct100+"/clone", "newid", "102")
	l.fails("500 CT is locked (create)", "DELETE /nodes/n1/lxc/101")
	release()
	equal(t, "first clone", l.outcome(first), "OK")
	l.ok("POST "+ct100+"/clone", "newid", "102")

	l.ok("PUT "+ct100+"/config", "lock", "backup")
	l.fails("500 CT is locked (backup)", "PUT "+ct100+"/config", "delete", "lock")
	check(t, l.UnlockContainer(100))
	l.ok("DELETE " + ct100)
}

func TestFaultsLeaveNoContainerHalfMade(t *testing.T) {
	calls := [][]string{
		{"POST /nodes/n1/lxc", "vmid", "101", "ostemplate", debian13, "rootfs", "rbd:1"},
		{"POST " + ct100 + "/clone", "newid", "101"},
		{"POST " + ct100 + "/move_volume", "volume", "rootfs", "storage", "lvm"},
	}
	for words, fault := range map[string]Fault{
		"/run/lock/lxc/pve-config-": {Kind: VMLock}, "got no worker upid": {Kind: NoWorker},
		"timeout": {Kind: StorageLock}, "disk on fire": {Kind: FailTask, Message: "disk on fire"},
	} {
		l := startLab(t)
		l.createContainer()
		before := fmt.Sprint(l.Containers(), l.Volumes())
		fault.Method = "POST"
		check(t, l.Inject(fault))
		for _, c := range calls {
			l.fails(words, c[0], c[1:]...)
			equal(t, "the cluster after "+c[0], fmt.Sprint(l.Containers(), l.Volumes()), before)
		}
	}
}

func TestAFailedHotplugIsNotLeftPending(t *testing.T) {
	l := startLab(t)
	l.createContainer("start", "1")
	check(t, l.Inject(Fault{Kind: FailHotplug}))
	l.fails("unable to hotplug mp0", "PUT "+ct100+"/config", "mp0", "rbd:1,mp=/data", "memory", "64")
	equal(t, "memory", l.container(100).Config["memory"], "512")
	equal(t, "pending", len(l.container(100).Pending), 0)
	equal(t, "volumes", l.volumesOf100(), "rbd:vm-100-disk-0")
}

func TestContainerMigration(t *testing.T) {
	l := startLab(t)
	l.createContainer("start", "1", "rootfs", "lvm:1")
	l.ok("PUT "+ct100+"/config", "tty", "4")
	l.ok("POST "+ct100+"/migrate", "target", "n2", "restart", "1")
	moved := l.container(100)
	equal(t, "after the move", fmt.Sprint(moved.Node, moved.Running, moved.Starts, len(moved.Pending)), "n2true 2 0")

	l.ok("POST /nodes/n2/lxc/100/snapshot", "snapname", "s1")
	aborted := l.fails("task: migration aborted", "POST /nodes/n2/lxc/100/migrate", "target", "n1", "restart", "1")
	contains(t, l.taskLog(aborted), "non-migratable snapshot exists")
	equal(t, "starts after the abort", l.container(100).Starts, 3)

	check(t, l.WriteContainerFile(100, "/late", "x"))
	l.ok("POST /nodes/n2/lxc/100/snapshot/s1/rollback")
	_, err := l.ReadContainerFile(100, "/late")
	equal(t, "rolled back", errors.Is(err, fs.ErrNotExist), true)
	l.ok("DELETE /nodes/n2/lxc/100/snapshot/s1")
	check(t, l.MoveContainer(100, "n3"))
	equal(t, "volumes", l.volumesOf100(), "n3/lvm:vm-100-disk-0")
}

func TestContainersUnderHA(t *testing.T) {
	l := startLab(t)
	l.createContainer()
	state := func() string {
		l.settle()
		c := l.container(100)
		return fmt.Sprint(c.Node, " ", c.HAState, " ", c.Running, " ", c.Starts)
	}
	l.fails("resource 'vm:100' does not exist", "POST /cluster/ha/resources", "sid", "vm:100")
	l.ok("POST /cluster/ha/resources", "sid", "100")
	equal(t, "managed", state(), "n1 started true 1")
	contains(t, fmt.Sprint(l.get("/cluster/ha/resources/100")), "sid:ct:100 type:ct")
	l.ok("POST "+ct100+"/migrate", "target", "n2", "restart", "1")
	equal(t, "moved", state(), "n2 started true 2")
	l.ok("POST /nodes/n2/lxc/100/status/shutdown")
	equal(t, "shut down", state(), "n2 stopped false 2")
	l.fails("unable to remove CT 100 - used in HA resources", "DELETE /nodes/n2/lxc/100")
	l.ok("DELETE /nodes/n2/lxc/100", "purge", "1")
	equal(t, "resources left", len(l.ok("GET /cluster/ha/resources").([]any)), 0)
}

// These refusals are read from pve-container's source. Each follows an edit that Proxmox stores.
func TestWhatOnlyALaterCallRefuses(t *testing.T) {
	for _, c := range []struct{ key, value, edit, call, want string }{
		{"net0", "name=eth0,bridge=vmbr9", "bridge 'vmbr9' does not exist", "POST /status/start", "bridge 'vmbr9' does not exist"},
		{"net0", "name=eth0,bridge=vmbr0,mtu=9000", "MTU size '9000' is bigger than bridge MTU '1500'", "POST /status/start", "OK"},
		{"mp0", "rbd:1,mp=/a,quota=1", "OK", "POST /status/start", "Quotas are not supported by unprivileged containers."},
		{"mp0", "lvm:vm-100-disk-7,mp=/a", "OK", "POST /status/start", "no such logical volume"},
		{"rootfs", "rbd:8", "OK", "DELETE ", "task: unable to parse rbd volume name '8'"},
	} {
		l := startLab(t)
		l.createContainer()
		l.fails(c.edit, "PUT "+ct100+"/config", c.key, c.value)
		method, path, _ := strings.Cut(c.call, " ")
		l.fails(c.want, method+" "+ct100+path)
	}
}

func TestANarrowTokenAndContainers(t *testing.T) {
	l := startLab(t, containerStorages)
	storage := privileges("/storage", "Datastore.AllocateSpace")
	narrow := l.as(must(l.AddToken("ci@pve", storage, privileges("/pool/team", "VM.Allocate", "VM.Audit", "VM.Config.Disk")))(t))
	create := []string{"vmid", "100", "ostemplate", debian13, "rootfs", "rbd:1", "pool", "team"}
	narrow.fails("(/vms/100, VM.Config.Options)", "POST /nodes/n1/lxc", append(create, "tags", "web")...)
	narrow.ok("POST /nodes/n1/lxc", create...)
	narrow.fails("(/vms/100, VM.Config.Options)", "PUT "+ct100+"/resize", "disk", "rootfs", "size", "2G")
	l.ok("PUT "+ct100+"/config", "env", "KEY=secret")
	equal(t, "environment", narrow.get(ct100 + "/config")["env"], nil)
	equal(t, "environment for the administrator", l.get(ct100 + "/config")["env"], any("KEY=secret"))
}

func TestOlderReleasesMakePrivilegedContainers(t *testing.T) {
	l := startLab(t, version("8.4"))
	l.createContainer()
	equal(t, "unprivileged", l.container(100).Config["unprivileged"], "")
}

func TestAContainerFromADownloadedArchive(t *testing.T) {
	archive := systemArchive(t, "./usr/lib/os-release", "NAME=Rocky\nID=\"rocky\"\n")
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) }))
	defer mirror.Close()
	l := startLab(t)
	l.ok("POST /nodes/n1/storage/local/download-url", "content", "vztmpl", "filename", "os.tar.gz", "url", mirror.URL)
	l.fails("volume 'local:vztmpl/os.tar.gz' does not exist", "POST /nodes/n2/lxc",
		"vmid", "100", "ostemplate", "local:vztmpl/os.tar.gz", "rootfs", "rbd:1")
	l.ok("POST /nodes/n1/lxc", "vmid", "100", "ostemplate", "local:vztmpl/os.tar.gz", "rootfs", "rbd:1")
	equal(t, "ostype", l.container(100).Config["ostype"], "centos")
}

func withContainers(c *Cluster) {
	c.Pools = []string{"team"}
	c.ContainerTemplates = []Container{{ID: 9100, Name: "base", Config: map[string]string{"rootfs": "rbd:4"}}}
	c.Containers = []Container{{
		ID: 200, Name: "db", Node: "n2", Pool: "team", Running: true, SSHKeys: []string{opsKey},
		Config: map[string]string{"rootfs": "lvm:8", "tags": "prod", "net0": "name=eth0,bridge=vmbr0,ip=192.0.2.20/24"},
	}}
}

func TestDeclaredContainers(t *testing.T) {
	l := startLab(t, withContainers)
	db := l.container(200)
	equal(t, "db", fmt.Sprint(db.Node, " ", db.Pool, " ", db.Running, db.SSHKeys), "n2 team true ["+opsKey+"]")
	l.holds(200, "/etc/hostname", "db\n")
	l.ok("POST /nodes/n1/lxc/9100/clone", "newid", "101", "target", "n3")
	equal(t, "clone", l.container(101).Config["rootfs"], "rbd:base-9100-disk-0/vm-101-disk-0,size=4G")

	for want, spoil := range map[string]func(*Container){
		"containers.0.id: VM 9000 is listed twice":                     func(c *Container) { c.ID = 9000 },
		"containers.0.config: give rootfs":                             func(c *Container) { c.Config = nil },
		`containers.0.config.scsi0: Proxmox has no container option`:   func(c *Container) { c.Config["scsi0"] = "rbd:1" },
		`containers.0.config.mp0: the cluster has no storage "absent"`: func(c *Container) { c.Config["mp0"] = "absent:1,mp=/a" },
	} {
		cluster := Quick()
		withContainers(&cluster)
		spoil(&cluster.Containers[0])
		contains(t, fmt.Sprint(cluster.Validate()), want)
	}
}

// TestTheCallsOfAnsiblesInventory makes those of community.proxmox.proxmox with want_facts, and finds what it takes for granted.
func TestTheCallsOfAnsiblesInventory(t *testing.T) {
	l := startLab(t, withContainers)
	l.ok("POST /nodes/n2/lxc/200/snapshot", "snapname", "s1")
	for call, needed := range map[string]string{
		"/cluster/status":                    "type name ip online",
		"/cluster/resources?type=vm":         "type node vmid name status template",
		"/pools":                             "poolid",
		"/pools?poolid=team":                 "members",
		"/nodes/n2/lxc/200/status/current":   "status",
		"/nodes/n2/lxc/200/config":           "hostname net0 rootfs tags",
		"/nodes/n2/lxc/200/snapshot":         "name",
		"/nodes/n2/lxc/200/interfaces":       "name hwaddr inet inet6",
		"/nodes/n1/qemu/9000/status/current": "status qmpstatus",
		"/nodes/n1/qemu/9000/config":         "agent",
		"/nodes/n1/qemu/9000/snapshot":       "name",
	} {
		data := l.do(must(http.NewRequest(http.MethodGet, l.url+call, nil))(t)).data()
		items, isList := data.([]any)
		if !isList {
			items = []any{data}
		}
		equal(t, call+" has an answer", data != nil && len(items) > 0, true)
		for _, item := range items {
			o, _ := item.(object)
			for key := range strings.FieldsSeq(needed) {
				equal(t, call+" gives "+key, o[key] != nil || o["type"] == "cluster", true)
			}
		}
	}
	equal(t, "violations", len(l.Violations()), 0)
}
