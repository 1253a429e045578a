package verdict_test

import (
	"fmt"
	"strings"
	"testing"

	"firstboot/internal/cloudinit/verdict"
)

const (
	password = "correct-horse-battery"
	notFound = "/var/lib/cloud/instance/scripts/runcmd: 2: foo: not found"
	runparts = "RuntimeError('Runparts: 1 failures (runcmd) in 1 attempted commands')"
)

type expectation struct {
	status verdict.Status
	detail string   // a part of it
	quotes []string // a part of each of some
	omits  []string // parts of neither
}

func (want expectation) check(t *testing.T, got verdict.Verdict) {
	t.Helper()
	if got.Status != want.status || !strings.Contains(got.Detail, want.detail) {
		t.Errorf("got %s, want %s with %q:\n%s", got.Status, want.status, want.detail, got.Message())
	}
	for _, quote := range want.quotes {
		if !strings.Contains(strings.Join(got.Quotes, "\n"), quote) || strings.Contains(got.Detail, quote) {
			t.Errorf("%q should be among the quotes, and only there:\n%s", quote, got.Message())
		}
	}
	for _, text := range append(want.omits, password, "ci-info", "ED25519") {
		if strings.Contains(got.Message(), text) {
			t.Errorf("%q should be left out:\n%s", text, got.Message())
		}
	}
}

var done = expectation{status: verdict.Done}

func failingCommand(g *guest) *guest {
	return g.startRuncmd("foo").print("earlier output", notFound).fail("scripts-user", runparts)
}

var commandFailed = expectation{status: verdict.Failed, detail: "module scripts-user", quotes: []string{"foo: not found"}}

// histories are lives of a guest on which every channel must agree.
var histories = []struct {
	name string
	live func(g *guest)
	want expectation
	// agentAlone is set where an agent without the reporter can prove less.
	agentAlone *expectation
}{
	{name: "all well", want: done,
		live: func(g *guest) { g.boot(ourID).runcmd("hello").finish() }},
	{name: "a failing command", want: commandFailed,
		live: func(g *guest) { failingCommand(g.boot(ourID)).finish() }},
	{name: "a failing command that is far from the end of the output", want: commandFailed,
		live: func(g *guest) {
			g.boot(ourID).startRuncmd("foo").print(notFound)
			for i := range 500 {
				g.print(fmt.Sprint("progress ", i))
			}
			g.fail("scripts-user", runparts).finish()
		}},
	{name: "a missing command that is not the last",
		want: expectation{status: verdict.Degraded, detail: "set -e", quotes: []string{"foo: not found"}},
		live: func(g *guest) { g.boot(ourID).runcmd(notFound, "carrying on").finish() }},
	{name: "a failing package and a failing command",
		want: expectation{status: verdict.Failed, detail: "modules package-update-upgrade-install, scripts-user",
			quotes: []string{"Temporary failure resolving", "{'htop'}", "foo: not found"}, omits: []string{"Ign:"}},
		live: func(g *guest) {
			g.boot(ourID).start("package_update_upgrade_install").
				print("Ign:1 http://mirror.example/debian", "  Temporary failure resolving 'mirror.example'").
				warn("Failure when attempting to install packages: ['htop']").
				fail("package_update_upgrade_install", `PackageInstallerError("Failed to install the following packages: {'htop'}.")`)
			failingCommand(g).finish()
		}},
	{name: "an error outside any module",
		want: expectation{status: verdict.Failed, detail: "ended with an error", quotes: []string{"Unknown network config version"}},
		live: func(g *guest) {
			g.boot(ourID).errors = []string{"Unknown network config version: 3"}
			g.runcmd().finish()
		}},
	{name: "no header",
		want: expectation{
			status: verdict.Failed, detail: "#cloud-config", quotes: []string{"Unhandled non-multipart"}, omits: []string{"hunte"},
		},
		live: func(g *guest) {
			g.boot(ourID, "Unhandled non-multipart (text/x-not-multipart) userdata: 'b'deprecated_pass: hunte'...'").runcmd().finish()
		}},
	{name: "broken YAML",
		want: expectation{status: verdict.Failed, detail: "YAML", quotes: []string{"line 2 column 17"}, omits: []string{"unknown-secret"}},
		live: func(g *guest) {
			g.boot(ourID, "Failed loading yaml blob. Invalid format at line 2 column 17: \"while scanning\n    password: unknown-secret%\n",
				"Failed at merging in cloud config part from part-001: empty cloud config").runcmd().finish()
		}},
	{name: "a template that Jinja cannot render",
		want: expectation{status: verdict.Failed, detail: "ignored that part", quotes: []string{"part-001"}},
		live: func(g *guest) {
			g.boot(ourID, "Ignoring jinja template for part-001: unexpected '}'").runcmd().finish()
		}},
	{name: "harmless warnings", want: done,
		live: func(g *guest) {
			g.boot(ourID, "Failed at merging in cloud config part from part-001: empty cloud config",
				"DEPRECATED: 'user' of type string is deprecated").runcmd().finish()
		}},
	{name: "a warning",
		want: expectation{status: verdict.Degraded, detail: "with warnings", quotes: []string{"schema validation"}},
		live: func(g *guest) { g.boot(ourID, "cloud-config failed schema validation!").runcmd().finish() }},
	{name: "secrets and control characters",
		want: expectation{
			status: verdict.Failed,
			quotes: []string{"login [redacted] refused", "größer"},
			omits:  []string{"\x1b", "\a", "correct"},
		},
		live: func(g *guest) {
			g.boot(ourID).startRuncmd("login").
				print("login "+password+" refused\a", "\x1b[2Jgrößer", strings.Repeat("x ", 115)+password).
				fail("scripts-user", runparts).finish()
		}},

	{name: "a reboot after the end", want: done,
		live: func(g *guest) { g.boot(ourID).runcmd().finish().bootAgain() }},
	{name: "a reboot after the last command", want: done,
		live: func(g *guest) { g.boot(ourID).runcmd().start("keys-to-console").terminate().bootAgain() }},
	{name: "a reboot that overtakes the last command", want: done,
		agentAlone: &expectation{status: verdict.Unverified, detail: "ends with a reboot"},
		live:       func(g *guest) { g.boot(ourID).startRuncmd("echo we will reboot", "'reboot'").terminate().bootAgain() }},
	{name: "a reset in a script that ends with a reboot",
		want: expectation{status: verdict.Unverified, detail: "ends with a reboot"},
		live: func(g *guest) { g.boot(ourID).startRuncmd("sleep 99", "reboot -f").bootAgain() }},
	{name: "a reboot in the middle",
		want: expectation{status: verdict.Failed, detail: "interrupted cloud-init in its module scripts-user", quotes: []string{"so far"}},
		live: func(g *guest) {
			g.boot(ourID).startRuncmd("reboot", "sleep 40", "reboot").print("so far").terminate().bootAgain()
		}},
	{name: "a reset in the middle",
		want: expectation{status: verdict.Failed, detail: "interrupted cloud-init in its module write-files"},
		live: func(g *guest) { g.boot(ourID).start("write_files").bootAgain() }},
	{name: "a failure that a reboot wipes from the result",
		want: expectation{status: verdict.Failed, detail: "module ntp", quotes: []string{"no chrony"}},
		live: func(g *guest) {
			g.boot(ourID).start("ntp").print("no chrony").fail("ntp", "Error()").runcmd().terminate().bootAgain()
		}},
	{name: "a failure and then a clean boot", want: commandFailed,
		live: func(g *guest) { failingCommand(g.boot(ourID)).finish().bootAgain() }},
	{name: "a clean first boot and then a failure", want: done,
		live: func(g *guest) {
			g.boot(ourID).runcmd().finish().boot(ourID).start("bootcmd").fail("bootcmd", "Error()").runcmd().finish()
		}},
	{name: "cloud-init's own reboot after an upgrade", want: done,
		live: func(g *guest) { rebootAfterUpgrade(g.boot(ourID)).bootAgain() }},
	{name: "a failure after cloud-init's own reboot", want: commandFailed,
		live: func(g *guest) { failingCommand(rebootAfterUpgrade(g.boot(ourID)).boot(ourID)).finish() }},

	{name: "a rerun after a failure", want: done,
		live: func(g *guest) { failingCommand(g.boot("earlier")).finish().daysLater().boot(ourID).runcmd().finish() }},
	{name: "a failing rerun after a success", want: commandFailed,
		live: func(g *guest) {
			failingCommand(g.boot("earlier").runcmd().finish().daysLater().boot(ourID)).finish().bootAgain()
		}},
	{name: "a return to an earlier instance id",
		want:       expectation{status: verdict.Failed, detail: "already run this instance id"},
		agentAlone: &expectation{status: verdict.Unverified, detail: "does not prove"},
		live: func(g *guest) {
			g.boot(ourID).runcmd().finish().boot("between").runcmd().finish().boot(ourID).runcmd().finish()
		}},
	{name: "a template that ignores the seed",
		want: expectation{status: verdict.Failed, detail: "cloud-init clean", quotes: []string{"the-template"}},
		live: func(g *guest) { clone(g.boot("the-template").runcmd().finish()).bootAgain() }},
	{name: "a template that ran the same instance id",
		want:       expectation{status: verdict.Failed, detail: "already run this instance id"},
		agentAlone: &expectation{status: verdict.Unverified, detail: "cloud-init clean"},
		live:       func(g *guest) { clone(g.boot(ourID).runcmd().finish()).bootAgain() }},
}

func rebootAfterUpgrade(g *guest) *guest {
	g.start("package-update-upgrade-install")
	if g.old {
		g.warn("Rebooting after upgrade or install per /var/run/reboot-required")
	} else {
		g.log("INFO", "***WARNING*** Rebooting after upgrade or install per /var/run/reboot-required")
	}
	return g.terminate()
}

func clone(g *guest) *guest {
	g.files["/sys/class/dmi/id/product_uuid"] = "another\n"
	return g.daysLater()
}

var versions = map[string]bool{"22.4": true, "25.1": false}
