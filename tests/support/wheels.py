"""Installing driftgate outside the checkout, from the wheels that `make tools` has fetched."""

import os
import shutil
import sys
import venv

import pytest

from tests.support.programs import TOOLS, output

CHECKOUT, WHEELS = TOOLS.parent, TOOLS / "wheels"


def _run(*argv, cwd=None):
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "GIT_"))
    }
    env |= {"PIP_CONFIG_FILE": os.devnull, "GIT_CONFIG_GLOBAL": os.devnull}
    return output(*argv, cwd=cwd, env=env)


def _pip(*words):
    if not (WHEELS / ".ready").exists():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("the wheels of the dependencies are missing: run `make tools`")
    offline = ("--no-index", "--no-cache-dir", "--disable-pip-version-check")
    _run(sys.executable, "-m", "pip", *words, *offline, f"--find-links={WHEELS}")


def build_wheel(folder):
    _pip("wheel", "--no-deps", f"--wheel-dir={folder}", CHECKOUT)
    (wheel,) = folder.glob("*.whl")
    return wheel


def install_example_plugin(folder):
    _pip("install", f"--target={folder}", CHECKOUT / "examples/plugin")


def copy_checkout(folder):
    """The working tree as it is now, less what git ignores."""
    listed = _run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=CHECKOUT)
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)


def git_url(folder):
    """A repository with a copy of the checkout."""
    copy_checkout(folder)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    for words in (["init"], ["add", "."], [*author, "commit", "--message=Snapshot"]):
        _run("git", *words, cwd=folder)
    # Older versions of pip refuse a URL that has no host.
    return folder.as_uri().replace("file://", "git+file://localhost", 1)


def install(folder, source):
    """Into a new virtual environment, with the `ansible` extra. Returns the program."""
    venv.create(folder, symlinks=True)
    _pip(f"--python={folder}", "install", "--no-compile", f"driftgate[ansible] @ {source}")
    return folder / "bin" / "driftgate"
