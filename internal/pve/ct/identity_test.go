package ct_test

import (
	"errors"
	"net/http"
	"testing"

	"firstboot/internal/lab/pvelab"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/guest"
)

var networks = map[string]func(*ct.Spec){"with a NIC": set(), "without one": without("net0")}

func TestAContainerIsKnownThroughEditsAndMoves(t *testing.T) {
	for name, network := range networks {
		t.Run(name, func(t *testing.T) {
			l := startLab(t)
			c := l.create(web(network)).Container
			token := c.Label().Token
			for _, edit := range [][]string{{"hostname", "db", "memory", "99"}, {"description", "Mine."}, {"memory", "98"}} {
				l.byHand(http.MethodPut, configPath, edit...)
				var err error
				c, err = l.refresh(c)
				l.must(err)
			}
			c = l.update(c, web(network)).Container
			equal(t, "the token that is written again", c.Label().Token, token)

			l.byHand(http.MethodPut, configPath, "net0", "name=eth0,bridge=vmbr0")
			l.must(l.MoveContainer(100, "n3"))
			c, err := l.refresh(c)
			l.must(err)
			equal(t, "its node", c.Node, "n3")
		})
	}
}

func TestARecycledIDIsLeftAlone(t *testing.T) {
	const mac = "name=eth0,bridge=vmbr0,hwaddr=BC:24:11:00:00:01"
	for name, c := range map[string]struct {
		network   func(*ct.Spec)
		successor func(*lab)
	}{
		"a namesake": {set(), func(l *lab) {
			l.byHand(http.MethodPost, "/nodes/n1/lxc", "vmid", "100", "ostemplate", debian, "rootfs", "rbd:8", "hostname", "web")
		}},
		"a namesake, neither with a NIC": {without("net0"), func(l *lab) {
			l.byHand(http.MethodPost, "/nodes/n1/lxc", "vmid", "100", "ostemplate", debian, "rootfs", "rbd:8", "hostname", "web")
		}},
		"a clone of a sibling, with its notes": {set(), func(l *lab) {
			l.create(web(stopped, func(s *ct.Spec) { s.VMID = 101 }))
			l.byHand(http.MethodPost, "/nodes/n1/lxc/101/clone", "newid", "100")
		}},
		"another run's, with the same MAC": {set("net0", mac), func(l *lab) { l.create(web(set("net0", mac))) }},
		"a VM":                             {set(), func(l *lab) { l.byHand(http.MethodPost, "/nodes/n1/qemu", "vmid", "100") }},
	} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t)
			spec := web(stopped, c.network)
			old := l.create(spec).Container
			l.byHand(http.MethodDelete, "/nodes/n1/lxc/100")
			c.successor(l)
			l.WritesNothing(func() {
				_, err := l.refresh(old)
				equal(t, "gone at a refresh", errors.Is(err, guest.ErrGone), true)
				_, err = l.engine().Update(l.ctx, spec, l.stored(old, spec))
				equal(t, "gone at an update", errors.Is(err, guest.ErrGone), true)
				l.destroy(old)
			})
		})
	}
}

func TestACloneByHandInheritsNoIdentity(t *testing.T) {
	l := startLab(t)
	original := l.create(web(stopped)).Container
	l.byHand(http.MethodPost, "/nodes/n1/lxc/100/clone", "newid", "101")
	says(t, l.ContainersNamed("web")[1].Config["description"], original.Label().Token)
	_, err := l.engine().Observe(l.ctx, guest.Ref{VMID: 101, Record: original.Record}, nil)
	equal(t, "gone", errors.Is(err, guest.ErrGone), true)
}

func TestAnImportedContainerOutlastsTheChangeOfItsOnlyMark(t *testing.T) {
	for name, change := range map[string]struct{ has, want values }{
		"its MAC":  {values{"net0": "name=eth0,bridge=vmbr0"}, values{"net0": "hwaddr=BC:24:11:00:00:01"}},
		"its NIC":  {values{"net0": "name=eth0,bridge=vmbr0"}, values{"net0": "", "net1": "bridge=vmbr0"}},
		"its name": {values{}, values{"hostname": "new"}},
	} {
		t.Run(name, func(t *testing.T) {
			change.has["rootfs"] = "rbd:1"
			l := startLab(t, func(c *pvelab.Cluster) { c.Containers = []pvelab.Container{{ID: 200, Name: "old", Config: change.has}} })
			c, err := l.engine().Observe(l.ctx, guest.Ref{VMID: 200}, nil)
			l.must(err)
			equal(t, "a token", l.update(c, specOf(change.want)).Container.Label().Token != "", true)
			_, err = l.refresh(c) // as after a kill, which leaves the state as it was
			l.must(err)
		})
	}
}
