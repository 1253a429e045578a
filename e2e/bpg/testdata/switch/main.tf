resource "proxmox_virtual_environment_vm" "clone" {
  name      = "clone"
  node_name = "n1"
  vm_id     = 101
  tags      = ["web", "prod"]
  clone {
    vm_id = 9000
  }
  agent {
    enabled = true
  }
  initialization {
    datastore_id = "rbd"
    ip_config {
      ipv4 {
        address = "192.0.2.11/24"
        gateway = "192.0.2.1"
      }
    }
    user_account {
      username = "ops"
      password = "hunter2"
    }
  }
}

resource "proxmox_virtual_environment_vm" "image" {
  name        = "image"
  node_name   = "n1"
  vm_id       = 102
  description = "From an image"
  machine     = "q35"
  cpu {
    cores = 2
    flags = []
  }
  memory {
    dedicated = 1024
  }
  disk {
    interface    = "scsi0"
    datastore_id = "rbd"
    import_from  = "local:import/debian-13.qcow2"
    size         = 20
  }
  disk {
    interface    = "scsi1"
    datastore_id = "rbd"
  }
  efi_disk {
    datastore_id = "rbd"
  }
  network_device {
    vlan_id = 7
  }
  network_device {}
  operating_system {
    type = "l26"
  }
  serial_device {}
  vga {
    type = "serial0"
  }
  initialization {
    datastore_id = "rbd"
    dns {
      servers = ["192.0.2.53"]
    }
    ip_config {
      ipv4 {
        address = "dhcp"
      }
    }
  }
}

resource "proxmox_virtual_environment_vm" "snippet" {
  name      = "snippet"
  node_name = "n1"
  vm_id     = 103
  clone {
    vm_id = 9000
  }
  network_device {}
  initialization {
    datastore_id      = "rbd"
    user_data_file_id = "local:snippets/web.yaml"
    ip_config {
      ipv4 {
        address = "192.0.2.13/24"
        gateway = "192.0.2.1"
      }
    }
  }
}

resource "terraform_data" "follower" {
  lifecycle {
    replace_triggered_by = [proxmox_virtual_environment_vm.clone, proxmox_virtual_environment_vm.image, proxmox_virtual_environment_vm.snippet]
  }
}
