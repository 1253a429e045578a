"""Runs the binary as the module proxmox_kvm."""

from ansible_collections.firstboot.vm.plugins.plugin_utils.binary import BinaryAction


class ActionModule(BinaryAction):  # type: ignore[misc]  # the path exists only once the collection is installed
    module = "proxmox_kvm"
