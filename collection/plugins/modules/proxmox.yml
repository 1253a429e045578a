DOCUMENTATION:
  module: proxmox
  short_description: Manage a Proxmox VE container
  author: The firstboot authors
  description:
    - Takes the arguments of community.proxmox.proxmox. One task creates or clones an LXC container, applies every option,
      starts it and returns its addresses.
    - Only the options that a task gives are managed. They are compared by meaning, so a second run writes nothing.
    - Volumes grow, move or are detached, and keep their data. Nothing but C(state=absent) deletes any.
  extends_documentation_fragment: [firstboot.vm.connection]
  attributes:
    check_mode: {support: full, description: Reports the steps that a run would take.}
    diff_mode: {support: full, description: "Shows each step, and the changes that wait for a restart."}
  options:
    # Which container, and what to do with it
    hostname:
      type: str
      description: The container's name. Without I(vmid) it identifies the container, and must then be unique on I(node), or without that in the cluster.
    vmid: {type: int, description: "The container's id. Without it, a new container takes a free one."}
    node:
      type: str
      description:
        - The node for a new container. An existing one is never moved.
        - One that is given by id is found wherever it is. One that only has I(hostname), and is on another node, may be started, but is never reconfigured, stopped or deleted.
    state:
      type: str
      default: present
      choices: [present, started, absent, stopped, restarted, template]
      description:
        - C(present), C(started), C(stopped) and C(template) create a missing container, if the task gives I(ostemplate) or I(clone).
        - C(present) leaves the power alone, and C(restarted) a stopped container. C(template) cannot be undone.
        - C(absent) deletes the container and its volumes.
    update:
      type: bool
      default: true
      description:
        - Reconfigure an existing container. Otherwise a warning lists how it differs.
        - The default holds for C(present), and beside I(ostemplate) or I(clone). Any other task must give it,
          and so must one with a source whose I(vmid) has another I(hostname).
    allow_restart: {type: bool, default: false, description: Let an update restart a running container for a change that needs it.}
    force:
      type: bool
      default: false
      description:
        - Cut the power of a container that has not shut down after I(timeout). Stop a running one for C(absent) and C(template).
        - It never overwrites a container. With C(present), one that exists is kept with a warning, and the task fails if that
          is known to have another I(ostemplate), I(pubkey) or I(unprivileged).
    timeout:
      type: int
      default: 30
      description:
        - Seconds that a container may take to shut down, and to get its DHCP lease in a task with I(ostemplate) or I(clone).
        - When given, it also bounds each other step, which otherwise has 20 minutes.
    delete:
      type: list
      elements: str
      description: Keys to remove, in Proxmox's names, such as C(cpulimit) or C(net1). A mount point is detached, and its volume stays as C(unusedN).
    purge: {type: bool, default: false, description: "With C(absent), take the container out of backup and replication jobs too."}
    destroy_unreferenced_disks:
      type: bool
      default: false
      description: With C(absent), also delete volumes that carry the container's id but are not in its configuration.
    pool: {type: str, description: The pool that the container belongs to.}
    proxmox_default_behavior:
      type: str
      choices: [compatibility, no_defaults]
      description: For playbooks written for an older community.general. The module always acts as with C(no_defaults).

    # What only a new container takes
    ostemplate: {type: str, description: "The archive to unpack, such as C(local:vztmpl/debian-13.tar.zst)."}
    clone: {type: int, description: The id of the template or the stopped container to clone.}
    clone_type:
      type: str
      default: opportunistic
      choices: [full, linked, opportunistic]
      description: C(full) copies the volumes. The others share them with a template where that can be done; where not, C(linked) warns.
    storage:
      type: str
      description:
        - Where a new root or a full clone goes, and each mount point that names no storage.
        - Without it a new root goes to C(local), and a clone stays on the storage of its source.
    password: {type: str, no_log: true, description: "Root's password, of 5 characters or more. A clone or an existing container cannot get it, and the result says so."}
    pubkey: {type: str, description: "Root's public SSH keys, one a line, with the same limit as I(password)."}
    unprivileged:
      type: bool
      default: true
      description: Whether root in the container is a user without rights on the node. The default says nothing about a clone or an existing container.

    # Volumes
    disk:
      type: str
      description:
        - The root in Proxmox's syntax. C(rbd:8,acl=1) is 8 GiB on storage C(rbd), and C(8) leaves the place to I(storage). A new root has 4 GiB without it.
        - An existing root grows or moves to match. It never shrinks, and is never exchanged.
    disk_volume:
      type: dict
      description: The root as a dictionary, instead of I(disk).
      suboptions:
        storage: &storage {type: str, description: The storage that holds it.}
        size: &size {type: int, description: Its size in GiB.}
        volume: &volume {type: str, description: "The name of a volume that exists on that storage, such as C(vm-100-disk-1)."}
        host_path: &host_path {type: path, description: A directory or a device of the node instead. It needs the password of root@pam.}
        options: &options {type: dict, description: "Proxmox's other fields, such as C(acl) or C(mountoptions)."}
    mounts:
      type: dict
      description:
        - "Mount points C(mp0) to C(mp255) in Proxmox's syntax, such as C(mp0: rbd:8,mp=/srv,backup=1) or C(mp1: /tank/media,mp=/media)."
        - An existing volume grows or moves to match, and follows its path between the slots that the task gives. Other slots are left alone.
    mount_volumes:
      type: list
      elements: dict
      description: Mount points as dictionaries, which mean the same as I(mounts).
      suboptions:
        id: {type: str, required: true, description: "The slot, such as C(mp0)."}
        mountpoint: {type: path, required: true, description: The path in the container.}
        storage: *storage
        size: *size
        volume: *volume
        host_path: *host_path
        options: *options

    # Processors and memory
    cores: {type: int, description: How many of the node's cores it sees; 0 for all.}
    cpus: {type: int, description: "Cap on processor time, in cores; 0 for none. Proxmox calls it C(cpulimit)."}
    cpuunits: {type: int, description: Weight against other guests in the host's scheduler.}
    memory: {type: int, description: Memory in MiB.}
    swap: {type: int, description: Swap in MiB.}

    # Network
    netif: {type: dict, description: "NICs, such as C(net0: name=eth0,bridge=vmbr0,ip=dhcp). One without C(hwaddr) keeps its MAC address."}
    nameserver: {type: str, description: "The container's DNS servers, with spaces between."}
    searchdomain: {type: str, description: "Its DNS search domains, likewise."}
    ip_address: {type: str, description: "Does nothing, since it was for OpenVZ. Use I(netif)."}

    # The system
    features:
      type: list
      elements: str
      description: Such as C(nesting=1) or C(mount=cifs;nfs). All but nesting in an unprivileged container need the password of root@pam.
    ostype:
      type: str
      default: auto
      choices: [auto, debian, devuan, ubuntu, centos, fedora, opensuse, archlinux, alpine, gentoo, nixos, unmanaged]
      description: The distribution whose files Proxmox sets up. With C(auto) it finds that out, and with C(unmanaged) it writes none.
    cmode: {type: str, choices: [tty, console, shell, default], description: What the console connects to. C(default) leaves it as it is.}
    timezone: {type: str, description: "A zone such as C(Europe/Oslo), or C(host) for the node's."}

    # In the cluster
    description: {type: str, description: The container's notes.}
    tags: {type: list, elements: str, description: The container's tags.}
    onboot: {type: bool, description: Start the container when its node boots.}
    startup: {type: list, elements: str, description: "Order and delays at the node's boot and shutdown, such as C(order=2) and C(up=30)."}
    hookscript: {type: str, description: A snippet that the node runs around each start and stop. It needs the password of root@pam.}

EXAMPLES: |
  - name: Create, configure and start
    firstboot.vm.proxmox:
      api_host: pve.example.com
      api_user: ci@pve
      api_token_id: ci
      api_token_secret: "{{ token }}"
      node: n1
      hostname: db1
      ostemplate: local:vztmpl/debian-13.tar.zst
      pubkey: "{{ lookup('file', 'ops.pub') }}"
      disk: rbd:8
      mounts: {mp0: "rbd:20,mp=/var/lib/postgresql,backup=1"}
      netif: {net0: "name=eth0,bridge=vmbr0,ip=dhcp"}
      features: [nesting=1]
      state: started
    register: db1

  - name: Grow a mount point and drop a NIC; the connection comes from PROXMOX_* variables
    firstboot.vm.proxmox:
      hostname: db1
      mount_volumes:
        - {id: mp0, storage: rbd, size: 40, mountpoint: /var/lib/postgresql, options: {backup: 1}}
      delete: [net1]

  - name: Delete a container with its volumes, even if it runs
    firstboot.vm.proxmox:
      hostname: db1
      state: absent
      force: true

RETURN:
  msg: {type: str, returned: always, description: "What was done, or why not."}
  steps: {type: list, elements: str, returned: always, description: "The steps that were taken, or in check mode would be."}
  vmid: {type: int, returned: when it is known, description: The id of the container.}
  node: {type: str, returned: when the container exists, description: The node that it is on.}
  status: {type: str, returned: when the container exists, description: "C(running) or C(stopped), after the task."}
  previous_status: {type: str, returned: when the container existed before, description: Its status before the task.}
  mac: {type: dict, returned: when the container exists, description: The MAC address of each NIC.}
  devices: {type: dict, returned: when the container exists, description: The volume or the node's path in each slot.}
  restart_required: {type: bool, returned: when the container exists, description: Whether a change has not reached the running container.}
  addresses:
    type: list
    elements: str
    returned: when known, with C(started) or C(restarted)
    description: The container's usable addresses, those of its first NIC first.
  ipv4_address: {type: str, returned: as addresses, description: The first IPv4 address.}
  ipv6_address: {type: str, returned: as addresses, description: The first IPv6 address.}
