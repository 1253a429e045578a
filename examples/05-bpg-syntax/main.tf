# A configuration for bpg's provider: a downloaded image and a snippet, on Ceph, with an API token alone.
# It differs in two places: the provider's source, and .document where the snippet's .id was.

terraform {
  required_providers {
    proxmox = {
      source = "localhost/firstboot/proxmox"
    }
  }
}

variable "image" {
  description = "The URL of a cloud image, such as Debian's genericcloud qcow2."
  type        = string
}

variable "image_checksum" {
  description = "Its checksum, as sha256:HEX or sha512:HEX."
  type        = string
}

variable "ssh_key" {
  type = string
}

resource "proxmox_virtual_environment_download_file" "debian" {
  node_name          = "n1"
  datastore_id       = "local"
  content_type       = "import"
  file_name          = "cloud.qcow2"
  url                = var.image
  checksum_algorithm = split(":", var.image_checksum)[0]
  checksum           = split(":", var.image_checksum)[1]
}

resource "proxmox_virtual_environment_file" "user_data" {
  node_name    = "n1"
  datastore_id = "local"
  content_type = "snippets"

  source_raw {
    file_name = "web.yaml"
    data      = templatefile("${path.module}/user-data.yaml", { ssh_key = trimspace(var.ssh_key) })
  }
}

resource "proxmox_virtual_environment_vm" "web" {
  name      = "web1"
  node_name = "n1"

  agent {
    enabled = true
  }

  memory {
    dedicated = 1024
  }

  disk {
    interface    = "scsi0"
    datastore_id = "rbd"
    import_from  = proxmox_virtual_environment_download_file.debian.id
  }

  network_device {
    bridge = "vmbr0"
  }

  initialization {
    datastore_id      = "rbd"
    user_data_file_id = proxmox_virtual_environment_file.user_data.document

    ip_config {
      ipv4 {
        address = "dhcp"
      }
    }
  }
}

output "first_boot_status" {
  value = proxmox_virtual_environment_vm.web.first_boot_status
}

output "address" {
  value = proxmox_virtual_environment_vm.web.ipv4_addresses[1][0]
}
