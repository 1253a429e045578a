//go:build unix

package verdict_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const (
	scriptsDir = "/var/lib/cloud/instance/scripts/"
	marker     = scriptsDir + "vendor/~firstboot"
)

// addScript writes a script whose /bin/sh is the toolbox's shell.
func (s *sandbox) addScript(name, text string) {
	if _, err := os.Lstat(s.root + "/shell/sh"); err != nil {
		s.must(os.MkdirAll(s.root+"/shell", 0o700))
		s.must(os.Symlink(s.shell[0], s.root+"/shell/sh"))
	}
	if !strings.HasPrefix(text, "#!") {
		text = "#!/bin/sh\n" + text + "\n"
	}
	s.write(scriptsDir+name, strings.Replace(text, "#!/bin/sh", "#!"+s.root+"/shell/sh", 1))
}

// script returns the command that runs a script as the kernel would. Executing a file that
// was just written can fail while another test forks.
func (s *sandbox) script(path string) *exec.Cmd {
	shebang, _, _ := strings.Cut(s.read(path), "\n")
	words := strings.SplitN(strings.TrimPrefix(shebang, "#!"), " ", 2)
	command := exec.Command(words[0], append(words[1:], s.root+path)...)
	command.Dir, command.Env = s.root, s.command().Env
	return command
}

func (s *sandbox) status(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	s.must(err)
	return 0
}

// runVendorScripts is cloud-init's module scripts-vendor.
func (s *sandbox) runVendorScripts() {
	s.write(marker, strings.Replace(s.read(marker), "\n/bin/sh ", "\n"+strings.Join(s.shell, " ")+" ", 1))
	if output, err := s.script(marker).CombinedOutput(); err != nil || len(output) > 0 {
		s.t.Fatalf("the marker must be silent and succeed: %v\n%s", err, output)
	}
}

// runScripts is the modules scripts-vendor and scripts-user.
func (s *sandbox) runScripts() {
	s.sync()
	s.runVendorScripts()
	s.files[scriptsSem] = "1: 2\n"
	s.start("scripts-user")
	paths, err := filepath.Glob(s.root + scriptsDir + "*")
	s.must(err)
	output, err := os.OpenFile(s.root+outputLog, os.O_WRONLY|os.O_APPEND, 0)
	s.must(err)
	defer output.Close()
	failed := false
	for _, path := range paths {
		path = strings.TrimPrefix(path, s.root)
		command := s.script(path)
		command.Stdout, command.Stderr = output, output
		if status := s.status(command.Run()); status != 0 {
			failed = true
			s.log("DEBUG", fmt.Sprintf("Unexpected error while running command.\nCommand: ['%s']\nExit code: %d\nReason: -", path, status))
		}
	}
	// The shell's complaints get a guest's path, of the same length.
	guestPath := "/var/lib/cloud/instances/" + strings.Repeat("i", len(s.root)-2) + "/scripts/"
	s.files[outputLog] = strings.ReplaceAll(s.read(outputLog), s.root+scriptsDir, guestPath)
	if failed {
		s.fail("scripts-user", runparts)
	} else {
		s.log("DEBUG", "finish: modules-final/config-scripts-user: SUCCESS: config-scripts-user ran successfully")
	}
}

// reportOn boots with scripts named runcmd, then x2, x3..., and returns the report.
func (s *sandbox) reportOn(scripts ...string) string {
	s.boot(ourID)
	for i, text := range scripts {
		name := "runcmd"
		if i > 0 {
			name = fmt.Sprint("x", i+1)
		}
		s.addScript(name, text)
	}
	s.runScripts()
	return s.finalReport()
}

func (s *sandbox) finalReport() string {
	s.finish()
	s.shutDown()
	return s.read("/run/firstboot/report")
}

func field(report, name string) string {
	match := regexp.MustCompile(`(?m)^firstboot/2 [0-9]+ report.* ` + name + `=(\S*)`).FindStringSubmatch(report)
	if match == nil {
		return "(missing)"
	}
	return match[1]
}

// rulingIn returns the fields of a report that rule on statements, if they are not empty.
func rulingIn(report string) string {
	terse := strings.NewReplacer("runcmd:", "", "warning", "", "error", "") // a failed module brings these two
	var parts []string
	for _, name := range []string{"stopped", "doubted", "signs"} {
		if value := strings.Trim(terse.Replace(field(report, name)), ","); value != "" {
			parts = append(parts, name+"="+value)
		}
	}
	return strings.Join(parts, " ")
}

var statementForms = []struct{ script, want string }{
	{"true\necho ok", ""},
	{"false\necho ok", "stopped=2:false:1"},
	{"false; echo ok", "stopped=2:false:1"},
	{"echo ok\n\n# why\n  sh -c 'exit 5' # so\nfalse\ntrue", "stopped=5:sh:5,6:false:1"},
	{"'ls' '/no/such/file' '--no-such-option' >/dev/null 2>&1 || 'false'\ntrue", "stopped=2:false:1"},
	{"A=b /bin/sh -c \\\n  'exit 4'\ntrue", "stopped=2:sh:4"},
	{"a-secret-word\ntrue", "stopped=2::127"},
	{"x=$(false)\ntrue", "stopped=2::1"},
	{"true | false\ntrue", "stopped=2:true:1"},
	{"true && false\ntrue", "stopped=2:false:1"},
	{"[ -d / ] &&\n  false\ntrue", "stopped=3:false:1"},
	{"[ -f /none ]\ntrue", "stopped=2::1"},
	{"(true && false)\ntrue", "stopped=2::1"},
	{"f() {\n  return 3\n}\nf\ntrue", "stopped=5::3"},
	{"if ! false; then\n  false\nfi\ntrue", "stopped=2::1"},
	{"cat <<E\nit's; a && b\nfalse\nE\nfalse\ntrue", "stopped=6:false:1"},
	{"echo \"alias l=ls; $(echo ')')\" $((1 << 2)) a#b; false\ntrue", "stopped=2:false:1"},
	{"case a in\na) true;;\nesac\nfalse\ntrue", "stopped=5:false:1"},
	{"false\ntrue; echo $?", "stopped=2:false:1"},
	{"false\ntrap 'echo $?' EXIT", "stopped=2:false:1"},
	{"false\nfalse\nfalse\nfalse\nfalse\nfalse\ntrue", "stopped=2:false:1,3:false:1,4:false:1,5:false:1,6:false:1"},

	{"true\nexit 3\ntrue", "stopped=3:exit:3"},
	{"false || exit 3\ntrue", "stopped=2:exit:3"},
	{"set -e\ntrue\nfalse\ntrue", "stopped=4:false:1"},
	{"#!/bin/sh -ex\nfalse\ntrue\n", "stopped=2:false:1"},
	{"#!/usr/bin/env bash\n[[ a && -f /none ]] && true\nfalse\ntrue", "stopped=3:false:1"},
	{"true\n[ -f /none ] && true", "stopped=3::1"},
	{"exec sh -c 'exit 7'", "stopped=2:exec:7"},
	{"true\ntrue\nif true; then\n  true", "stopped=4::2"},
	{"false\ntrue\ntrue; fi\ntrue", "stopped=2:false:1,4::2"},
	{"echo 'open", "stopped=2::2"},
	{"exit 0\n) a payload", ""},

	{"false || true\ntrue", ""},
	{"no-such-command || true", ""},
	{"if no-such-command; then true; fi\nfor i in 1; do\n  no-such-command || :\ndone", ""},
	{"[ -f /none ] && echo y\ntest -f /none && echo y\ncommand -v none >/dev/null && echo y\ntrue", ""},
	{"echo a | grep -q b && echo y\ntrue", ""},
	{"! true\ntrue", ""},
	{"false\nif [ $? -ne 0 ]; then echo no; fi\nfalse; status=$?", ""},
	{"set +e\nfalse\nno-such-command\ntrue", ""},
	{"set -e\nfalse && true\ntrue", ""},
	{"false && true &\nwait", ""},
	{"false | true", ""},
	{"[ -f /none ] && true &>/dev/null\ntrue", ""},
	{"x=$(no-such-command) || true", ""},

	{"sh -c 'exit 100' && echo y\ntrue", "doubted=2:sh:100"},
	{"true && false && true\ntrue", "doubted=2:false:1"},
	{"for i in 1; do [ -f /none ] && echo y; done\ntrue", "doubted=2::1"},
	{"{ ! true; }\ntrue", "doubted=2::1"},
	{"if true; then\n  no-such-command\n  true\nfi", "signs=script"},

	{"set -v\nfalse\ntrue", "signs=unfollowed"},
	{"alias t=true\nfalse\ntrue", "signs=unfollowed"},
	{"#!/bin/bash\ntrap : DEBUG\nfalse\ntrue", "signs=unfollowed"},
	{"#!/bin/bash\nfalse | true\necho ${PIPESTATUS[0]}", "signs=unfollowed"},
	{"false\nexit 0\n\x00\x01", "signs=unfollowed"},
	{strings.Repeat(":\n", 2000), "signs=unfollowed"},
	{"set -ev\ntrue", ""},
	{"#!/bin/cat\nfalse\n", ""},
}

func TestReporterRulesOnEachFormOfStatement(t *testing.T) {
	for toolbox := range toolboxes {
		for _, form := range statementForms {
			t.Run(fmt.Sprintf("%s/%.24s", toolbox, regexp.MustCompile(`\W+`).ReplaceAllString(form.script, "_")), func(t *testing.T) {
				t.Parallel()
				report := newSandbox(t, false, toolbox).reportOn(form.script)
				if got := rulingIn(report); got != form.want {
					t.Errorf("got %q, want %q, for\n%.300s\n%s", got, form.want, form.script, report)
				}
			})
		}
	}
}

func TestReporterSaysWhenTheImageRanNoVendorScripts(t *testing.T) {
	for first, want := range map[string]string{"true": "signs=unfollowed", "set -eu": ""} {
		s := newSandbox(t, false, "dash+mawk")
		s.skipsVendorScripts = true
		s.boot(ourID).runcmd().files[runcmdFile] = "#!/bin/sh\n" + first + "\ndate\n"
		if got := rulingIn(s.finalReport()); got != want {
			t.Errorf("after %q: got %q, want %q", first, got, want)
		}
	}
}

func TestReporterQuotesWhatAStoppedCommandPrinted(t *testing.T) {
	const flood = "i=0; while [ $((i += 1)) -le 500 ]; do echo progress $i; done"
	for toolbox := range toolboxes {
		t.Run(toolbox, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t, false, toolbox)
			report := s.reportOn(
				"no-such-command || true; sh -c 'echo the unit is missing; echo \"ci-info: noise\"; exit 5'\n"+
					flood+"\n{ echo last words; false; } || exit 3",
				"false\necho Failed, says a slow pipe\n"+flood+"\necho all is well")
			for _, quote := range []string{"the unit is missing", "last words", "Failed, says a slow pipe"} {
				if !strings.Contains(report, " output "+quote+"\n") {
					t.Errorf("%q is not quoted:\n%s", quote, report)
				}
			}
			if strings.Contains(report, "ci-info") || strings.Contains(report, "progress 250") ||
				strings.Contains(report, "no-such-command") {
				t.Errorf("noise is quoted:\n%s", report)
			}
			if got, want := rulingIn(report), "stopped=2:sh:5,4:exit:3,x2:2:false:1"; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestReporterLooksUpComplaintsAboutBootcmd(t *testing.T) {
	const config = `#cloud-config

# from 1 files
---
bootcmd:
- first --flag
- 'echo one

    second || true

    '
-   - third
    - a || b
- "echo \xE9\nfourth"
- echo a very long line that is folded because it is longer than eighty characters
    in all
- fifth | cat
- sixth
runcmd:
- seventh
...
`
	for toolbox := range toolboxes {
		for complaint, want := range map[string]string{
			"/var/tmp/cloud-init/tmpab.sh: 2: first: not found":              "stopped=bootcmd:2::127",
			"/run/cloud-init/tmp/tmpab.sh: line 2: first: command not found": "stopped=bootcmd:2::127",
			"/run/cloud-init/tmp/tmpab.sh: 4: second: not found":             "",
			"/run/cloud-init/tmp/tmpab.sh: 6: third: not found":              "stopped=bootcmd:6::127",
			"/run/cloud-init/tmp/tmpab.sh: 8: fourth: not found":             "stopped=bootcmd:8::127",
			"/run/cloud-init/tmp/tmpab.sh: 10: fifth: not found":             "signs=script",
			"/run/cloud-init/tmp/tmpab.sh: 11: sixth: not found":             "stopped=bootcmd:11::127",
			"/run/cloud-init/tmp/tmpab.sh: 2: another: not found":            "signs=script",
		} {
			t.Run(toolbox, func(t *testing.T) {
				t.Parallel()
				s := newSandbox(t, false, toolbox)
				s.boot(ourID).files["/var/lib/cloud/instance/cloud-config.txt"] = config
				s.print(complaint).runcmd()
				report := s.finalReport()
				if got := rulingIn(report); got != want || strings.Contains(report, complaint) != (want != "") {
					t.Errorf("got %q, want %q, for %s:\n%s", got, want, complaint, report)
				}
			})
		}
	}
}
