"""A small real HTTP service in a git repository, and hosts to deploy it to."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from urllib.request import urlopen

from tests.support.playbooks import Playbook
from tests.support.processes import free_port
from tests.support.repository import Repository
from tests.support.world import ANA, team

# It returns once it listens, and leaves a daemon behind, as an init script does. A restart cuts
# the requests under way. /slow takes a second, and /held lasts while the host has a file `hold`.
_APP = """
import os, signal, socket, sys, threading, time
from contextlib import suppress
from pathlib import Path

port, pidfile, version = int(sys.argv[1]), Path(sys.argv[2]), Path("VERSION").read_text()
if pidfile.exists():
    with suppress(ProcessLookupError):
        os.kill(int(pidfile.read_text()), signal.SIGKILL)
while True:
    try:
        listener = socket.create_server(("127.0.0.1", port))
        break
    except OSError:
        time.sleep(0.01)
if pid := os.fork():
    pidfile.write_text(str(pid))
    sys.exit()
os.setsid()
for stream in range(3):
    os.dup2(os.open(os.devnull, os.O_RDWR), stream)

def answer(client):
    with client:
        path = client.recv(4096).decode().partition(" ")[2].partition(" ")[0]
        with pidfile.with_name("requests").open("a") as log:
            print(version, path, file=log)
        time.sleep(1 if path == "/slow" else 0)
        while path == "/held" and pidfile.with_name("hold").exists():
            time.sleep(0.05)
        status = 500 if version == "bad" or version == "bad at " + path else 200
        client.sendall(f"HTTP/1.0 {status} X\\r\\n\\r\\n{version}".encode())

while True:
    threading.Thread(target=answer, args=listener.accept()[:1]).start()
"""
_BUILD = 'mkdir dist && cp app.py VERSION dist && echo "built with [$API_KEY]"'


class Site:
    def __init__(self, folder, hosts=("web1",), connection=None):
        self.folder, self.repository = folder, folder / "repository"
        self._origin = Repository(self.repository)
        self.git = self._origin.git
        self.ports = {name: free_port() for name in hosts}
        self.ansible = Playbook(folder / "ansible")
        variables = {name: {"port": it, **(connection or {})} for name, it in self.ports.items()}
        self.ansible.hosts(*hosts, "other", groups={"web": hosts}, variables=variables)
        (self.repository / "app.py").write_text(_APP)

    def commit(self, version, subject=None):
        return self._origin.commit({"VERSION": version}, subject or f"Release {version}")

    def start(self, version):
        """Have every host run this version, as an earlier deploy would have left it."""
        commit = self.commit(version)
        name = f"20250101-000000-{commit[:9]}"
        record = {"commit": commit, "subject": "", "sha256": "", "recipe": "", "served": True}
        for host in self.ports:
            release = self.root(host) / "releases" / name
            release.mkdir(parents=True)
            (release / "app.py").write_text(_APP)
            (release / "VERSION").write_text(version)
            release.with_suffix(".json").write_text(json.dumps(record))
            (self.root(host) / "current").symlink_to(release)
            self.restart(host)

    def restart(self, host):
        argv = [sys.executable, "-S", "app.py", str(self.ports[host]), self.ansible.on(host, "pid")]
        subprocess.run(argv, cwd=self.root(host) / "current", check=True)

    def requests(self, host):
        """Each version and path that the host has been asked for."""
        return set(self.ansible.on(host, "requests").read_text().splitlines())

    def root(self, host="web1"):
        return self.ansible.on(host, "api")

    def releases(self, host="web1"):
        return sorted(it.name for it in (self.root(host) / "releases").iterdir() if it.is_dir())

    def pid(self, host="web1"):
        return int(self.ansible.on(host, "pid").read_text())

    def serving(self):
        return [urlopen(f"http://127.0.0.1:{it}/").read().decode() for it in self.ports.values()]

    def target(self, extra=""):
        restart = [sys.executable, "-S", "app.py", "{{ port }}", "{{ home }}/pid"]
        return f"""
[targets.network]
kind = "service"
environment = "prod"
path = "{self.ansible.path}"
inventory = "hosts.json"
hosts = "web"
root = "{{{{ home }}}}/api"
repository = "{self.repository}"
build = {json.dumps(["sh", "-c", _BUILD])}
artifact = "dist"
restart = {json.dumps(restart)}
ready = "http://127.0.0.1:{{{{ port }}}}/ready"
patience = "100ms"
checks.home.http = "http://127.0.0.1:{self.ports["web1"]}/home"
env.PYTHONPATH = "{self.ansible / ".python"}"
{extra}
"""

    def config(self, extra=""):
        return team(top="verify_waits = []") + self.target(extra)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for host in self.ports:
            with suppress(FileNotFoundError, ProcessLookupError):
                os.kill(self.pid(host), signal.SIGKILL)


async def propose(world, words):
    return await world.run(words if words.startswith(("revert", "resume")) else f"run {words}")


async def approved(world, proposal, state="verified"):
    await world.ok(ANA, f"approve {proposal.id}")
    await world.work()
    ended = await world.proposal(proposal.id)
    assert ended.state == state, (ended.note, ended.receipt.error)
    return ended


async def carried_out(world, words, state="verified"):
    return await approved(world, await propose(world, words), state)
