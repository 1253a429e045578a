package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type result struct {
	t              *testing.T
	status         int
	stdout, stderr string
}

// inDirectory writes files, given as names and contents in turn, to a new working directory.
func inDirectory(t *testing.T, namesAndContents ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for i := 0; i < len(namesAndContents); i += 2 {
		write(t, namesAndContents[i], namesAndContents[i+1])
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, stdin, commandLine string) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	status := Run(t.Context(), append([]string{}, strings.Fields(commandLine)...), strings.NewReader(stdin), &stdout, &stderr)
	return result{t, status, stdout.String(), stderr.String()}
}

func (r result) gives(status int, phrases ...string) result {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("exit status %d, want %d:\n%s%s", r.status, status, r.stdout, r.stderr)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.stdout+r.stderr, phrase) {
			r.t.Fatalf("the output lacks %q:\n%s%s", phrase, r.stdout, r.stderr)
		}
	}
	return r
}

func (r result) givesJSON(want string) {
	r.t.Helper()
	var got, wanted any
	if err := json.Unmarshal([]byte(r.stdout), &got); err != nil {
		r.t.Fatalf("%v:\n%s", err, r.stdout)
	}
	if err := json.Unmarshal([]byte(want), &wanted); err != nil {
		r.t.Fatal(err)
	}
	if diff := cmp.Diff(wanted, got); diff != "" {
		r.t.Error(diff)
	}
}

const good = "#cloud-config\nhostname: web1\n"

func TestUsage(t *testing.T) {
	run(t, "", "").gives(0, "check", "migrate", "completion")
	run(t, "", "--version").gives(0, "firstboot version 1.0.0")
	run(t, "", "chek").gives(2, "unknown command", "check")
	run(t, "", "seed bild").gives(2, "unknown command")
	run(t, "", "check --fix").gives(2, "unknown flag", "firstboot check --help")
	run(t, "", "seed build").gives(2, `"output" not set`)
}

func TestCheckShowsTheLineAndHidesItsSecrets(t *testing.T) {
	inDirectory(t, "web.yaml", "#cloud-config\r\nchpasswd: {users: [{name: a, password: hunter22, typ: text}]}\r\n")
	want := "web.yaml:2:50: warning: cloud-init does not know `typ` in `chpasswd.users[0]`\n" +
		"    2 | chpasswd: {users: [{name: a, password: ********, typ: text}]}\n" +
		"      |                                                  ^\n" +
		"      Did you mean `type`? Otherwise remove it.\n\n" +
		"web.yaml: user-data with 0 errors and 1 warning\n"
	if diff := cmp.Diff(want, run(t, "", "check web.yaml").gives(0).stdout); diff != "" {
		t.Error(diff)
	}
	run(t, "", "check --strict web.yaml").gives(1)
}

func TestCheck(t *testing.T) {
	inDirectory(t, "good.yaml", good, "bad.yaml", "hostname: a\n", "web_Network_Config.yml", "version: 2\n", "talos.yaml",
		"version: v1alpha1\n")
	run(t, good, "check").gives(0, "(standard input): good user-data")
	run(t, "", "check good.yaml bad.yaml").gives(1, "good.yaml: good", "bad.yaml:1:1: error")
	run(t, "", "check gone.yaml bad.yaml").gives(2, "gone.yaml: no such file", "bad.yaml:1:1: error")
	run(t, "", "check web_Network_Config.yml talos.yaml").gives(0, "good network-config", "talos.yaml: not checked")
	run(t, "", "check --kind meta_data bad.yaml").gives(0, "good meta-data")
	run(t, "", "check --kind user bad.yaml").gives(2, "not one of user-data")
	run(t, strings.Repeat("#", 17<<20), "check").gives(1, "larger than 16 MiB")
	run(t, "#cloud-config\na: \x1b[2J\n", "check").gives(1, "a: \uFFFD[2J")
	run(t, "#cloud-config\napt_update: true\n", "check --json good.yaml -").gives(0).givesJSON(`{"files": [
		{"path": "good.yaml", "kind": "user-data", "checked": true, "findings": []},
		{"path": "(standard input)", "kind": "user-data", "checked": true, "findings": [{"severity": "warning", "line": 2, "column": 1,
			"problem": "` + "`apt_update` is deprecated since cloud-init 22.2" + `", "fix": "` + "Use `package_update`" + `"}]}]}`)
}

func TestSeedBuildAndShow(t *testing.T) {
	inDirectory(t, "web.yaml", "\uFEFF"+good, "lan.yaml", "version: 2\n", "id.pub", "\uFEFFssh-ed25519 AAAA\r\n")
	const build = "seed build web.yaml --network-config lan.yaml --ssh-keys id.pub --instance-id one -o "
	run(t, "", build+"seed.iso").gives(0, "Wrote seed.iso", "instance id one")
	image := run(t, "", build+"-").gives(0).stdout
	if onDisk, _ := os.ReadFile("seed.iso"); string(onDisk) != image {
		t.Error("two builds differ")
	}
	if got := run(t, image, "seed show - user-data").gives(0).stdout; got != good {
		t.Errorf("user-data is %q", got)
	}
	run(t, "", "seed show seed.iso").gives(0, "==> network-config <==\nversion: 2\n")
	run(t, "", "seed show --json seed.iso").gives(0).givesJSON(`{
		"user-data": {"text": "#cloud-config\nhostname: web1\n"}, "network-config": {"text": "version: 2\n"},
		"meta-data": {"text": "instance-id: \"one\"\npublic-keys:\n  - \"ssh-ed25519 AAAA\"\n"}}`)
	run(t, "", "seed show web.yaml").gives(2, "web.yaml: ")
}

func TestSeedBuildLosesNothing(t *testing.T) {
	inDirectory(t, "web.yaml", good, "bad.yaml", "hostname: a\n", "id", "-----BEGIN OPENSSH PRIVATE KEY-----")
	run(t, "", "seed build bad.yaml -o web.yaml").gives(1, "bad.yaml:1:1: error", "--no-check")
	run(t, "", "seed build web.yaml -o ./web.yaml").gives(2, "is one of the documents")
	run(t, "", "seed build --ssh-keys id -o web.yaml").gives(2, "private key")
	run(t, "", "seed build - --meta-data - -o web.yaml").gives(2, "only one file")
	if content, _ := os.ReadFile("web.yaml"); string(content) != good {
		t.Errorf("web.yaml is now %q", content)
	}
	run(t, "", "seed build bad.yaml --no-check -o seed.iso").gives(0)
}

func TestMigrate(t *testing.T) {
	inDirectory(t, "my infra/main.tf", "resource \"proxmox_vm_qemu\" \"vm\" {\n  cpu = \"host\"\n}\n")
	for range 2 {
		run(t, "", "migrate").gives(0, "-  cpu = \"host\"\n+  cpu_type = \"host\"\n",
			"--- /dev/null", "would change 2 files", "tofu -chdir='my infra' init")
	}
	run(t, "", "migrate --write").gives(0, "Changed 2 files")
	run(t, "", "migrate --write").gives(0, "Nothing to change")
	write(t, "mixed/main.tf", "resource \"proxmox_lxc\" \"a\" {}\nresource \"proxmox_lxc_guest\" \"b\" {}\n")
	run(t, "", "migrate mixed --write").gives(0, "proxmox_lxc_guest.b stays with", "tofu -chdir=mixed init", "To go back to Telmate's")
	write(t, "my infra/ct.tf", `resource "proxmox_lxc" {}`)
	run(t, "", "migrate").gives(1, "ct.tf:1: error: this file cannot be parsed", "Nothing was changed")
	run(t, "", "migrate --json --write").gives(1).givesJSON(`{
		"written": false, "changes": [], "notes": [], "moves": [], "mixed": [], "ways_back": [],
		"obstacles": [{"path": "my infra/ct.tf", "line": 1,
			"text": "this file cannot be parsed (missing name for resource). Mend it, and run this again."}]}`)
	run(t, "", "migrate gone").gives(2, "no such file")
}
