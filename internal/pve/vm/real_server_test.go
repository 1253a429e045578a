package vm_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"firstboot/internal/diag"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"
)

func TestAnHAEntryThatCannotBeReadDrawsAWarning(t *testing.T) {
	l := startLab(t)
	spec := l.web(underHA("n1", "stopped", ""))
	created := l.create(spec)
	l.grant(pvelab.Grant{Path: "/", Roles: []string{"PVEVMAdmin", "PVEDatastoreUser", "PVESDNUser"}})
	says(t, l.preview(created, spec).Notes, "The HA entry is not enforced", "Sys.Audit on /")
}

func TestAnHAMoveThatIsDroppedIsAskedForAgain(t *testing.T) {
	l := startLab(t, haLoop)
	created := l.create(l.web(underHA("n1", "started", "")))
	var asks atomic.Int32
	l.OnWrite(func(r pvelab.Request, m pvelab.Moment) {
		// The manager drops a request for a node that is down.
		if m == pvelab.Before && strings.HasSuffix(r.Path, "/migrate") {
			equal(t, "switching the node", l.SetNodeDown("n2", asks.Add(1) == 1), nil)
		}
	})
	_, err := l.impatient().Update(l.ctx(), l.web(underHA("n2", "started", "")), stored(t, created))
	equal(t, "the error", err, nil)
	equal(t, "the node", l.Only("web1").Node, "n2")
	equal(t, "the number of requests", asks.Load(), 2)
}

func TestACloneThatCouldNotLeaveZFSIsNeverMade(t *testing.T) {
	l := startLab(t, mixedStorage, func(c *pvelab.Cluster) {
		c.Templates[0].Config["scsi0"] = "zfspool1:3"
		delete(c.Templates[0].Config, "ide2")
	})
	l.refuses(l.web(bootsFrom("n2", "lvmthin2", "")), "between ZFS and other storage")
}

// withSeedDisk stores a seed disk, and gives it to a VM in place of the cloud-init settings.
func (l *lab) withSeedDisk(on string) func(*vm.Spec) {
	l.t.Helper()
	disk := storage.SeedDisk{Name: "web", Node: "n1", Storage: on}
	disk.UserData = []byte("#cloud-config\nruncmd: [ls]\n")
	stored, _, err := l.engine().Files.PutSeedDisk(l.ctx(), disk, "")
	if err != nil {
		l.t.Fatal(err)
	}
	return func(s *vm.Spec) {
		drive("ide2", storage.Drive{Kind: storage.CDROM, Volume: stored.ID})(s)
		set("ciuser", "", "sshkeys", "", "ipconfig0", "")(s)
	}
}

func TestAnImportedSeedDiskCanBeMovedLiveByHand(t *testing.T) {
	l := startLab(t, mixedStorage)
	l.create(l.web(l.withSeedDisk("zfspool1")))
	l.ByHand("web1", "POST", "/move_disk", "disk", "virtio15", "storage", "lvmthin1", "delete", "1")
	says(t, l.seedVolume(), "lvmthin1:")
}

func TestWindowsIsNotExpectedToReadCloudConfig(t *testing.T) {
	l := startLab(t)
	for warning, documents := range map[string]func(*vm.Spec){
		"but the guest is Windows":        userData("runcmd: [ls]"),
		"Windows does not read this seed": l.withSeedDisk("local"),
	} {
		plan, err := l.engine().Preview(l.ctx(), l.web(documents, set("ostype", "win11")), nil)
		equal(t, "the error", err, nil)
		says(t, plan.Notes, warning)
	}
}

// Before qemu-server 8.3.4, only the request that creates a VM pins it.
func TestAnOlderReleasePinsAWindowsVMToo(t *testing.T) {
	l := startLab(t, func(c *pvelab.Cluster) { c.Version = "8.2" })
	spec := l.web(stopped, set("ostype", "win11", "machine", "q35"))
	spec.Source = guest.Source{}
	equal(t, "the machine", l.create(spec).VM.Option("machine"), "pc-q35-9.0")
}

func TestAReplacementNeedsItsBridge(t *testing.T) {
	l := startLab(t)
	old := guest.Replaced{Ref: stored(t, l.create(l.web(stopped)))}
	for bridge, isRefused := range map[string]bool{"vmbr0": false, "vmbr9": true} {
		plan, err := l.engine().PreviewReplacement(l.ctx(), l.web(set("net0", "virtio,bridge="+bridge)), old)
		equal(t, "the error", err, nil)
		equal(t, bridge+" is refused", diag.Refusal(plan.Notes) != nil, isRefused)
		if isRefused {
			says(t, plan.Notes, "Not found: bridge vmbr9", "It sees: vmbr0", "must exist beforehand")
		}
	}
}

func TestAReplacementSparesAVolumeThatItNames(t *testing.T) {
	l := startLab(t)
	created := l.create(l.web(stopped, drive("scsi1", rbdDisk(2))))
	named := drive("scsi1", storage.Drive{Kind: storage.Passthrough, Volume: created.VM.Attached["scsi1"].Volume})
	plan, err := l.engine().PreviewReplacement(l.ctx(), l.web(named), guest.Replaced{Ref: stored(t, created)})
	equal(t, "the error", err, nil)
	says(t, diag.Refusal(plan.Notes), "would delete a volume", "belongs to VM 100", "qm disk move")
}
