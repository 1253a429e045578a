package vm_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/pve/pveapi"
)

func TestEachRestartAndRerunIsAnnounced(t *testing.T) {
	disk := func(d storage.Drive) func(*vm.Spec) { d.Kind = storage.Disk; return drive("scsi0", d) }
	for name, test := range map[string]struct {
		edit             func(*vm.Spec)
		restarts, reruns bool
	}{
		"tags":                   {edit: set("tags", "web,Blue")},
		"name":                   {edit: set("name", "web1.example.com")},
		"keys":                   {edit: set("sshkeys", "")},
		"a VLAN":                 {edit: set("net0", "virtio,bridge=vmbr0,tag=30")},
		"a second NIC":           {edit: set("net1", "e1000,bridge=vmbr0")},
		"a larger disk":          {edit: disk(storage.Drive{Size: 11 * gib})},
		"another storage":        {edit: disk(storage.Drive{Storage: "lvm"})},
		"a throttle":             {edit: disk(storage.Drive{Fields: pveapi.Props{"mbps_rd": "10.0", "ssd": "0"}})},
		"a second disk":          {edit: drive("scsi1", storage.Drive{Kind: storage.Disk, Storage: "lvm", Size: gib / 2})},
		"another node":           {edit: func(s *vm.Spec) { s.Nodes = []string{"n3"} }},
		"memory":                 {edit: set("memory", "4096"), restarts: true},
		"a cache mode":           {edit: disk(storage.Drive{Fields: pveapi.Props{"cache": "writeback"}}), restarts: true},
		"a CD-ROM drive":         {edit: drive("scsi2", storage.Drive{Kind: storage.CDROM}), restarts: true},
		"the drive slot":         {edit: drive("ide3", storage.Drive{Kind: storage.Native, Storage: "rbd"}), restarts: true},
		"the drive's slot taken": {edit: drive("ide2", storage.Drive{Kind: storage.CDROM}), restarts: true},
		"the address":            {edit: set("ipconfig0", "gw=192.0.2.1, ip=192.0.2.11/24"), restarts: true, reruns: true},
		"a password":             {edit: set("cipassword", "s3cret"), restarts: true, reruns: true},
		"the MAC":                {edit: set("net0", "virtio=02:00:00:00:00:01,bridge=vmbr0"), restarts: true, reruns: true},
		"user-data":              {edit: userData("runcmd: [[touch, /srv/ok]]"), restarts: true, reruns: true},
	} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t)
			created := l.create(l.web())
			before, _ := l.VM(100)
			notes := fmt.Sprint(l.preview(created, l.web(test.edit)).Notes)
			result := l.update(created, l.web(test.edit))
			after, _ := l.VM(100)

			equal(t, "announcing a restart", strings.Contains(notes, "will restart"), test.restarts)
			equal(t, "restarting", after.PID != before.PID && after.Node == before.Node, test.restarts)
			equal(t, "announcing a rerun", strings.Contains(notes, "will run again."), test.reruns)
			equal(t, "pending", result.VM.Verdict().Status == verdict.Pending, name == "name" || name == "keys")
			equal(t, "done", result.VM.Verdict().Status == verdict.Done, name != "name" && name != "keys")
			equal(t, "having a cloud-init drive", strings.Contains(fmt.Sprint(after.Config), "-cloudinit"), name != "user-data")
			equal(t, "keeping the MAC", after.Config["net0"][:24] == before.Config["net0"][:24], name != "the MAC")
			if outputs := vm.MayChange(l.web(), l.web(test.edit)); test.reruns && (!outputs.Verdict || !outputs.Addresses) {
				t.Errorf("outputs are said to stay: %+v", outputs)
			}
		})
	}
}

func TestAForbiddenRestartWaitsAndIsMadeLater(t *testing.T) {
	l := startLab(t)
	created := l.create(l.web())
	pid := l.Only("web1").PID
	waiting := l.update(created, l.web(set("memory", "4096"), func(s *vm.Spec) { s.NoRestart = true }))
	equal(t, "needing a restart", waiting.RestartNeeded, true)
	equal(t, "the process", l.Only("web1").PID, pid)
	l.update(waiting, l.web(set("memory", "4096")))
	equal(t, "the memory", l.Only("web1").Config["memory"], "4096")
}

func TestAFailedRestartLeavesTheGuestRunning(t *testing.T) {
	l := startLab(t)
	created := l.create(l.web())
	l.inject(pvelab.Fault{Kind: pvelab.FailCall, Method: "PUT", Path: "/config$", Message: "no"})
	result, err := l.engine().Update(l.ctx(), l.web(set("memory", "4096")), stored(t, created))
	says(t, err, "configure (memory)")
	equal(t, "running", l.Only("web1").Running && result.VM.Power == guest.Running, true)
}

func TestOnlyWhatWasDeclaredIsRemoved(t *testing.T) {
	l := startLab(t)
	created := l.create(l.web(set("net1", "virtio,bridge=vmbr0", "tags", "a"),
		drive("scsi1", storage.Drive{Kind: storage.Disk, Storage: "rbd", Size: gib})))
	l.ByHand("web1", "POST", "/config", "scsi5", "rbd:1", "net5", "virtio,bridge=vmbr0")
	l.update(created, l.web())
	config := l.Only("web1").Config
	for key, stays := range map[string]bool{"net1": false, "scsi1": false, "tags": false, "unused0": true, "scsi5": true, "net5": true} {
		equal(t, key+" staying", config[key] != "", stays)
	}
}

func TestAPasswordIsWrittenOnlyWhenItDiffers(t *testing.T) {
	l := startLab(t)
	created := l.create(l.web(set("cipassword", "one")))
	created.VM.Record = guest.Record{} // as after an import
	l.WritesNothing(func() { l.update(created, l.web(set("cipassword", "one"))) })
	steps := l.preview(created, l.web(set("cipassword", "two"))).Steps
	says(t, steps, "cipassword")
	for _, step := range steps {
		equal(t, "showing the password", strings.Contains(fmt.Sprint(step.Changes), "two"), false)
	}
}

func TestAChangedUUIDStaysTheSameVM(t *testing.T) {
	l := startLab(t)
	const uuid = "7b2c793f-58ab-4990-b641-6afd77fb68c1"
	result := l.update(l.create(l.web()), l.web(set("smbios1", "uuid="+uuid)))
	equal(t, "the identity", result.VM.Record.UUID, uuid)
}

func TestPoolsAreJoinedChangedAndLeft(t *testing.T) {
	l := startLab(t, func(c *pvelab.Cluster) { c.Pools = []string{"a", "b"} })
	in := func(pool string) vm.Spec { return l.web(stopped, func(s *vm.Spec) { s.Pool = &pool }) }
	result := l.create(in("a"))
	for _, pool := range []string{"b", "", "a"} {
		result = l.update(result, in(pool))
		equal(t, "the pool", l.Only("web1").Pool, pool)
	}
}

func TestHAIsWaitedFor(t *testing.T) {
	for _, version := range []string{"8.4", "9.2"} {
		t.Run(version, func(t *testing.T) {
			l := startLab(t, func(c *pvelab.Cluster) {
				c.Version, c.Timing.HALoop = version, 100_000_000
				c.VMs = []pvelab.VM{{ID: 500, Name: "other", Blank: true}}
			})
			calls := [][]string{{"/cluster/ha/groups", "group", "all", "nodes", "n1,n2,n3"}}
			if version == "9.2" {
				calls = [][]string{
					{"/cluster/ha/resources", "sid", "vm:500", "state", "stopped"},
					{"/cluster/ha/rules", "rule", "ha-group-all", "type", "node-affinity", "nodes", "n1,n2,n3", "resources", "vm:500"},
				}
			}
			for _, call := range calls {
				if _, err := l.Do("POST", call[0], call[1:]...); err != nil {
					t.Fatal(err)
				}
			}
			ha := func(state string, edits ...func(*vm.Spec)) vm.Spec {
				return l.web(append(edits, func(s *vm.Spec) { s.Power, s.HA = "", &guest.HA{State: state, Group: "all"} })...)
			}
			result := l.create(ha("started"))
			result = l.update(result, ha("started", set("memory", "4096"), func(s *vm.Spec) { s.Nodes = []string{"n2"} }))
			vm := l.Only("web1")
			equal(t, "the VM", fmt.Sprint(vm.Node, " ", vm.Running, " ", vm.HAState, " ", vm.Config["memory"]), "n2 true started 4096")
			result = l.update(result, ha("stopped"))
			equal(t, "running", l.Only("web1").Running, false)
			l.destroy(l.update(result, ha("started")))
		})
	}
}

func TestADeadNodeOrAHiddenVMIsNotDeleted(t *testing.T) {
	l := startLab(t)
	created := l.create(l.web(stopped, func(s *vm.Spec) { s.Nodes = []string{"n3"} }))
	unreachable := func(phrase string) {
		_, observeErr := l.engine().Observe(l.ctx(), stored(t, created), nil)
		_, destroyErr := l.engine().Destroy(l.ctx(), stored(t, created), guest.Removal{})
		equal(t, "being unreachable", errors.Is(observeErr, cluster.ErrUnreachable) && errors.Is(destroyErr, cluster.ErrUnreachable), true)
		says(t, observeErr, phrase)
	}
	if err := l.SetNodeDown("n3", true); err != nil {
		t.Fatal(err)
	}
	unreachable("n3")
	if err := l.SetNodeDown("n3", false); err != nil {
		t.Fatal(err)
	}
	l.grant()
	unreachable("VM.Audit on /vms/100")
}

func TestARefreshCostsOneRequestForEachVM(t *testing.T) {
	l := startLab(t)
	var refs []guest.Ref
	for i := range 4 {
		refs = append(refs, stored(t, l.create(l.web(set("name", fmt.Sprint("web", i))))))
	}
	engine := l.engine()
	for i, ref := range refs {
		l.ClearLog()
		if _, err := engine.Observe(l.ctx(), ref, nil); err != nil {
			t.Fatal(err)
		}
		if i > 0 {
			equal(t, "the number of requests", len(l.Requests()), 1)
		}
	}
}

func TestAVolumeThatProxmoxFailsToFreeIsFreed(t *testing.T) {
	l := startLab(t)
	l.inject(pvelab.Fault{Kind: pvelab.StorageLock, Method: "PUT", Path: "/config$", Times: 1})
	result := l.create(l.web(userData("{}")))
	l.inject(pvelab.Fault{Kind: pvelab.StorageLock, Method: "DELETE", Path: `/qemu/\d+$`, Times: 1})
	l.destroy(result)
	equal(t, "the number of volumes freed afterwards", strings.Count(fmt.Sprint(l.Writes()), "/storage/rbd/content/"), 2)
}
