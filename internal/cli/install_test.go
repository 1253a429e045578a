package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"firstboot/e2e/harness"
)

// newUser gives the test an empty home directory, and an unpacked archive in
// ./archive. `init` never runs a provider, so any file can stand for one.
func newUser(t *testing.T) (home string) {
	t.Helper()
	inDirectory(t, "archive/terraform-provider-proxmox", "one build",
		"archive/ansible_collections/firstboot/vm/plugins/modules/proxmox_kvm", "module")
	home = t.TempDir()
	t.Setenv("HOME", home)
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_DATA_HOME", "TF_CLI_CONFIG_FILE", "ANSIBLE_HOME", "ANSIBLE_COLLECTIONS_PATH"} {
		t.Setenv(name, "")
	}
	return home
}

func runCLI(t *testing.T, path string, args ...string) result {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Env = []string{"HOME=" + os.Getenv("HOME"), "CHECKPOINT_DISABLE=1", "TF_CLI_ARGS=-no-color"}
	cmd.Stdin = strings.NewReader("yes\n")
	out, _ := cmd.CombinedOutput()
	return result{t: t, status: cmd.ProcessState.ExitCode(), stdout: string(out)}
}

func eachCLI(t *testing.T, test func(t *testing.T, path string)) {
	for _, cli := range []harness.CLI{harness.Tofu, harness.Terraform} {
		t.Run(string(cli), func(t *testing.T) { test(t, cli.Path(t)) })
	}
}

func TestPlainInitFindsWhatIsInstalled(t *testing.T) {
	eachCLI(t, func(t *testing.T, cli string) {
		newUser(t)
		out := run(t, "", "install --from archive").gives(0, "Skipped the xenorchestra provider").stdout
		write(t, "main.tf", regexp.MustCompile(`(?ms)^terraform \{.*?^\}`).FindString(out))
		runCLI(t, cli, "init").gives(0, "Installed localhost/firstboot/proxmox v1.0.0")

		if out := run(t, "", "install --from archive").gives(0).stdout; strings.Contains(out, "another build") {
			t.Errorf("the same build is taken for another:\n%s", out)
		}
		write(t, "archive/terraform-provider-proxmox", "another build")
		run(t, "", "install --from archive").gives(0, "another build", "Delete the")
		runCLI(t, cli, "init").gives(1, "checksums")
		write(t, ".terraform.lock.hcl", "")
		runCLI(t, cli, "init").gives(0)
	})
}

func TestPrintedCommandsHandTheStateOver(t *testing.T) {
	eachCLI(t, func(t *testing.T, cli string) {
		home := newUser(t)
		write(t, filepath.Join(home, ".terraform.d/plugins/localhost/telmate/proxmox/2.9.14",
			runtime.GOOS+"_"+runtime.GOARCH, "terraform-provider-proxmox"), "old")
		write(t, "infra/main.tf",
			"terraform {\n  required_providers {\n    proxmox = { source = \"localhost/telmate/proxmox\", version = \"2.9.14\" }\n  }\n}\n")
		write(t, "infra/terraform.tfstate",
			`{"version": 4, "serial": 1, "lineage": "a", "resources": [{"mode": "managed", "type": "proxmox_pool", "name": "p",
			"provider": "provider[\"localhost/telmate/proxmox\"]",
			"instances": [{"schema_version": 0, "attributes": {"id": "pools/p"}}]}]}`)
		runCLI(t, cli, "-chdir=infra", "init").gives(0)

		run(t, "", "install --from archive").gives(0)
		commands := regexp.MustCompile(`(?m)^  tofu (.*)`).FindAllStringSubmatch(run(t, "", "migrate infra --write").gives(0).stdout, -1)
		for _, command := range commands {
			runCLI(t, cli, strings.Fields(command[1])...).gives(0)
		}
		for _, path := range []string{"infra/terraform.tfstate", "infra/.terraform.lock.hcl"} {
			if text, _ := os.ReadFile(path); strings.Contains(string(text), "telmate") ||
				!strings.Contains(string(text), "localhost/firstboot/proxmox") {
				t.Errorf("after %q, %s is\n%s", commands, path, text)
			}
		}
	})
}

func TestInstallCollection(t *testing.T) {
	home := newUser(t)
	installed := filepath.Join(home, ".ansible/collections/ansible_collections/firstboot/vm")
	write(t, filepath.Join(installed, "stale"), "")
	run(t, "", "install collection --from archive").gives(0, installed)
	if info, err := os.Stat(filepath.Join(installed, "plugins/modules/proxmox_kvm")); err != nil || info.Mode()&0o100 == 0 {
		t.Errorf("the module is %v, %v", info, err)
	}
	if _, err := os.Stat(filepath.Join(installed, "stale")); err == nil {
		t.Error("a file of the old version is left")
	}
	t.Setenv("ANSIBLE_COLLECTIONS_PATH", "~/first:/second")
	run(t, "", "install collection --from archive").gives(0, filepath.Join(home, "first/ansible_collections/firstboot/vm"))
}

func TestInstallElsewhereLeavesHomeAlone(t *testing.T) {
	home := newUser(t)
	run(t, "", "install providers --from archive --plugin-dir plugins").gives(0, "init -plugin-dir=")
	run(t, "", "install providers --from archive --collections-dir c").gives(2, "does not use that directory")
	run(t, "", "install --from plugins").gives(2, "holds nothing to install")
	if entries, _ := os.ReadDir(home); len(entries) > 0 {
		t.Errorf("home has %v", entries)
	}
}

func TestInstallNoticesAConfigurationThatHidesIt(t *testing.T) {
	write(t, filepath.Join(newUser(t), ".terraformrc"), "provider_installation {\n  direct {}\n}\n")
	run(t, "", "install --from archive").gives(0, ".terraformrc has a provider_installation block", "filesystem_mirror")
}
