package vm_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"

	"firstboot/internal/lab/pvelab"
	"firstboot/internal/poll"
	"firstboot/internal/pve/pveapi"
)

func haLoop(c *pvelab.Cluster) { c.Timing.HALoop = 200 * time.Millisecond }

func underHA(node, state, group string) func(*vm.Spec) {
	return func(s *vm.Spec) { s.Nodes, s.Power, s.HA = []string{node}, "", &guest.HA{State: state, Group: group} }
}

func (l *lab) administer(method, path string, params ...string) string {
	l.t.Helper()
	data, err := l.Do(method, path, params...)
	if err != nil {
		l.t.Error(err)
	}
	return string(data)
}

func (l *lab) client() *pveapi.Client {
	l.t.Helper()
	api, err := pveapi.New(pveapi.Config{URL: l.URL(), TokenID: l.token.TokenID, TokenSecret: l.token.Secret, CAFile: l.CAFile()})
	if err != nil {
		l.t.Fatal(err)
	}
	return api
}

// impatient is an engine that soon takes a request for dropped.
func (l *lab) impatient() *vm.Engine {
	return vm.New(storage.New(cluster.New(l.client(), cluster.Options{TaskTimeout: 12 * time.Second})))
}

// atWrite calls do around the first write whose path has this end.
func (l *lab) atWrite(suffix string, moment pvelab.Moment, do func()) {
	var done atomic.Bool
	l.OnWrite(func(r pvelab.Request, m pvelab.Moment) {
		if m == moment && strings.HasSuffix(r.Path, suffix) && !done.Swap(true) {
			do()
		}
	})
}

// moveByHand returns as soon as the VM has arrived, which is before the manager knows.
func (l *lab) moveByHand(node string) {
	l.administer("POST", fmt.Sprintf("/cluster/ha/resources/vm:%d/migrate", l.Only("web1").ID), "node", node)
	if err := poll.Until(l.ctx(), func() (bool, error) { return l.Only("web1").Node == node, nil }); err != nil {
		l.t.Fatal(err)
	}
}

func TestAnHARequestThatFollowsAMoveIsCarriedOut(t *testing.T) {
	l := startLab(t, haLoop)
	result := l.create(l.web(underHA("n1", "started", "")))
	for _, next := range []struct{ node, state string }{{"n1", "started"}, {"n2", "stopped"}} {
		l.SetTiming(pvelab.Timing{HALoop: 700 * time.Millisecond})
		l.moveByHand("n2")
		if _, err := l.impatient().Update(l.ctx(), l.web(underHA(next.node, next.state, "")), stored(t, result)); err != nil {
			t.Fatal(err)
		}
		vm := l.Only("web1")
		equal(t, "the VM", fmt.Sprint(vm.Node, vm.Running), fmt.Sprint(next.node, next.state == "started"))
	}
}

func TestAnHAMoveThatDoesNotHappenSaysWhy(t *testing.T) {
	const iso = "local:iso/tools.iso"
	insertISO := func(l *lab) {
		l.atWrite("/migrate", pvelab.Before, func() { l.administer("PUT", "/nodes/n1/qemu/100/config", "ide3", iso+",media=cdrom") })
	}
	for name, c := range map[string]struct {
		hinder func(*lab)
		want   string
	}{
		"it fails": {insertISO, "local cdrom image"},
		"it fails, and the task is hidden": {func(l *lab) {
			l.grant(pvelab.Grant{Path: "/", Roles: []string{"PVEVMAdmin", "PVEDatastoreUser"}})
			l.SetTiming(pvelab.Timing{HALoop: time.Second})
			insertISO(l)
		}, "lacks Sys.Audit on /nodes/n1"},
		"a rule fetches the VM back": {func(l *lab) {
			l.administer("POST", "/cluster/ha/rules", "rule", "home", "type", "node-affinity", "nodes", "n1", "resources", "vm:100")
		}, "prefers that node"},
		"every request is dropped": {func(l *lab) {
			l.atWrite("/migrate", pvelab.Before, func() { _ = l.SetNodeDown("n2", true) })
		}, "asked 3 times"},
	} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t, haLoop, func(c *pvelab.Cluster) { c.Files = append(c.Files, pvelab.File{Volume: iso, Content: "iso"}) })
			result := l.create(l.web(underHA("n1", "started", "")))
			c.hinder(l)
			_, err := l.impatient().Update(l.ctx(), l.web(func(s *vm.Spec) { s.Nodes = []string{"n2"} }), stored(t, result))
			says(t, err, c.want)
		})
	}
}

func TestAVMChangesItsNodeAndItsGroupAtOnce(t *testing.T) {
	l := startLab(t, haLoop, func(c *pvelab.Cluster) { c.Version = "8.0" })
	l.administer("POST", "/cluster/ha/groups", "group", "near", "nodes", "n1")
	l.administer("POST", "/cluster/ha/groups", "group", "far", "nodes", "n2,n3")
	l.update(l.create(l.web(underHA("n1", "started", "near"))), l.web(underHA("n3", "started", "far")))
	equal(t, "the node", l.Only("web1").Node, "n3")
}

func TestARuleOutlastsItsLastVM(t *testing.T) {
	l := startLab(t)
	grouped := l.web(underHA("n1", "stopped", "near"))
	result := l.create(l.web(underHA("n1", "stopped", "")))
	l.administer("POST", "/cluster/ha/rules", "rule", "near", "type", "node-affinity", "nodes", "n1:2,n2", "strict",
		"1", "comment", "it's near", "resources", "vm:100")
	result = l.update(result, grouped)
	rules := l.administer("GET", "/cluster/ha/rules")

	result = l.update(l.update(result, l.web(underHA("n1", "", ""))), grouped)
	equal(t, "the rules after leaving HA and coming back", l.administer("GET", "/cluster/ha/rules"), rules)

	notes, err := l.engine().Destroy(l.ctx(), stored(t, result), guest.Removal{})
	equal(t, "the error", err, nil)
	says(t, notes, `ha-manager rules add node-affinity near --resources vm:ID --comment 'it'\''s near' --nodes 'n1:2,n2' --strict '1'`)
	journal := l.journal
	l.journal = t.TempDir()
	l.refuses(grouped, "Not found: HA group near")

	l.journal = journal
	says(t, l.create(grouped).Notes, "HA rule near was made again")
	equal(t, "the rules after a new VM", l.administer("GET", "/cluster/ha/rules"), rules)

	l.administer("DELETE", "/cluster/ha/rules/near")
	l.refuses(l.web(underHA("n1", "stopped", "near"), set("name", "web2")), "Not found: HA group near")
}

func TestHAWithoutItsPrivilegesIsRefusedBeforeTheClone(t *testing.T) {
	l := startLab(t)
	l.grant(pvelab.Grant{Path: "/", Roles: []string{"PVEVMAdmin", "PVEDatastoreUser", "PVESDNUser"}, Privileges: []string{"Sys.Console"}})
	l.refuses(l.web(underHA("n1", "started", "")), "lacks Sys.Audit on /")
}
