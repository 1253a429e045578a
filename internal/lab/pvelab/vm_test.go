package pvelab

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"firstboot/internal/lab/guest"
)

func TestEveryKindOfDeviceIsStored(t *testing.T) {
	l := startLab(t)
	sent := map[string]string{
		"bios": "ovmf", "machine": "q35,viommu=intel", "rng0": "source=/dev/urandom,period=500", "vga": "qxl,memory=32",
		"startup": "order=2,up=5", "usb0": "spice", "hostpci0": "mapping=gpu,pcie=1", "audio0": "device=AC97",
		"watchdog": "i6300esb,action=reset", "numa0": "cpus=0-1,memory=512", "cpu": "x86-64-v2-AES,flags=+aes",
	}
	params := []string{"vmid", "100", "efidisk0", "lvm:1,efitype=4m", "tpmstate0", "rbd:1,version=v2.0"}
	for key, value := range sent {
		params = append(params, key, value)
	}
	l.ok("POST /nodes/n1/qemu", params...)
	sent["efidisk0"], sent["tpmstate0"] = "lvm:vm-100-disk-0,efitype=4m,size=4M", "rbd:vm-100-disk-0,size=4M,version=v2.0"
	for key, value := range sent {
		equal(t, key, l.get(vm100 + "/config")[key], any(value))
	}
}

func TestRefusedOptions(t *testing.T) {
	l := startLab(t)
	l.clone()
	for _, c := range [][3]string{
		{"hostpci0", "0000:01:00.0", "only root can set 'hostpci0' config for non-mapped devices"},
		{"usb1", "host=1-2", "only root can set 'usb1' config for real devices"},
		{"serial1", "/dev/ttyS0", "only root can modify 'serial1' config for real devices"},
		{"vmgenid", "1", "only root can set 'vmgenid' config"},
		{"cpu", "pentium9", "Built-in cputype 'pentium9' is not defined"},
		{"machine", "pc,viommu=intel", "please set the machine type to q35"},
		{"smbios1", "serial=not base64", "smbios1.serial: value does not match the regex pattern"},
		{"startup", "first", "unable to parse startup options"},
		{"virtio1", "none,media=cdrom", "unable to parse drive options"},
		{"scsi1", "rbd:1,mbps=5,mbps_rd=5", "unable to parse drive options"},
		{"scsi31", "rbd:1", "property is not defined in schema"},
		{"scsi1", "lvm:1,format=qcow2", "unsupported format 'qcow2'"},
		{"net1", "virtio,tag=1,tag=2", "duplicate key in comma-separated list property: tag"},
		{"ciuser", "a\nb", "line feed"},
	} {
		l.fails(c[2], "PUT "+vm100+"/config", c[0], c[1])
	}
	must(l.Do("PUT", vm100+"/config", "hostpci0", "0000:01:00.0", "args", "-x"))(t)
}

func TestHotplug(t *testing.T) {
	l := startLab(t)
	l.clone()
	l.boot()
	l.ok("PUT "+vm100+"/config", "scsi1", "rbd:1", "sata0", "rbd:1", "net1", "virtio,bridge=vmbr0", "cores", "2", "tags", "B;a")
	l.ok("PUT "+vm100+"/config", "scsi1", l.state().Config["scsi1"]+",discard=on", "delete", "serial0")
	equal(t, "pending", strings.Join(sortedKeys(l.state().Pending), " "), "cores sata0 scsi1 serial0")
	equal(t, "tags", l.state().Config["tags"], "a;b")

	l.fails("hotplug problem - bridge 'vmbr7' does not exist", "PUT "+vm100+"/config", "net2", "virtio,bridge=vmbr7")
	contains(t, l.state().Pending["net2"], "vmbr7")
	l.ok("PUT "+vm100+"/config", "revert", "net2")

	before := l.state().PID
	l.ok("POST " + vm100 + "/status/reboot")
	eventually(t, "it runs again", func() bool { return l.state().Running })
	equal(t, "restarted", l.state().PID != before, true)
	equal(t, "pending after the reboot", len(l.state().Pending), 0)
	equal(t, "cores", l.state().Config["cores"], "2")
}

func TestAnUpdateIsNotAtomic(t *testing.T) {
	l := startLab(t)
	l.clone()
	l.fails("already exists", "PUT "+vm100+"/config", "delete", "net0", "ide0", "rbd:1", "ide2", "rbd:cloudinit")
	equal(t, "left pending", fmt.Sprint(l.state().Pending), "map[ide0:rbd:vm-100-disk-1,size=1G net0:]")
}

func TestPauseAndReset(t *testing.T) {
	l := startLab(t)
	l.clone()
	l.boot()
	l.ok("POST " + vm100 + "/status/suspend")
	equal(t, "qmpstatus", l.get(vm100 + "/status/current")["qmpstatus"], "paused")
	l.fails("500 VM is paused - cannot shutdown", "POST "+vm100+"/status/shutdown")
	l.ok("POST " + vm100 + "/status/resume")
	l.ok("POST " + vm100 + "/status/reset")
	equal(t, "paused", l.state().Paused, false)
}

func TestSuspendToDisk(t *testing.T) {
	l := startLab(t)
	l.clone()
	l.boot()
	before, volumes := l.state().Guest, l.volumesOf100()
	l.ok("POST "+vm100+"/status/suspend", "todisk", "1")
	status := l.get(vm100 + "/status/current")
	equal(t, "status", fmt.Sprint(status["status"], " ", status["lock"]), "stopped suspended")
	contains(t, l.volumesOf100(), "rbd:vm-100-state-suspend-")
	l.fails("VM is locked (suspended)", "PUT "+vm100+"/config", "cores", "2")

	l.ok("POST " + vm100 + "/status/resume")
	equal(t, "guest", l.state().Guest, before)
	equal(t, "volumes", l.volumesOf100(), volumes)

	l.ok("POST "+vm100+"/status/suspend", "todisk", "1")
	l.ok("DELETE " + vm100)
	equal(t, "volumes left", l.volumesOf100(), "")
	<-before.Stopped()
}

func TestRestore(t *testing.T) {
	const archive = "local:backup/vzdump-qemu-200-a.vma.zst"
	l := startLab(t, func(c *Cluster) {
		c.Storages[2].Content = append(c.Storages[2].Content, "backup")
		c.VMs = []VM{{ID: 200, Name: "old", Config: c.Templates[0].Config}}
		c.Files = append(c.Files, File{Volume: archive, BackupOf: 200})
	})
	original := l.Named("old")[0].Config
	restore := func(want string, params ...string) {
		t.Helper()
		l.fails(want, "POST /nodes/n1/qemu", append(params, "vmid", "100", "archive", archive)...)
	}
	restore("option conflicts with option 'archive'", "scsi1", "rbd:1")
	restore("OK")
	equal(t, "MAC", l.state().Config["net0"], original["net0"])
	restore("500 unable to restore VM 100 - VM 100 already exists on node 'n1'")
	restore("OK", "force", "1", "unique", "1", "storage", "lvm", "name", "new", "start", "1")
	equal(t, "new MAC", l.state().Config["net0"] != original["net0"], true)
	equal(t, "volumes", l.volumesOf100(), "n1/lvm:vm-100-cloudinit n1/lvm:vm-100-disk-0")
	l.guestFile(result)
	contains(t, l.guestFile("/etc/hostname"), "new")
	restore("task: unable to restore VM 100 - vm is running", "force", "1")
}

func TestCloneRulesOfEachStorage(t *testing.T) {
	for kind, want := range map[string]string{
		"dir":     "st:9001/base-9001-disk-0.raw/100/vm-100-disk-0.qcow2,size=1G",
		"nfs":     "st:9001/base-9001-disk-0.raw/100/vm-100-disk-0.qcow2,size=1G",
		"lvmthin": "st:vm-100-disk-0,size=1G",
		"zfspool": "st:base-9001-disk-0/vm-100-disk-0,size=1G",
		"rbd":     "st:base-9001-disk-0/vm-100-disk-0,size=1G",
		"lvm":     "",
	} {
		t.Run(kind, func(t *testing.T) {
			l := startLab(t, withStorage(Storage{Name: "st", Type: kind, Content: []string{"images"}}), func(c *Cluster) {
				c.Templates = append(c.Templates, VM{ID: 9001, Config: map[string]string{"scsi0": "st:1"}})
			})
			const clone = "POST /nodes/n1/qemu/9001/clone"
			if want == "" {
				l.fails("500 Linked clone feature is not supported for 'st:vm-9001-disk-0' (scsi0)", clone, "newid", "100")
				return
			}
			l.ok(clone, "newid", "100")
			equal(t, "disk", l.state().Config["scsi0"], want)
			l.fails(map[bool]string{true: "OK", false: "VM uses local storage"}[plugins[kind].shared],
				clone, "newid", "101", "target", "n2")
			l.fails(map[bool]string{true: "OK", false: "still in use by linked cloned"}[kind == "lvmthin"], "DELETE /nodes/n1/qemu/9001")
		})
	}
}

func TestAnIDIsReservedInsideTheCloneTask(t *testing.T) {
	l := startLab(t)
	l.clone()
	l.ok("POST "+vm100+"/migrate", "target", "n2")
	l.fails("task: close (rename) atomic file '/etc/pve/nodes/n1/qemu-server/100.conf' failed", "POST "+tpl+"/clone", "newid", "100")

	// Both calls are answered while the source's lock keeps their tasks from starting.
	release := l.HoldTask("qmconfig")
	l.awaitSlowStep(l.send("POST "+tpl+"/config", "cores", "1").upid())
	first, second := l.send("POST "+tpl+"/clone", "newid", "101"), l.send("POST "+tpl+"/clone", "newid", "101")
	release()
	outcomes := sortedSet([]string{l.outcome(first), l.outcome(second)})
	equal(t, "outcomes", fmt.Sprint(outcomes), "[OK task: unable to create VM 101: config file already exists]")
}

func TestStoppingACloneLeavesNothing(t *testing.T) {
	l := startLab(t)
	defer l.HoldTask("qmclone")()
	clone := l.send("POST "+tpl+"/clone", "newid", "100", "full", "1")
	l.awaitSlowStep(clone.upid())
	equal(t, "lock", l.state().Config["lock"], "clone")
	l.ok("DELETE /nodes/n1/tasks/" + clone.upid())
	contains(t, l.outcome(clone), "interrupted by signal")
	equal(t, "VMs", len(l.VMs()), 1)
	equal(t, "volumes", l.volumesOf100(), "")
}

func TestSnapshotKeepsTheDisksContent(t *testing.T) {
	l := startLab(t)
	l.clone()
	l.boot()
	l.guestFile(result)
	l.ok("POST "+vm100+"/agent/file-write", "file", "/root/note", "content", "before")
	l.ok("POST "+vm100+"/snapshot", "snapname", "s1")
	l.ok("POST "+vm100+"/agent/file-write", "file", "/root/note", "content", "after")
	l.fails("task: snapshot name 's1' already used", "POST "+vm100+"/snapshot", "snapname", "s1")
	contains(t, fmt.Sprint(l.ok("GET "+vm100+"/snapshot")), "name:current parent:s1")
	l.ok("POST "+vm100+"/snapshot/s1/rollback", "start", "1")
	equal(t, "note", l.guestFile("/root/note"), "before")
}

func TestMovingARunningDiskKeepsItsWrites(t *testing.T) {
	l := startLab(t)
	l.clone()
	l.boot()
	l.guestFile(result)
	l.ok("POST "+vm100+"/move_disk", "disk", "scsi0", "storage", "lvm", "delete", "1")
	l.ok("POST "+vm100+"/agent/file-write", "file", "/root/note", "content", "moved")
	l.ok("POST " + vm100 + "/status/stop")
	l.boot()
	equal(t, "note", l.guestFile("/root/note"), "moved")
	equal(t, "volumes", l.volumesOf100(), "n1/lvm:vm-100-disk-0 rbd:vm-100-cloudinit")
}

func TestImagesThatDifferFromAGoodOne(t *testing.T) {
	boot := func(traits guest.Traits) *lab {
		l := startLab(t, func(c *Cluster) { c.Templates[0].Guest = traits })
		l.clone()
		l.boot()
		return l
	}
	l := boot(guest.Traits{NoAgent: true})
	l.SetTiming(Timing{AgentLimit: 20 * time.Millisecond})
	l.fails("500 QEMU guest agent is not running", "POST "+vm100+"/agent/ping")
	boot(guest.Traits{BlockedFileCalls: true}).fails("500 Agent error: Command guest-file-open has been disabled",
		"GET "+vm100+"/agent/file-read", "file", result)
	boot(guest.Traits{NoCloudInit: true}).fails("No such file", "GET "+vm100+"/agent/file-read", "file", result)
}

func TestResourcesTrailUntilTheLoopRuns(t *testing.T) {
	l := startLab(t, func(c *Cluster) { c.Timing.Statistics = time.Hour })
	l.clone()
	name := func() any { return l.ok("GET /cluster/resources", "type", "vm").([]any)[0].(object)["name"] }
	equal(t, "name at first", name(), nil)
	l.SetTiming(Timing{Statistics: time.Millisecond})
	l.ok("PUT "+vm100+"/config", "name", "web2")
	eventually(t, "the loop has run", func() bool { return name() == "web2" })
}
