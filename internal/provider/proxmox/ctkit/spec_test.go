package ctkit

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

func TestDriveOf(t *testing.T) {
	const own, others = "rbd:vm-100-disk-1", "rbd:vm-200-disk-1"
	disk := func(name string, gibibytes int64, fields string) storage.Drive {
		return storage.Drive{Kind: storage.Disk, Storage: name, Size: gibibytes << 30, Fields: pveapi.ParseProps(fields, "")}
	}
	existing := func(volume, fields string) storage.Drive {
		return storage.Drive{Kind: storage.Passthrough, Volume: volume, Fields: pveapi.ParseProps(fields, "")}
	}
	for name, c := range map[string]struct {
		claims, former string
		want           storage.Drive
	}{
		"a storage and a size":           {"@storage=rbd,@size=2G", "", disk("rbd", 2, "")},
		"a storage as the volume":        {"@volume=rbd,@size=2G", "", disk("rbd", 2, "")},
		"Proxmox's syntax":               {"@volume=rbd:3", "", disk("rbd", 3, "")},
		"a path of the host":             {"@volume=/srv,@storage=/srv,@size=9G", "", existing("/srv", "")},
		"that path as the storage alone": {"@storage=/srv", "", existing("/srv", "")},
		"another guest's volume":         {"@volume=" + others, "@volume=" + others, existing(others, "")},
		"a detached volume":              {"@volume=" + own + ",@size=2G", "", existing(own, "")},
		"the volume that it has":         {"@volume=" + own + ",@size=2G,mp=/a", "@volume=" + own + ",mp=/a", disk("rbd", 2, "mp=/a")},
		"that volume at another path":    {"@volume=" + own + ",mp=/b", "@volume=" + own + ",mp=/a", existing(own, "mp=/b")},
		"acl stays off":                  {"acl=", "acl=", disk("", 0, "")},
		"acl is turned off":              {"acl=", "acl=1", disk("", 0, "acl=")},
		"options as flags":               {"@option.nosuid=1,@option.nodev=1", "", disk("", 0, "mountoptions=nodev;nosuid")},
		"the last option goes":           {"@option.nodev=", "", disk("", 0, "mountoptions=")},
	} {
		var former pveapi.Props
		if c.former != "" {
			former = pveapi.ParseProps(c.former, "")
		}
		if diff := cmp.Diff(c.want, driveOf(pveapi.ParseProps(c.claims, ""), former, 100), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestParseID(t *testing.T) {
	for id, want := range map[string]guest.Ref{
		"pve1/lxc/100": {Node: "pve1", VMID: 100}, "pve1/100": {Node: "pve1", VMID: 100}, "100": {VMID: 100},
		"pve1/qemu/100": {}, "pve1/lxc/": {}, "0": {}, "web": {}, "": {},
	} {
		if got, err := ParseID(id); got.Node != want.Node || got.VMID != want.VMID || (err != nil) != (want.VMID == 0) {
			t.Errorf("%q is %+v (%v), want %+v", id, got, err, want)
		}
	}
}
