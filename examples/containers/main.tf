# An unprivileged container with a volume for its data, made with an API token alone.

terraform {
  required_providers {
    proxmox = {
      source = "localhost/firstboot/proxmox"
    }
  }
}

variable "ssh_key" {
  type = string
}

resource "proxmox_lxc" "wiki" {
  hostname        = "wiki"
  target_node     = "n1"
  ostemplate      = "local:vztmpl/debian-13.tar.zst"
  unprivileged    = true
  start           = true
  onboot          = true
  memory          = 1024
  ssh_public_keys = var.ssh_key

  features {
    nesting = true
  }

  rootfs {
    storage = "rbd"
    size    = "8G"
  }

  # Raise the size, or name another storage, and the data stays.
  mountpoint {
    key     = "data"
    slot    = 0
    mp      = "/srv/wiki"
    storage = "rbd"
    size    = "20G"
    backup  = true
  }

  network {
    name   = "eth0"
    bridge = "vmbr0"
    ip     = "dhcp"
  }
}

output "address" {
  value = proxmox_lxc.wiki.default_ipv4_address
}
