package ct_test

import (
	"fmt"
	"net/http"
	"testing"

	"golang.org/x/sync/errgroup"

	"firstboot/internal/diag"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/guest"
)

const configPath = "/nodes/n1/lxc/100/config"

func TestMountPointsChangeInPlace(t *testing.T) {
	l := startLab(t)
	c := l.create(web(set("mp0", "rbd:1,mp=/a"))).Container
	l.fill(c, "/a", "/etc")
	for _, change := range []struct {
		what   string
		mounts []string
		starts int
		holds  []string
	}{
		{"added", []string{"mp0", "rbd:1,mp=/a", "mp1", "rbd:1,mp=/b"}, 1, []string{"/a"}},
		{"grown", []string{"mp0", "rbd:2,mp=/a", "mp1", "rbd:1,mp=/b"}, 1, []string{"/a", "/b"}},
		{"swapped and moved", []string{"mp0", "lvm:1,mp=/b", "mp1", "rbd:2,mp=/a", "rootfs", "lvm:9"}, 2, []string{"/a", "/b", "/etc"}},
		{"the first removed", []string{"mp0", "rbd:2,mp=/a", "rootfs", "lvm:9"}, 3, []string{"/a"}},
		{"back in another slot", []string{"mp0", "rbd:2,mp=/a", "mp7", "lvm:3,mp=/b", "rootfs", "lvm:9"}, 3, []string{"/a", "/b"}},
	} {
		c = l.update(c, web(set(change.mounts...))).Container
		if change.what == "added" {
			l.fill(c, "/b")
		}
		l.holds(c, change.holds...)
		equal(t, "starts after "+change.what, l.state(c).Starts, change.starts)
	}
	l.destroy(c)
	equal(t, "stray volumes", l.strays(), "")
}

func TestAChangeThatMayNotRestartWaits(t *testing.T) {
	l := startLab(t)
	c := l.create(web(set("mp0", "rbd:1,mp=/a"))).Container
	l.fill(c, "/a")
	result := l.update(c, web(noRestart, set("tty", "1", "mp0", "rbd:2,mp=/a,ro=1")))
	equal(t, "what waits", fmt.Sprint(result.RestartNeeded, result.Container.Pending(), l.state(c).Starts), "true [mp0 tty] 1")

	c = l.update(result.Container, web(set("tty", "1", "mp0", "lvm:2,mp=/a,ro=1"))).Container
	equal(t, "what waits after leave to restart", fmt.Sprint(c.Pending(), l.state(c).Starts), "[] 2")
	l.holds(c, "/a")
}

func TestPoolsProtectionHAAndMigration(t *testing.T) {
	l := startLab(t)
	underHA := func(s *ct.Spec) { s.HA = &guest.HA{State: "started"} }
	c := l.create(web(inPool("red"), set("protection", "1"))).Container
	l.fill(c, "/etc")
	result := l.update(c, web(inPool("blue"), on("n2"), underHA, set("protection", "1", "mp0", "rbd:1,mp=/a")))
	says(t, result.Planned, "The container will restart")
	state := l.state(c)
	got := fmt.Sprintln(state.Node, state.Pool, state.HAState, state.Starts, state.Config["protection"])
	equal(t, "its node, pool, HA state, starts and protection", got, "n2 blue started 2 1\n")

	c = l.update(result.Container, web(inPool("blue"), on("n3"), underHA, set("protection", "1", "mp0", "rbd:1,mp=/a"))).Container
	equal(t, "its node and power", fmt.Sprintln(l.state(c).Node, l.state(c).Running), "n3 true\n")
	l.holds(c, "/etc")
	_, err := l.engine().Destroy(l.ctx, l.stored(c, ct.Spec{}), guest.Removal{})
	says(t, err, "it is protected")
	l.destroy(l.update(c, web(on("n3"), underHA, set("tty", "1"))).Container)
	equal(t, "what is left", fmt.Sprint(len(l.Containers()), l.strays()), "1")
}

func TestATemplateIsMadeAndCloned(t *testing.T) {
	l := startLab(t)
	c := l.create(web()).Container
	l.fill(c, "/etc")
	c = l.update(c, web(func(s *ct.Spec) { s.Template = true })).Container
	equal(t, "a template", l.state(c).Template, true)
	clone := l.create(web(cloneOf("web"), set("hostname", "copy"))).Container
	l.holds(clone, "/etc")
	l.destroy(clone)
	l.destroy(c)
	equal(t, "what is left", fmt.Sprint(len(l.Containers()), l.strays()), "1")
}

func TestDestroyAndReplacementListTheDisksAndSpareOthers(t *testing.T) {
	l := startLab(t)
	spec := web(set("mp0", "rbd:1,mp=/a"))
	c := l.create(spec).Container
	old := guest.Replaced{Ref: l.stored(c, spec)}
	plan, err := l.engine().PreviewReplacement(l.ctx, spec, old)
	l.must(err)
	says(t, plan.Notes, "These go, with their data", "mp0: rbd:vm-100-disk-1 (1G)", "rootfs: rbd:vm-100-disk-0 (8G)")

	l.byHand(http.MethodPut, configPath, "mp5", "rbd:1,mp=/theirs")
	l.fill(c, "/theirs")
	plan, err = l.engine().PreviewReplacement(l.ctx, spec, old)
	l.must(err)
	says(t, diag.Refusal(plan.Notes), "pct move-volume 100 mp5 --target-vmid OTHER")
	plan, err = l.engine().PreviewDestroy(l.ctx, old.Ref)
	l.must(err)
	says(t, plan.Notes, "Disks will outlast container 100 (web)")

	l.destroy(c)
	equal(t, "what outlasts it", l.strays(), "rbd:vm-100-disk-2")
}

func TestANamedVolumeMustBeThereAndStay(t *testing.T) {
	l := startLab(t)
	c := l.create(web(set("mp0", "rbd:1,mp=/a"), stopped)).Container
	absent := web(set("mp0", "rbd:1,mp=/a", "mp1", "rbd:vm-101-disk-9,mp=/b"), stopped)
	l.WritesNothing(func() {
		_, err := l.engine().Update(l.ctx, absent, l.stored(c, absent))
		says(t, err, "Not found: rbd:vm-101-disk-9")
		_, err = l.engine().Create(l.ctx, absent, nil)
		says(t, err, "Not found: rbd:vm-101-disk-9")
	})
	for phrase, spec := range map[string]ct.Spec{
		"Not found: rbd:vm-101-disk-9":         absent,
		"Not found: rbd:vm-100-disk-7":         web(set("rootfs", "rbd:vm-100-disk-7")),
		"would delete a volume that it mounts": web(set("mp0", "rbd:vm-100-disk-1,mp=/a")),
	} {
		plan, err := l.engine().PreviewReplacement(l.ctx, spec, guest.Replaced{Ref: l.stored(c, spec)})
		l.must(err)
		says(t, diag.Refusal(plan.Notes), phrase)
	}
	l.create(web(set("hostname", "borrower", "mp0", "rbd:vm-100-disk-1,mp=/a"), stopped))
}

func TestANICWithoutItsBridgeCanBeMendedBesideOtherChanges(t *testing.T) {
	l := startLab(t)
	c := l.create(web(set("protection", "1"), stopped)).Container
	broken := web(set("protection", "1", "net0", "bridge=absent"), stopped)
	_, err := l.engine().Update(l.ctx, broken, l.stored(c, broken))
	says(t, err, "bridge 'absent' does not exist")
	l.update(c, web(set("protection", "1", "mp0", "rbd:1,mp=/a")))
}

func TestAMountTakesUpWhatItsContainerDetached(t *testing.T) {
	l := startLab(t)
	c := l.create(web(set("mp0", "rbd:1,mp=/a"))).Container
	l.fill(c, "/a")
	l.update(c, web())
	_, err := l.engine().ApplyMount(l.ctx, mount("mp1", "", "rbd:1,mp=/a"), guest.Ref{VMID: c.VMID})
	l.must(err)
	l.holds(c, "/a")
}

func mount(slot, former, value string) ct.Mount {
	return ct.Mount{Slot: slot, Former: former, Drive: ct.ParseMount(value, 0)}
}

func TestSingleMountPointsLiveBesideTheirContainer(t *testing.T) {
	l := startLab(t)
	c := l.create(web(set("mp0", "rbd:1,mp=/own"))).Container
	engine, ref := l.engine(), guest.Ref{VMID: c.VMID}
	together := func(spec ct.Spec, mounts ...ct.Mount) {
		var group errgroup.Group
		for _, m := range mounts {
			group.Go(func() error { _, err := engine.ApplyMount(l.ctx, m, ref); return err })
		}
		result, err := engine.Update(l.ctx, spec, l.stored(c, spec))
		l.must(group.Wait())
		l.must(err)
		c = result.Container
		l.converged(c, spec)
		for _, m := range mounts {
			m.Former = m.Slot
			plan, err := engine.PreviewMount(l.ctx, m, ref)
			l.must(err)
			equal(t, "the second plan of "+m.Slot, describe(plan.Steps), "")
		}
	}
	spec := web(set("mp0", "rbd:1,mp=/own", "tty", "1"))
	together(spec, mount("mp1", "", "rbd:1,mp=/a"), mount("mp2", "", "rbd:1,mp=/b"), mount("mp3", "", "rbd:1,mp=/c"))
	l.fill(c, "/own", "/a", "/b", "/c")
	spec = web(set("mp0", "rbd:2,mp=/own"))
	together(spec, mount("mp1", "mp1", "lvm:2,mp=/a"), mount("mp5", "mp2", "rbd:1,mp=/b"), mount("", "mp3", ""))
	together(spec, mount("mp4", "", "rbd:1,mp=/c"))
	l.holds(c, "/own", "/a", "/b", "/c")
	equal(t, "running", l.state(c).Running, true)

	_, err := engine.ApplyMount(l.ctx, mount("mp0", "", "rbd:2,mp=/d"), ref)
	says(t, err, "The slot is not free")
	together(spec, mount("", "mp1", ""))
	c = l.update(c, web(set("mp0", "rbd:2,mp=/own"), func(s *ct.Spec) { s.Template = true })).Container // which renames the volumes
	l.destroy(c)
	equal(t, "stray volumes", l.strays(), "")
	_, err = engine.ApplyMount(l.ctx, mount("", "mp4", ""), ref)
	l.must(err)
}
