"""Applies what differs between a seed's settings and the record of those applied before."""

import copy
import glob
import hashlib
import ipaddress
import json
import os
import pwd
import re
import signal
import subprocess
import sys
import tempfile
import time
from typing import Any, Callable, Dict, List, Set

from cloudinit import importer, ssh_util, stages, util
from cloudinit.config import cc_ssh
from cloudinit.distros import ug_util

RUN = "/run/firstboot-settings/"
CLOUD = "/var/lib/cloud/"
INSTANCE = CLOUD + "instance/"
RECORD = CLOUD + "data/firstboot-settings.json"
STEP_SECONDS = 120
ADDRESS_SECONDS = 30

Config = Dict[str, Any]


class Refusal(Exception):
    """A failure whose text holds no secret."""


def read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
            return file.read()
    except FileNotFoundError:
        return ""


def replace(path: str, text: str) -> None:
    """Replaces a file in one step, and keeps its owner and mode."""
    path = os.path.realpath(path)
    descriptor, temporary = tempfile.mkstemp(dir=os.path.dirname(path))
    try:
        with open(descriptor, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            if os.path.exists(path):
                old = os.stat(path)
                os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, old.st_mode & 0o7777)
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        with util.SeLinuxGuard(path):
            os.rename(temporary, path)
    except BaseException:
        util.del_file(temporary)
        raise


def drop_lines(path: str, is_unwanted: Callable[[str], bool]) -> None:
    lines = read(path).split("\n")
    kept = [line for line in lines if line.lstrip().startswith("#") or not is_unwanted(line)]
    if kept != lines:
        replace(path, "\n".join(kept))


def key_id(line: str) -> str:
    """The rule of KeyID in keyid.go."""
    bare = re.sub(r'="(?:\\"|[^"])*"', "", line)
    match = re.search(r'(?:^|\s)(?:ssh|ecdsa|sk)-\S+\s+([^\s"]+)(?:\s|$)', bare)
    blob = match.group(1) if match else line.strip()
    return hashlib.sha256(blob.encode("utf-8", "surrogateescape")).hexdigest()[:16]


def key_ids(lines: Any) -> Set[str]:
    return {key_id(str(line)) for line in ([lines] if isinstance(lines, str) else lines or [])}


def config_in(path: str) -> Config:
    return util.load_yaml(read(path), default={}) or {}


def shadow(name: str) -> str:
    for line in read("/etc/shadow").splitlines():
        if line.startswith(name + ":"):
            return line.split(":")[1]
    return ""


def set_hash(name: str, hashed: str) -> None:
    subprocess.run(["chpasswd", "-e"], input=f"{name}:{hashed}\n".encode(), check=True)


def keys_file(name: str) -> str:
    path: str = ssh_util.extract_authorized_keys(name)[0]
    for step in (path, os.path.dirname(path)):
        if os.path.islink(step) and os.lstat(step).st_uid != 0:
            raise Refusal("authorized_keys is behind a link that root does not own")
    return path


def drop_keys(name: str, ids: Set[str]) -> None:
    drop_lines(keys_file(name), lambda line: key_id(line) in ids)


def missing_addresses(config: Config) -> List[str]:
    """Returns the static addresses that a card with a link does not have."""
    shown = subprocess.run(["ip", "-o", "address"], stdout=subprocess.PIPE, check=True).stdout.decode()
    present = {ipaddress.ip_interface(word) for word in re.findall(r"inet6? (\S+)", shown)}
    return [
        subnet["address"]
        for card in config["config"]
        if card["type"] == "physical"
        and read("/sys/class/net/" + card["name"] + "/operstate").strip() in ("up", "unknown")
        for subnet in card.get("subnets", [])
        if "address" in subnet and ipaddress.ip_interface(subnet["address"]) not in present
    ]


class Hook:
    def __init__(self, earlier: bool) -> None:
        self.seed = json.loads(read(RUN + "seed.json"))
        self.init = stages.Init()
        self.init.fetch(existing="trust")
        # User-data's part of it is this boot's. Vendor-data's is still the last boot's.
        self.config = self.init.cfg
        self.theirs = config_in(INSTANCE + "cloud-config.txt")
        self.users = ug_util.normalize_users_groups(self.init.cfg, self.init.distro)[0]
        self.user = ug_util.extract_default(self.users)[0]
        # In a first boot cloud-init's own modules are yet to come, and a record is the template's.
        self.first = not os.path.exists(INSTANCE + "sem/config_ssh")
        self.record: Config = {}
        if earlier or not self.first:
            self.record = self.load_record()
        if self.record.get("instance") != self.seed["instance"]:
            self.record.update(instance=self.seed["instance"], network=None)
            if earlier or not self.first:
                self.record["owed"] = self.record.get("owed", []) + self.seed["retired"]
        self.note(unfinished=True)

    def load_record(self) -> Any:
        try:
            return json.loads(read(RECORD))
        except ValueError:  # the guest is older than this hook
            instance = read(CLOUD + "data/previous-instance-id").strip() if self.first else self.seed["instance"]
            vendor = config_in(CLOUD + "instances/" + instance.replace("/", "_") + "/vendor-cloud-config.txt")
            account = vendor["user"] if isinstance(vendor.get("user"), dict) else {}
            return {
                "name": read(CLOUD + "data/previous-hostname").strip(),
                "password": account.get("hashed_passwd") or vendor.get("password") or "",
            }

    def note(self, **fields: Any) -> None:
        self.record.update(fields)
        replace(RECORD, json.dumps(self.record))

    def accounts(self) -> List[str]:
        """Returns root and the default user of each instance, which are those that got a seed's keys."""
        names = {"root", self.user}
        for directory in glob.glob(CLOUD + "instances/*/"):
            config = util.mergemanydict(
                [
                    config_in(directory + "cloud-config.txt"),
                    config_in(directory + "vendor-cloud-config.txt"),
                    {"users": ["default"]},
                ]
            )
            names.add(ug_util.extract_default(ug_util.normalize_users_groups(config, self.init.distro)[0])[0])
        return sorted(names & {entry.pw_name for entry in pwd.getpwall()})

    def disks(self) -> None:
        """cloud-init looks for a module in the instance's handlers before its own, in the init stage."""
        marker = INSTANCE + "sem/config_disk_setup"
        if read(marker) != "firstboot\n":
            return
        if re.search(
            "disk.setup", str([self.config.get("cloud_config_modules"), self.config.get("cloud_final_modules")])
        ):
            if "fs_setup" in self.config or "disk_setup" in self.config:
                raise Refusal("disk_setup is not among cloud_init_modules, so it was skipped")
            return
        sys.path.insert(0, RUN)
        importer.import_module("diskguard")
        replace(INSTANCE + "handlers/cc_disk_setup.py", read(RUN + "diskguard.py"))
        os.remove(marker)

    def keys(self) -> None:
        wanted, had = self.seed["keys"], self.record.get("keys", [])
        owed = set(self.record.get("owed", [])) | key_ids(had)
        added = [line for line in wanted if line not in had]
        self.note(keys=[line for line in had if line in wanted], owed=sorted(owed | key_ids(wanted)))
        if added and not self.first:
            if self.user and self.user not in self.accounts():
                raise Refusal("the user no longer exists")
            for name in filter(None, (self.user, "root")):
                keys_file(name)
            cc_ssh.apply_credentials(
                added,
                self.user,
                util.get_cfg_option_bool(self.config, "disable_root", True),
                util.get_cfg_option_str(self.config, "disable_root_opts", ssh_util.DISABLE_USER_OPTS),
            )
        retired = owed - key_ids(wanted) - set(self.seed["theirs"]) - key_ids(self.theirs.get("ssh_authorized_keys"))
        for name in self.accounts() if retired else []:
            drop_keys(name, retired - key_ids(self.users.get(name, {}).get("ssh_authorized_keys")))
        self.note(keys=wanted, owed=[])

    def password(self) -> None:
        wanted, had = self.seed["password"], self.record.get("password", "")
        if wanted.lstrip("!") == had.lstrip("!") or self.seed["their_password"]:
            pass
        elif not wanted:
            for name in self.accounts():
                if shadow(name).lstrip("!") == had.lstrip("!"):  # else it was changed by hand
                    set_hash(name, "!")
        elif self.user and not self.first and not self.user_data_sets_password():
            set_hash(self.user, wanted)
        self.note(password=wanted)

    def user_data_sets_password(self) -> bool:
        """Covers user-data that only the guest can read, such as an #include."""
        change = self.theirs.get("chpasswd") or {}
        listed = change.get("list") or []
        names = [line.split(":")[0] for line in (listed.split() if isinstance(listed, str) else listed)]
        names += [entry.get("name") for entry in change.get("users") or []]
        return self.user in names if names else bool(self.theirs.get("password"))

    def hosts(self) -> None:
        """cloud-init adds a line for the new name, and leaves that of the old one."""
        wanted, had = self.seed["name"], self.record.get("name", "")
        short = had.split(".")[0]

        def is_old(line: str) -> bool:
            words = line.split()
            return len(words) == 3 and words[0].startswith("127.") and words[1].split(".")[0] == words[2] == short

        if (
            wanted
            and wanted != had
            and short != "localhost"
            and self.theirs.get("manage_etc_hosts", "localhost") == "localhost"
        ):
            drop_lines("/etc/hosts", is_old)
        self.note(name=wanted)

    def network(self) -> None:
        wanted, had = self.seed["network"], self.record.get("network")
        if wanted and wanted != had:
            config = self.init._find_networking_config()[0]
            # An image may have turned cloud-init's networking off, or have a configuration that outranks the seed's.
            if (
                config
                and config == self.init.datasource.network_config
                and (had is not None or not self.was_applied(config))
            ):
                self.note(network="")
                self.bring_up(config)
        self.note(network=wanted)

    def was_applied(self, config: Config) -> bool:
        """Tells whether this is the network that cloud-init itself last set up."""
        saved = read(INSTANCE + "network-config.json")  # from 23.4 on
        if saved:
            return bool(json.loads(saved) == config)
        logged = re.findall(
            r"Applying network configuration from \S+ bringup=\w+: (.*)", read("/var/log/cloud-init.log")
        )
        return logged[-1:] == [str(config)]

    def bring_up(self, config: Config) -> None:
        if glob.glob("/etc/network/interfaces.d/50-cloud-init*") and os.path.exists("/sbin/ifdown"):
            subprocess.run(["/sbin/ifdown", "--all", "--exclude=lo"])  # ifup leaves alone a card that is up
        self.init.distro.apply_network_config(copy.deepcopy(config), bring_up=True)
        deadline = time.monotonic() + ADDRESS_SECONDS
        while missing_addresses(config):
            if time.monotonic() > deadline:
                raise Refusal("the new address is configured, and did not come up")
            time.sleep(0.5)


def reason(error: Exception) -> str:
    """Says what went wrong without the exception's own text, which may quote a setting."""
    if isinstance(error, Refusal):
        return str(error)
    if isinstance(error, subprocess.CalledProcessError):
        return f"{error.cmd[0]} ended with status {error.returncode}"
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return os.strerror(error.errno)
    return type(error).__name__


def time_out(*_: Any) -> None:
    raise Refusal("it timed out")


def main() -> None:
    signal.signal(signal.SIGALRM, time_out)
    failures = []

    def attempt(name: str, work: Callable[[], Any]) -> Any:
        signal.alarm(STEP_SECONDS)
        try:
            return work()
        except Exception as error:
            failures.append(f"settings-{name} Failed to apply the settings ({name}): {reason(error)}\n")
            return None
        finally:
            signal.alarm(0)

    hook = attempt("hook", lambda: Hook(earlier=bool(sys.argv[1])))
    for step in ("disks", "keys", "password", "hosts", "network") if hook else ():
        attempt(step, getattr(hook, step))
    if not failures:
        replace(RECORD, read(RUN + "seed.json"))
    os.sync()
    replace(RUN + "failures", "".join(failures))


main()
