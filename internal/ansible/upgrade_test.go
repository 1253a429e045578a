package ansible

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/lab/pvelab"
)

// released holds what the module of that commit wrote for oldTask, with goodData or badData.
const released = "testdata/13871df"

func oldTask(name string) string {
	return "clone: tpl, node: n1, ciuser: ops, cipassword: hunter2, ipconfig: {ipconfig0: ip=dhcp}, name: " + name
}

// rebuild makes VM 100 as that module left it, with a reporter of format 1 in its seed.
func (l *lab) rebuild(name, data string, booted bool) {
	l.t.Helper()
	must := func(err error) {
		l.t.Helper()
		if err != nil {
			l.t.Fatal(err)
		}
	}
	var config map[string]string
	stored, err := os.ReadFile(filepath.Join(released, name+".json"))
	must(err)
	must(json.Unmarshal(stored, &config))
	records := config["description"]
	if name == "unfinished" {
		journal := os.DirFS(filepath.Join(released, "journal"))
		address := url.QueryEscape(l.env["PROXMOX_HOST"] + ":" + l.env["PROXMOX_PORT"])
		must(os.CopyFS(filepath.Join(l.env["XDG_CACHE_HOME"], "firstboot", "journal", address), journal))
		entry, err := os.ReadFile(l.journal()[0])
		must(err)
		records = string(entry)
	}

	document, err := renderDocument(userdata.UserData, asAnsibleSends(l.t, data[1:])["user_data"])
	must(err)
	composed, err := userdata.Compose(seed.Documents{UserData: document}, userdata.Settings{
		Name: name, InstanceID: regexp.MustCompile(`firstboot-[0-9a-f]{20}`).FindString(records),
		Boothook: []byte("#!/bin/sh\n# firstboot/1\n"),
	})
	must(err)
	must(l.AddFile(pvelab.File{Volume: "local:import/seed.raw", Content: string(seed.Build(composed.Documents))}))
	l.ByHand("tpl", "POST", "/clone", "newid", "100", "name", name, "full", "1")
	l.ByHand(name, "POST", "/config", "delete", "ide2", "ciuser", "ops", "cipassword", "hunter2", "ipconfig0", "ip=dhcp",
		"description", config["description"], "net0", config["net0"], "smbios1", config["smbios1"],
		"virtio15", "rbd:0,import-from=local:import/seed.raw,serial=firstboot-seed")
	if booted {
		l.ByHand(name, "POST", "/status/start")
		l.awaitCloudInit(name)
		contains(l.t, l.GuestFile(name, "/run/firstboot/report"), "firstboot/1")
	}
}

func (l *lab) journal() []string {
	entries, _ := filepath.Glob(filepath.Join(l.env["XDG_CACHE_HOME"], "firstboot", "journal", "*", "*.json")) // the pattern is valid
	return entries
}

// keepsGuest asserts that do neither restarts a running VM nor gives it another seed.
func (l *lab) keepsGuest(name string, do func()) {
	l.t.Helper()
	before := l.Only(name)
	do()
	after := l.Only(name)
	equal(l.t, "the seed", after.Config["virtio15"], before.Config["virtio15"])
	equal(l.t, "a restart", slices.Contains([]int{0, after.PID}, before.PID), true)
}

func TestAReleasedVMThatIsDone(t *testing.T) {
	l := newLab(t)
	l.rebuild("done", goodData, true)
	task := oldTask("done") + start + rerun
	l.isCheap(task + goodData).warns().is(verdict.Done)
	l.converges(task + nextData).is(verdict.Done)
	equal(t, "the file", l.GuestFile("done", "/srv/ok"), "two")
}

func TestAReleasedVMThatFailed(t *testing.T) {
	for _, name := range []string{"failed", "unfinished"} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.rebuild(name, badData, true)
			task := oldTask(name) + start + rerun
			l.keepsGuest(name, func() {
				l.leaves("name: " + name).warns("cloud-init failed").is(verdict.Failed)
				l.run(task + badData).fails("scripts-user").is(verdict.Failed)
			})
			l.converges(task + goodData).is(verdict.Done)
			equal(t, "the file", l.GuestFile(name, "/srv/ok"), "one")
			equal(t, "the journal's entries", len(l.journal()), 0)
		})
	}
}

func TestAReleasedVMThatNeverBooted(t *testing.T) {
	for name, edits := range map[string][]string{"by its agent": {"agent", "1"}, "by its console": {"agent", "0"}} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.rebuild("unbooted", goodData, false)
			l.ByHand("unbooted", "PUT", "/config", edits...)
			l.keepsGuest("unbooted", func() {
				l.isCheap(oldTask("unbooted") + goodData + rerun).warns().is(verdict.Pending)
				l.converges("name: unbooted" + start).warns().is(verdict.Done)
			})
		})
	}
}

// Such a seed does not say what it holds, so an edit could not be told from none.
func TestAReleasedVMWithOverwrittenNotes(t *testing.T) {
	l := newLab(t)
	l.rebuild("done", goodData, true)
	l.ByHand("done", "PUT", "/config", "description", "call Ann")
	task := oldTask("done") + nextData + rerun
	l.refuses(task, "The seed is not known", "remove virtio15 first")
	l.converges("name: done, delete: virtio15")
	l.converges(task).is(verdict.Done)
}
