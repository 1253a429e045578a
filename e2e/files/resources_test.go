package files

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"firstboot/e2e/harness"
	"firstboot/internal/provider/proxmox/bpg"
)

const everyKind = `
provider "proxmox" {
  ssh {
    agent = true
    node {
      name    = "n1"
      address = "127.0.0.1"
    }
  }
}
resource "proxmox_virtual_environment_file" "raw" {
  node_name    = "n1"
  datastore_id = "rbd"
  source_raw {
    file_name = "user.yaml"
    data      = sensitive("#cloud-config\npassword: hunter2hunter2\n")
  }
}
resource "proxmox_virtual_environment_file" "text" {
  node_name    = "n1"
  datastore_id = "local"
  source_file { path = "vendor.yaml" }
}
resource "proxmox_virtual_environment_file" "local" {
  node_name    = "n1"
  datastore_id = "local"
  source_file { path = "own.img" }
}
resource "proxmox_download_file" "image" {
  node_name    = "n1"
  datastore_id = "local"
  content_type = "iso"
  url          = "ORIGIN/cloud.img"
}
resource "proxmox_virtual_environment_download_file" "packed" {
  node_name               = "n1"
  datastore_id            = "local"
  content_type            = "import"
  url                     = "ORIGIN/talos.raw.xz"
  decompression_algorithm = "xz"
}
resource "proxmox_download_file" "system" {
  node_name    = "n1"
  datastore_id = "local"
  content_type = "vztmpl"
  url          = "ORIGIN/alpine.tar.xz"
}
resource "proxmox_virtual_environment_pool" "team" { pool_id = "team" }
resource "proxmox_pool_membership" "template" {
  pool_id = proxmox_virtual_environment_pool.team.id
  vm_id   = 9000
}
resource "proxmox_virtual_environment_pool_membership" "storage" {
  pool_id    = proxmox_virtual_environment_pool.team.id
  storage_id = "rbd"
}
`

func TestEachKindOfFileFromCreationToDestruction(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	web := serve(t, map[string]string{"cloud.img": disk("cloud"), "talos.raw.xz": packed(t, disk("talos")), "alpine.tar.xz": "system"})
	w, before := lab.Workspace(harness.Tofu), fmt.Sprint(filesOn(lab, "local:"))
	w.Write("own.img", disk("own"))
	w.Write("vendor.yaml", "#cloud-config\n")
	result := w.Config(strings.ReplaceAll(everyKind, "ORIGIN", web.URL)).Apply().Says("SSH is not needed")
	harness.HoldsNoSecret(t, result.Text, "hunter2hunter2")

	snippet := w.Resource("proxmox_virtual_environment_file.raw")
	document, err := bpg.ParseDocument(snippet.Text("document"))
	must(t, err)
	equal(t, "the document", document, bpg.Document{ID: "rbd:snippets/user.yaml", Text: "#cloud-config\npassword: hunter2hunter2\n"})
	equal(t, "its id", snippet.Text("id"), document.ID)
	equal(t, "a membership's id", w.Resource("proxmox_pool_membership.template").Text("id"), "team/vm/9000")
	holds(t, lab, "local:import/talos.raw", "talos")
	holds(t, lab, w.Resource("proxmox_virtual_environment_file.local").Text("import_id"), "own")
	twin := w.Resource("proxmox_download_file.image").Text("import_id")
	holds(t, lab, twin, "cloud")

	// Neither a fresh checkout nor other line ends are an edit, and a twin that is lost comes back.
	must(t, os.Chtimes(filepath.Join(w.Dir, "own.img"), time.Time{}, time.Unix(1, 0)))
	w.Write("vendor.yaml", "\ufeff#cloud-config\r\n")
	_, err = lab.Do("DELETE", "/nodes/n1/storage/local/content/"+twin)
	must(t, err)
	must(t, lab.Settle(t.Context()))
	equal(t, "the plan", changed(w.Plan()), "update image")

	w.Write("own.img", disk("new"))
	w.Write("vendor.yaml", "#cloud-config\nruncmd: [true]\n")
	web.files.Store("/cloud.img", disk("newer")+disk(""))
	plan := w.Plan()
	equal(t, "the plan", changed(plan), "delete,create image; delete,create local; delete,create text")
	plan.Apply()
	holds(t, lab, w.Resource("proxmox_download_file.image").Text("import_id"), "newer")
	holds(t, lab, "local:iso/own.img", "new")
	equal(t, "the number of twins", len(filesOn(lab, "local:import/twin-")), 2)

	w.Destroy()
	equal(t, "what is left", fmt.Sprint(filesOn(lab, "local:")), before)
}

func TestDataSources(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	lab.ByHand("tpl", "PUT", "/config", "tags", "linux;base")
	must(t, lab.SetNodeDown("n3", true))
	w := lab.Workspace(harness.Terraform).Config(`
data "proxmox_virtual_environment_nodes" "all" {}
data "proxmox_virtual_environment_node" "one" { node_name = "n2" }
data "proxmox_datastores" "disks" {
  node_name = "n1"
  filters   = { content_types = ["images"] }
}
data "proxmox_virtual_environment_datastores" "all" { node_name = "n1" }
data "proxmox_virtual_environment_vms" "found" {
  tags = ["base"]
  filter {
    name   = "template"
    values = [true]
  }
  filter {
    name   = "name"
    regex  = true
    values = ["^t", "other"]
  }
}
data "proxmox_virtual_environment_vms" "none" {
  node_name = "n1"
  filter {
    name   = "name"
    values = ["tp"]
  }
}
data "proxmox_file" "image" {
  node_name    = "n1"
  datastore_id = "local"
  content_type = "import"
  file_name    = "debian-13.qcow2"
}
output "all" {
  value = jsonencode([
    data.proxmox_virtual_environment_nodes.all.names, data.proxmox_virtual_environment_nodes.all.online,
    data.proxmox_virtual_environment_node.one.cpu_count,
    data.proxmox_datastores.disks.datastores[*].id, data.proxmox_virtual_environment_datastores.all.datastore_ids,
    data.proxmox_virtual_environment_vms.found.vms, data.proxmox_virtual_environment_vms.none.vms,
    data.proxmox_file.image.id, data.proxmox_file.image.file_format, data.proxmox_file.image.vmid,
  ])
}`)
	// This run knows the cluster by bpg's variables alone.
	w.Env = append(w.Env, "PM_API_URL=", "PM_API_TOKEN_ID=", "PM_API_TOKEN_SECRET=", "PM_CA_FILE=")
	w.Run("apply", "-auto-approve").Succeeds().Says("These nodes are offline: n3")
	equal(t, "the output", w.Outputs().Text("all"), `[["n1","n2","n3"],[true,true,false],64,["lvm","rbd"],["local","lvm","rbd"],`+
		`[{"name":"tpl","node_name":"n1","status":"stopped","tags":["base","linux"],"template":true,"vm_id":9000}],[],`+
		`"local:import/debian-13.qcow2","qcow2",null]`)
}
