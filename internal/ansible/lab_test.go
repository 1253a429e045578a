package ansible

import (
	"bytes"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"firstboot/e2e/harness"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/lab/pvelab"
)

// lab runs tasks in this process, against a cluster of its own.
type lab struct {
	*harness.Proxmox
	t   *testing.T
	env map[string]string
	// module is the one that runs the tasks.
	module string
}

const rootPassword = "root's own"

func newLab(t *testing.T, edits ...func(*pvelab.Cluster)) *lab {
	t.Helper()
	t.Parallel()
	withRoot := func(c *pvelab.Cluster) {
		c.Users = append(c.Users, pvelab.User{ID: "root@pam", Password: rootPassword})
	}
	l := &lab{harness.StartProxmox(t, append(edits, withRoot)...), t, map[string]string{"XDG_CACHE_HOME": t.TempDir()}, vmModule.name}
	l.setEnv(l.Env()...)
	return l
}

func (l *lab) setEnv(variables ...string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		l.env[name] = value
	}
}

func (l *lab) becomeRoot() { l.setEnv("PROXMOX_USER=root@pam", "PROXMOX_PASSWORD="+rootPassword) }

// withWeb1 adds the running VM 120.
func withWeb1(c *pvelab.Cluster) {
	c.VMs = append(c.VMs, pvelab.VM{ID: 120, Name: "web1", Running: true, Config: map[string]string{
		"agent": "1", "memory": "1024", "scsi0": "rbd:10", "ide2": "rbd:cloudinit", "net0": "virtio=02:00:00:00:01:20,bridge=vmbr0",
	}})
}

// asAnsibleSends turns the inside of a YAML flow mapping into arguments.
func asAnsibleSends(t *testing.T, text string) map[string]any {
	t.Helper()
	var raw map[string]any
	if err := yaml.Unmarshal([]byte("{"+text+"}"), &raw); err != nil {
		t.Fatal(err)
	}
	data, err := json.Marshal(raw)
	if err != nil {
		t.Fatal(err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&raw); err != nil {
		t.Fatal(err)
	}
	return raw
}

type outcome struct {
	Result
	t *testing.T
}

func (l *lab) run(arguments string) outcome {
	l.t.Helper()
	return l.runUntil(l.t.Context(), arguments)
}

func (l *lab) runUntil(ctx context.Context, arguments string) outcome {
	l.t.Helper()
	raw := asAnsibleSends(l.t, "_ansible_diff: true, "+arguments)
	raw[moduleArgument] = l.module
	return outcome{Run(ctx, raw, func(name string) string { return l.env[name] }), l.t}
}

func (l *lab) check(arguments string) (o outcome) {
	l.t.Helper()
	l.WritesNothing(func() { o = l.run("_ansible_check_mode: true, " + arguments) })
	return o
}

// converges asserts that a task is foreseen in check mode, changes something, and then changes nothing.
func (l *lab) converges(arguments string) outcome {
	l.t.Helper()
	l.check(arguments).changed(true)
	first := l.run(arguments).changed(true)
	l.leaves(arguments)
	return first
}

// leaves asserts that a task succeeds and writes nothing.
func (l *lab) leaves(arguments string) (o outcome) {
	l.t.Helper()
	l.WritesNothing(func() { l.t.Helper(); o = l.run(arguments).changed(false) })
	return o
}

// refuses asserts that a task fails and writes nothing, in check mode too.
func (l *lab) refuses(arguments string, phrases ...string) {
	l.t.Helper()
	l.check(arguments).fails(phrases...)
	l.WritesNothing(func() { l.t.Helper(); l.run(arguments).fails(phrases...) })
}

// failsAgain asserts that a task fails and writes nothing.
func (l *lab) failsAgain(arguments string, phrases ...string) (o outcome) {
	l.t.Helper()
	l.WritesNothing(func() { l.t.Helper(); o = l.run(arguments).fails(phrases...) })
	return o
}

// isCheap asserts that a task changes nothing, in three requests.
func (l *lab) isCheap(arguments string) outcome {
	l.t.Helper()
	o := l.leaves(arguments)
	if requests := l.Requests(); len(requests) > 3 {
		l.t.Errorf("%s made %v", arguments, requests)
	}
	return o
}

// has asserts that each key, given as key, pattern, key, pattern, matches its pattern whole.
func (l *lab) has(name string, pairs ...string) {
	l.t.Helper()
	config := l.configOf(name)
	for pair := range slices.Chunk(pairs, 2) {
		if !regexp.MustCompile("^(?:" + pair[1] + ")$").MatchString(config[pair[0]]) {
			l.t.Errorf("%s of %s is %q, want %s", pair[0], name, config[pair[0]], pair[1])
		}
	}
}

func (l *lab) configOf(name string) map[string]string {
	l.t.Helper()
	if l.module == containerModule.name {
		return l.container(name).Config
	}
	return l.Only(name).Config
}

func (o outcome) String() string {
	text, _ := json.Marshal(o.Result)
	return string(text)
}

func (o outcome) changed(want bool) outcome {
	o.t.Helper()
	if o.Failed || o.Changed != want {
		o.t.Fatalf("want success with changed: %t, got %s", want, o)
	}
	return o
}

func (o outcome) fails(phrases ...string) outcome {
	o.t.Helper()
	if !o.Failed {
		o.t.Fatalf("want a failure, got %s", o)
	}
	contains(o.t, o.Msg, phrases...)
	return o
}

func (o outcome) is(want verdict.Status) outcome {
	o.t.Helper()
	if o.FirstBootStatus != want {
		o.t.Fatalf("want the status %q, got %s", want, o)
	}
	return o
}

// warns with no phrases asserts that there is no warning.
func (o outcome) warns(phrases ...string) outcome {
	o.t.Helper()
	if phrases == nil && o.Warnings != nil {
		o.t.Errorf("unexpected warnings: %q", o.Warnings)
	}
	contains(o.t, strings.Join(o.Warnings, "\n"), phrases...)
	return o
}

func contains(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is not in:\n%s", phrase, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
