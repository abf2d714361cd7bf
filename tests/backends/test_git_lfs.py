"""Files that Git LFS holds, with the real git-lfs and without it."""

import os
import shutil
import tarfile

import pytest

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends._shared.workspace import workspace
from driftgate_adapters.backends.kubernetes.kubectl import Kubectl
from driftgate_adapters.backends.kubernetes.settings import ClusterSettings
from driftgate_adapters.backends.service.operation import OperationContext
from driftgate_adapters.backends.service.source import Source
from driftgate_adapters.git import lfs
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError
from tests.support.programs import program
from tests.support.repository import Repository
from tests.support.world import team

TARGETS = """
[targets.web]
kind = "ansible"
environment = "prod"
path = "web"
playbook = "site.yml"
git = { url = "origin" }

[targets.api]
kind = "service"
environment = "prod"
inventory = "hosts"
hosts = "all"
root = "/srv/api"
ready = "http://127.0.0.1:1/"
repository = "origin"
artifact = "web"
"""


def with_large_files(path, files):
    repository = Repository(path)
    repository.git("lfs", "install", "--local")
    repository.commit({".gitattributes": "*.bin filter=lfs -text\n", **files})
    return repository


@pytest.fixture
def origin(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("PATH", f"{program('git-lfs', 'lfs').parent}:{os.environ['PATH']}")
    return with_large_files(tmp_path / "origin", {"web/app.bin": "the app", "docs/a.bin": "art"})


@pytest.fixture
async def app(origin, make_world):
    return (await make_world(team() + TARGETS)).app


def checkout(app):
    return workspace(app.config.file.targets["web"], app.provisions["web"])


async def release(app, folder):
    source = Source(OperationContext(app.config.file.targets["api"], app.provisions["api"], folder))
    artifact, _ = await source.build(await source.resolve("main"), "release")
    with tarfile.open(artifact) as archive:
        return archive.extractfile("./app.bin").read()


async def test_a_target_and_a_release_get_the_file_itself(app, tmp_path):
    async with checkout(app) as sat:
        folder = sat.checkout.folder
        assert (folder / "web/app.bin").read_text() == "the app"
        assert not (folder / "docs/a.bin").exists()
        with pytest.raises(BackendError, match=r"app\.bin is stored in Git LFS"):
            await lfs.refuse_edits(sat.checkout.clone.git, folder, [folder / "web/app.bin"])
    assert await release(app, tmp_path) == b"the app"


async def test_a_role_gets_what_it_names_from_the_playbook_or_by_a_computed_name(app, origin):
    tasks = (
        "- synchronize: {src: '{{ playbook_dir }}/../site/', dest: /srv, delete: true}\n"
        "- copy: {src: '{{ role_path }}/../../../dist/app-{{ version }}.bin', dest: /srv}\n"
    )
    large = {"site/logo.bin": "the logo", "dist/app-2.bin": "the release"}
    origin.commit({"web/roles/site/tasks/main.yml": tasks, **large})
    async with checkout(app) as sat:
        assert {name: (sat.checkout.folder / name).read_text() for name in large} == large
        assert not (sat.checkout.folder / "docs/a.bin").exists()


@pytest.mark.slow
async def test_a_submodule_gets_its_own(app, origin, tmp_path, monkeypatch):
    with_large_files(tmp_path / "vendor", {"lib.bin": "the library"})
    add = ("submodule", "add", str(tmp_path / "vendor"), "web/vendor")
    origin.git("-c", "protocol.file.allow=always", *add)
    origin.commit()
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    async with checkout(app) as sat:
        assert (sat.checkout.folder / "web/vendor/lib.bin").read_text() == "the library"


@pytest.mark.parametrize("missing", ["git-lfs", "the content"])
async def test_a_file_that_cannot_be_fetched_is_an_error(
    app, origin, tmp_path, monkeypatch, missing
):
    if missing == "git-lfs":
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/git").symlink_to(shutil.which("git"))
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    else:
        shutil.rmtree(origin.path / ".git/lfs/objects")
    said = "web/app.bin, and git-lfs isn't installed" if missing == "git-lfs" else "git lfs failed"
    with pytest.raises(BackendError, match=said):
        async with checkout(app):
            pass
    with pytest.raises(BackendError, match=said):
        await release(app, tmp_path)


@pytest.mark.parametrize("generator", ["configMapGenerator", "secretGenerator"])
async def test_a_pointer_in_someones_own_clone_never_reaches_a_cluster(origin, tmp_path, generator):
    (tmp_path / "app.bin").write_text(origin.git("show", "HEAD:web/app.bin"))
    (tmp_path / "kustomization.yaml").write_text(f"{generator}: [{{name: a, files: [app.bin]}}]")
    settings = ClusterSettings(kind="kubernetes", kubectl=str(program("kubectl")))
    with pytest.raises(BackendError, match="only Git LFS's pointer"):
        await Kubectl(settings, Provisions(Digester(b"", "", ""))).read(tmp_path)
