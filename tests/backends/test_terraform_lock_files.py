"""Lock files that were made on another platform."""

import hashlib
import json
import os
import re
import zipfile
from pathlib import Path

import pytest

from tests.support.repository import Repository
from tests.support.roots import MOTD
from tests.support.world import team

pytestmark = pytest.mark.slow

LOCK = ".terraform.lock.hcl"


@pytest.fixture
def lock_with(root, tmp_path, monkeypatch):
    """Serves the provider packed, as a registry does. Makes lock files with no `h1:` for it."""
    usual = Path(os.environ["TF_CLI_CONFIG_FILE"]).read_text(encoding="utf-8")
    mirror = re.search(r'path = "(.*?)"', usual)[1]
    host = "registry.opentofu.org" if root.binary.name == "tofu" else "registry.terraform.io"
    (leaf,) = Path(mirror).glob(f"{host}/hashicorp/local/*/*")
    (folder := tmp_path / "zips" / host / "hashicorp/local").mkdir(parents=True)
    packed = folder / f"terraform-provider-local_{leaf.parent.name}_{leaf.name}.zip"
    with zipfile.ZipFile(packed, "w") as archive:
        for each in leaf.iterdir():
            archive.write(each, each.name)
    settings = f'provider_installation {{\nfilesystem_mirror {{ path = "{tmp_path}/zips" }}\n}}\n'
    (tmp_path / "rc").write_text(settings)
    monkeypatch.setenv("TF_CLI_CONFIG_FILE", str(tmp_path / "rc"))

    def lock_with(zh=None):
        zh = zh or hashlib.sha256(packed.read_bytes()).hexdigest()
        hashes = json.dumps([f"h1:{'A' * 43}=", f"zh:{zh}"])
        body = f'version = "{leaf.parent.name}"\nhashes = {hashes}'
        return f'provider "{host}/hashicorp/local" {{\n{body}\n}}\n'

    return lock_with


async def test_a_checkout_uses_it_and_still_checks_the_package(
    root, lock_with, tmp_path, make_world
):
    repository = Repository(tmp_path / "origin")
    backend = f'terraform {{\nbackend "local" {{ path = "{tmp_path}/state" }}\n}}'
    repository.commit({"net/main.tf": backend + MOTD.replace("motd.txt", f"{tmp_path}/motd")})

    def commit(lock):
        (repository.path / "net" / LOCK).write_text(lock)
        repository.git("add", "--all")
        repository.commit()

    commit(lock_with())
    target = root.target(extra=f'git = {{ url = "{repository.path}" }}')
    world = await make_world(team() + target.replace(str(root.path), "net"))
    assert (scanned := await world.scan()).result == "drifted", scanned.error
    assert (await world.approve()).state == "verified"
    # The provider is in the cache by now, which must not stand in for the check.
    commit(lock_with(zh="0" * 64))
    assert "checksums" in (await world.scan()).error


async def test_a_folder_keeps_its_own_and_is_told_what_to_run(root, lock_with, watch):
    root.write(MOTD).write(lock_with(), LOCK)
    assert "providers lock -platform=" in (await (await watch()).scan()).error
    assert (root / LOCK).read_text() == lock_with()
