//go:build unix

package verdict_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"firstboot/internal/cloudinit/verdict"
)

const (
	savedReport   = "/var/lib/cloud/instance/firstboot/report"
	presentReport = "/run/firstboot/report"
)

func framed(format int, payload string) string {
	return fmt.Sprintf("firstboot/%d %d %s\n", format, len(payload), payload)
}

// bootWithSaved is the boot after one that saved this report.
func (s *sandbox) bootWithSaved(report string) {
	s.boot(ourID).runcmd().finish()
	s.shutDown()
	s.write(savedReport, report)
	s.write("/dev/ttyS0", "")
	s.boot(ourID)
}

func TestReporterShowsOnlyTheProofOfItsClass(t *testing.T) {
	for toolbox := range toolboxes {
		for _, test := range []struct{ state, failed, signs, stopped, doubted, want string }{
			{state: "finished", want: "word-done"},
			{state: "finished", signs: "warning,script,unfollowed", want: "word-other"},
			{state: "finished", doubted: "runcmd:2:error:1", want: "word-other"},
			{state: "unproven", want: "word-other"},
			{state: "hidden", want: "word-other"},
			{state: "interrupted", want: "word-failed"},
			{state: "reused", want: "word-failed"},
			{state: "finished", failed: "ntp", want: "word-failed"},
			{state: "unproven", stopped: "runcmd:2::1", want: "word-failed"},
			{state: "finished", signs: "no-seed", want: "word-failed"},
			{state: "finished", signs: "bad-seed", want: "word-failed"},
			{state: "finished", signs: "warning,no-header", want: "word-failed"},
			{state: "finished", signs: "bad-yaml,warning", want: "word-failed"},
			{state: "finished", signs: "dropped", want: "word-failed"},
			{state: "finished", signs: "error", want: "word-failed"},
		} {
			t.Run(toolbox, func(t *testing.T) {
				t.Parallel()
				summary := func(proof string) string {
					return framed(2, fmt.Sprintf(
						"report state=%s module= failed=%s signs=%s stopped=%s doubted=%s steps= proof=%s lines=0 id=a failed=b",
						test.state, test.failed, test.signs, test.stopped, test.doubted, proof))
				}
				s := newSandbox(t, false, toolbox)
				s.bootWithSaved(summary(""))
				if got, want := s.read(presentReport), summary(test.want); got != want || s.read("/dev/ttyS0") == "" {
					t.Errorf("got  %swant %s", got, want)
				}
			})
		}
	}
}

func TestReporterNeitherSavesAProofNorRevealsAnother(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, false, "dash+mawk")
	s.reportOn("set -x\nenv\nfalse\ntrue")
	words := regexp.MustCompile(`word-[a-z]+`)
	for _, channel := range []string{"/dev/ttyS0", "/xenstore"} {
		for line := range strings.Lines(s.read(channel)) {
			want := "[]"
			if strings.Contains(line, "state=running") {
				want = "[word-running]"
			} else if strings.Contains(line, "state=") {
				want = "[word-failed]"
			}
			if got := fmt.Sprint(words.FindAllString(line, -1)); got != want {
				t.Errorf("%s has %s, want %s: %s", channel, got, want, line)
			}
		}
	}
	if kept := s.read(savedReport) + s.read(outputLog); !strings.Contains(kept, " proof= ") || words.MatchString(kept) {
		t.Errorf("the disk has:\n%s", kept)
	}
}

func TestReporterHasOneLineOfProofs(t *testing.T) {
	for proofs, want := range map[verdict.Proofs]string{
		{}:            "[proofs='']",
		sandboxProofs: "[proofs='word-running word-done word-failed word-other']",
	} {
		if got := fmt.Sprintf("%s", regexp.MustCompile(`(?m)^proofs=.*`).FindAll(verdict.Reporter(proofs), -1)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestReporterPublishesASavedReportOfFormatOne(t *testing.T) {
	const text, fields = `output größer \n  * `, "report state=finished module= failed=scripts-user signs=error"
	for toolbox := range toolboxes {
		t.Run(toolbox, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t, false, toolbox)
			s.bootWithSaved(framed(1, text) + framed(1, fields+" lines=1 id=größer"))
			want := framed(2, text) + framed(2, fields+" stopped= doubted= steps= proof=word-failed lines=1 id=größer")
			s.until("the report in format 2", func() bool { return strings.Contains(s.read("/dev/ttyS0"), want) })
		})
	}
}

func TestReporterNamesWhatIsRunning(t *testing.T) {
	for toolbox := range toolboxes {
		t.Run(toolbox, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t, false, toolbox)
			s.hurry()
			s.boot(ourID).start("ntp")
			s.addScript("runcmd", strings.Repeat("true\n", 30)+"echo a && cat\ntrue")
			s.sync()
			s.until("the module", func() bool { return field(s.read(presentReport), "module") == "ntp" })

			s.runVendorScripts()
			s.start("scripts-user")
			s.sync()
			script := s.script(runcmdFile)
			input, err := script.StdinPipe()
			s.must(err)
			s.must(script.Start())
			defer func() { s.must(input.Close()); s.must(script.Wait()) }()
			want := regexp.MustCompile(
				`state=running module=scripts-user .* steps=runcmd:14:true,\S*,runcmd:32:echo,runcmd:32:cat proof=word-running `)
			for _, channel := range []string{presentReport, "/xenstore", "/dev/ttyS0"} {
				s.until("the command in "+channel, func() bool { return want.MatchString(s.read(channel)) })
			}
		})
	}
}

var hiddenRepeat = regexp.MustCompile("\x1b_\n(firstboot/2 .*\n)+\x1b\\\\")

func TestReporterShowsEachStateOnceAndRepeatsItUnseen(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, false, "dash+mawk")
	s.hurry()
	s.boot(ourID)
	s.until("a repeat", func() bool { return hiddenRepeat.MatchString(s.read("/dev/ttyS0")) })
	s.runcmd().finish()
	s.sync()
	s.must(s.watcher.Wait())
	s.watcher = nil

	console, states := s.read("/dev/ttyS0"), regexp.MustCompile(`state=\S+`)
	for where, text := range map[string]string{"a terminal": hiddenRepeat.ReplaceAllString(console, ""), "xenstore": s.read("/xenstore")} {
		if got := strings.Count(text, "state=finished"); got != 1 || where != "xenstore" && len(states.FindAllString(text, -1)) != 2 {
			t.Errorf("%s shows:\n%s", where, text)
		}
	}
	if got := strings.Count(console, "state=finished"); got != 3 {
		t.Errorf("the result was sent %d times, want 3:\n%q", got, console)
	}
}

func TestReporterNeverFallsSilentAboutAFailure(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, false, "dash+mawk")
	s.reportOn("false\ntrue")
	s.bootAgain().bootAgain().bootAgain()
	s.shutDown()
	s.hurry()
	s.write("/dev/ttyS0", "")
	s.boot(ourID)
	s.until("more repeats than a success gets", func() bool { return strings.Count(s.read("/dev/ttyS0"), "stopped=runcmd:2:false:1") > 5 })
}

func TestReporterWritesToXenbusWithoutTheCommand(t *testing.T) {
	for toolbox, device := range map[string]string{
		"dash+mawk": "/dev/xen/xenbus",
		"bash+gawk": "/proc/xen/xenbus",
		"busybox":   "/dev/xen/xenbus",
	} {
		t.Run(toolbox, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t, false, toolbox)
			s.must(os.Remove(s.root + "/bin/xenstore-write"))
			s.write(device, "")
			s.must(os.Remove(s.root + device))
			s.must(syscall.Mkfifo(s.root+device, 0o600))
			bus, err := os.OpenFile(s.root+device, os.O_RDWR, 0)
			s.must(err)
			defer bus.Close()

			report := s.reportOn(strings.Repeat("true\n", 20))
			_, err = bus.WriteString("end")
			s.must(err)
			sent := make([]byte, 1<<16)
			size, err := bus.Read(sent)
			s.must(err)

			var values []string
			for messages := bytes.NewBuffer(sent[:size]); messages.String() != "end"; {
				var header struct{ Type, Request, Transaction, Length uint32 }
				s.must(binary.Read(messages, binary.LittleEndian, &header))
				value, isOurKey := strings.CutPrefix(string(messages.Next(int(header.Length))), "vm-data/firstboot\x00")
				if header.Type != 11 || header.Transaction != 0 || !isOurKey {
					t.Fatalf("not a write of the key: %+v %q", header, value)
				}
				values = append(values, value)
			}
			if len(values) < 2 || field(values[0], "state") != "running" || values[len(values)-1]+"\n" != report {
				t.Errorf("got %q, want a running report and at last %q", values, report)
			}
		})
	}
}
