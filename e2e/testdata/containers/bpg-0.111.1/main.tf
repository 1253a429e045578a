resource "proxmox_virtual_environment_container" "web" {
  vm_id        = 200
  node_name    = "n1"
  description  = "The web server."
  tags         = ["web", "prod"]
  pool_id      = "red"
  unprivileged = true

  operating_system {
    template_file_id = "local:vztmpl/debian-13.tar.zst"
    type             = "debian"
  }

  initialization {
    hostname = "web"

    dns {
      servers = ["192.0.2.53"]
    }

    ip_config {
      ipv4 {
        address = "192.0.2.10/24"
        gateway = "192.0.2.1"
      }
    }

    ip_config {
      ipv4 {
        address = "dhcp"
      }
    }

    user_account {
      keys     = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINIhrA2eAbVBRO/Wi0/ld6WT5Vhvjdkq2WD5A9+QhWU4"]
      password = "first secret"
    }
  }

  cpu {
    cores = 2
  }

  memory {
    dedicated = 1024
  }

  features {
    nesting = true
  }

  startup {
    order = 3
  }

  disk {
    datastore_id = "rbd"
    size         = 8
  }

  mount_point {
    volume = "rbd"
    size   = "2G"
    path   = "/srv"
  }

  network_interface {
    name    = "eth0"
    vlan_id = 7
  }

  network_interface {
    name = "eth1"
  }
}

resource "proxmox_virtual_environment_container" "least" {
  node_name = "n2"
  started   = false

  operating_system {
    template_file_id = "local:vztmpl/debian-13.tar.zst"
  }

  initialization {
    hostname = "least"
  }

  disk {
    datastore_id = "lvm"
    replicate    = false
  }
}

resource "proxmox_virtual_environment_container" "clone" {
  vm_id     = 201
  node_name = "n1"

  clone {
    vm_id = 9100
  }

  initialization {
    hostname = "clone"
  }
}
