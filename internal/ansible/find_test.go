package ansible

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/lab/pvelab"
)

func withTwoDBs(c *pvelab.Cluster) {
	for id, node := range map[int]string{120: "n1", 121: "n2"} {
		c.VMs = append(c.VMs, pvelab.VM{ID: id, Name: "db", Node: node, Config: map[string]string{"scsi0": "rbd:10"}})
	}
}

func TestANamesakeOnAnotherNodeComesToNoHarm(t *testing.T) {
	l := newLab(t, withTwoDBs)
	for _, task := range []string{"state: absent", "state: started", "node: n1, migrate: true"} {
		l.refuses("name: db, "+task, "VMs 120 and 121 are both named db")
	}
	l.converges("name: db, node: n1, state: absent")
	l.leaves("name: db, node: n1, state: absent").warns("VM 121 on node n2 is named db, and is not deleted")
	for _, task := range []string{
		"update: true, cores: 2", "clone: tpl, update: true", "delete: scsi0", "state: stopped", "state: restarted",
		"state: template", "state: paused", "state: hibernated",
	} {
		l.refuses("name: db, node: n1, "+task, "VM 121 (db) on node n2 may be another", "id: 121")
	}
	for _, task := range []string{"state: current", "clone: tpl"} {
		l.leaves("name: db, node: n1, " + task).warns("is on node n2, not on n1")
	}
}

func TestAVMOnADeadNodeIsNotAbsent(t *testing.T) {
	l := newLab(t, withTwoDBs, func(c *pvelab.Cluster) { c.Timing.Statistics = time.Hour })
	l.leaves("name: cache, state: absent")
	// The cluster has had no time to learn this one's name.
	_, err := l.Do("POST", "/nodes/n2/qemu", "vmid", "122", "name", "cache")
	err = errors.Join(err, l.SetNodeDown("n2", true))
	if err != nil {
		t.Fatal(err)
	}
	for _, task := range []string{"state: absent", "node: n2, state: absent", "node: n3, clone: tpl", "state: started"} {
		l.refuses("name: cache, "+task, "node n2 does not answer")
	}
	l.refuses("vmid: 121, state: absent", "n2 is offline")
	l.converges("name: db, node: n1, state: absent")
	l.converges("name: web, clone: tpl, newid: 130")
}

func TestAHiddenVMIsNotAbsent(t *testing.T) {
	l := newLab(t, withWeb1, func(c *pvelab.Cluster) { c.Pools = []string{"team"} })
	token, err := l.AddToken("narrow@pve", pvelab.Grant{Path: "/pool/team", Privileges: []string{"VM.Audit", "VM.Allocate"}})
	if err != nil {
		t.Fatal(err)
	}
	l.setEnv(l.EnvFor(l.URL(), token)...)
	for _, task := range []string{"name: web1, state: absent", "name: web1, node: n1", "vmid: 120, state: absent"} {
		l.refuses(task, "VM.Audit on /vms")
	}
	l.leaves("name: web1, pool: team, state: absent")
}

func TestAbsentListsTheDisksThatGo(t *testing.T) {
	l := newLab(t, withWeb1)
	const task = "name: web1, state: absent, force: true"
	foreseen := l.check(task).warns("vm-120-disk-0", "10G")
	for _, o := range []outcome{foreseen, l.run(task).changed(true).warns()} {
		contains(t, o.Diff[len(o.Diff)-1].Prepared, "vm-120-disk-0", "10G")
	}
}

func TestAFailedVMThatIsKeptUnderAnotherName(t *testing.T) {
	l := newLab(t)
	l.run(web + badData + start).fails("First boot failed")
	l.ByHand("web", "PUT", "/config", "name", "web-old")
	l.keepsGuest("web-old", func() { l.converges(web + goodData + start).is(verdict.Done) })
	equal(t, "the new VM's id", l.Only("web").ID, 101)
}

// A clone has no name until it ends.
func TestACloneGivesWayToAnEarlierOne(t *testing.T) {
	l := newLab(t)
	l.OnWrite(func(request pvelab.Request, moment pvelab.Moment) {
		if moment == pvelab.Before && strings.HasSuffix(request.Path, "/clone") {
			if _, err := l.Do("POST", request.Path, "newid", "130", "name", "web", "description",
				"firstboot is creating this VM (marker v1:killed_lease1)"); err != nil {
				t.Error(err)
			}
		}
	})
	l.run(web + goodData + start).changed(true).is(verdict.Done)
	equal(t, "the VM and the number of all", fmt.Sprint(l.Only("web").ID, len(l.VMs())), "130 2")
}

func TestAnUnwritableCacheIsNoError(t *testing.T) {
	l := newLab(t)
	l.setEnv("XDG_CACHE_HOME=" + os.DevNull)
	l.run(web + badData + start).fails("First boot failed")
	l.converges(web + goodData + start).is(verdict.Done)
}

func TestAReleasedEntryLosesItsHashes(t *testing.T) {
	l := newLab(t)
	l.rebuild("unfinished", badData, true)
	l.converges("name: other, node: n1")
	entry, err := os.ReadFile(l.journal()[0])
	equal(t, "a password in the journal", err != nil || strings.Contains(string(entry), "password"), false)
	l.converges("name: unfinished, state: absent, force: true")
	equal(t, "the journal's entries", len(l.journal()), 0)
}

func TestNotesOfANewerReleaseAreRefused(t *testing.T) {
	l := newLab(t, withWeb1)
	for _, line := range []string{
		"<!-- firstboot seed v2 {} -->", "<!-- firstboot verdict v10 [] -->", "firstboot is creating this VM (marker v2:a-b)",
	} {
		l.ByHand("web1", "PUT", "/config", "description", "notes\n\n"+line)
		l.refuses("name: web1, update: true, description: other", "from a newer firstboot")
	}
}

func TestSkipLockHoldsAtTheFinish(t *testing.T) {
	l := newLab(t)
	l.becomeRoot()
	l.converges(web + goodData)
	l.ByHand("web", "PUT", "/config", "lock", "backup")
	l.converges(web + nextData + start + ", update: true, skiplock: true").is(verdict.Done)
	l.has("web", "lock", "backup", "description", `(?s).*"status":"done".*`)
}

func TestAPathKeepsAVariableThatIsNotSet(t *testing.T) {
	t.Setenv("CERTS", "/etc/certs")
	for written, want := range map[string]string{
		"$CERTS/ca": "/etc/certs/ca", "${CERTS}/ca": "/etc/certs/ca", "$NO_SUCH/ca": "$NO_SUCH/ca", "${NO_SUCH}": "${NO_SUCH}",
	} {
		equal(t, written, expandPath(written), want)
	}
}
