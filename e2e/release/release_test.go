// Package release installs firstboot as its users do, away from the checkout. `make test-dist` runs it.
package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/testenv"
)

// user has an empty home directory, and the tools that firstboot works with on PATH.
type user struct {
	t    *testing.T
	home string
	env  []string
}

func newUser(t *testing.T) user {
	if os.Getenv("FIRSTBOOT_DIST") == "" {
		t.Skip("needs the release archives: run `make test-dist`")
	}
	home := t.TempDir()
	path := []string{
		filepath.Join(home, ".local/bin"), filepath.Dir(harness.Tofu.Path(t)), filepath.Dir(harness.Terraform.Path(t)),
		os.Getenv("PATH"), filepath.Dir(os.Getenv("FIRSTBOOT_ANSIBLE_PLAYBOOK")),
	}
	return user{t, home, []string{
		"HOME=" + home, "PATH=" + strings.Join(path, ":"), "LC_ALL=C.UTF-8", "CHECKPOINT_DISABLE=1",
		"CHECKOUT=" + testenv.Root(t), "DIST=" + os.Getenv("FIRSTBOOT_DIST"), "PLATFORM=" + runtime.GOOS + "_" + runtime.GOARCH,
	}}
}

// types runs a script in the home directory, which must succeed and print the phrases.
func (u user) types(script string, phrases ...string) {
	u.t.Helper()
	cmd := exec.CommandContext(u.t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = u.home, u.env
	output, err := cmd.CombinedOutput()
	if err != nil {
		u.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	for _, phrase := range phrases {
		if !strings.Contains(string(output), phrase) {
			u.t.Fatalf("%s does not print %q:\n%s", script, phrase, output)
		}
	}
}

func (u user) appliesTheExample(example string) {
	u.t.Helper()
	for _, cli := range []string{"tofu", "terraform"} {
		u.types(strings.NewReplacer("CLI", cli, "EXAMPLE", example).Replace(`
			rm -rf work; cp -R "$CHECKOUT/examples/EXAMPLE" work; cd work
			CLI init
			firstboot-lab --guests model -- sh -ec 'CLI apply -auto-approve -no-color; CLI plan -detailed-exitcode'`), ` = "done"`)
	}
}

func (u user) hasEverything() {
	u.t.Helper()
	u.appliesTheExample("01-user-data-on-ceph")
	u.appliesTheExample("xen-orchestra")
	u.types("ansible-doc firstboot.vm.proxmox_kvm", "user_data")
	u.types("ansible-doc firstboot.vm.proxmox", "mount_volumes")
	u.types(`firstboot-lab --guests model -- ansible-playbook "$CHECKOUT/examples/ansible/site.yml"`, "changed=1", "failed=0")
}

func TestFromAnArchive(t *testing.T) {
	u := newUser(t)
	u.types(`(cd "$DIST"; sha256sum --check firstboot_*_SHA256SUMS)`, "firstboot-vm-", "windows_amd64.zip: OK")
	u.types(`
		tar -xzf "$DIST"/firstboot_*_$PLATFORM.tar.gz
		mkdir -p .local/bin; cp firstboot_*/firstboot firstboot_*/firstboot-lab .local/bin
		firstboot_*/firstboot install
		rm -r firstboot_*`, "required_providers")
	u.hasEverything()
}

func TestFromAClone(t *testing.T) {
	u := newUser(t)
	// Go's caches and its proxy are the machine's, and not the new user's.
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOPROXY", "GOFLAGS"} {
		value, err := exec.CommandContext(t.Context(), "go", "env", name).Output()
		if err != nil {
			t.Fatal(err)
		}
		u.env = append(u.env, name+"="+strings.TrimSpace(string(value)))
	}
	u.types(`git clone "file://$CHECKOUT" firstboot; make -C firstboot install; rm -rf firstboot`, "required_providers")
	u.hasEverything()
}

func TestProviderArchivesServeAsAMirror(t *testing.T) {
	u := newUser(t)
	u.types(`
		for name in proxmox xenorchestra; do
			mkdir -p .terraform.d/plugins/localhost/firstboot/$name
			cp "$DIST"/terraform-provider-${name}_*.zip .terraform.d/plugins/localhost/firstboot/$name
		done
		mkdir -p .local/bin; tar -xzf "$DIST"/firstboot_*_$PLATFORM.tar.gz; cp firstboot_*/firstboot-lab .local/bin`)
	u.appliesTheExample("01-user-data-on-ceph")
	u.appliesTheExample("xen-orchestra")
}
