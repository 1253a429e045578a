"""Lets ansible-doc find proxmox.yml. The action plugin runs a binary in this file's place."""
