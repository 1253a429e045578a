package ansible

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/lab/pvelab"
)

const (
	start = ", state: started"
	edit  = ", update: true"
	rerun = ", update: true, allow_restart: true"
)

// withStockImage leaves the template neither an agent nor a serial port.
func withStockImage(c *pvelab.Cluster) {
	c.Templates[0].Guest.NoAgent = true
	delete(c.Templates[0].Config, "agent")
	delete(c.Templates[0].Config, "serial0")
}

// awaitCloudInit returns once the guest has ended the boot that it is in.
func (l *lab) awaitCloudInit(name string) {
	l.t.Helper()
	path := fmt.Sprintf("/nodes/n1/qemu/%d/agent/file-read", l.Only(name).ID)
	harness.Await(l.t, "the end of cloud-init", func() bool {
		_, err := l.Do("GET", path, "file", "/run/cloud-init/result.json")
		return err == nil
	})
}

func TestEveryCommandCounts(t *testing.T) {
	l := newLab(t)
	l.run(web+start+", user_data: {runcmd: [systemctl restart nginx, echo ok]}").fails("`systemctl` at runcmd entry 1",
		"status 5").is(verdict.Failed)
	l.converges(web + start + `, user_data: {runcmd: ["systemctl restart nginx || true", echo ok]}`).is(verdict.Done)
}

func TestAHangFails(t *testing.T) {
	l := newLab(t)
	const hangs = web + start + ", user_data: {runcmd: [sleep 600]}, first_boot: {timeout: 2}"
	for range 2 {
		l.run(hangs).fails("`sleep` at runcmd entry 1").is(verdict.Failed)
	}
}

func TestAFailureStaysRed(t *testing.T) {
	for name, before := range map[string]string{"of a creation": "", "of a rerun": web + goodData + start} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			if before != "" {
				l.converges(before)
			}
			l.run(web + badData + start + rerun).fails("status 7")
			pid := l.Only("web").PID
			// As in CI, where each run has a new container.
			l.setEnv("XDG_CACHE_HOME=" + t.TempDir())

			for _, task := range []string{web + badData + start + rerun, web + badData + edit, "name: web" + start} {
				l.failsAgain(task, "status 7", "Each run fails until", "first_boot: {verify: warn}").is(verdict.Failed)
			}
			for _, task := range []string{
				"name: web", web + badData, "name: web, state: current", "name: web" + start + ", first_boot: {verify: warn}",
			} {
				l.leaves(task).warns("cloud-init failed").is(verdict.Failed)
			}
			l.check(web + badData + start).warns("cloud-init failed")
			equal(t, "the process", l.Only("web").PID, pid)

			l.converges(web + nextData + start + rerun).is(verdict.Done)
			equal(t, "the file", l.GuestFile("web", "/srv/ok"), "two")
			l.isCheap(web + nextData + start + rerun).warns().is(verdict.Done)
		})
	}
}

func TestAFailedVMCanBeStoppedAndRemoved(t *testing.T) {
	l := newLab(t)
	l.run(web + badData + start).fails("status 7")
	l.converges("name: web, state: stopped").warns("cloud-init failed")
	l.run("name: web" + start).fails("status 7")
	l.run("name: web, update: true, onboot: true").changed(true).warns("cloud-init failed")
	l.run("name: web" + start).fails("status 7")
	l.converges("name: web, state: absent, force: true")
}

func TestLoweringVerifyFinishesAFailedCreation(t *testing.T) {
	l := newLab(t)
	l.run(web + badData + start).fails("status 7")
	pid := l.Only("web").PID
	l.converges(web + badData + start + ", first_boot: {verify: warn}").warns("status 7").is(verdict.Failed)
	equal(t, "the process", l.Only("web").PID, pid)
	l.failsAgain(web+badData+start, "status 7")
}

func TestASeedThatAwaitsItsRestart(t *testing.T) {
	l := newLab(t)
	l.converges(web + goodData + start)
	pid := l.Only("web").PID
	l.converges(web + nextData + edit).is(verdict.Pending)
	for _, task := range []string{web + nextData + edit, "name: web" + start, "name: web, state: current"} {
		equal(t, "restart_required of "+task, l.leaves(task).warns().is(verdict.Pending).RestartRequired, true)
	}
	equal(t, "the process", l.Only("web").PID, pid)

	equal(t, "restart_required in check mode", l.check(web+nextData+rerun).RestartRequired, false)
	equal(t, "restart_required", l.converges(web+nextData+rerun).is(verdict.Done).RestartRequired, false)
	equal(t, "the file", l.GuestFile("web", "/srv/ok"), "two")

	// A new key alone is no reason to run every command again.
	pid = l.Only("web").PID
	l.converges(web + nextData + rerun + ", sshkeys: " + l.Key).is(verdict.Pending)
	equal(t, "the process", l.Only("web").PID, pid)
}

func TestABootByHandIsJudgedByTheNextTask(t *testing.T) {
	l := newLab(t)
	l.converges(web + goodData + start)
	l.converges(web + badData + edit).is(verdict.Pending)
	l.Reboot("web")
	pid := l.Only("web").PID
	l.leaves("name: web, state: current").warns("status 7").is(verdict.Failed)
	equal(t, "restart_required", l.run(web+badData+rerun).fails("status 7").RestartRequired, false)
	equal(t, "the process", l.Only("web").PID, pid)
}

func TestACancelledWaitIsTakenUpAgain(t *testing.T) {
	const slow = web + start + rerun + `, user_data: {runcmd: [sleep 4, "false", echo ok]}`
	for name, before := range map[string]string{"of a creation": "", "of a rerun": web + goodData + start} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			if before != "" {
				l.converges(before)
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			l.ClearLog()
			ended := make(chan outcome, 1)
			go func() { ended <- l.runUntil(ctx, slow) }()
			harness.Await(t, "the wait", func() bool {
				report, _ := l.Do("GET", "/nodes/n1/qemu/100/agent/file-read", "file", "/run/firstboot/report") // none yet is empty
				asked := slices.ContainsFunc(l.Requests(), func(r pvelab.Request) bool { return strings.HasSuffix(r.Path, "/file-read") })
				return len(ended) > 0 || asked && strings.Contains(string(report), ":sleep")
			})
			cancel()
			(<-ended).fails("the wait for its first boot ended").is(verdict.Pending)

			pid := l.Only("web").PID
			l.setEnv("XDG_CACHE_HOME=" + t.TempDir())
			l.run(slow).fails("`false` at runcmd entry 2").is(verdict.Failed)
			equal(t, "the process", l.Only("web").PID, pid)
		})
	}
}

func TestASnapshotRollback(t *testing.T) {
	l := newLab(t)
	l.converges(web + goodData + start)
	l.run(web + badData + rerun).fails("status 7")
	l.ByHand("web", "POST", "/snapshot", "snapname", "broken")
	l.converges(web + nextData + rerun).is(verdict.Done)
	l.ByHand("web", "POST", "/snapshot/broken/rollback")

	l.leaves("name: web, state: current").is(verdict.Pending)
	l.run("name: web" + start).fails("status 7")
	l.converges(web + nextData + rerun).is(verdict.Done)
	equal(t, "the file", l.GuestFile("web", "/srv/ok"), "two")
}

func TestAStockImageGetsAVerdict(t *testing.T) {
	l := newLab(t, withStockImage)
	const addressed = "clone: tpl, node: n1, ciuser: ops, ipconfig: {ipconfig0: ip=192.0.2.10/24}" + start
	l.converges("name: native, " + addressed).warns().is(verdict.Done)
	l.has("native", "serial0", "socket", "description", "")
	l.isCheap("name: native, " + addressed)

	l.run("name: custom, "+addressed+", user_data: {runcmd: [exit 1]}").fails("runcmd entry 1", "status 1")

	l.converges("name: unasked, " + addressed + ", first_boot: {verify: off}").warns()
	l.has("unasked", "serial0", "")
	l.converges("name: mute, " + addressed + ", serial: {serial0: ''}").warns("no way to ask").is(verdict.Unverified)
}

func TestOtherAgentsAreNotFailed(t *testing.T) {
	l := newLab(t, func(c *pvelab.Cluster) { c.Templates[0].Guest.NoCloudInit = true })
	const guest = "clone: tpl, node: n1, ipconfig: {ipconfig0: ip=192.0.2.10/24}, first_boot: {timeout: 3, agent_timeout: 1}" + start
	l.converges("name: talos, " + guest).is(verdict.Unverified)
	l.converges("name: flatcar, " + guest + `, user_data: '{"ignition": {"version": "3.3.0"}}'`).is(verdict.Unverified)
	l.check("name: windows, ostype: win11, " + guest + goodData).warns("Windows")
	l.run("name: bare, " + guest + goodData).fails("First boot failed")
}

func TestNoSecretInAnError(t *testing.T) {
	l := newLab(t)
	const (
		secret = "Tr0ub4dor"
		leaks  = web + start + `, user_data: {runcmd: ["echo mysql -p` + secret + ` failed; echo curl -u admin:` + secret +
			`; ls /srv/absent"]}`
		log = "sudo less /var/log/cloud-init-output.log"
	)
	shown := l.run(leaks).fails("[redacted]", "/srv/absent", "No such file")
	unlogged := l.run("_ansible_no_log: true, "+leaks).fails("`ls` at runcmd entry 1", log)
	blind := l.run("name: web"+start).fails("First boot failed", log)
	for _, text := range []string{
		shown.String(), unlogged.String(), blind.String(), l.leaves("name: web").String(), l.Only("web").Config["description"],
	} {
		equal(t, "a secret in "+text, strings.Contains(text, secret), false)
	}
}

func TestRequireFailsBeforeAnyWrite(t *testing.T) {
	l := newLab(t, withStockImage)
	const require = ", first_boot: {verify: require}"
	l.refuses(web+goodData+require, "will not be started", "first_boot: {verify: require}")
	l.refuses(web+require+", state: stopped", "will not be started")
	l.refuses(web+require+start+", serial: {serial0: ''}", "no way to ask")
	l.converges(web + goodData)
	l.refuses(web+nextData+edit+require, "will not be started")
}
