# One task creates a container with a volume for its data, starts it and waits for its address.
# The connection comes from the PROXMOX_* variables. On a local lab cluster, after `make build`:
#
#   ANSIBLE_COLLECTIONS_PATH=bin bin/firstboot-lab -- ansible-playbook examples/ansible/container.yml --diff
- name: A database container
  hosts: localhost
  gather_facts: false
  vars:
    data_gib: 8
  module_defaults:
    group/firstboot.vm.proxmox:
      node: n1
  tasks:
    - name: Create, configure and start
      firstboot.vm.proxmox:
        hostname: db1
        ostemplate: local:vztmpl/debian-13.tar.zst
        password: "{{ root_password | default(omit) }}"
        memory: 1024
        features: [nesting=1]
        disk: rbd:4
        mount_volumes:
          - id: mp0
            storage: rbd
            size: "{{ data_gib }}"
            mountpoint: /var/lib/postgresql
            options: {backup: true}
        netif:
          net0: name=eth0,bridge=vmbr0,ip=dhcp
        state: started
      register: db1

    - name: Say where it is
      ansible.builtin.debug:
        msg: "Container {{ db1.vmid }} is at {{ db1.ipv4_address }}"
      when: not ansible_check_mode
