"""Render the network-config on standard input with each of cloud-init's renderers.

Prints, as JSON, the files and the warnings of each.
"""

import io
import json
import logging
import pathlib
import sys
import tempfile

import yaml
from cloudinit import util
from cloudinit.distros import rhel
from cloudinit.net import eni, netplan, network_manager, network_state, networkd, sysconfig

util.chownbyname = lambda *_: None  # the guest's accounts are not here
document = sys.stdin.read()
results = {}
for module in eni, netplan, network_manager, networkd, sysconfig:
    warnings = io.StringIO()
    logging.basicConfig(level=logging.INFO + 1, stream=warnings, force=True)
    renderer = module.Renderer(rhel.Distro.renderer_configs["sysconfig"] if module is sysconfig else {"features": []})
    state = network_state.parse_net_config_data(yaml.safe_load(document), renderer=renderer)
    if module is netplan:
        # Its render_network_state ignores the target, and writes to this machine's /etc.
        files = renderer._render_content(state)
    else:
        with tempfile.TemporaryDirectory() as target:
            renderer.render_network_state(state, target=target)
            files = "".join(path.read_text() for path in pathlib.Path(target).rglob("*") if path.is_file())
    results[module.__name__] = {"files": files, "warnings": warnings.getvalue()}
json.dump(results, sys.stdout)
