"""Which public keys `add-ssh-key` takes."""

import base64
import subprocess

import pytest

from driftgate_core.errors import Refusal
from driftgate_core.policy.additions import ssh_key


def generate(folder, *flags):
    """The public key's line, and the fingerprint that OpenSSH gives it."""
    path = folder / "key"
    subprocess.run(["ssh-keygen", "-q", "-N", "", "-C", "ana", "-f", path, *flags], check=True)
    listed = subprocess.check_output(["ssh-keygen", "-l", "-f", path], text=True)
    return (folder / "key.pub").read_text(encoding="utf-8").strip(), listed.split()[1]


def encoded(kind, *fields):
    blob = b"".join(len(field).to_bytes(4) + field for field in (kind.encode(), *fields))
    return f"{kind} {base64.b64encode(blob).decode()}"


@pytest.mark.parametrize(
    "flags", ["-t ed25519", "-t rsa -b 2048", *(f"-t ecdsa -b {bits}" for bits in (256, 384, 521))]
)
def test_a_key_has_the_fingerprint_that_openssh_gives_it(tmp_path, flags):
    key, fingerprint = generate(tmp_path, *flags.split())
    assert ssh_key(key) == {"key": key, "fingerprint": fingerprint}


def test_a_security_key_is_taken():
    key = encoded("sk-ssh-ed25519@openssh.com", bytes(range(32)), b"ssh:")
    assert ssh_key(key)["key"] == key


def test_a_short_rsa_key_is_refused(tmp_path):
    key, _ = generate(tmp_path, "-t", "rsa", "-b", "1024")
    with pytest.raises(Refusal, match="2,048 bits"):
        ssh_key(key)


@pytest.mark.parametrize(
    "key",
    [
        "ssh-ed25519",
        "ssh-ed25519 é",
        encoded("ssh-ed25519", bytes(31)),
        encoded("ssh-ed25519", bytes(32), b"more"),
        encoded("ssh-ed25519", bytes(32)).replace("ssh-ed25519", "ssh-rsa"),
        encoded("ssh-rsa", b"", b""),
        encoded("ssh-dss", b"\1", b"\1", b"\1", b"\1"),
        encoded("ecdsa-sha2-nistp256", b"nistp256", b""),
        encoded("ecdsa-sha2-nistp256", b"nistp256", b"\2" + bytes(32)),
        encoded("sk-ssh-ed25519@openssh.com", bytes(32)),
    ],
)
def test_a_damaged_or_unsupported_key_is_refused(key):
    with pytest.raises(Refusal, match="isn't a whole public key"):
        ssh_key(key)
