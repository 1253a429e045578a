package pvelab

import (
	"testing"
	"time"
)

// recordedTemplate is the template that the recordings from two nodes found in place.
var recordedTemplate = object{
	"name": "tpl", "template": 1, "kvm": 0, "cpu": "qemu64", "cores": 1, "memory": 512, "ostype": "l26", "agent": 1,
	"scsihw": "virtio-scsi-single", "scsi0": "rbd:base-9000-disk-0,size=768M", "boot": "order=scsi0", "serial0": "socket", "vga": "serial0",
	"net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0", "meta": "creation-qemu=10.0.13,ctime=1",
	"vmgenid": newUUID(), "smbios1": "uuid=" + newUUID(),
}

var twoNodeDifferences = map[string]map[int]string{
	"two-nodes": {
		3:  "the nodes' addresses and the version of corosync's configuration are the recorded cluster's",
		5:  "the build id is the recorded node's",
		6:  "the resolver is the recorded node's",
		26: "the lab gives a size of 0 for a drive without one, and no empty entry for an allowed node",
		30: "a migration, even an aborted one, notes the size of the cloud-init drive, and the lab's does not",
		32: "as in line 30",
	},
	"volume-ownership": {
		3:  "rbd has two messages for an existing image, and the lab gives that of the other recordings",
		10: "the lab refuses the name in other words",
		16: "the recorded storage has no keyring in its paths",
		53: "the lab misses an RBD image before QEMU would",
	},
}

func TestReplayOnTwoNodes(t *testing.T) {
	for name, differences := range twoNodeDifferences {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, lines := startTwoNodeReplay(t, name, differences, func(c *Cluster) { c.Name = "real" })
			p.restoreVMs(map[string]object{"9000": recordedTemplate})
			if name == "volume-ownership" {
				// The recording's names for VM 504 pass over this one, so an earlier run must have left it.
				must(p.Do("POST", "/nodes/pve1/storage/rbd/content", "vmid", "504", "filename", "vm-504-disk-1", "size", "4M"))(t)
			}
			counts := &tally{}
			for _, r := range lines {
				if name == "two-nodes" {
					// The failed start's watchers last for a multiple of a start's time, and the recording outwaited them.
					p.mu.Lock()
					p.timing.Start = time.Hour * time.Duration(digit(r.line >= 42 && r.line <= 44))
					p.mu.Unlock()
				}
				p.play(r, counts)
			}
			contains(t, fidelityPage(t), "| `"+name+"` "+counts.String())
		})
	}
}
