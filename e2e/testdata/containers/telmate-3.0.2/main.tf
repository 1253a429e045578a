resource "proxmox_lxc" "web" {
  vmid            = 200
  hostname        = "web"
  target_node     = "n1"
  ostemplate      = "local:vztmpl/debian-13.tar.zst"
  unprivileged    = true
  password        = "first secret"
  ssh_public_keys = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINIhrA2eAbVBRO/Wi0/ld6WT5Vhvjdkq2WD5A9+QhWU4\n"
  description     = "The web server."
  tags            = "web;prod"
  pool            = "red"
  cores           = 2
  memory          = 1024
  swap            = 512
  onboot          = true
  start           = true
  nameserver      = "192.0.2.53"

  rootfs {
    storage = "rbd"
    size    = "8G"
  }

  mountpoint {
    key       = "0"
    slot      = 0
    mp        = "/srv"
    storage   = "rbd"
    size      = "2G"
    replicate = false
  }

  features {
    nesting = true
  }

  network {
    name   = "eth0"
    bridge = "vmbr0"
    ip     = "192.0.2.10/24"
    gw     = "192.0.2.1"
    tag    = 7
  }

  network {
    name   = "eth1"
    bridge = "vmbr0"
    ip     = "dhcp"
  }
}

resource "proxmox_lxc" "least" {
  hostname    = "least"
  target_node = "n2"
  ostemplate  = "local:vztmpl/debian-13.tar.zst"

  rootfs {
    storage = "lvm"
    size    = "4G"
  }

  network {
    name   = "eth0"
    bridge = "vmbr0"
  }
}

resource "proxmox_lxc_disk" "data" {
  container = proxmox_lxc.least.id
  slot      = 1
  mp        = "/data"
  storage   = "lvm"
  size      = "1G"
}

resource "proxmox_lxc" "clone" {
  vmid         = 201
  hostname     = "clone"
  target_node  = "n1"
  clone        = "base"
  full         = true
  unprivileged = true

  rootfs {
    storage = "rbd"
    size    = "4G"
  }
}
