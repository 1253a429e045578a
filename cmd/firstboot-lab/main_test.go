//go:build unix

package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"firstboot/internal/poll"
	"firstboot/internal/testenv"
)

// TestMain doubles as the command itself.
func TestMain(m *testing.M) {
	if os.Getenv("LAB") == "" {
		os.Exit(m.Run())
	}
	main()
}

// process is a lab in a session of its own, with no terminal. $LAB names the command.
type process struct {
	*testing.T
	command *exec.Cmd
	stdout  *bufio.Reader
	stderr  strings.Builder
	scratch string
}

func start(t *testing.T, env []string, arguments ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	t.Cleanup(cancel)
	p := &process{T: t, command: exec.CommandContext(ctx, os.Args[0], arguments...), scratch: t.TempDir()}
	p.command.Env = append(os.Environ(), append(env, "LAB="+os.Args[0], "TMPDIR="+p.scratch)...)
	p.command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p.command.Stderr = &p.stderr
	stdout, err := p.command.StdoutPipe()
	err = errors.Join(err, p.command.Start())
	if err != nil {
		t.Fatal(err)
	}
	p.stdout = bufio.NewReader(stdout)
	return p
}

func (p *process) awaitLine(prefix string) string {
	p.Helper()
	for {
		line, err := p.stdout.ReadString('\n')
		if strings.HasPrefix(line, prefix) {
			return line
		}
		if err != nil {
			_ = p.command.Wait()
			p.Fatalf("no line %q: %s", prefix, &p.stderr)
		}
	}
}

// ends waits for every process that holds the lab's output, and expects no file to be left.
func (p *process) ends(status int, stdout, inStderr string) {
	p.Helper()
	rest, _ := io.ReadAll(p.stdout)
	_ = p.command.Wait()
	if got := p.command.ProcessState.ExitCode(); got != status || string(rest) != stdout || !strings.Contains(p.stderr.String(), inStderr) {
		p.Errorf("got %d, %q and %q\nwant %d, %q and %q", got, rest, &p.stderr, status, stdout, inStderr)
	}
	ctx, cancel := context.WithTimeout(p.Context(), time.Minute)
	defer cancel()
	var left []os.DirEntry
	if err := poll.Until(ctx, func() (done bool, err error) {
		left, err = os.ReadDir(p.scratch)
		return len(left) == 0, err
	}); err != nil {
		p.Errorf("left behind: %v (%v)", left, err)
	}
}

func script(text string, flags ...string) []string {
	return append(flags, "--guests", "model", "--", "sh", "-c", text)
}

func clusterFile(t *testing.T, content string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "lab.yaml")
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestStatusAndMessages(t *testing.T) {
	for name, test := range map[string]struct {
		env, arguments   []string
		status           int
		stdout, inStderr string
	}{
		"the command's status":   {nil, script("echo out; exit 7"), 7, "out\n", "guests: model"},
		"a command that is shot": {nil, script("kill -KILL $$"), 137, "", ""},
		"quiet still tells":      {nil, script("true", "--quiet"), 0, "", "guests: model"},
		"a straggler is ended":   {nil, script("sleep 3600 &"), 0, "", ""},
		"only the lab's variables": {
			[]string{"PM_PASS=real", "PROXMOX_URL=real", "XOA_USER=real", "OTHER=kept"},
			script(`echo $PM_PASS$PROXMOX_URL$XOA_USER $OTHER ${PM_API_URL%:*} ${XOA_URL%:*} $FIRSTBOOT_LAB_GUESTS`),
			0, "kept https://127.0.0.1 ws://127.0.0.1 model\n", "",
		},
		"no such command":   {nil, []string{"--", "no-such-command"}, 127, "", "no-such-command: command not found"},
		"no dashes":         {nil, []string{"tofu", "test"}, 125, "", "put -- before the command"},
		"no such kind":      {nil, []string{"--guests", "xen"}, 125, "", `there are no "xen" guests: choose qemu or model`},
		"a flag for naught": {nil, script("true", "--network"), 125, "", "model guests have no image and no network"},
		"no QEMU":           {[]string{"PATH=/nonexistent"}, nil, 125, "", "`firstboot-lab --guests model`, or `GUESTS=model`"},
		"a bad cluster": {nil, script("true", "--cluster", clusterFile(t, "version: 1\nnodes: []")),
			125, "", "lab.yaml:2: nodes: unknown key"},
		"cat with no lab": {[]string{"FIRSTBOOT_LAB_GUESTS="}, []string{"cat", "vm", "/etc/hostname"}, 1, "", "no lab is running here"},
		"cat with no VM":  {nil, script(`"$LAB" cat web9 /etc/hostname`), 1, "", `the lab has no VM "web9"`},
	} {
		t.Run(name, func(t *testing.T) {
			start(t, test.env, test.arguments...).ends(test.status, test.stdout, test.inStderr)
		})
	}
}

const runningVM = `version: 1
proxmox:
  files:
    - volume: local:snippets/web.yaml
      content: "#cloud-config\nwrite_files: [{path: /srv/text, content: Grüße}]"
  storages:
    - {name: rbd, type: rbd, content: [images]}
    - {name: local, type: dir, content: [snippets]}
  vms:
    - id: 100
      name: web1
      running: true
      config: {agent: 1, scsi0: "rbd:1", ide2: "rbd:cloudinit", cicustom: "user=local:snippets/web.yaml"}
`

func TestCatReadsAFileInAGuest(t *testing.T) {
	start(t, nil, script(`"$LAB" cat web1 /srv/text; "$LAB" cat 100 /srv/text; "$LAB" cat web1 /srv/none`,
		"--cluster", clusterFile(t, runningVM))...).ends(1, "GrüßeGrüße", "No such file or directory")
}

func TestTheLabServesACommandThatWindsDown(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		p := start(t, nil, script(`trap '"$LAB" cat web1 /srv/text; exit 9' INT TERM HUP; sleep 3600 & echo ready; wait`,
			"--cluster", clusterFile(t, runningVM))...)
		p.awaitLine("ready")
		_ = p.command.Process.Signal(signal)
		p.ends(9, "Grüße", "")
	}
}

func TestWithoutACommandItStaysUp(t *testing.T) {
	p := start(t, nil, "--guests", "model", "--cluster", clusterFile(t, runningVM))
	var exports string
	for !strings.Contains(exports, "FIRSTBOOT_LAB_GUESTS") {
		exports += p.awaitLine("export ")
	}
	output, err := exec.Command("sh", "-c", exports+`LAB=1 "$0" cat web1 /srv/text`, os.Args[0]).CombinedOutput()
	if err != nil || string(output) != "Grüße" {
		t.Errorf("got %q, %v", output, err)
	}
	_ = p.command.Process.Signal(os.Interrupt)
	p.ends(0, "", "guests: model")
}

func TestAKilledLabLeavesNothing(t *testing.T) {
	p := start(t, nil, script("echo ready; sleep 3600")...)
	p.awaitLine("ready")
	_ = p.command.Process.Kill()
	p.ends(-1, "", "")
}

func TestAKilledLabLeavesNoQEMU(t *testing.T) {
	testenv.RealGuests(t)
	p := start(t, nil, "--cluster", clusterFile(t, runningVM))
	p.awaitLine("export FIRSTBOOT_LAB_GUESTS='qemu'")
	// QEMU's arguments name its disks, which are in the scratch directory.
	running := func() bool { return exec.Command("pgrep", "-f", "qemu-system.*"+p.scratch).Run() == nil }
	if !running() {
		t.Fatal("no QEMU runs")
	}
	_ = p.command.Process.Kill()
	p.ends(-1, "", "guests: qemu")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if poll.Until(ctx, func() (bool, error) { return !running(), nil }) != nil {
		t.Error("QEMU outlived the lab")
	}
}
