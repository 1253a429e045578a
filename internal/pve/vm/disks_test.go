package vm_test

import (
	"fmt"
	"slices"
	"testing"

	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"

	"firstboot/internal/diag"
	"firstboot/internal/lab/pvelab"
)

type sizes map[string]int64

// disks declares just these, in GiB.
func disks(declared sizes) func(*vm.Spec) {
	return func(s *vm.Spec) {
		clear(s.Drives)
		for slot, size := range declared {
			s.Drives[slot] = storage.Drive{Kind: storage.Disk, Storage: "rbd", Size: size * gib}
		}
	}
}

func TestNoEditSwapsInABlankDisk(t *testing.T) {
	start := sizes{"scsi0": 10, "scsi1": 2, "scsi2": 2}
	for name, test := range map[string]struct {
		byHand  []string
		forgets bool
		edits   []sizes
		// holds gives the number of the volume in each slot.
		holds         map[string]int
		boot, refusal string
	}{
		"the system disk's slot": {
			edits: []sizes{{"virtio0": 10, "scsi1": 2, "scsi2": 2}}, holds: map[string]int{"virtio0": 0}, boot: "order=virtio0",
		},
		"there and back": {
			edits: []sizes{{"sata0": 10, "scsi1": 2, "scsi2": 2}, start}, holds: map[string]int{"scsi0": 0}, boot: "order=scsi0",
		},
		"slot and size": {edits: []sizes{{"scsi0": 10, "scsi1": 2, "virtio5": 3}}, holds: map[string]int{"virtio5": 2}},
		"every bus": {
			edits: []sizes{{"virtio0": 10, "virtio1": 2, "virtio2": 2}}, holds: map[string]int{"virtio0": 0, "virtio1": 1, "virtio2": 2},
		},
		"removed and restored": {
			edits: []sizes{{"scsi0": 10}, {"scsi0": 10, "scsi1": 2, "scsi2": 4}}, holds: map[string]int{"scsi1": 1, "scsi2": 2},
		},
		"the system disk unsaid": {edits: []sizes{{"scsi1": 2, "scsi2": 2}}, holds: map[string]int{"scsi0": 0}, boot: "order=scsi0"},
		"a new disk afterwards":  {edits: []sizes{{"scsi0": 10}, {"scsi0": 10, "scsi3": 2}}, holds: map[string]int{"scsi3": 3}},
		"detached by hand":       {byHand: []string{"delete", "scsi1"}, edits: []sizes{start}, holds: map[string]int{"scsi1": 1}},
		"moved by hand": {
			byHand: []string{"delete", "scsi1", "scsi7", "rbd:vm-100-disk-1"}, edits: []sizes{start}, refusal: "is now in scsi7",
		},
		"detached, unrecorded": {
			byHand: []string{"delete", "scsi1"}, forgets: true, edits: []sizes{start}, refusal: "qm set 100 --scsi1 rbd:vm-100-disk-1",
		},
		"protected": {
			byHand: []string{"protection", "1"}, edits: []sizes{{"virtio0": 10, "scsi1": 2, "scsi2": 2}}, refusal: "is protected",
		},
		"two alike":             {edits: []sizes{{"scsi0": 10, "scsi3": 2, "scsi4": 2}}, refusal: "one slot at a time"},
		"slot and a lower size": {edits: []sizes{{"scsi0": 10, "scsi1": 2, "scsi3": 1}}, refusal: "cannot shrink"},
		"restored smaller":      {edits: []sizes{{"scsi0": 10}, {"scsi0": 10, "scsi1": 1}}, refusal: "cannot shrink"},
	} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t)
			result := l.create(l.web(disks(start)))
			if test.byHand != nil {
				l.ByHand("web1", "POST", "/config", test.byHand...)
			}
			if test.forgets {
				result.VM.Record.Disks = nil
			}
			for i, edit := range test.edits {
				if test.refusal == "" || i < len(test.edits)-1 {
					result = l.update(result, l.web(disks(edit)))
					continue
				}
				l.WritesNothing(func() {
					_, err := l.engine().Update(l.ctx(), l.web(disks(edit)), stored(t, result))
					says(t, err, test.refusal)
				})
			}
			config := l.Only("web1").Config
			for slot, number := range test.holds {
				says(t, config[slot], fmt.Sprint("rbd:vm-100-disk-", number))
			}
			says(t, config["boot"], test.boot)
		})
	}
}

func TestACloneBootsFromItsSystemDiskInTheDeclaredSlot(t *testing.T) {
	l := startLab(t)
	l.create(l.web(disks(sizes{"virtio0": 10}), set("boot", "order=virtio0")))
	says(t, l.Only("web1").Config["virtio0"], "vm-100-disk-0")
	equal(t, "scsi0", l.Only("web1").Config["scsi0"], "")
}

func TestRevertingAPendingChangeRestartsNothing(t *testing.T) {
	for name, edit := range map[string]func(*vm.Spec){
		"memory":    set("memory", "4096"),
		"a new key": set("sockets", "2"),
		"a cache":   drive("sata1", storage.Drive{Kind: storage.Disk, Fields: map[string]string{"cache": "writeback"}}),
		"a removal": disks(sizes{"scsi0": 10}),
	} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t)
			both := func(s *vm.Spec) {
				disks(sizes{"scsi0": 10})(s)
				s.Drives["sata1"] = storage.Drive{Kind: storage.Disk, Storage: "rbd", Size: gib, Fields: map[string]string{"cache": ""}}
			}
			waiting := l.update(l.create(l.web(both)), l.web(both, edit, noRestart))
			equal(t, "waiting", waiting.RestartNeeded, true)
			pid := l.Only("web1").PID
			l.update(waiting, l.web(both))
			equal(t, "the process", l.Only("web1").PID, pid)
		})
	}
}

func TestWhatStopsAReplacement(t *testing.T) {
	for name, test := range map[string]struct {
		edit    func(*vm.Spec)
		byHand  []string
		refusal string
	}{
		"nothing":       {edit: func(s *vm.Spec) { s.VMID = 100 }},
		"the template":  {edit: func(s *vm.Spec) { s.Source.Name = "typo" }, refusal: "typo"},
		"its own clone": {edit: func(s *vm.Spec) { s.Source.Name = "web1" }, refusal: "its own clone"},
		"the id":        {edit: func(s *vm.Spec) { s.VMID = 9000 }, refusal: "The id is taken"},
		"the node":      {edit: func(s *vm.Spec) { s.Nodes = []string{"n9"} }, refusal: "n9"},
		"the pool":      {edit: func(s *vm.Spec) { s.Pool = new("none") }, refusal: "pool none"},
		"a storage": {
			edit: drive("scsi1", storage.Drive{Kind: storage.Disk, Storage: "none", Size: gib}), refusal: "Unusable storage",
		},
		"an ISO":          {edit: drive("ide0", storage.Drive{Kind: storage.CDROM, Volume: "local:iso/none.iso"}), refusal: "none.iso"},
		"a disk by hand":  {edit: stopped, byHand: []string{"scsi5", "rbd:3"}, refusal: "scsi5: rbd:vm-100-disk-3 (3G)"},
		"a detached disk": {edit: stopped, byHand: []string{"delete", "scsi1"}, refusal: "unused0: rbd:vm-100-disk-"},
		"protection":      {edit: stopped, byHand: []string{"protection", "1"}, refusal: "protected"},
	} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t, func(c *pvelab.Cluster) { c.Templates[0].Config["scsi9"] = "rbd:1" })
			both := disks(sizes{"scsi0": 10, "scsi1": 2})
			old := stored(t, l.create(l.web(both, stopped)))
			if test.byHand != nil {
				l.ByHand("web1", "POST", "/config", test.byHand...)
			}
			plan, err := l.engine().PreviewReplacement(l.ctx(), l.web(both, test.edit), guest.Replaced{Ref: old})
			equal(t, "the error", err, nil)
			says(t, diag.Refusal(plan.Notes), test.refusal)
			equal(t, "being refused", diag.Refusal(plan.Notes) != nil, test.refusal != "")
			equal(t, "deleting all three disks", len(plan.Deletes) == 3, test.refusal == "")
		})
	}
}

func TestADestroyDeletesWhatItListsAndNoMore(t *testing.T) {
	l := startLab(t)
	result := l.update(l.create(l.web(disks(sizes{"scsi0": 10, "scsi1": 2}))), l.web())
	l.ByHand("web1", "POST", "/config", "scsi5", "rbd:3", "scsi6", "rbd:4")
	l.ByHand("web1", "POST", "/config", "delete", "scsi6")
	l.ByHand("web1", "POST", "/snapshot", "snapname", "before")
	plan, err := l.engine().PreviewDestroy(l.ctx(), stored(t, result))
	equal(t, "the error", err, nil)
	equal(t, "what goes", fmt.Sprint(plan.Deletes), "[rbd:vm-100-disk-0 rbd:vm-100-disk-1]")
	says(t, plan.Notes, "disk-0 (10G)", "disk-1 (2G)", "disk-2 (3G)", "disk-3 (4G)")

	_, err = l.engine().Destroy(l.ctx(), stored(t, result), guest.Removal{})
	equal(t, "the error", err, nil)
	for number := range 4 {
		id := fmt.Sprint("rbd:vm-100-disk-", number)
		equal(t, id+" staying", slices.ContainsFunc(l.Volumes(), func(v pvelab.Volume) bool { return v.ID == id }), number > 1)
	}
}
