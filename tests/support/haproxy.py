"""A real HAProxy on loopback, in front of a service's hosts."""

import csv
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.processes import free_port
from tests.support.programs import program

# It never retries, so that every request which meets a stopped host is seen to fail.
_CONFIG = """
global
    stats socket {socket} level admin
    stats socket {socket}.user level user
    nbthread 1
    maxconn 200
defaults
    mode http
    retries 0
    timeout connect 60s
    timeout client 300s
    timeout server 300s
    timeout check 60s
frontend front
    bind 127.0.0.1:{port}
    default_backend {backend}
backend {backend}
    balance roundrobin
    cookie server insert indirect
    option httpchk GET {check}
    default-server check inter 300ms rise 2 fall 3
"""


class HAProxy:
    def __init__(self, path, backend):
        self.socket, self.backend, self.port = path, backend, free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def ask(self, command):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(self.socket))
            client.sendall(f"{command}\n".encode())
            with client.makefile() as answer:
                return answer.read()

    def column(self, name):
        """One of the statistics, by server."""
        rows = csv.DictReader(self.ask("show stat -1 4 -1").splitlines())
        return {row["svname"]: row[name] for row in rows}

    def status(self):
        return self.column("status")


@contextmanager
def haproxy(folder, ports, backend="api", check="/healthz"):
    """`ports` has each server's port, by its name. The cookie `server=NAME` sticks to one."""
    binary = program("haproxy", "debian")
    folder.mkdir(parents=True, exist_ok=True)
    # A test's own folder can be too long a path for a socket.
    with TemporaryDirectory(dir="/tmp") as short, (folder / "haproxy.log").open("wb") as log:
        balancer = HAProxy(Path(short, "admin.sock"), backend)
        config = _CONFIG.format(check=check, **vars(balancer))
        for name, port in ports.items():
            config += f"    server {name} 127.0.0.1:{port} cookie {name}\n"
        (folder / "haproxy.cfg").write_text(config)
        argv = [binary, "-db", "-f", folder / "haproxy.cfg"]
        with subprocess.Popen(argv, stdout=log, stderr=log) as process:
            try:
                while not _answers(balancer):
                    assert process.poll() is None, (folder / "haproxy.log").read_text()
                    time.sleep(0.02)
                yield balancer
            finally:
                process.kill()


def _answers(balancer):
    try:
        return bool(balancer.status())
    except OSError:
        return False
