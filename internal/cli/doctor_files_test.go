package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
)

func TestDoctorOnTheFilesOfAVM(t *testing.T) {
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
		config := map[string]string{"scsi0": "rbd:10"}
		for _, slot := range []string{"ide0", "ide1", "ide3", "sata0", "sata1"} {
			volume := "local:iso/" + slot + ".iso"
			config[slot] = volume + ",media=cdrom"
			c.Files = append(c.Files, pvelab.File{Volume: volume, Content: "x"})
		}
		c.VMs = append(c.VMs, pvelab.VM{ID: 100, Name: "web1", Config: config})
	})
	signIn(t, lab.Env())

	want := []string{"ide0.iso", "ide1.iso", "ide3.iso", "sata0.iso", "sata1.iso"}
	for _, name := range want {
		if _, err := lab.Do("DELETE", "/nodes/n1/storage/local/content/local:iso/"+name); err != nil {
			t.Fatal(err)
		}
	}
	if err := lab.Settle(t.Context()); err != nil {
		t.Fatal(err)
	}
	for range 3 {
		output := run(t, "", "doctor web1").gives(1, "Missing file").stdout
		if got := regexp.MustCompile(`\w+\.iso`).FindAllString(output, -1); !slices.Equal(got, want) {
			t.Fatalf("the findings are out of order:\n%s", output)
		}
	}

	if err := lab.Inject(pvelab.Fault{
		Kind: pvelab.FailCall, Path: "/storage/local/content$", Message: "storage 'local' is not online",
	}); err != nil {
		t.Fatal(err)
	}
	if output := run(t, "", "doctor web1").stdout; strings.Contains(output, "Missing file") ||
		!strings.Contains(output, "Cannot tell whether local:iso/ide0.iso exists") {
		t.Errorf("with the storage out of reach:\n%s", output)
	}
}
