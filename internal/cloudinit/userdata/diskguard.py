"""Stands in for cloud-init's disk_setup, and leaves alone whatever holds a filesystem or a table."""

import os
import subprocess
from typing import Any, Dict, Tuple

from cloudinit.config import cc_disk_setup as _real
from cloudinit.config.cc_disk_setup import *  # noqa: F403

_mkpart, _mkfs, _find_device_node = _real.mkpart, _real.mkfs, _real.find_device_node


def _is_used(device: str) -> bool:
    if not os.path.exists(device):
        return False
    probe = subprocess.run(["blkid", "-p", "-o", "export", device], stdout=subprocess.PIPE)
    found = any(line.startswith((b"TYPE=", b"PTTYPE=")) for line in probe.stdout.splitlines())
    if found or probe.returncode not in (0, 2):
        _real.LOG.info("firstboot leaves %s as it is, since this is a rerun", device)
        return True
    return False


def _partition_if_blank(device: str, definition: Dict[str, Any]) -> None:
    _real.assert_and_settle_device(device)
    if not _is_used(device):
        _mkpart(device, definition)


def _format_if_blank(definition: Any) -> None:
    _real.assert_and_settle_device(definition.get("device"))
    device = os.path.realpath(definition.get("device"))
    partition = str(definition.get("partition", "any")).lower()
    if partition.isdigit():
        targets = [device + partition, device + "p" + partition]
    else:
        targets = [] if partition in ("auto", "any") else [device]
    if not any(map(_is_used, targets)):
        _mkfs(definition)


def _find_blank(*arguments: Any, **options: Any) -> Tuple[Any, bool]:
    device, reuse = _find_device_node(*arguments, **options)
    return device, reuse or bool(device) and _is_used(device)


_real.mkpart, _real.mkfs, _real.find_device_node = _partition_if_blank, _format_if_blank, _find_blank
