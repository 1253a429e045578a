package modelguest

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// shutdownGrace is how long a command outlives a request to shut down.
const shutdownGrace = 2 * time.Second

// inert are programs of the image that a model has only by name: they succeed,
// and do nothing.
var inert = strings.Fields(`
	adduser awk base64 chgrp chmod chown chpasswd cloud-init cut date dd df dpkg find groupadd gzip head
	hostnamectl id install journalctl ln logger mount netcat networkctl openssl passwd python3 sed service sort
	ssh-keygen sync sysctl systemd-run tail tar timedatectl tr udevadm umount uname update-ca-certificates useradd
	usermod wc xargs`)

var programDirs = []string{"/bin", "/sbin", "/usr/bin", "/usr/sbin"}

type program func(s shell, arguments []string) int

// findProgram returns a program of the image, or nil.
func (s shell) findProgram(name string) program {
	if dir := path.Dir(name); dir != "." && !slices.Contains(programDirs, dir) {
		return nil
	}
	name = path.Base(name)
	switch name {
	case "sh", "bash", "dash":
		return shell.sh
	case "echo", "printf", "true", "false", "test":
		return func(s shell, arguments []string) int { return s.run(name, name+` "$@"`, arguments) }
	case "sudo", "env", "nohup":
		return func(s shell, arguments []string) int {
			if len(arguments) > 0 && isOption(arguments[0]) && s.assumeProgram(name+" "+arguments[0]) {
				return 0
			}
			return s.start(arguments)
		}
	case "reboot", "poweroff", "halt", "shutdown":
		return func(s shell, arguments []string) int { return s.power(append(arguments, name)) }
	case "systemctl":
		return shell.systemctl
	case "xenstore-write":
		if s.machine.hardware.Store != nil {
			return shell.xenstoreWrite
		}
	}
	if slices.Contains(inert, name) {
		return func(shell, []string) int { return 0 }
	}
	return map[string]program{
		"apt": shell.apt, "apt-get": shell.apt, "cat": shell.cat, "cp": shell.cp, "grep": shell.grep,
		"hostname": shell.printHostname, "ip": shell.ip, "ls": shell.ls, "mkdir": shell.mkdir, "mv": shell.mv, "rm": shell.rm,
		"sleep": shell.sleep, "tee": shell.tee, "touch": shell.touch, "which": shell.which,
	}[name]
}

// onPath tells whether a command names a program, and not a file elsewhere.
func onPath(name string) bool {
	return !strings.Contains(name, "/") || slices.Contains(programDirs, path.Dir(name))
}

// findScript returns the file that a command names, or nothing.
func (s shell) findScript(name string) string {
	candidates := []string{"/usr/local/sbin/" + name, "/usr/local/bin/" + name, "/usr/bin/" + name}
	if strings.Contains(name, "/") {
		candidates = []string{s.path(name)}
	}
	if at := slices.IndexFunc(candidates, s.system.exists); at >= 0 {
		return candidates[at]
	}
	return ""
}

func (s shell) installed(name string) bool {
	return s.findScript(name) != "" || s.findProgram(name) != nil
}

// start runs a command, and returns its exit status.
func (s shell) start(words []string) int {
	if len(words) == 0 {
		return 0
	}
	if script := s.findScript(words[0]); script != "" {
		return s.runFile(script, words[1:])
	}
	if run := s.findProgram(words[0]); run != nil {
		return run(s, words[1:])
	}
	if s.assumeProgram(words[0]) {
		return 0
	}
	return notFound
}

func isOption(word string) bool { return strings.HasPrefix(word, "-") }

func operands(arguments []string) []string {
	return slices.DeleteFunc(slices.Clone(arguments), isOption)
}

func hasOption(arguments []string, letter string) bool {
	return slices.ContainsFunc(arguments, func(word string) bool { return isOption(word) && strings.Contains(word, letter) })
}

// each applies an action to the files that are named, and complains of those where it fails.
func (s shell) each(arguments []string, complaint string, action func(name string) bool) (status int) {
	for _, name := range operands(arguments) {
		if !action(s.path(name)) {
			fmt.Fprintf(s.stderr, complaint+": No such file or directory\n", name)
			status = 1
		}
	}
	return status
}

func (s shell) input() string {
	if s.stdin == nil {
		return ""
	}
	content, _ := io.ReadAll(s.stdin)
	return string(content)
}

func (s shell) sh(arguments []string) int {
	first := slices.IndexFunc(arguments, func(word string) bool { return !isOption(word) })
	if first < 0 {
		return s.run("sh", s.input(), nil)
	}
	options, rest, prelude := arguments[:first], arguments[first:], ""
	if hasOption(options, "e") {
		prelude = "set -e; "
	}
	if hasOption(options, "c") {
		return s.run("sh", prelude+rest[0], rest[min(2, len(rest)):])
	}
	source, err := s.system.read(s.path(rest[0]))
	if err != nil {
		fmt.Fprintf(s.stderr, "sh: 0: cannot open %s: No such file\n", rest[0])
		return 2
	}
	return s.run(rest[0], prelude+source, rest[1:])
}

func (s shell) power(words []string) int {
	has := func(wanted ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(wanted, word) })
	}
	switch {
	case has("reboot") || has("shutdown") && has("-r"):
		s.askShutdown(errReboot)
	case has("poweroff", "halt", "shutdown"):
		s.askShutdown(errPowerOff)
	}
	return 0
}

func (s shell) sleep(arguments []string) int {
	const forever = float64(math.MaxInt32)
	interval := strings.Join(arguments, "")
	seconds, err := strconv.ParseFloat(interval, 64)
	if withUnit, unitErr := time.ParseDuration(interval); unitErr == nil {
		seconds, err = withUnit.Seconds(), nil
	}
	if err != nil {
		fmt.Fprintf(s.stderr, "sleep: invalid time interval '%s'\n", interval)
		return 1
	}
	duration := time.Duration(min(seconds, forever) * float64(time.Second))
	if s.askedShutdown() != nil && duration > shutdownGrace || !s.spend(duration) {
		return terminated
	}
	return 0
}

func (s shell) apt(arguments []string) int {
	words := append(operands(arguments), "")
	if words[0] == "update" && !s.hasMirror() {
		fmt.Fprintln(s.stdout, noMirror)
	}
	if words[0] != "install" {
		return 0
	}
	isSetting := func(word string) bool { return strings.Contains(word, "::") }
	if missing := s.installPackages(slices.DeleteFunc(words[1:len(words)-1], isSetting)); missing != nil {
		fmt.Fprintln(s.stderr, "E: Unable to locate package", missing[0])
		return 100
	}
	return 0
}

func (s shell) cat(arguments []string) int {
	if len(operands(arguments)) == 0 {
		fmt.Fprint(s.stdout, s.input())
	}
	return s.each(arguments, "cat: %s", func(name string) bool {
		fmt.Fprint(s.stdout, s.system.text(name))
		return s.system.exists(name)
	})
}

func (s shell) cp(arguments []string) int {
	names := operands(arguments)
	if len(names) < 2 {
		fmt.Fprintln(s.stderr, "cp: missing file operand")
		return 1
	}
	return s.each(names[:len(names)-1], "cp: cannot stat '%s'", func(name string) bool {
		target := s.path(names[len(names)-1])
		s.assumeFile(name)
		s.assumeParent(target)
		if s.system.isDir(target) {
			target = path.Join(target, path.Base(name))
		}
		content, err := s.system.read(name)
		if err != nil || s.system.create(target, true) != nil {
			return false
		}
		s.system.write(target, content)
		return true
	})
}

func (s shell) mv(arguments []string) int {
	if status := s.cp(arguments); status != 0 {
		return status
	}
	names := operands(arguments)
	return s.rm(names[:len(names)-1])
}

func (s shell) printHostname([]string) int {
	fmt.Fprintln(s.stdout, s.currentHostname())
	return 0
}

func (s shell) ls(arguments []string) int {
	return 2 * s.each(arguments, "ls: cannot access '%s'", func(name string) bool {
		names := s.system.list(name)
		if s.system.exists(name) {
			names = []string{name}
		}
		for _, name := range names {
			fmt.Fprintln(s.stdout, name)
		}
		return names != nil
	})
}

func (s shell) mkdir(arguments []string) int {
	return s.each(arguments, "mkdir: cannot create directory '%s'", func(name string) bool {
		possible := hasOption(arguments, "p") || s.system.isDir(path.Dir(name))
		if possible {
			s.system.mkdir(name)
		}
		return possible
	})
}

func (s shell) rm(arguments []string) int {
	return s.each(arguments, "rm: cannot remove '%s'", func(name string) bool {
		defer s.system.remove(name)
		return hasOption(arguments, "f") || s.system.exists(name) || s.system.isDir(name)
	})
}

func (s shell) tee(arguments []string) int {
	content := s.input()
	fmt.Fprint(s.stdout, content)
	return s.each(arguments, "tee: %s", func(name string) bool {
		s.assumeParent(name)
		if s.system.create(name, !hasOption(arguments, "a")) != nil {
			return false
		}
		s.system.append(name, content)
		return true
	})
}

func (s shell) touch(arguments []string) int {
	return s.each(arguments, "touch: cannot touch '%s'", func(name string) bool {
		s.assumeParent(name)
		return s.system.isDir(name) || s.system.create(name, false) == nil
	})
}

func (s shell) which(arguments []string) int {
	for _, name := range operands(arguments) {
		if !s.installed(name) {
			return 1
		}
		fmt.Fprintln(s.stdout, cmp.Or(s.findScript(name), "/usr/bin/"+name))
	}
	return 0
}

func (s shell) xenstoreWrite(arguments []string) int {
	if len(arguments) == 0 || len(arguments)%2 != 0 {
		fmt.Fprintln(s.stderr, "Usage: xenstore-write key value [...]")
		return 1
	}
	for pair := range slices.Chunk(arguments, 2) {
		s.machine.hardware.Store(pair[0], pair[1])
	}
	return 0
}
