package harness

import "fmt"

// BpgVM is BaseVM in bpg's syntax.
const BpgVM Resource = `resource "proxmox_virtual_environment_vm" "p" {
  name      = "web1"
  node_name = local.node
  clone { vm_id = 9000 }
  agent { enabled = true }
  cpu { cores = 2 }
  memory { dedicated = 2048 }
  disk {
    interface    = "scsi0"
    datastore_id = local.storage
    size         = 10
  }
  network_device { bridge = local.bridge }
  initialization {
    datastore_id = local.storage
    ip_config {
      ipv4 {
        address = "192.0.2.10/24"
        gateway = "192.0.2.1"
      }
    }
  }
}
`

// BpgAddress is the address of BpgVM.
const BpgAddress = "proxmox_virtual_environment_vm.p"

// Snippet is a file of a name, whose text is the value of an expression.
func Snippet(name, expression string) Resource {
	return Resource(fmt.Sprintf(`resource "proxmox_virtual_environment_file" %q {
  content_type = "snippets"
  datastore_id = local.file_storage
  node_name    = local.node
  source_raw {
    file_name = "%[1]s.yaml"
    data      = %s
  }
}
`, name, expression))
}

// Initialized adds arguments or blocks to the initialization block of a VM in bpg's syntax.
func (r Resource) Initialized(text string) Resource {
	return r.Replacing("initialization {\n", "initialization {\n"+text+"\n")
}

// WithSnippet gives such a VM the document of a Snippet in a role, such as "user".
func (r Resource) WithSnippet(role, name string) Resource {
	return r.Initialized(fmt.Sprintf("%s_data_file_id = proxmox_virtual_environment_file.%s.document", role, name))
}
