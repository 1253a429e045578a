requires_ansible: ">=2.14.0"
action_groups:
  proxmox:
    - proxmox
    - proxmox_kvm
