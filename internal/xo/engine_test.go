package xo

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/lab/modelguest"
	"firstboot/internal/lab/xolab"
	"firstboot/internal/poll"
	"firstboot/internal/xo/xoapi"
)

const gib = 1 << 30

type filter = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// check tries a property on the same cases in every run.
func check(t *testing.T, cases int, property func(*rapid.T)) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", fmt.Sprint(cases))); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, property)
}

type bench struct {
	*Engine
	t   *testing.T
	lab *xolab.Server
}

func newBench(t *testing.T, adjust func(*xolab.Cluster)) *bench {
	t.Helper()
	cluster := xolab.Default()
	cluster.CacheLag, cluster.CloneTime, cluster.ISOs = 5*time.Millisecond, 0, []string{"a.iso"}
	cluster.Networks = append(cluster.Networks, "dmz")
	cluster.Users = []xolab.User{{Name: "dev", Password: "dev"}, {Name: "ops", Password: "ops", PoolRole: "admin"}}
	if adjust != nil {
		adjust(&cluster)
	}
	runtime := modelguest.New(modelguest.Options{})
	b := &bench{t: t, lab: must(xolab.Start(cluster, runtime))}
	t.Cleanup(func() { b.lab.Close(); runtime.Close() })
	return b.as(xolab.AdminUser, xolab.AdminPassword)
}

func (b *bench) as(user, password string) *bench {
	api := must(xoapi.New(xoapi.Config{URL: b.lab.URL(), Username: user, Password: password}))
	b.t.Cleanup(api.Close)
	b.Engine = New(api, Options{RetryFor: time.Minute, JournalDir: b.t.TempDir()})
	return b
}

func (b *bench) id(kind, name string) string {
	return slices.Concat(b.lab.Objects(kind, filter{"name_label": name}), b.lab.Objects(kind, filter{"tags": []string{name}}))[0].ID()
}

func (b *bench) spec() Spec {
	spec := Spec{
		Template: b.id("VM-template", "tpl"), Name: "web1", Power: xoapi.Running, CPUs: 2, MemoryMax: 2 * gib,
		Disks: []Disk{{SR: b.id("SR", "shared"), Name: "root", Size: 10 * gib, Attached: true}},
		NICs:  []NIC{{Network: b.id("network", "lan"), Attached: true}},
	}
	spec.CloudInit.UserData = []byte("#cloud-config\nhostname: web1\n")
	return spec
}

// selfService makes the engine that of a user who has only a resource set.
func (b *bench) selfService(spec *Spec) {
	set := must(b.lab.Call("resourceSet.create", filter{
		"name": "team", "subjects": []string{b.lab.UserID("dev")}, "limits": filter{"cpus": 4},
		"objects": []string{spec.Template, spec.Disks[0].SR, spec.NICs[0].Network},
	}))
	spec.ResourceSet = strings.Split(string(set), `"`)[3]
	b.as("dev", "dev")
}

func (b *bench) create(spec Spec, want verdict.Status) Result {
	b.t.Helper()
	result, err := b.Create(b.t.Context(), spec)
	if err != nil || result.Spec.CloudInit.Verdict.Status != want {
		b.t.Fatalf("got %+v and %v, want %s", result.Spec.CloudInit.Verdict, err, want)
	}
	return result
}

func (b *bench) count(kind string, f filter, want int) {
	b.t.Helper()
	if got := b.lab.Objects(kind, f); len(got) != want {
		b.t.Errorf("%d objects of type %s match %v, want %d, among %v", len(got), kind, f, want, b.lab.Objects(kind, nil))
	}
}

func (b *bench) calls(method string) int {
	return len(slices.DeleteFunc(b.lab.Writes(), func(r xolab.Request) bool { return r.Method != method }))
}

// again is the spec of an update of the VM that a result is about.
func again(result Result) Spec {
	spec := result.Spec
	spec.resolved, spec.Drop, spec.Disks, spec.NICs = resolved{}, Drop{}, slices.Clone(spec.Disks), slices.Clone(spec.NICs)
	for i, disk := range spec.Disks {
		spec.Disks[i].Ref, spec.Disks[i].NewSize = &DiskRef{VDI: result.VM.DiskAt(disk.position).ID}, false
	}
	for i, nic := range spec.NICs {
		spec.NICs[i].Device = new(nic.device)
	}
	return spec
}

func (r Result) ref() Ref {
	return Ref{ID: r.ID, Template: r.Spec.Template, Witnesses: []string{r.Spec.Template}}
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want an error with %q", err, phrase)
		}
	}
}

func TestABlankDriveIsNeverStarted(t *testing.T) {
	for name, selfService := range map[string]bool{"Xen Orchestra's drive": true, "our own upload": false} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, func(c *xolab.Cluster) { c.Faults = xolab.Faults{BlankDrive: true, BlankImports: true} })
			spec := b.spec()
			spec.Disks[0].SR = b.id("SR", "xcp2")
			if selfService {
				b.selfService(&spec)
			}
			result, err := b.Create(t.Context(), spec)
			wantError(t, err, "reads back blank", "shared SR")
			if b.calls("vm.start") > 0 || result.ID == "" {
				t.Errorf("the VM %q was started, or is not handed over", result.ID)
			}
			if err := b.Destroy(t.Context(), result.ref(), []DiskRef{{Name: "root"}}); err != nil {
				t.Fatal(err)
			}
			b.count("VDI", filter{"$SR": spec.Disks[0].SR}, 0)
		})
	}
}

func TestALostReplyIsNeverAnsweredByASecondCall(t *testing.T) {
	for _, method := range []string{"vm.create", "disk.create", "vm.attachDisk", "vm.start", "vm.createCloudInitConfigDrive"} {
		t.Run(method, func(t *testing.T) {
			b := newBench(t, nil)
			spec := b.spec()
			spec.Disks = append(spec.Disks, Disk{SR: spec.Disks[0].SR, Name: "data", Size: gib, Attached: true})
			if method == "vm.createCloudInitConfigDrive" {
				b.selfService(&spec)
			}
			b.lab.DropNextReply(method)
			b.create(spec, verdict.Done)
			if calls := b.calls(method); calls != 1 {
				t.Errorf("%d calls", calls)
			}
			b.count("VM", nil, 1)
		})
	}
}

func TestAFailureAtAnyCallLeavesNothingAfterDestroy(t *testing.T) {
	for _, method := range []string{"vm.create", "vm.set", "vdi.migrate", "disk.exportContent", "vm.attachDisk", "vm.start"} {
		t.Run(method, func(t *testing.T) {
			b := newBench(t, nil).as("ops", "ops")
			spec := b.spec()
			spec.AutoPowerOn, spec.Disks[0].SR = true, b.id("SR", "xcp1")
			b.lab.FailNext(method, "INTERNAL_ERROR")
			result, err := b.Create(t.Context(), spec)
			wantError(t, err, method, "only to its administrators")
			if result.ID != "" {
				if err := b.Destroy(t.Context(), result.ref(), []DiskRef{{VDI: result.VM.Disks[0].ID}}); err != nil {
					t.Fatal(err)
				}
			}
			b.count("VM", nil, 0)
			b.count("VDI", nil, 2) // the template's, and the ISO
		})
	}
}

func TestABootFailureIsReported(t *testing.T) {
	b := newBench(t, func(c *xolab.Cluster) { c.Faults = xolab.Faults{BootFailure: true, StaleAddresses: true} })
	result, err := b.Create(t.Context(), b.spec())
	wantError(t, err, "could not start it", "HOST_NOT_ENOUGH_FREE_MEMORY")
	if got := AddressesOf(result.VM.VM, 0, netip.Prefix{}); len(got) > 0 || len(result.VM.Addresses) == 0 {
		t.Errorf("the template's addresses pass for the clone's: %v", got)
	}
}

func TestACancelledCloneIsFoundAndDestroyed(t *testing.T) {
	b := newBench(t, nil)
	release := b.lab.HoldClones()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_ = poll.Until(ctx, func() (bool, error) { return b.calls("vm.create") > 0, nil })
		cancel()
	}()
	result, err := b.Create(ctx, b.spec())
	if _, readErr := b.Observe(t.Context(), result.ref()); !errors.Is(err, context.Canceled) || !errors.Is(readErr, ErrStillCloning) {
		t.Fatalf("got %v, and then %v", err, readErr)
	}
	time.AfterFunc(50*time.Millisecond, release)
	if err := b.Destroy(t.Context(), result.ref(), nil); err != nil {
		t.Fatal(err)
	}
	b.count("VM", nil, 0)
	b.count("VDI", nil, 2)
}

func TestNamesakesAreCreatedSideBySideThroughTheRealLag(t *testing.T) {
	b := newBench(t, func(c *xolab.Cluster) { c.CacheLag = xolab.Default().CacheLag })
	var group sync.WaitGroup
	for range 5 {
		group.Go(func() {
			if _, err := b.Create(t.Context(), b.spec()); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	b.count("VM", filter{"power_state": "Running", "name_description": ""}, 5)
}

func TestOnTheLegacyServer(t *testing.T) {
	b := newBench(t, func(c *xolab.Cluster) { c.Version, c.Faults.BlankDrive = xolab.Legacy, true })
	spec := b.spec()
	spec.Disks[0].SR = b.id("SR", "xcp2")
	result := b.create(spec, verdict.Unverified)
	if len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0].Detail, "5.133") {
		t.Errorf("warnings: %v", result.Warnings)
	}
	if seed := must(b.lab.DiskContent(result.VM.Seeds[0].ID)); !bytes.Contains(seed, spec.CloudInit.UserData) {
		t.Error("the seed lacks the user-data")
	}
	b.count("VM", filter{"boot": filter{"order": "cdn"}}, 1)
	update := again(result)
	update.NICs[0].Network = b.id("network", "dmz")
	must(b.Update(t.Context(), result.ref(), update))
	b.count("VIF", filter{"$network": update.NICs[0].Network, "MAC": result.VM.NICs[0].MAC}, 1)

	spec.CloudInit.Verify = verdict.Require
	wantError(t, diag.Refusal(must(b.PreviewCreate(t.Context(), spec)).Notes), "only from 5.133")
	spec.CloudInit.Verify, spec.XenStore = verdict.Auto, map[string]string{"a": "b"}
	_, err := b.PreviewCreate(t.Context(), spec)
	wantError(t, err, "xenstore needs xo-server 5.133")
}

func TestWhereThereIsNothingToVerifyAutoIsQuiet(t *testing.T) {
	for name, edit := range map[string]func(*bench, *Spec){
		"no documents":  func(_ *bench, s *Spec) { s.CloudInit.UserData = nil },
		"another agent": func(_ *bench, s *Spec) { s.CloudInit.UserData = []byte("#ps1\nWrite-Host hello\n") },
		"off":           func(_ *bench, s *Spec) { s.CloudInit.Verify = verdict.Off },
		"a blank disk":  func(b *bench, s *Spec) { s.Template, s.CD = b.id("VM-template", "empty"), b.id("VDI", "a.iso") },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, func(c *xolab.Cluster) { c.Templates = append(c.Templates, xolab.Template{Name: "empty"}) })
			spec := b.spec()
			edit(b, &spec)
			if result := b.create(spec, verdict.Unverified); len(result.Warnings) > 0 {
				t.Errorf("warnings: %v", result.Warnings)
			}
			if got := b.calls("vm.createCloudInitConfigDrive"); (got == 1) != (name == "another agent") {
				t.Errorf("Xen Orchestra built %d drives", got)
			}
		})
	}
}

func TestAGuestThatComesUpWithoutItsSeedFails(t *testing.T) {
	b := newBench(t, func(c *xolab.Cluster) { c.Templates[0].Traits.NoCloudInit = true })
	spec := b.spec()
	spec.CloudInit.Patience = 200 * time.Millisecond
	_, err := b.Create(t.Context(), spec)
	if failure, ok := diag.Find(err, diag.FirstBoot); !ok || !strings.Contains(failure.Detail, "without reading its seed") {
		t.Errorf("got %v", err)
	}
}

func TestAnUndeclaredDiskOfTheTemplateStaysAndGoesWithTheVM(t *testing.T) {
	b := newBench(t, func(c *xolab.Cluster) { c.Templates[0].DisksGiB = []int64{10, 5} })
	result := b.create(b.spec(), verdict.Done)
	b.count("VDI", filter{"size": 5 * gib}, 2)
	if err := b.Destroy(t.Context(), result.ref(), []DiskRef{{VDI: result.VM.Disks[0].ID}}); err != nil {
		t.Fatal(err)
	}
	b.count("VDI", filter{"size": 5 * gib}, 1)
}

func TestTheSeedFollowsTheBootDiskToAnotherHost(t *testing.T) {
	b := newBench(t, nil)
	spec := b.spec()
	spec.Disks[0].SR = b.id("SR", "xcp2")
	result := b.create(spec, verdict.Done)
	spec = again(result)
	spec.Disks[0].SR, spec.Disks[0].Size = b.id("SR", "xcp3"), 11*gib
	must(b.Update(t.Context(), result.ref(), spec))
	b.count("VM", filter{"power_state": "Running", "$container": b.id("host", "xcp3")}, 1)
}

func TestRefusalsComeBeforeAnyWrite(t *testing.T) {
	b := newBench(t, func(c *xolab.Cluster) { c.Templates = append(c.Templates, xolab.Template{Name: "empty"}) })
	spec := b.spec()
	spec.BlockedOperations = []string{"clean_shutdown"}
	result := b.create(spec, verdict.Done)
	b.lab.Writes()
	for phrase, edit := range map[string]func(*Spec){
		`blocked_operations has "clean_shutdown"`: func(s *Spec) { s.MemoryMax = 4 * gib },
		"static minimum of 512 MiB":               func(s *Spec) { s.MemoryMin = 1 << 20 },
		"cannot shrink":                           func(s *Spec) { s.Disks[0].Size, s.Disks[0].NewSize = gib, true },
		"has left the VM":                         func(s *Spec) { s.Disks[0].Ref = &DiskRef{VDI: "gone"} },
		"no network nowhere":                      func(s *Spec) { s.NICs[0].Network = "nowhere" },
	} {
		spec := again(result)
		edit(&spec)
		_, err := b.Update(t.Context(), result.ref(), spec)
		wantError(t, err, phrase)
	}
	spec.Template = b.id("VM-template", "empty")
	_, err := b.Create(t.Context(), spec)
	wantError(t, err, "has no disk to boot from")
	if writes := b.lab.Writes(); len(writes) > 0 {
		t.Errorf("writes: %v", writes)
	}
}

func TestMissingRightsAndQuotaAreNamed(t *testing.T) {
	b := newBench(t, nil).as("dev", "dev")
	spec := b.spec()
	_, err := b.Create(t.Context(), spec)
	wantError(t, err, "not enough permissions", "the admin role on the pool, or a resource set")
	b.selfService(&spec)
	spec.CPUs = 8
	_, err = b.Create(t.Context(), spec)
	wantError(t, err, "not enough resources", "cpus")
}

// Whatever two specs follow each other, the update succeeds and leaves nothing to do.
func TestUpdatesConverge(t *testing.T) {
	b := newBench(t, func(c *xolab.Cluster) { c.CacheLag = time.Millisecond })
	networks, srs := []string{b.id("network", "lan"), b.id("network", "dmz")}, []string{b.id("SR", "shared"), b.id("SR", "xcp1")}
	vary := func(t *rapid.T, spec *Spec) {
		spec.Power = rapid.SampledFrom([]xoapi.PowerState{xoapi.Running, xoapi.Halted, xoapi.Paused, xoapi.Suspended}).Draw(t, "power")
		spec.CPUs = rapid.Int64Range(1, 6).Draw(t, "cpus")
		spec.CoresPerSocket = rapid.SampledFrom([]int64{0, 1, spec.CPUs}).Draw(t, "cores")
		spec.MemoryMax = rapid.Int64Range(1, 3).Draw(t, "memory") * gib
		spec.MemoryMin = rapid.SampledFrom([]int64{0, gib}).Draw(t, "memory_min")
		spec.Tags = rapid.SliceOfDistinct(rapid.SampledFrom([]string{"a", "b"}), rapid.ID).Draw(t, "tags")
		spec.CD, spec.Drop.CD = rapid.SampledFrom([]string{"", b.id("VDI", "a.iso")}).Draw(t, "cd"), true
		if rapid.Bool().Draw(t, "more devices") {
			spec.Disks, spec.NICs = append(spec.Disks, Disk{Name: "data", Size: 1}), append(spec.NICs, NIC{})
		} else if len(spec.Disks) > 1 {
			spec.Drop.Disks, spec.Drop.NICs = []DiskRef{*spec.Disks[1].Ref}, []int{*spec.NICs[1].Device}
			spec.Disks, spec.NICs = slices.Delete(spec.Disks, 1, 2), slices.Delete(spec.NICs, 1, 2)
		}
		for i := range spec.Disks {
			disk, nic := &spec.Disks[i], &spec.NICs[i]
			disk.SR, disk.Size = rapid.SampledFrom(srs).Draw(t, "sr"), disk.Size+rapid.Int64Range(0, 1).Draw(t, "growth")*gib
			disk.Attached = i == 0 || rapid.Bool().Draw(t, "disk plugged")
			disk.Description = rapid.StringMatching("a?").Draw(t, "description")
			nic.Network, nic.Attached = rapid.SampledFrom(networks).Draw(t, "network"), rapid.Bool().Draw(t, "NIC plugged")
			nic.MAC = rapid.SampledFrom([]string{"", fmt.Sprint("02:00:00:00:00:0", i), fmt.Sprint("02:00:00:00:01:0", i)}).Draw(t, "mac")
		}
	}
	check(t, 15, func(rt *rapid.T) {
		spec := b.spec()
		spec.CloudInit.UserData = nil
		vary(rt, &spec)
		result, err := b.Create(t.Context(), spec)
		defer func() { _, _ = b.lab.Call("vm.delete", filter{"id": result.ID}) }()
		if err == nil {
			spec = again(result)
			vary(rt, &spec)
			result, err = b.Update(t.Context(), result.ref(), spec)
		}
		if err != nil {
			rt.Fatal(err)
		}
		for _, step := range must(b.PreviewUpdate(t.Context(), result.ref(), again(result))).Steps {
			rt.Errorf("left to do: %s", step.What)
		}
	})
}

func TestAddressesAreOrderedByUse(t *testing.T) {
	vm := xoapi.VM{Power: xoapi.Running, Addresses: map[string]string{
		"0/ip": "169.254.0.9", "0/ipv4/0": "169.254.0.9", "0/ipv4/1": "10.0.0.1 192.0.2.20", "0/ipv6/0": "fe80::1%eth0",
		"0/ipv6/1": "$(reboot)", "1/ipv4/0": "10.1.1.1", "10/ipv4/0": "10.2.2.2",
	}}
	for expect, want := range map[string]string{
		"192.0.2.0/24": "[192.0.2.20 10.0.0.1 169.254.0.9 fe80::1]",
		"0.0.0.0/0":    "[10.0.0.1 192.0.2.20 169.254.0.9 fe80::1]",
		"fe80::/10":    "[fe80::1 10.0.0.1 192.0.2.20 169.254.0.9]",
	} {
		if got := fmt.Sprint(AddressesOf(vm, 0, netip.MustParsePrefix(expect))); got != want {
			t.Errorf("for %s: got %s, want %s", expect, got, want)
		}
	}
}
