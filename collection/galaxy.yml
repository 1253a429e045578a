namespace: firstboot
name: vm
version: "@VERSION@"
description: Proxmox VE containers, and VMs whose first boot is verified
authors:
  - The firstboot authors
readme: README.md
license_file: LICENSE
tags: [cloud, proxmox]
