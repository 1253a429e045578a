package vm_test

import (
	"fmt"
	"strings"
	"testing"

	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/lab/pvelab"
)

// mixedStorage has storages on the first node alone, and on the second alone.
func mixedStorage(c *pvelab.Cluster) {
	for _, kind := range []string{"dir", "lvmthin", "zfspool"} {
		for _, node := range []string{"1", "2"} {
			c.Storages = append(c.Storages, pvelab.Storage{
				Name: kind + node, Type: kind, Content: []string{"images"}, Nodes: []string{"n" + node},
			})
		}
	}
}

func bootsFrom(node, store, format string) func(*vm.Spec) {
	return func(s *vm.Spec) {
		s.Nodes, s.Drives["scsi0"] = []string{node}, storage.Drive{Kind: storage.Disk, Storage: store, Format: format}
	}
}

// seedVolume is without the drive's options.
func (l *lab) seedVolume() string {
	volume, _, _ := strings.Cut(l.Only("web1").Config["virtio15"], ",")
	return volume
}

// shrinkSeed puts the seed on a storage as the first release attached it: unpadded, and qcow2 on a directory.
func (l *lab) shrinkSeed(store string) {
	l.t.Helper()
	image, err := l.ReadVolume("n1", l.seedVolume())
	if err == nil {
		err = l.AddFile(pvelab.File{Volume: "local:import/small.raw", Content: string(image[:128<<10])})
	}
	if err != nil {
		l.t.Fatal(err)
	}
	serial := storage.ParseDrive(l.Only("web1").Config["virtio15"], 0).Fields["serial"]
	l.ByHand("web1", "POST", "/config", "delete", "virtio15", "force", "1")
	l.ByHand("web1", "POST", "/config", "virtio15", store+":0,import-from=local:import/small.raw,format=qcow2,serial="+serial)
}

func TestTheSeedGoesWhereTheBootDiskGoes(t *testing.T) {
	for name, c := range map[string]struct {
		from, small, node, to string
		power                 guest.Power
	}{
		"live, to a larger unit":          {"zfspool1", "", "n1", "lvmthin1", guest.Running},
		"live, to shared storage":         {"dir1", "dir1", "n2", "rbd", guest.Running},
		"live and small":                  {"dir1", "dir1", "n1", "lvmthin1", guest.Running},
		"live and small, to another node": {"zfspool1", "zfspool1", "n2", "lvmthin2", guest.Running},
		"stopped, to raw alone":           {"dir1", "", "n2", "lvmthin2", guest.Stopped},
		"stopped and qcow2, to raw alone": {"dir1", "dir1", "n2", "lvmthin2", guest.Stopped},
		"stopped, left behind on ZFS":     {"lvmthin1", "zfspool1", "n2", "dir2", guest.Stopped},
	} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t, mixedStorage)
			created := l.create(l.web(writes("one"), bootsFrom("n1", c.from, "")))
			if c.small != "" {
				l.shrinkSeed(c.small)
			}
			pid := l.Only("web1").PID
			moved := l.update(created, l.web(writes("one"), bootsFrom(c.node, c.to, ""), func(s *vm.Spec) { s.Power = c.power }))
			says(t, l.seedVolume(), c.to+":")
			equal(t, "the seed", *moved.VM.Record.Seed, *created.VM.Record.Seed)
			equal(t, "the verdict", moved.VM.Verdict().Status, verdict.Done)
			equal(t, "keeping the process", l.Only("web1").PID == pid, c.power == guest.Running)
		})
	}
}

func TestTheSeedAllowsSnapshotsWhereTheBootDiskDoes(t *testing.T) {
	l := startLab(t, mixedStorage)
	result := l.create(l.web(writes("one"), bootsFrom("n1", "dir1", "raw")))
	says(t, l.Only("web1").Config["virtio15"], ".raw,", "size=4M")
	l.update(result, l.web(writes("one"), bootsFrom("n1", "dir1", "qcow2")))
	l.ByHand("web1", "POST", "/snapshot", "snapname", "works")
}

func TestTheSeedAllowsSnapshotsOnThickLVM(t *testing.T) {
	l := startLab(t, func(c *pvelab.Cluster) {
		c.Storages = append(c.Storages, pvelab.Storage{Name: "san", Type: "lvm", Content: []string{"images"}, Shared: true})
	})
	if err := l.ChainSnapshots("san"); err != nil {
		t.Fatal(err)
	}
	l.create(l.web(writes("one"), bootsFrom("n1", "san", "qcow2")))
	says(t, l.seedVolume(), "san:", ".qcow2")
	l.ByHand("web1", "POST", "/snapshot", "snapname", "works")
}

func TestMovesThatProxmoxWouldRefuse(t *testing.T) {
	l := startLab(t, mixedStorage)
	created := l.create(l.web(writes("one"), stopped, bootsFrom("n1", "zfspool1", "")))
	says(t, l.preview(created, l.web(writes("one"), stopped, bootsFrom("n2", "lvmthin2", ""))).Notes, "between ZFS and other storage",
		"scsi0")

	l.ByHand("web1", "POST", "/snapshot", "snapname", "before")
	says(t, l.preview(created, l.web(writes("one"), stopped, bootsFrom("n1", "rbd", ""))).Notes, `snapshot "before"`, "scsi0")
	// A disk that came after the snapshot is free to move.
	later := func(store string) vm.Spec {
		return l.web(writes("one"), stopped, bootsFrom("n1", "zfspool1", ""),
			drive("scsi1", storage.Drive{Kind: storage.Disk, Storage: store, Size: gib}))
	}
	l.update(l.update(created, later("zfspool1")), later("rbd"))
}

func TestProxmoxsOwnDriveOnItsWayToOtherStorage(t *testing.T) {
	l := startLab(t, mixedStorage)
	native := func(store string) func(*vm.Spec) {
		return drive("ide2", storage.Drive{Kind: storage.Native, Storage: store})
	}
	created := l.create(l.web(bootsFrom("n1", "dir1", "qcow2"), native("dir1")))
	says(t, l.preview(created, l.web(bootsFrom("n2", "lvmthin2", ""), native("lvmthin2"))).Notes, "cannot follow its VM", "ide2")
	l.update(created, l.web(stopped, bootsFrom("n2", "lvmthin2", ""), native("lvmthin2")))
}

func TestANewSeedHasANewName(t *testing.T) {
	l := startLab(t, mixedStorage)
	result := l.create(l.web(writes("one"), bootsFrom("n1", "zfspool1", "")))
	names := map[string]bool{l.seedVolume(): true}
	for _, text := range []string{"two", "three", "four"} {
		result = l.update(result, l.web(writes(text), bootsFrom("n1", "zfspool1", "")))
		names[l.seedVolume()] = true
	}
	equal(t, "the number of names", len(names), 4)
	equal(t, "the unused disk", l.Only("web1").Config["unused0"], "")
	equal(t, "the notes", strings.TrimSpace(l.Only("web1").Config["description"]), "Managed by a test.")
}

// From some write on, nothing of a run reaches Proxmox, as after a kill.
func TestASwapThatIsCutShortIsEndedByTheNextRun(t *testing.T) {
	for passed, write := range []string{"lift", "note", "import", "delete", "forget", "protect"} {
		t.Run("before "+write, func(t *testing.T) {
			l := startLab(t)
			created := l.create(l.web(writes("one"), stopped))
			l.ByHand("web1", "PUT", "/config", "protection", "1")
			spec := l.web(writes("two"), stopped)
			// Once the protection is lifted, a run that fails also tries to put it back.
			l.inject(pvelab.Fault{Kind: pvelab.FailCall, Path: "/config$", Skip: passed, Times: 1 + min(passed, 1), Message: "cut short"})
			_, err := l.engine().Update(l.ctx(), spec, stored(t, created))
			says(t, err, "cut short")

			vm, err := l.engine().Observe(l.ctx(), stored(t, created), nil)
			if err != nil {
				t.Fatal(err)
			}
			equal(t, "the number of seeds", strings.Count(fmt.Sprint(l.Only("web1").Config), "serial=fb"), 1)
			equal(t, "seeing what is owed", vm.SeedDrifted(), passed > 0)

			l.update(created, spec)
			config := l.Only("web1").Config
			equal(t, "the protection", config["protection"], "1")
			equal(t, "the unused disk", config["unused0"], "")
			equal(t, "the notes", strings.TrimSpace(config["description"]), "Managed by a test.")
		})
	}
}

func TestARollbackIsSeenAndMended(t *testing.T) {
	for _, name := range []string{"web1", "renamed"} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t)
			result := l.create(l.web(writes("one")))
			l.ByHand("web1", "POST", "/snapshot", "snapname", "before")
			spec := l.web(writes("two"), set("name", name))
			result = l.update(result, spec)
			l.ByHand(name, "POST", "/snapshot/before/rollback")

			vm, err := l.engine().Observe(l.ctx(), stored(t, result), nil)
			if err != nil || !vm.SeedDrifted() {
				t.Fatalf("the refresh sees no drift: %v", err)
			}
			result = l.update(result, spec)
			equal(t, "the verdict", result.VM.Verdict().Status, verdict.Done)
			equal(t, "the file", l.GuestFile(name, "/srv/ok"), "two")
		})
	}
}
