package vm

import (
	"fmt"
	"testing"

	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

func TestTheStampAloneTellsEachInstance(t *testing.T) {
	for machine := range 20 {
		config, seen := map[string]string{"smbios1": fmt.Sprintf("uuid=00000000-0000-0000-0000-%012d", machine)}, map[string]bool{}
		for rerun := range numberedInstances + 3 {
			id := asVM(Kind.New(guest.Ref{}, config, nil), "").nextInstance(rerun == 0)
			if seen[id] {
				t.Fatalf("VM %d gets %s twice", machine, id)
			}
			seen[id] = true
			config["virtio15"] = "rbd:vm-0-disk-1,size=1M,serial=" +
				string(storage.NewBuiltStamp(userdata.Composed{InstanceID: id}, storage.SeedDigest{}, "1234567"))
			found := asVM(Kind.New(guest.Ref{}, config, nil), "").presentInstance(&CloudInit{})
			if found != id && (found != "" || rerun < numberedInstances-5) {
				t.Fatalf("after %d reruns VM %d has %s, and its stamp says %q", rerun, machine, id, found)
			}
		}
	}
}
