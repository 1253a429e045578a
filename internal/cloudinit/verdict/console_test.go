package verdict_test

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/testenv"
)

// The consoles were recorded from cloud-init 25.1.4, on a drive like Proxmox's own.
func TestRecordedConsoles(t *testing.T) {
	recorded := func(name string) string {
		content, err := os.ReadFile(testenv.Shared(t, "guest/console/"+name+".txt"))
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	success := recorded("success")
	beginning, end, _ := strings.Cut(success, "Completed socket interaction for boot stage config")
	connections := []func(context.Context) (io.ReadCloser, error){consoleOf(beginning), liveConsole(end)}
	for name, test := range map[string]struct {
		console func(context.Context) (io.ReadCloser, error)
		want    expectation
	}{
		"success": {liveConsole(success), expectation{status: verdict.Done, detail: "does not tell which instance"}},
		"a failed command": {liveConsole(recorded("failed-runcmd")),
			expectation{status: verdict.Failed, detail: "module scripts-user", quotes: []string{"Unit nginx.service not found"}}},
		"no header": {liveConsole(recorded("no-header")),
			expectation{status: verdict.Failed, detail: "#cloud-config", omits: []string{"web1"}}},
		"no seed":                  {liveConsole(recorded("no-seed")), unverified("does not run cloud-init")},
		"a second boot":            {liveConsole(recorded("second-boot")), unverified("the whole of a first boot")},
		"one after a failure":      {liveConsole(recorded("second-boot-after-failure")), unverified("the whole of a first boot")},
		"a reader that comes late": {liveConsole(end), unverified("the whole of a first boot")},
		"a reboot in the middle":   {liveConsole(beginning+"\n", success), unverified("the whole of a first boot")},
		"a last line of the user's own": {
			liveConsole(strings.Replace(success, "finished at", "ready at", 1)), unverified("the whole of a first boot")},
		"a hang": {liveConsole(beginning + "\n"), failed("still running in its stage modules-config")},
		"a warning that trails the end": {
			timedConsole(2*time.Second, success+"\n", "2026-12-31 21:12:50,000 - util.py[WARNING]: Used fallback datasource\n"),
			failed("did not find the seed")},
		"a lost connection": {func(ctx context.Context) (io.ReadCloser, error) {
			open := connections[0]
			connections = connections[1:]
			return open(ctx)
		}, unverified("the whole of a first boot")},
	} {
		t.Run(name, func(t *testing.T) {
			got, _ := ask(t, verdict.Watch{Console: test.console, AnyAgent: true})
			test.want.check(t, got)
		})
	}
}

func TestOnlyTheReporterIsBelieved(t *testing.T) {
	report := func(state, stopped, proof string) string {
		return format2("state=" + state + " module= failed= signs= stopped=" + stopped + " doubted= steps= proof=" + proof)
	}
	others, _ := verdict.NewProofs("another secret")
	atWork, good := report("running", "", proofs.Running), report("finished", "", proofs.Done)
	bad := report("finished", "runcmd:2:ls:2", proofs.Failed)
	hangs := failed("still running")
	for name, test := range map[string]struct {
		typed, then string
		want        expectation
	}{
		"nothing":                   {"", good, done},
		"format 1":                  {allWell, "", hangs},
		"no proof":                  {report("finished", "", ""), "", hangs},
		"the proof of another seed": {report("finished", "", others.Done), "", hangs},
		"the proof that it is at work": {report("finished", "", proofs.Running),
			bad, failed("`ls` at line 1 of runcmd ended with status 2")},
		"the proof that it has failed": {report("finished", "", proofs.Failed), bad, failed("status 2")},
		"a failure":                    {report("finished", "runcmd:2:ls:2", proofs.Running), good, done},
		"cloud-init's own lines":       {"Cloud-init v. 25.1.4 finished at noon. Datasource DataSourceNone\n", good, done},
	} {
		t.Run(name, func(t *testing.T) {
			got, _ := ask(t, verdict.Watch{
				Reporter: true, Seal: seal, IsInstance: isOurs, Console: liveConsole(atWork, test.typed, test.then),
			})
			test.want.check(t, got)
		})
	}
}

func TestEachStageAndCommandIsTold(t *testing.T) {
	at := func(state, steps string) string {
		return format2("state=" + state + " module=scripts-user failed= signs= stopped= doubted= steps=" + steps + " proof=")
	}
	var told []string
	ask(t, verdict.Watch{Reporter: true, Progress: func(news string) { told = append(told, news) }, Console: liveConsole(
		"Cloud-init v. 25.1.4 running 'init-local' at noon\n", at("running", "runcmd:2:ls"),
		at("running", "runcmd:2:ls"), at("finished", "runcmd:2:ls,part-001:7:"))})
	want := "cloud-init is running in its stage init-local|cloud-init is running in its module scripts-user|" +
		"the guest runs `ls` at line 1 of runcmd|the guest runs line 7 of the script part-001"
	if got := strings.Join(told, "|"); got != want {
		t.Errorf("got %q", told)
	}
}
