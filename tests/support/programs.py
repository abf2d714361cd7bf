"""The real programs the tests run, installed from conda-forge and Debian into `.tools`.

`python -m tests.support.programs [aws]` installs them.
"""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TOOLS = Path(__file__).parents[2] / ".tools"
SETS = {
    "base": [
        "opentofu ==1.11.5",
        "terraform ==1.15.5",
        "kubernetes-server ==1.34.3",
        "kubernetes-client ==1.34.3",
        "kubernetes-helm ==4.2.0",
        "etcd ==3.4.16",
        "docker-compose ==5.5.1",
        "prometheus ==2.34.0",
        "openssh ==10.5p1",
        "go-sops ==3.13.1",
        "age ==1.3.1",
        "terragrunt ==1.0.6",
        "conftest ==0.68.0",
        "terraform-provider-local ==2.9.0",
        "terraform-provider-random ==3.9.0",
    ],
    "postgres": ["postgresql ==18.6"],
    "services": ["redis-server ==8.8.0", "supervisor ==4.3.0"],
    "lfs": ["git-lfs ==3.7.1"],
    "helm3": ["kubernetes-helm ==3.15.1"],
    "aws": ["terraform-provider-aws ==6.46.0"],
}
CLI_CONFIG = TOOLS / "offline.tfrc"
ALERTMANAGER_TEMPLATES = "usr/share/prometheus/alertmanager"
OFFLINE = {"TF_CLI_CONFIG_FILE": str(CLI_CONFIG), "CHECKPOINT_DISABLE": "1"}
_SETTINGS = ("SLACK_", "DISCORD_", "DRIFTGATE_", "TF_", "AWS_", "ANSIBLE_", "KUBE", "HELM_")
_SETTINGS += ("ARGOCD_", "DOCKER_", "COMPOSE_", "PG", "GIT_", "SOPS_")


def leads_elsewhere(variable):
    """Whether it could point a program at anything but what the tests set up."""
    return variable.startswith(_SETTINGS) or variable.lower().endswith("_proxy")


def go_offline():
    for name in filter(leads_elsewhere, list(os.environ)):
        del os.environ[name]
    os.environ.update(OFFLINE)


def program(name, group="base"):
    """The path of an installed program. Without it a test is skipped, or in CI fails."""
    import pytest

    path = TOOLS / group / "bin" / name
    if not path.exists():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{name} is not installed: run `make tools`")
    return path


def output(*argv, given=None, **options):
    """What a program prints. It must succeed."""
    done = subprocess.run(argv, input=given, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


async def install(name):
    import rattler

    platforms = [rattler.Platform.current(), "noarch"]
    records = await rattler.solve(
        ["conda-forge"],
        SETS[name],
        platforms=platforms,
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, TOOLS / name, show_progress=False)


def _unpack(apt, package, into):
    with tempfile.TemporaryDirectory() as folder:
        got = subprocess.run([*apt, "download", package], cwd=folder, check=False)
        for archive in Path(folder).glob("*.deb"):
            subprocess.run(["dpkg", "-x", archive, into], check=True)
    return got.returncode == 0


def install_from_debian():
    """Unpack, without root, the programs that conda-forge doesn't have."""
    if not shutil.which("apt-get"):
        return
    home = TOOLS / "debian"
    for folder in ("lists/partial", "cache", "bin"):
        (home / folder).mkdir(parents=True, exist_ok=True)
    own = {
        "Dir::State::Lists": home / "lists",
        "Dir::Cache": home / "cache",
        "APT::Sandbox::User": "root",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in own.items())]
    subprocess.run([*apt, "update"], check=False)
    _install_alertmanager(apt, home)
    _install_promtool(apt, home)
    _install_with_libraries(apt, home, "haproxy", "usr/sbin/haproxy")
    _install_with_libraries(apt, home, "systemd", "usr/bin/systemd-analyze", "libsystemd-shared")


def _install_with_libraries(apt, home, package, binary, *matching):
    """`matching` are libraries that must be of the package's version, whatever this machine has."""
    # A simulated install names the libraries that this machine lacks.
    simulate = [*apt, "--simulate", "--no-install-recommends", "install", package]
    listed = subprocess.run(simulate, capture_output=True, text=True, check=False).stdout
    libraries = {*re.findall(r"^Inst (lib\S+)", listed, re.M), *matching}
    root, wrapper = home / package, home / "bin" / Path(binary).name
    if not all(_unpack(apt, each, root) for each in (package, *libraries)):
        return
    folders = ":".join(sorted({str(path.parent) for path in root.rglob("lib*.so*")}))
    command = shlex.join(["env", f"LD_LIBRARY_PATH={folders}", str(root / binary)])
    wrapper.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    wrapper.chmod(0o755)


def _install_promtool(apt, home):
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "usr/bin/promtool")
        # Newer releases give it a package of its own.
        if any(_unpack(apt, it, folder) and built.exists() for it in ("prometheus", "promtool")):
            shutil.copy(built, home / "bin")


def _install_alertmanager(apt, home):
    if not _unpack(apt, "prometheus-alertmanager", home):
        return
    # Debian compiles in where its templates are. Our copy looks in its working folder instead.
    built = (home / "usr/bin/prometheus-alertmanager").read_bytes()
    fixed = f"/{ALERTMANAGER_TEMPLATES}".encode()
    (home / "bin/alertmanager").write_bytes(
        built.replace(fixed, b"templates".ljust(len(fixed), b"/"))
    )
    (home / "bin/alertmanager").chmod(0o755)


def mirror_providers():
    """Offer every installed provider to both tools, and forbid any other source."""
    mirror = TOOLS / "mirror"
    for leaf in TOOLS.glob("*/**/plugins/registry.terraform.io/*/*/*/*"):
        for registry in ("registry.terraform.io", "registry.opentofu.org"):
            # Both tools refuse a link anywhere above the platform's folder.
            link = mirror.joinpath(registry, *leaf.parts[-4:])
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(leaf)
    CLI_CONFIG.write_text(
        f'provider_installation {{\n  filesystem_mirror {{\n    path = "{mirror}"\n  }}\n}}\n'
    )


if __name__ == "__main__":
    for wanted in sys.argv[1:] or ["base", "helm3", "lfs", "postgres", "services"]:
        asyncio.run(install(wanted))
    if not sys.argv[1:]:
        install_from_debian()
    mirror_providers()
