"""Runs the binary that fits the host, and keeps its arguments off the disk."""

from __future__ import annotations

import os
import platform
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


class BinaryAction(ActionBase):  # type: ignore[misc]  # Ansible ships no types
    # One binary serves every module, and is told which one this is.
    module: str
    # The arguments, while they wait to become the binary's standard input.
    _held_arguments: bytes | None = None

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        self._supports_async = True  # the constructor of ansible-core 2.14 would override a class attribute
        result: dict[str, Any] = super().run(tmp, task_vars)
        wrap_async = bool(self._task.async_val) and not self._connection.has_native_async
        if lab := os.environ.get("FIRSTBOOT_LAB"):
            # Neither ssh nor become passes it on, and without it the module would talk to any cluster.
            given = self._task.environment or []
            self._task.environment = [*(given if isinstance(given, list) else [given]), {"FIRSTBOOT_LAB": lab}]
        arguments = {**self._task.args, "_ansible_firstboot_module": self.module}
        try:
            result.update(self._execute_module(self._binary(), arguments, task_vars=task_vars, wrap_async=wrap_async))
        finally:
            if not wrap_async:
                self._remove_tmp_path(self._connection._shell.tmpdir)
        return result

    def _binary(self) -> str:
        if getattr(self._connection, "_remote_is_local", False):
            system, machine = platform.system(), platform.machine()
        else:
            # A login script may print before uname does.
            words = self._low_level_execute_command("uname -sm", sudoable=False)["stdout"].split()
            system, machine = ["unknown", "unknown", *words][-2:]
        # The two underscores hide the binaries from ansible-doc.
        name = f"firstboot.vm.__firstboot_{system.lower()}_{GO_ARCHITECTURES.get(machine, machine)}"
        if not self._shared_loader_obj.module_loader.has_plugin(name):
            raise AnsibleActionFail(
                f"This build of firstboot.vm has no binary for {system} on {machine}. Install the archive that "
                "`make dist` builds, which covers Linux and macOS, or give the task `delegate_to: localhost`."
            )
        return name

    def _can_pipe(self) -> bool:
        if self._task.async_val or not self._connection.has_pipelining:
            return False
        # sudo may insist on a terminal, unless the user has turned pipelining on.
        return not self._connection.become or bool(self._is_pipelining_enabled("new"))

    def _transfer_data(self, remote_path: str, data: str) -> Any:
        """Ansible hands a binary its arguments in a file. An empty one sends ours to standard input."""
        if self._can_pipe():
            self._held_arguments, data = data.encode(), ""
        return super()._transfer_data(remote_path, data)

    def _low_level_execute_command(self, cmd: str, *args: Any, **kwargs: Any) -> Any:
        # Of the commands that follow the transfer, the module's alone is given in_data.
        if self._held_arguments and "in_data" in kwargs:
            kwargs["in_data"], self._held_arguments = self._held_arguments, None
        return super()._low_level_execute_command(cmd, *args, **kwargs)
