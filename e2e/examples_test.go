package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/testenv"
)

func labVariable(lab *harness.Proxmox, name string) string {
	for _, entry := range lab.Env() {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func TestEveryExampleEndsInAVerifiedGuest(t *testing.T) {
	t.Parallel()
	examples, err := filepath.Glob(filepath.Join(testenv.Root(t), "examples", "[0-9]*"))
	if err != nil || len(examples) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, example := range examples {
		t.Run(filepath.Base(example), func(t *testing.T) {
			t.Parallel()
			lab := harness.StartProxmox(t)
			w := harness.New(t, harness.Tofu, append(lab.Env(), "TF_VAR_ssh_key="+lab.Key,
				"TF_VAR_image="+labVariable(lab, "FIRSTBOOT_LAB_IMAGE_URL"),
				"TF_VAR_image_checksum="+labVariable(lab, "FIRSTBOOT_LAB_IMAGE_CHECKSUM"))...)
			harness.Binary(t, "terraform-provider-proxmox")
			if err := os.CopyFS(w.Dir, os.DirFS(example)); err != nil {
				t.Fatal(err)
			}
			if warnings := w.Apply().Warnings(); len(warnings) > 0 {
				t.Errorf("the example draws warnings: %q", warnings)
			}
			expect(t, "the verdict", w.Outputs().Text("first_boot_status"), "done")
			w.Destroy()
			expectOnly(t, lab)
		})
	}
}

func TestTheExampleOfAContainerEndsInAnAddress(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	w := harness.New(t, harness.Tofu, append(lab.Env(), "TF_VAR_ssh_key="+lab.Key)...)
	harness.Binary(t, "terraform-provider-proxmox")
	must(t, os.CopyFS(w.Dir, os.DirFS(filepath.Join(testenv.Root(t), "examples", "containers"))))
	if warnings := w.Apply().Warnings(); len(warnings) > 0 {
		t.Errorf("the example draws warnings: %q", warnings)
	}
	expect(t, "the address", w.Outputs().Text("address"), "10.77.")
	expect(t, "the keys", lab.OnlyContainer("wiki").SSHKeys, lab.Key)
}
