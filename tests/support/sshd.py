"""A real sshd on loopback, with keys of its own. Nothing in ~/.ssh is read or written."""

import asyncio
import subprocess
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.processes import eventually, free_port
from tests.support.programs import program
from tests.support.unprivileged import account

_CONFIG = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host
AuthorizedKeysFile {folder}/client.pub
AuthenticationMethods publickey
PidFile none
StrictModes no
PermitUserRC no
SetEnv HOME={folder}
Subsystem sftp internal-sftp
"""


@dataclass
class Sshd:
    folder: Path
    port: int
    user: str

    def variables(self, port=None):
        """A host's inventory variables."""
        options = {
            "UserKnownHostsFile": self.folder / "known_hosts",
            "GlobalKnownHostsFile": "/dev/null",
            "IdentitiesOnly": "yes",
            "IdentityAgent": "none",
        }
        return {
            "ansible_connection": "ssh",
            "ansible_host": "127.0.0.1",
            "ansible_port": port or self.port,
            "ansible_user": self.user,
            "ansible_ssh_private_key_file": str(self.folder / "client"),
            "ansible_ssh_executable": str(program("ssh")),
            "ansible_ssh_transfer_method": "piped",
            # With no ControlPersist, no connection outlives the test.
            "ansible_ssh_args": " ".join(
                ["-F /dev/null", *(f"-o {key}={value}" for key, value in options.items())]
            ),
        }

    @property
    def logins(self):
        return (self.folder / "log").read_text().count("Accepted publickey")


def _prepare(folder, port):
    folder.mkdir()
    for key in ("host", "client"):
        make = [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key]
        subprocess.run(make, check=True)
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(_CONFIG.format(folder=folder, port=port))
    (folder / "log").touch()


@asynccontextmanager
async def open_sshd(folder):
    port = free_port()
    _prepare(folder, port)
    user, prefix = account(folder)
    argv = [*prefix, program("sshd"), "-D", "-f", folder / "config", "-E", folder / "log"]
    server = await asyncio.create_subprocess_exec(*argv, stdin=subprocess.DEVNULL)
    try:
        await eventually(
            lambda: server.returncode is not None or "listening" in (folder / "log").read_text()
        )
        assert server.returncode is None, (folder / "log").read_text()
        yield Sshd(folder, port, user)
    finally:
        with suppress(ProcessLookupError):
            server.terminate()
        await server.wait()
