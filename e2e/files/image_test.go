package files

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"firstboot/e2e/harness"
)

func imageVM(name, image, more string) string {
	return fmt.Sprintf(`
resource "proxmox_vm_qemu" %q {
  name        = %[1]q
  target_node = "n1"
  vm_state    = "stopped"
  disk {
    slot    = "scsi0"
    storage = "rbd"
    size    = "1G"
    image   = %s
    %s
  }
}
`, name, image, more)
}

func diskHolds(t *testing.T, lab *harness.Proxmox, name, want string) {
	t.Helper()
	volume, _, _ := strings.Cut(lab.Only(name).Config["scsi0"], ",")
	holds(t, lab, volume, want)
}

func TestAChecksumSaysWhichImageADiskHas(t *testing.T) {
	t.Parallel()
	one, two := packed(t, disk("one")), packed(t, disk("two"))
	lab, web := harness.StartProxmox(t), serve(t, map[string]string{"a/os.raw.xz": one})
	w := lab.Workspace(harness.Tofu)
	vm := func(image, content string) string {
		return imageVM("vm", `"`+image+`"`, fmt.Sprintf(`image_checksum = "sha256:%x"`, sha256.Sum256([]byte(content))))
	}
	w.Config(vm(web.URL+"/a/os.raw.xz", one)).Apply()
	diskHolds(t, lab, "vm", "one")
	equal(t, "another mirror", changed(w.Config(vm(web.URL+"/b/os.raw.xz", one)).Plan()), "update vm")
	equal(t, "another checksum", changed(w.Config(vm(web.URL+"/a/os.raw.xz", two)).Plan()), "delete,create vm")

	w.Config(vm("images/os.xz", two)).PlanFails("Not found: the local file images/os.xz")
	w.Write("images/os.xz", two)
	w.Apply()
	diskHolds(t, lab, "vm", "two")
}

func TestADiskFromISOContent(t *testing.T) {
	t.Parallel()
	lab, w, web, config := asBPGLeftIt(t, harness.Tofu)
	web.files.Store("/hybrid.iso", disk("hybrid"))
	config += imageVM("old", "proxmox_virtual_environment_download_file.cloud.id", "")
	w.Config(config).ApplyFails("a twin of local:iso/cloud.img", "importable = true")
	equal(t, "the number of VMs", len(lab.Named("old")), 0)

	// An ISO gets its twin when a disk asks for it in the run that stores it.
	config = strings.Replace(config, `/cloud.img"`, "/cloud.img\"\nimportable = true", 1)
	w.Config(config + imageVM("new", `"local:iso/${proxmox_download_file.hybrid.file_name}"`, "") + `
resource "proxmox_download_file" "hybrid" {
  node_name    = "n1"
  datastore_id = "local"
  content_type = "iso"
  url          = "` + web.URL + `/hybrid.iso"
}`).Apply().Omits("Not found")
	diskHolds(t, lab, "old", "cloud")
	diskHolds(t, lab, "new", "hybrid")
	w.Destroy()
	equal(t, "the number of twins", len(filesOn(lab, "local:import/twin-")), 0)
}
