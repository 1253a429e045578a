package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/pvelab"
)

func inject(t testing.TB, lab *harness.Proxmox, faults ...pvelab.Fault) {
	t.Helper()
	for _, fault := range faults {
		if err := lab.Inject(fault); err != nil {
			t.Fatal(err)
		}
	}
}

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, prefix+strconv.Itoa(i))
	}
	return names
}

func fleet(vm harness.Resource, prefix string, count int) harness.Resource {
	return vm.With(fmt.Sprint("count = ", count), fmt.Sprintf(`name = "%s${count.index}"`, prefix), `ipconfig0 = "ip=dhcp"`)
}

func expectAllDone(t *testing.T, w *harness.Workspace, count int) {
	t.Helper()
	state := w.State()
	for address, vm := range state {
		if vm.Text("first_boot_status") != "done" || vm.Text("default_ipv4_address") == "" {
			t.Errorf("%s is %s at %q: %s", address, vm.Text("first_boot_status"),
				vm.Text("default_ipv4_address"), vm.Text("first_boot_detail"))
		}
	}
	if len(state) != count {
		t.Errorf("state has %d VMs, want %d", len(state), count)
	}
}

func TestSeveralVMsDrawOneID(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
		c.VMs = []pvelab.VM{{ID: 100, Name: "db0", Blank: true}, {ID: 102, Name: "db1", Blank: true}}
	})
	inject(t, lab, pvelab.Fault{Kind: pvelab.StorageLock, Path: "/clone$", Times: 1})
	w := lab.Workspace(harness.Tofu).Resources(`provider "proxmox" { pm_parallel = 5 }`+"\n", fleet(harness.BaseVM, "web", 5))
	w.Apply()
	expectAllDone(t, w, 5)
	expectOnly(t, lab, append(numbered("web", 5), "db0", "db1")...)
	for _, write := range lab.Writes() {
		if strings.Contains(write.Path, "/qemu/100/") || strings.Contains(write.Path, "/qemu/102/") {
			t.Errorf("another VM was touched: %s", write)
		}
	}
}

func TestPMParallelIsHonoured(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	lab.Workspace(harness.Tofu).Resources(`provider "proxmox" { pm_parallel = 1 }`+"\n", fleet(harness.BaseVM, "web", 3)).Apply()
	var order strings.Builder
	for _, write := range lab.Writes() {
		if strings.HasSuffix(write.Path, "/clone") || strings.HasSuffix(write.Path, "/start") {
			order.WriteString(write.Path[strings.LastIndex(write.Path, "/"):])
		}
	}
	expect(t, "the order of writes", order.String(), strings.Repeat("/clone/start", 3))
}

func TestTheCloneOutlastsTheTimeout(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	release := lab.HoldTask("qmclone")
	defer release()
	w := lab.Workspace(harness.Tofu).Resources(harness.BaseVM.With(`timeouts { create = "8s" }`))
	w.ApplyFails("VM 100", "UPID:n1:", "qmclone", "still running")
	expect(t, "the id in state", w.Resource(harness.BaseAddress).Text("vmid"), "100")

	lab.ClearLog()
	second := w.Resources(harness.BaseVM.With(`timeouts { create = "10m" }`)).Start("apply", "-auto-approve")
	harness.Await(t, "the second run to wait for the lock", func() bool {
		return strings.Count(fmt.Sprint(lab.Requests()), "/qemu/100/pending") > 5
	})
	if writes := lab.Writes(); len(writes) > 0 {
		t.Errorf("wrote to a locked VM: %v", writes)
	}
	release()
	second.Wait().Succeeds()
	w.PlanIsEmpty()
	expectOnly(t, lab, "web1")
}

func TestAnInterruptedApplyLeavesNoOrphan(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	release := lab.HoldTask("qmstart")
	defer release()
	w := lab.Workspace(harness.Tofu).Resources(harness.BaseVM)
	run := w.Start("apply", "-auto-approve")
	harness.Await(t, "the start", func() bool { return strings.Contains(fmt.Sprint(lab.Writes()), "/status/start") })
	run.Interrupt()
	harness.Await(t, "the interruption", func() bool { return strings.Contains(run.Text(), "Interrupt received") })
	release()
	run.Wait()
	expect(t, "the id in state", w.Resource(harness.BaseAddress).Text("vmid"), "100")
	w.Apply()
	expectOnly(t, lab, "web1")
}

func TestTheImageHasNoAgent(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) { c.Templates[0].Guest = guest.Traits{NoAgent: true} })
	w := lab.Workspace(harness.Tofu).Resources(harness.BaseVM.With("agent_timeout = 2", `ipconfig0 = "ip=dhcp"`))
	w.Apply().Says("addresses are unknown", "qemu-guest-agent")
	expect(t, "the verdict", w.Resource(harness.BaseAddress).Text("first_boot_status"), "done")

	// From here on, a call to the agent would hang for longer than the test may run.
	inject(t, lab, pvelab.Fault{Kind: pvelab.Slow, Path: "/agent/", Delay: 3 * time.Hour})
	w.PlanIsEmpty()
	w.Destroy()
}

func TestAGuestWithoutIPv6IsNotWaitedFor(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	w := lab.Workspace(harness.Tofu).Resources(harness.BaseVM.Without("ipconfig0").
		With("agent_timeout = 10800", `timeouts { create = "3h" }`).With(`ipconfig0 = "ip=dhcp"`))
	w.Apply()
	if vm := w.Resource(harness.BaseAddress); vm.Text("default_ipv4_address") == "" || vm.Text("default_ipv6_address") != "" {
		t.Errorf("the addresses are %q and %q", vm.Text("default_ipv4_address"), vm.Text("default_ipv6_address"))
	}
}

func TestHAMovedTheVM(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	vm := harness.BaseVM.Without("target_node").With(`hastate = "started"`, `target_nodes = ["n1", "n2"]`)
	pinned := harness.BaseVM.Named("db1")
	w := lab.Workspace(harness.Tofu).Resources(harness.BaseVM.With(`hastate = "started"`), pinned)
	w.Apply()
	w.Resources(vm, pinned).Apply()
	if err := lab.MoveVM(lab.Only("web1").ID, "n2"); err != nil {
		t.Fatal(err)
	}
	if err := lab.SetNodeDown("n1", true); err != nil {
		t.Fatal(err)
	}
	w.Env = append(w.Env, "PM_API_URL="+lab.NodeURL("n3"))
	w.PlanIsEmpty().Says("n1 is offline")

	lab.ClearLog()
	w.Resources(vm.With(`tags = "web"`), pinned).Apply()
	writes := lab.Writes()
	if len(writes) != 1 || !strings.HasPrefix(writes[0].Path, "/nodes/n2/") || writes[0].Params.Get("tags") != "web" {
		t.Errorf("the writes are %v", writes)
	}
	w.Resource("proxmox_vm_qemu.db1")
}

func TestTheIDNowBelongsToAnotherVM(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	w := lab.Workspace(harness.Tofu).Resources(harness.BaseVM)
	w.Apply()
	lab.ByHand("web1", "POST", "/status/stop")
	lab.ByHand("web1", "DELETE", "")
	if _, err := lab.Do("POST", "/nodes/n1/qemu", "vmid", "100", "name", "db1"); err != nil {
		t.Fatal(err)
	}
	lab.WritesNothing(func() {
		plan := w.Plan()
		plan.Says("no longer exists", "db1")
		expect(t, "the action", plan.Changes()[harness.BaseAddress].Action(), "create")
		w.Run("destroy", "-auto-approve", "-refresh=false").Succeeds()
	})
	expectOnly(t, lab, "db1")
}

// failedTasks counts the tasks that ended with a phrase.
func failedTasks(t *testing.T, lab *harness.Proxmox, phrase string) (count int) {
	t.Helper()
	for _, node := range []string{"n1", "n2"} {
		tasks, err := lab.Do("GET", "/nodes/"+node+"/tasks", "errors", "1", "limit", "100000")
		if err != nil {
			t.Fatal(err)
		}
		count += strings.Count(string(tasks), phrase)
	}
	return count
}

// TestSoak has 12 VMs in `make test`, and 200 in `make test-soak`.
func TestSoak(t *testing.T) {
	t.Parallel()
	total, err := strconv.Atoi(os.Getenv("FIRSTBOOT_SOAK"))
	if err != nil {
		total = 12
	}
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
		// With no image to keep it, import/ vanishes whenever no seed is in it.
		c.FaultSeed, c.Files = 1, nil
		c.Timing.Upload, c.Timing.Import, c.Timing.Start = 200*time.Millisecond, 50*time.Millisecond, 200*time.Millisecond
	})
	// Five in a hundred of all calls lose their connection; writes also meet Proxmox's own refusals.
	for _, kind := range []pvelab.FaultKind{
		pvelab.DropBefore, pvelab.DropAfter, pvelab.TimeoutBefore, pvelab.TimeoutAfter, pvelab.NoConnection,
	} {
		inject(t, lab, pvelab.Fault{Kind: kind, Probability: 0.01})
	}
	for _, kind := range []pvelab.FaultKind{pvelab.VMLock, pvelab.StorageLock, pvelab.NoWorker, pvelab.NoQuorum} {
		inject(t, lab, pvelab.Fault{Kind: kind, Probability: 0.0125})
	}
	vm := inline(harness.BaseVM.Without("target_node").With("agent_timeout = 900", `target_node = "n${count.index % 2 + 1}"`),
		"runcmd: [[touch, /srv/ok]]")
	workspaces := []*harness.Workspace{
		lab.Workspace(harness.Tofu).Resources(fleet(vm, "web", total/2)),
		lab.Workspace(harness.Terraform).Resources(fleet(vm, "db", total/2)),
	}
	together := func(args ...string) {
		first, second := workspaces[0].Start(args...), workspaces[1].Start(args...)
		first.Wait().Succeeds()
		second.Wait().Succeeds()
	}
	together("apply", "-auto-approve")
	expectOnly(t, lab, append(numbered("web", total/2), numbered("db", total/2)...)...)
	for _, w := range workspaces {
		expectAllDone(t, w, total/2)
		w.PlanIsEmpty()
	}
	together("destroy", "-auto-approve")
	expectOnly(t, lab)

	// These are destroyed while their disks are still watched, which lasts for 14 starts.
	lab.SetTiming(pvelab.Timing{Start: time.Duration(500+10*total) * time.Millisecond})
	inject(t, lab, pvelab.Fault{Kind: pvelab.FailTask, Path: "/status/start$", Message: "start failed: QEMU exited with code 1"})
	workspaces[0].Resources(fleet(vm, "web", 2+total/25)).ApplyFails("QEMU exited")
	workspaces[0].Destroy()
	expectOnly(t, lab)

	struck := 0
	for _, request := range lab.Requests() {
		if request.Fault != "" {
			struck++
		}
	}
	t.Logf("%d uploads found their directory gone, and %d deletions met a watcher",
		failedTasks(t, lab, "import failed"), failedTasks(t, lab, "watchers"))
	t.Logf("%d of %d logged requests drew a fault", struck, len(lab.Requests()))
	if struck == 0 {
		t.Error("no fault struck")
	}
}
