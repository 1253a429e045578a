package pvelab

import "testing"

func TestARollbackRestoresADisksSize(t *testing.T) {
	for _, slot := range []string{"scsi0", "scsi1"} { // with a system, and blank
		t.Run(slot, func(t *testing.T) {
			l := startLab(t)
			l.clone()
			l.ok("POST "+vm100+"/config", "scsi1", "rbd:1")
			resize := "PUT " + vm100 + "/resize"
			l.ok("POST "+vm100+"/snapshot", "snapname", "small")
			l.ok(resize, "disk", slot, "size", "30G")
			l.ok("POST "+vm100+"/snapshot", "snapname", "large")

			l.ok("POST " + vm100 + "/snapshot/small/rollback")
			l.ok(resize, "disk", slot, "size", "20G")
			l.ok("POST " + vm100 + "/snapshot/large/rollback")
			l.fails("task: shrinking disks is not supported", resize, "disk", slot, "size", "25G")
		})
	}
}

func TestALiveCopyNeedsEqualSizes(t *testing.T) {
	const reason = "Source and target image have different sizes (io-status: ok)"
	for release, job := range map[string]string{"8.4": "drive-scsi0", "9.2": "mirror-scsi0"} {
		t.Run(release, func(t *testing.T) {
			l := startLab(t, version(release), withStorage(Storage{Name: "files", Type: "dir", Content: []string{"images"}}))
			l.clone("full", "1", "storage", "files")
			l.ok("PUT "+vm100+"/resize", "disk", "scsi0", "size", "+1M")
			l.boot()
			l.fails("task: storage migration failed: block job (mirror) error: "+job+": "+reason,
				"POST "+vm100+"/move_disk", "disk", "scsi0", "storage", "lvm")
		})
	}
}
