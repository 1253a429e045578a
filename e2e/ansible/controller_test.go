// Package ansible tests the collection through the real ansible-playbook, against the lab.
// What does not depend on Ansible itself is tested in internal/ansible.
package ansible

import (
	"fmt"
	"go/build"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/testenv"
)

// controller is a machine that runs Ansible, with a home of its own.
type controller struct {
	t   testing.TB
	dir string
	env []string
}

var collectionBuild struct {
	sync.Once
	output []byte
	err    error
}

// collectionsDir outlives the run, so that an unchanged binary is not linked again.
func collectionsDir(t testing.TB) string {
	t.Helper()
	dir := filepath.Join(testenv.Root(t), "bin", "e2e")
	collectionBuild.Do(func() {
		collectionBuild.output, collectionBuild.err = buildScript(t, dir).CombinedOutput()
	})
	if collectionBuild.err != nil {
		t.Fatalf("building the collection: %v\n%s", collectionBuild.err, collectionBuild.output)
	}
	return dir
}

func buildScript(t testing.TB, dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(testenv.Root(t), "scripts", "build-collection.sh"), args...)
	// With this test's own setting for cgo, every package is compiled already.
	cmd.Env = append(os.Environ(), "COLLECTIONS_DIR="+dir, "CGO_ENABLED="+map[bool]string{true: "1", false: "0"}[build.Default.CgoEnabled])
	return cmd
}

// program finds one of Ansible's commands beside ansible-playbook.
func program(t testing.TB, name string) string {
	t.Helper()
	playbook := os.Getenv("FIRSTBOOT_ANSIBLE_PLAYBOOK")
	if playbook == "" {
		var err error
		playbook, err = exec.LookPath("ansible-playbook")
		if err != nil {
			t.Skip("ansible-playbook is not on PATH: run `make test`, or set FIRSTBOOT_ANSIBLE_PLAYBOOK")
		}
	}
	return filepath.Join(filepath.Dir(playbook), name)
}

// newController builds its environment from nothing, so that a developer's own PROXMOX_HOST never reaches a test.
func newController(t testing.TB, env ...string) *controller {
	t.Helper()
	program(t, "ansible-playbook")
	dir := t.TempDir()
	return &controller{t, dir, slices.Concat([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "LC_ALL=C.UTF-8",
		"ANSIBLE_COLLECTIONS_PATH=" + collectionsDir(t), "ANSIBLE_REMOTE_TMP=" + filepath.Join(dir, "remote"),
		"ANSIBLE_NOCOLOR=1", "ANSIBLE_LOCALHOST_WARNING=0", "ANSIBLE_INVENTORY_UNPARSED_WARNING=0",
	}, env)}
}

func (c *controller) write(name, content string) string {
	c.t.Helper()
	path := filepath.Join(c.dir, name)
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		c.t.Fatal(err)
	}
	return path
}

// writeTasks writes site.yml, a play on localhost.
func (c *controller) writeTasks(tasks string) {
	c.t.Helper()
	c.write("site.yml", "- hosts: localhost\n  gather_facts: false\n  tasks:"+tasks)
}

func (c *controller) play(args ...string) output {
	c.t.Helper()
	return c.run(program(c.t, "ansible-playbook"), append([]string{"site.yml"}, args...)...)
}

func (c *controller) run(program string, args ...string) output {
	c.t.Helper()
	cmd := exec.CommandContext(c.t.Context(), program, args...)
	cmd.Dir, cmd.Env = c.dir, c.env
	text, err := cmd.CombinedOutput()
	return output{c.t, string(text), err}
}

type output struct {
	t    testing.TB
	text string
	err  error
}

func (o output) succeeds() output {
	o.t.Helper()
	if o.err != nil {
		o.t.Fatalf("%v:\n%s", o.err, o.text)
	}
	return o
}

func (o output) fails(phrases ...string) {
	o.t.Helper()
	if o.err == nil {
		o.t.Fatalf("it succeeded:\n%s", o.text)
	}
	o.says(phrases...)
}

var recapChanged = regexp.MustCompile(`ok=\d+ +changed=(\d+)`)

// changes asserts success, and how many tasks changed something on all hosts together.
func (o output) changes(want int) output {
	o.t.Helper()
	changed, recaps := 0, recapChanged.FindAllStringSubmatch(o.succeeds().text, -1)
	for _, match := range recaps {
		count, _ := strconv.Atoi(match[1])
		changed += count
	}
	if changed != want || recaps == nil {
		o.t.Fatalf("%d tasks changed something, want %d:\n%s", changed, want, o.text)
	}
	return o
}

// has ignores how Ansible wraps its lines.
func (o output) has(phrase string) bool {
	return strings.Contains(strings.Join(strings.Fields(o.text), " "), phrase)
}

func (o output) says(phrases ...string) output {
	o.t.Helper()
	for _, phrase := range phrases {
		if !o.has(phrase) {
			o.t.Fatalf("the output lacks %q:\n%s", phrase, o.text)
		}
	}
	return o
}

func (o output) omits(phrases ...string) {
	o.t.Helper()
	for _, phrase := range phrases {
		if o.has(phrase) {
			o.t.Fatalf("the output has %q:\n%s", phrase, o.text)
		}
	}
}

// hasConfig asserts that each key, given as key, pattern, key, pattern, matches its pattern whole.
func hasConfig(t *testing.T, p *harness.Proxmox, name string, pairs ...string) {
	t.Helper()
	config := p.Only(name).Config
	for pair := range slices.Chunk(pairs, 2) {
		if !regexp.MustCompile(fmt.Sprintf("^(?:%s)$", pair[1])).MatchString(config[pair[0]]) {
			t.Errorf("%s of %s is %q, want %s", pair[0], name, config[pair[0]], pair[1])
		}
	}
}
