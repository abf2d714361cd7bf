"""`requirements.yml` is installed by the real ansible-galaxy, and the digest covers the result."""

import asyncio
import io
import json
import os
import shutil
import sys
import tarfile
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from aiohttp import web

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.ansible.galaxy import cache, requirements
from driftgate_adapters.backends.ansible.galaxy.installer import Installer
from driftgate_adapters.backends.ansible.galaxy.requirements import Source
from driftgate_adapters.process.tool import Tool
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError
from driftgate_core.redaction import Redactor
from tests.support.loopback import serving
from tests.support.playbooks import Playbook, look, watching
from tests.support.repository import Repository
from tests.support.site import approved, propose
from tests.support.world import team

COMMIT = "a" * 40
PASSWORD = "hunter2-marker"
META = {"meta/main.yml": "dependencies: []\n"}
GALAXY_YML = "{namespace: acme, name: tools, version: 1.0.0, readme: README.md, authors: [a]}"


def writes(text):
    return {"tasks/main.yml": f"- {{name: Motd, put: {{name: motd, content: {text}}}}}\n"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(f"top/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def provisions(tmp_path):
    return Provisions(Digester(b"", "web", "prod"), cache=tmp_path / "cache")


@pytest.fixture
def installer(tmp_path, provisions):
    """Makes an installer for `project`, whose ansible-galaxy counts its runs in `runs`."""
    real = Path(sys.executable).with_name("ansible-galaxy")
    command = ["sh", "-c", f'echo >> {tmp_path}/runs; exec {real} "$@"', "sh"]
    (tmp_path / "runs").touch()

    def make(**env):
        env |= {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home"), "LANG": "C.UTF-8"}
        env.setdefault("ANSIBLE_GALAXY_SERVER", "http://127.0.0.1:1")
        tool = Tool(command, tmp_path / "project", env, timedelta(minutes=5), Redactor())
        return Installer(tool, provisions, [tmp_path / "project"])

    return make


@pytest.mark.parametrize(
    ("text", "name", "source", "version"),
    [
        ("- acme.ntp", "acme.ntp", Source.FLOATING, ""),
        ("- acme.ntp, 1.2.0, ntp", "ntp", Source.PINNED, "1.2.0"),
        (
            "\ufeffroles:\r\n- {name: a.b, version: 1.10}\r\ncollections:",
            "a.b",
            Source.PINNED,
            "1.10",
        ),
        ("- {src: 'git+ssh://git@h/ntp.git', version: v1.0}", "ntp", Source.GIT, "v1.0"),
        ("- {src: 'https://github.com/a/ntp', version: ~}", "ntp", Source.GIT, ""),
        (f"- {{src: 'h:ntp', scm: git, name: n, version: {COMMIT}}}", "n", Source.PINNED, COMMIT),
        ("- {src: 'https://h/ntp.tar.gz', version: 1.0.0}", "ntp", Source.FLOATING, "1.0.0"),
        ("- src: https://h/ntp.tar.gz?token=a/b", "ntp", Source.FLOATING, ""),
        ("- src: ntp.tar.gz", "ntp", Source.LOCAL, ""),
        ("- include: more.yml", "acme.more", Source.FLOATING, ""),
        ("collections: [{name: a.b, version: '>=1.0.0'}]", "a.b", Source.FLOATING, ">=1.0.0"),
        ("collections: [{name: a.b, version: 1.0.0, source: hub}]", "a.b", Source.PINNED, "1.0.0"),
        ("collections: ['git+https://h/c.git#/sub/,devel']", "", Source.GIT, "devel"),
        ("collections: [{source: ./roles, type: dir}]", "", Source.LOCAL, ""),
    ],
)
def test_each_way_to_write_a_requirement(tmp_path, text, name, source, version):
    more = "[acme.more, include: roles/more.yml]"
    write(tmp_path, {"roles/requirements.yaml": text, "roles/more.yml": more, "ntp.tar.gz": "x"})
    (found,) = requirements.read([tmp_path], tmp_path)
    assert (found.name, found.source, found.version) == (name, source, version)


@pytest.mark.parametrize("text", ["", "---\n# none yet", "roles: []", "dependencies: [name: db]"])
def test_a_file_that_requires_nothing_of_ansible(tmp_path, text):
    assert requirements.read([write(tmp_path, {"requirements.yaml": text})], tmp_path) == []


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (f"- a\n- src: 'https://u:{PASSWORD}@h' x", "isn't valid YAML at line 2"),
        ("roles: []\ncolections: []", "the key “colections”"),
        ("roles: {a: b}", "must be a list"),
        ("- version: 1", "neither name nor src"),
        ("- include: gone.yml", "gone.yml, which doesn't exist"),
        pytest.param("#" * 2**21, "larger than 1 MB", id="large"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, error):
    with pytest.raises(BackendError, match=f"requirements.yml.*{error}") as raised:
        requirements.read([write(tmp_path, {"requirements.yml": text})], tmp_path)
    assert PASSWORD not in str(raised.value)


async def test_vendored_roles_and_collections_are_not_installed(tmp_path, installer):
    files = {
        "requirements.yml": "{roles: [acme.a, acme.b], collections: [acme.c]}",
        "ansible.cfg": "[defaults]\nroles_path = $VENDOR ; ours",
        "roles/acme.a/tasks/main.yml": "[]",
        "vendor/acme.b/tasks/main.yml": "[]",
        "collections/ansible_collections/acme/c/galaxy.yml": "{}",
    }
    write(tmp_path / "project", files)
    installed = await installer(VENDOR="vendor").install()
    assert not (installed.folders or installed.warnings or (tmp_path / "runs").read_text())

    bumped = {"requirements.yml": "['acme.a,2.0.0', 'acme.b,1.0.0']"}
    for folder in ("roles/acme.a", "vendor/acme.b"):
        bumped[f"{folder}/{requirements.INSTALL_INFO}"] = "version: 1.0.0"
    write(tmp_path / "project", bumped)
    (warning,) = (await installer(VENDOR="vendor").install()).warnings
    assert "acme.a 2.0.0" in warning and "own copy, 1.0.0, is used" in warning


async def test_a_source_that_is_down_is_an_error_unless_the_machine_has_a_copy(tmp_path, installer):
    url = f"git+http://ana:{PASSWORD}@127.0.0.1:1/base.git"
    write(tmp_path / "project", {"roles/requirements.yml": f"- src: {url}"})
    with pytest.raises(BackendError, match=r"roles in roles/requirements.yml. base: git") as raised:
        await installer().install()
    write(tmp_path / "home/.ansible/roles/base", META)
    (warning,) = (await installer().install()).warnings
    assert "this machine's own copy" in warning and PASSWORD not in f"{warning} {raised.value}"


@pytest.mark.slow
async def test_a_token_that_stands_for_the_user_is_hidden(tmp_path, installer):
    token = "0a1b2c3d4e5f60718293"
    url = f"git+http://{token}:x-oauth-basic@127.0.0.1:1/base.git"
    write(tmp_path / "project", {"requirements.yml": f"- {{src: '{url}', version: {COMMIT}}}"})
    with pytest.raises(BackendError, match=r"127\.0\.0\.1:1/base") as raised:
        await installer().install()
    assert token not in str(raised.value)


def test_the_cache_drops_what_is_changed_replaced_or_unused(provisions):
    def keep(target, text):
        store = cache.Cache(replace(provisions, digest=Digester(b"", target, "")))
        staging = write(store.staging(), {"base/tasks/main.yml": text})
        store.folder.with_suffix(".lock").touch()
        return store, store.folder / store.keep("key", staging, "").install

    (_, old), (_, recent), (removed, _) = keep("web", "1"), keep("web", "2"), keep("gone", "1")
    for path, days in ((old, 2), (removed.folder, 31)):
        os.utime(path, (time.time() - days * 86400,) * 2)
    store, newest = keep("web", "3")
    assert recent.exists() and not old.exists() and not removed.folder.exists()
    assert store.last("key").install == newest.name
    write(newest, {"base/tasks/main.yml": "edited"})
    assert store.last("key") is None


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_two_at_once_install_once_and_only_into_the_cache(tmp_path, installer):
    role, collection = Repository(tmp_path / "role"), Repository(tmp_path / "collection")
    role.commit({"meta/main.yml": "dependencies: [acme.vendored]", **writes("one")})
    collection.commit({"galaxy.yml": GALAXY_YML, "README.md": "Tools"})
    files = {
        "roles/requirements.yml": "- {src: ../role, scm: git, name: base}\n- src: files/ntp.tar.gz",
        "roles/acme.vendored/tasks/main.yml": "[]",
        "collections/requirements.yml": f"collections: ['git+file://{collection.path}']",
        "files/ntp.tar.gz": "",
    }
    project = write(tmp_path / "project", files)
    (project / "files/ntp.tar.gz").write_bytes(archive(META))
    before = contents(project)
    first, second = await asyncio.gather(installer().install(), installer().install())
    assert first == second and len((tmp_path / "runs").read_text()) == 2
    covered = cache.contents(first.folders)
    assert sorted(covered) == ["collection acme.tools", "role base", "role ntp"]
    assert contents(project) == before and not (tmp_path / "home").exists()

    (project / "files/ntp.tar.gz").write_bytes(archive(META | writes("two")))
    now = cache.contents((await installer().install()).folders)
    assert [name for name in now if now[name].hash != covered[name].hash] == ["role ntp"]
    assert (await installer().plugins()).folders == first.folders[1:]
    assert len((tmp_path / "runs").read_text()) == 3


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_galaxy_is_asked_again_only_for_what_is_not_pinned(tmp_path, installer):
    served, asked = {"1.0.0": archive(META | writes("one"))}, []

    async def answer(request):
        asked.append(request.path)
        if request.path.endswith(".tar.gz"):
            return web.Response(body=served[request.path[1:].removesuffix(".tar.gz")])
        versions = [{"name": name, "download_url": f"{url}/{name}.tar.gz"} for name in served]
        results = versions if "versions" in request.path else [{"id": 1}]
        return web.json_response({"available_versions": {"v1": "v1/"}, "results": results})

    async def install(text):
        write(tmp_path / "project", {"requirements.yml": text})
        installed = await installer(ANSIBLE_GALAXY_SERVER=url).install()
        return (installed.folders[0] / "acme.ntp/tasks/main.yml").read_text()

    async with serving([web.get("/{path:.*}", answer)]) as url:
        assert "one" in await install("- acme.ntp,1.0.0") and "one" in await install("- acme.ntp")
        served["1.1.0"] = archive(META | writes("two"))
        asked.clear()
        assert "one" in await install("- acme.ntp,1.0.0") and not asked
        assert "two" in await install("- acme.ntp")


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_a_password_in_a_url_is_neither_kept_nor_shown(tmp_path, installer):
    answers = [web.Response(body=archive(META)), web.Response(status=404)]

    async def answer(request):
        if "Authorization" not in request.headers:
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="roles"'})
        return answers.pop(0)

    async with serving([web.get("/ntp.tar.gz", answer)]) as url:
        source = url.replace("//", f"//ana:{PASSWORD}@") + "/ntp.tar.gz"
        write(tmp_path / "project", {"requirements.yml": json.dumps([{"src": source}])})
        first, second = await installer().install(), await installer().install()
    assert first.folders == second.folders and "the last install" in second.warnings[0]
    assert PASSWORD not in f"{second.warnings} {contents(tmp_path / 'cache')}"


@pytest.fixture
def role(tmp_path):
    role = Repository(tmp_path.with_name(f"{tmp_path.name}+role"))
    role.commit(META | writes("one"))
    return role


@pytest.fixture
def book(tmp_path, role):
    book = Playbook(tmp_path / "book").play("- import_role: {name: base}")
    listed = [{"name": "base", "src": f"git+file://{role.path}", "version": "main"}]
    return book.write(json.dumps(listed), "roles/requirements.yml")


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_a_role_that_moves_supersedes_and_one_that_is_down_is_a_gap(make_world, book, role):
    world = await watching(make_world, book)
    await world.scan()
    role.commit({"files/script.sh": "reboot"})
    moved = await world.approve()
    assert moved.state == "superseded" and "role base" in moved.note
    assert (await world.approve(2)).state == "verified" and book.on("web1").read_text() == "one"
    shutil.rmtree(role.path)
    survey = await look(world)
    assert not survey.plan and "the last install is used" in survey.gaps[0].text


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_a_runbook_runs_the_role_that_was_reviewed(make_world, book, role):
    role.git("switch", "--create", "later")
    role.commit(writes("unreviewed"))
    move = ["git", "-C", str(role.path), "branch", "--force", "main", "later"]
    world = await make_world(f"""{team(top="verify_waits = []")}
[targets.network]
kind = "service"
environment = "prod"
path = "{book.path}"
inventory = "hosts.json"
hosts = "web1"
playbooks.baseline = "site.yml"

[runbooks.mend]
description = "Mend it"
targets = "network"
reversibility = "recoverable"
impact = "one"
path = "{book.path}"
steps = [{{ run = {json.dumps(move)} }}, {{ playbook = "site.yml" }}]
verify = [{{ run = ["true"] }}]
""")
    first = await propose(world, "mend network")
    await approved(world, first)
    assert book.on("web1").read_text() == "one"
    second = await propose(world, "mend network")
    assert second.plan.inputs["role base"] != first.plan.inputs["role base"]
    assert "role base" in (await propose(world, "converge network")).plan.inputs
