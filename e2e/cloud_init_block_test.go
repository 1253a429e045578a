package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"firstboot/e2e/harness"
)

// withDocument is BaseVM with a cloud_init block.
func withDocument(arguments string) harness.Resource {
	return harness.BaseVM.With("cloud_init { " + arguments + " }")
}

func writesVersion(version string) string {
	return fmt.Sprintf(`user_data = "#cloud-config\nwrite_files: [{path: /srv/v, content: %s}]\n"`, version)
}

func TestOnChange(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	configure := func(version string) (resources []harness.Resource) {
		for _, mode := range []string{"rerun", "replace", "ignore"} {
			resources = append(resources, withDocument(fmt.Sprintf(`on_change = %q ; %s`, mode, writesVersion(version))).Named(mode))
		}
		return resources
	}
	w := lab.Workspace(harness.Tofu)
	w.Resources(configure("one")...).Apply()
	before := w.State()
	w.Resources(configure("two")...).Apply()
	for mode, want := range map[string]string{"rerun": "two, same VM", "replace": "two, new VM", "ignore": "one, same VM"} {
		address, identity := "proxmox_vm_qemu."+mode, "same"
		if before[address].Text("uuid") != w.Resource(address).Text("uuid") {
			identity = "new"
		}
		if got := fmt.Sprintf("%s, %s VM", lab.GuestFile(mode, "/srv/v"), identity); got != want {
			t.Errorf("%s: %s, want %s", mode, got, want)
		}
	}
}

func TestDocumentsAreCheckedOnlyWhenNewOrChanged(t *testing.T) {
	t.Parallel()
	const headless = `user_data = "packages: [jq]\n"`
	lab := harness.StartProxmox(t)
	w := lab.Workspace(harness.Tofu)
	vm := func(arguments string) harness.Resource {
		return withDocument(arguments).With(`first_boot { verify = "off" }`)
	}
	w.Resources(vm(headless+` ; network_config = "version: [\n"`)).PlanFails("#cloud-config", "check = false", "network_config")
	w.Resources(vm(headless + ` ; check = false`)).Apply()
	w.Resources(vm(headless)).Apply()
	w.Resources(vm(headless+` ; vendor_data = "#cloud-config\npackagez: []\n"`)).Plan().Says("vendor_data", "packages")
	w.Resources(vm(`user_data = "packages: [git]\n"`)).PlanFails("#cloud-config")
}

func TestWriteOnlyArguments(t *testing.T) {
	t.Parallel()
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		lab := harness.StartProxmox(t)
		w := lab.Workspace(cli)
		configure := func(version int) {
			w.Resources(`variable "secret" { ephemeral = true }`,
				harness.BaseVM.Named("native").With(fmt.Sprintf(`cipassword_wo = var.secret ; cipassword_wo_version = %d`, version)),
				withDocument(fmt.Sprintf(`user_data_wo = "#cloud-config\nwrite_files: [{path: /srv/v, content: ${var.secret}}]\n" ; `+
					`user_data_wo_version = %d`, version)).Named("seeded"))
		}
		configure(1)
		w.Apply("-var=secret=canary-one")
		password := lab.Only("native").Config["cipassword"]
		w.PlanIsEmpty("-var=secret=canary-two")

		configure(2)
		result := w.Apply("-var=secret=canary-two")
		got := lab.GuestFile("seeded", "/srv/v")
		if got != "canary-two" || password == "" || password == lab.Only("native").Config["cipassword"] {
			t.Errorf("the guest has %q, and the password's hash was %q", got, password)
		}
		state, err := os.ReadFile(filepath.Join(w.Dir, "terraform.tfstate"))
		if err != nil || strings.Contains(string(state)+result.Text, "canary") {
			t.Errorf("state or output holds the secret (%v)", err)
		}
	})
}
