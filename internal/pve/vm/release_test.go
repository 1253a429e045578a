package vm_test

import (
	"testing"
	"time"

	"firstboot/internal/pve/doctor"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"

	"firstboot/internal/lab/pvelab"
)

func TestRelease80IsSupported(t *testing.T) {
	l := startLab(t, func(c *pvelab.Cluster) {
		c.Version, c.Pools, c.Timing.LockLimit = "8.0", []string{"old"}, 100*time.Millisecond
	})
	e, ctx := l.engine(), l.ctx()
	equal(t, "creating a pool", e.CreatePool(ctx, "team", "one"), nil)
	equal(t, "commenting it", e.CommentPool(ctx, "team", "two"), nil)
	comment, _, err := e.PoolComment(ctx, "team")
	equal(t, "reading it", err, nil)
	equal(t, "its comment", comment, "two")
	says(t, e.CreatePool(ctx, "team/web", ""), "needs Proxmox VE 8.1")

	in := func(pool string) vm.Spec {
		return l.web(userData("runcmd: [ls]"), func(s *vm.Spec) { s.Pool = &pool })
	}
	result := l.create(in("old"))
	for _, pool := range []string{"team", "", "old"} {
		result = l.update(result, in(pool))
		equal(t, "the pool", l.Only("web1").Pool, pool)
	}
	equal(t, "deleting the pool", e.DeletePool(ctx, "team"), nil)
	_, exists, err := e.PoolComment(ctx, "team")
	equal(t, "it is gone", err == nil && !exists, true)

	// 8.0 cannot overrule a shutdown that holds the lock.
	defer l.HoldTask("qmshutdown")()
	_, err = l.client().Start(ctx, "POST", "/nodes/n1/qemu/100/status/shutdown", nil)
	equal(t, "asking for a shutdown", err, nil)
	l.destroy(result)
}

func TestAnOlderReleaseIsOnlyRead(t *testing.T) {
	const tooOld = "Proxmox VE 7.4 is too old"
	l := startLab(t, func(c *pvelab.Cluster) {
		c.Version, c.Pools, c.VMs = "7.4", []string{"team"}, []pvelab.VM{{
			ID: 100, Name: "web1", Running: true, Config: map[string]string{"scsi0": "rbd:10"},
		}}
	})
	l.refuses(l.web(), tooOld, "8.0 or later")
	l.WritesNothing(func() {
		e, ctx := l.engine(), l.ctx()
		old, err := e.Observe(ctx, guest.Ref{VMID: 100, Node: "n1"}, nil)
		if err != nil {
			t.Fatal(err)
		}
		_, exists, err := e.PoolComment(ctx, "team")
		equal(t, "the pool is read", err == nil && exists, true)
		plan, err := e.Preview(ctx, vm.Spec{Spec: guest.Spec{Options: map[string]string{"name": "web1"}}}, old)
		equal(t, "a plan with nothing to do passes", err == nil && len(plan.Notes) == 0, true)

		plan, _ = e.Preview(ctx, l.web(), old)
		says(t, plan.Notes, tooOld)
		plan, _ = e.PreviewDestroy(ctx, old.Ref)
		says(t, plan.Notes, tooOld)
		sections, _ := doctor.Cluster(ctx, e)
		says(t, sections, tooOld)

		_, updateErr := e.Update(ctx, vm.Spec{Spec: guest.Spec{Options: map[string]string{"name": "web2"}}}, old.Ref)
		_, resetErr := e.Perform(ctx, vm.Spec{}, old.Ref, old.Reset())
		_, destroyErr := e.Destroy(ctx, old.Ref, guest.Removal{})
		disk := storage.SeedDisk{Name: "s", Node: "n1", Storage: "local"}
		disk.UserData = []byte("#cloud-config\nruncmd: [ls]\n")
		_, _, seedErr := e.Files.PutSeedDisk(ctx, disk, "")
		for _, err := range []error{updateErr, resetErr, destroyErr, seedErr, e.CreatePool(ctx, "new", ""), e.CommentPool(ctx,
			"team", "x"), e.DeletePool(ctx, "team")} {
			says(t, err, tooOld)
		}
	})
}
