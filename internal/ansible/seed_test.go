package ansible

import (
	"strings"
	"testing"

	"firstboot/internal/cloudinit/verdict"
)

func (l *lab) overwriteNotes() { l.ByHand("web", "PUT", "/config", "description", "call Ann") }

func TestOverwrittenNotes(t *testing.T) {
	l := newLab(t)
	l.converges(web + goodData + start)
	pid := l.Only("web").PID
	l.overwriteNotes()
	l.run(web + goodData + start + rerun).changed(false).warns().is(verdict.Done)
	l.isCheap(web + goodData + start + rerun).is(verdict.Done)
	equal(t, "the process", l.Only("web").PID, pid)

	l.overwriteNotes()
	l.converges(web + nextData + rerun).is(verdict.Done)
	equal(t, "the file", l.GuestFile("web", "/srv/ok"), "two")

	l.run(web + badData + rerun).fails("status 7")
	l.overwriteNotes()
	l.leaves("name: web").warns("status 7")
	l.run(web + badData + rerun).fails("status 7")
	l.has("web", "description", `(?s)call Ann\s+<!--.*`)
}

const (
	cloneTask    = "clone: tpl, node: n1, name: web"
	settingsTask = "name: web, update: true, ciuser: ops, ipconfig: {ipconfig0: ip=192.0.2.10/24}, sshkeys: "
)

func TestThreeTasksWithDocuments(t *testing.T) {
	l := newLab(t)
	l.converges(cloneTask + goodData)
	l.refuses(settingsTask+l.Key, "cannot reach the guest", "ciuser, ipconfig0, sshkeys", "Give the argument user_data here too")
	l.converges(settingsTask + l.Key + goodData).is(verdict.Pending)
	l.converges("name: web" + start).warns().is(verdict.Done)
	contains(t, l.GuestFile("web", "/home/ops/.ssh/authorized_keys"), l.Key)
	equal(t, "the file", l.GuestFile("web", "/srv/ok"), "one")
	for _, task := range []string{cloneTask + goodData, settingsTask + l.Key + goodData, settingsTask + l.Key} {
		l.leaves(task).warns().is(verdict.Done)
	}
}

func TestThreeTasksOnProxmoxsDrive(t *testing.T) {
	l := newLab(t, withStockImage)
	l.converges(cloneTask).warns()
	l.has("web", "serial0", "")
	l.converges(settingsTask + l.Key).is(verdict.Pending)
	l.has("web", "serial0", "socket")
	l.converges("name: web" + start).warns().is(verdict.Done)
	l.has("web", "description", "")
}

func TestDeletingASettingOfTheSeed(t *testing.T) {
	l := newLab(t)
	l.converges(web + goodData + start + ", nameservers: [192.0.2.53], cpulimit: 1")
	inSeed := func() bool {
		volume, _, _ := strings.Cut(l.Only("web").Config["virtio15"], ",")
		image, err := l.ReadVolume("n1", volume)
		equal(t, "the error", err, nil)
		return strings.Contains(string(image), "192.0.2.53")
	}
	equal(t, "the name server in the seed", inSeed(), true)
	const removal = "name: web, delete: 'cpulimit,nameserver'"
	l.refuses(removal, "cannot reach the guest", "nameserver")
	equal(t, "restart_required", l.converges(removal+goodData+", cipassword: hunter2").is(verdict.Pending).RestartRequired, true)
	l.has("web", "nameserver", "", "cpulimit", "")
	l.leaves(web + goodData + edit).warns()
	l.run("name: web, state: restarted").changed(true).is(verdict.Done)
	equal(t, "the name server in the seed", inSeed(), false)
}

func TestDeletingASettingOfProxmoxsDrive(t *testing.T) {
	l := newLab(t)
	l.converges(web + start + ", nameservers: [192.0.2.53]")
	l.converges("name: web, delete: nameserver").is(verdict.Pending)
	l.run("name: web, state: restarted").changed(true).is(verdict.Done)
}

func TestASeedWithoutThePasswordIsRefused(t *testing.T) {
	l := newLab(t)
	l.converges(web + goodData)
	l.refuses("name: web"+nextData+edit, "The password is not known")
}
