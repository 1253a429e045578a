resource "proxmox_virtual_environment_file" "user" {
  node_name    = "n1"
  datastore_id = "local"
  content_type = "snippets"
  upload_mode  = "sftp"
  source_raw {
    file_name = "user.yaml"
    data      = sensitive("#cloud-config\nhostname: one\n")
  }
}
resource "proxmox_virtual_environment_file" "vendor" {
  node_name    = "n1"
  datastore_id = "local"
  upload_mode  = "sftp"
  source_file { path = "vendor.yaml" }
}
resource "proxmox_virtual_environment_file" "own" {
  node_name    = "n1"
  datastore_id = "local"
  source_file { path = "own.img" }
}
resource "proxmox_virtual_environment_file" "system" {
  node_name    = "n1"
  datastore_id = "local"
  source_file { path = "ORIGIN/alpine.tar.xz" }
}
resource "proxmox_virtual_environment_download_file" "cloud" {
  node_name    = "n1"
  datastore_id = "local"
  content_type = "iso"
  url          = "ORIGIN/cloud.img"
}
resource "proxmox_download_file" "talos" {
  node_name               = "n1"
  datastore_id            = "local"
  content_type            = "iso"
  url                     = "ORIGIN/talos.raw.xz"
  file_name               = "talos.img"
  decompression_algorithm = "zst"
  overwrite               = false
}
resource "proxmox_virtual_environment_pool" "team" {
  pool_id = "team"
  comment = "Ours"
}
resource "proxmox_virtual_environment_pool_membership" "template" {
  pool_id = proxmox_virtual_environment_pool.team.id
  vm_id   = 9000
}
resource "proxmox_pool_membership" "storage" {
  pool_id    = proxmox_virtual_environment_pool.team.id
  storage_id = "rbd"
}
resource "terraform_data" "watcher" {
  lifecycle {
    replace_triggered_by = [
      proxmox_virtual_environment_file.user, proxmox_virtual_environment_file.own, proxmox_download_file.talos,
    ]
  }
}
