#cloud-config
hostname: web1
users:
  - default
  - name: ops
    sudo: ALL=(ALL) NOPASSWD:ALL
    ssh_authorized_keys:
      - ${ssh_key}
write_files:
  - path: /etc/motd
    content: Made with a token alone.
