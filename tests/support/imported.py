"""Setting up what an import wrote, for a host that is a folder on this machine."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.support.processes import free_port
from tests.support.programs import program


def search_path():
    programs = [("haproxy", "debian"), ("psql", "postgres"), ("supervisord", "services")]
    folders = [Path(sys.executable).parent, *(program(*each).parent for each in programs)]
    return os.pathsep.join([*map(str, folders), "/usr/bin", "/bin"])


def set_up(folder, base, **connection):
    """Fill in the settings as the gap report asks, with no sudo and only loopback. Returns them."""
    path = folder / "ansible/group_vars/all/settings.yml"
    settings = yaml.safe_load(path.read_text())
    ports = set()
    while len(ports) <= len(settings["ports"]):
        ports.add(free_port())
    settings |= {
        "base": str(base),
        "search_path": search_path(),
        "system_setup": False,
        "cron_file": str(base / "etc/cron"),
        "public_address": "127.0.0.1",
        "http_port": ports.pop(),
        "ports": dict(zip(settings["ports"], ports, strict=True)),
        "ansible_python_interpreter": sys.executable,
        "ansible_remote_tmp": str(base.with_name("ansible-tmp")),
        **connection,
    }
    path.write_text(yaml.safe_dump(settings))
    return settings


@contextmanager
def stopping_afterwards(base):
    """Stop the supervisord that the playbook starts, and with it all its programs."""
    try:
        yield
    finally:
        if (base / "run/supervisord.sock").exists():
            subprocess.run([base / "bin/control", "stop", "all"], capture_output=True, check=False)
            subprocess.run([base / "bin/control", "shutdown"], capture_output=True, check=False)
