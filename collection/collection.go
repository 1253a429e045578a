// Package collection holds the files of the Ansible collection firstboot.vm. The modules take the types,
// choices and defaults of their arguments from what ansible-doc shows, so the two cannot disagree.
package collection

import (
	"bytes"
	_ "embed" // for the documentation
)

// VM is the documentation of proxmox_kvm.
//
//go:embed plugins/modules/proxmox_kvm.yml
var VM []byte

// Container is the documentation of proxmox.
//
//go:embed plugins/modules/proxmox.yml
var Container []byte

//go:embed plugins/doc_fragments/connection.py
var connectionFragment []byte

// Connection is the part of the documentation that both modules share.
func Connection() []byte { return bytes.Split(connectionFragment, []byte(`"""`))[1] }
