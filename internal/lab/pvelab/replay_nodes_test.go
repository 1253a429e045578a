package pvelab

import "testing"

// recordedTemplate is the template that the recordings from two nodes found in place.
var recordedTemplate = object{
	"name": "tpl", "template": 1, "kvm": 0, "cpu": "qemu64", "cores": 1, "memory": 512, "ostype": "l26", "agent": 1,
	"scsihw": "virtio-scsi-single", "scsi0": "rbd:base-9000-disk-0,size=768M", "boot": "order=scsi0", "serial0": "socket", "vga": "serial0",
	"net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0", "meta": "creation-qemu=10.0.13,ctime=1", "vmgenid": newUUID(), "smbios1": "uuid=" + newUUID(),
}

var twoNodeDifferences = map[string]map[int]string{
	"two-nodes":        {},
	"volume-ownership": {},
}

func TestReplayOnTwoNodes(t *testing.T) {
	for name, differences := range twoNodeDifferences {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, lines := startTwoNodeReplay(t, name, differences, func(c *Cluster) { c.Name = "real" })
			p.restoreVMs(map[string]object{"9000": recordedTemplate})
			counts := &tally{}
			for _, r := range lines {
				p.play(r, counts)
			}
			t.Log(counts)
		})
	}
}
