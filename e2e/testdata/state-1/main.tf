terraform {
  required_providers {
    proxmox = { source = "localhost/firstboot/proxmox" }
  }
}

variable "command" { default = "exit 3" }

resource "proxmox_cloud_init_disk" "disk" {
  name      = "disk"
  pve_node  = "n1"
  storage   = "rbd"
  user_data = "#cloud-config\nruncmd: [date]\n"
}

resource "proxmox_vm_qemu" "vm" {
  for_each = toset(["native", "block", "failed", "off", "disk"])

  name        = each.key
  target_node = "n1"
  clone       = "tpl"
  agent       = 1
  memory      = 1024
  power_state = each.key == "off" ? "stopped" : "running"
  ciuser      = each.key == "disk" ? null : "ops"
  ipconfig0   = each.key == "disk" ? null : "ip=192.0.2.10/24,gw=192.0.2.1"
  network {
    id     = 0
    model  = "virtio"
    bridge = "vmbr0"
  }
  dynamic "cloud_init" {
    for_each = contains(["block", "failed", "off"], each.key) ? [1] : []
    content { user_data = "#cloud-config\nruncmd: [${each.key == "failed" ? var.command : "date"}]\n" }
  }
  dynamic "disk" {
    for_each = each.key == "disk" ? [1] : []
    content {
      slot = "ide2"
      type = "cdrom"
      iso  = proxmox_cloud_init_disk.disk.id
    }
  }
}
