"""Starting the servers that won't run as root."""

import os
import pwd
import shutil
import subprocess

import pytest

_AS_A_USER = (
    'mount --bind "$0" /etc/passwd && exec unshare --user --map-user=1000 --map-group=1000 "$@"'
)


def account(folder):
    """The account's name, and what to put before the server's command.

    So that the machine needn't be changed, root gets a namespace where it is an ordinary user.
    """
    if os.getuid():
        return pwd.getpwuid(os.getuid()).pw_name, []
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("as root, this needs user namespaces: run the tests as an ordinary user")
    (folder / "passwd").write_text(f"tester:*:1000:1000::{folder}:/bin/sh\n")
    return "tester", [*private, "sh", "-c", _AS_A_USER, folder / "passwd"]
