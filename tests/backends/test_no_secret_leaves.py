"""Secrets of every shape are planted in every backend. None may leave, and their context must."""

import json
import logging
import os
import shlex
from random import Random

import pytest
from aiohttp import web

from tests.support.alerting import SERVICE, alert, alerting, send
from tests.support.argocd import item
from tests.support.cluster import Release
from tests.support.loopback import serving
from tests.support.observed import container, modified
from tests.support.playbooks import Playbook, watching
from tests.support.programs import program
from tests.support.secret_shapes import generated, shapes
from tests.support.site import Site
from tests.support.world import ANA, OLGA, team

slow = pytest.mark.slow


class Planter:
    def __init__(self, folder, caplog):
        # `FUZZ` asks for other secrets at each run, as it does in tests/fuzz.
        self._random = Random(None if os.environ.get("FUZZ") else 14)
        self._folder, self._caplog = folder, caplog
        self._secrets, self._context = [], []

    def bare(self):
        """One that only its source gives away."""
        self._secrets.append(generated(self._random))
        return self._secrets[-1]

    def texts(self, shown=True):
        """One of each shape, each with a word before it that must survive if it is `shown`."""
        found = shapes(self._random)
        self._random.shuffle(found)
        self._secrets += [core for _, _, core in found]
        words = [f"ctx{len(self._secrets)}-{number}." for number in range(len(found))]
        self._context += words if shown else []
        return [f"{word}\n{text}" for word, (text, _, _) in zip(words, found, strict=True)]

    def file(self, shown=True):
        return "\n".join(self.texts(shown)) + "\n"

    def settings(self, shown=True):
        return {f"s{number}": text for number, text in enumerate(self.texts(shown))}

    async def check(self, world, *survivors, also="status"):
        commands = [also, "findings", "history"]
        commands += [f"show {each.id}" for each in await world.proposals()]
        replies = [await world.say(ANA, each) for each in commands]
        await world.flush()
        told = f"{world.chat.messages}{replies}"
        left = [*(self._folder / "tmp").rglob("*"), *world.app.config.state_dir.rglob("*")]
        places = {
            "messages": told.encode(),
            "database": world.stored_bytes(),
            "log": self._caplog.text.encode(),
            **{str(it): it.read_bytes() for it in left if it.is_file()},
        }
        # Part of a secret is a leak too.
        pieces = [it.encode() for core in self._secrets for it in (core[:12], core[-10:])]
        leaks = {
            name: content[max(0, at - 60) : at + 40]
            for name, content in places.items()
            for piece in pieces
            if (at := content.find(piece)) >= 0
        }
        assert pieces and not leaks
        assert [it for it in (*self._context, *survivors) if it not in told] == []


@pytest.fixture
def plant(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    return Planter(tmp_path, caplog)


def config_map(data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data}


@slow
async def test_terraform(plant, root, watch):
    marked = plant.bare()
    root.write(plant.file(), "boot.sh").write(f'word = "{marked}"', "terraform.tfvars")
    root.build("""
        variable "word" { sensitive = true }
        resource "terraform_data" "boot" {
          triggers_replace = file("boot.sh")
          provisioner "local-exec" { command = "cat boot.sh; test ! -e broken" }
        }
        resource "terraform_data" "copy" {
          input = "login ${nonsensitive(var.word)} ${length(file("boot.sh"))} times"
        }""")
    root.write(plant.file() + "rm -rf /srv/data\n", "boot.sh").write("", "broken")
    world = await watch()
    await world.scan()
    assert (await world.break_glass()).state == "failed"
    await plant.check(world, "rm -rf /srv/data", "login (sensitive)")


@slow
async def test_ansible(plant, make_world, tmp_path, monkeypatch):
    book = Playbook(tmp_path / "book").write(plant.file(), "files/app.conf")
    book.write(plant.bare(), "files/word").write(plant.bare(), "files/other")
    monkeypatch.setenv("FROM_THE_WORKER", plant.bare())
    book.on("web1", "app.conf").write_text(plant.file())
    book.play("""
        - copy: {src: app.conf, dest: "{{ home }}/app.conf"}
        - put: {name: a, content: "file {{ lookup('file', 'word') }} end"}
        - put: {name: b, content: "env {{ lookup('ansible.builtin.env', 'FROM_THE_WORKER') }} end"}
        - put: {name: c, content: "loop {{ item }} end"}
          with_lines: cat files/other
        - raw: "echo pipe {{ lookup('pipe', 'cat files/word') }} end >&2; false"
        """)
    world = await watching(make_world, book)
    await world.scan()
    assert (await world.approve()).state == "failed"
    await plant.check(world, *(f"{it} (sensitive) end" for it in ("file", "env", "loop", "pipe")))


@pytest.mark.parametrize("kind", ["kubernetes", "helm"])
@slow
async def test_a_cluster(plant, kube, watch_cluster, kind):
    held = plant.bare()
    secret = {**config_map(None), "kind": "Secret", "stringData": {"word": held}}
    declared = config_map({"file": plant.file(), "copy": f"login {held} once"})
    manifests, target = f"{json.dumps(declared)}\n---\n{json.dumps(secret)}", None
    if kind == "helm":
        target = Release(kube).upgrade(manifests).target
    else:
        kube.deploy(manifests)
    by_hand = {"file": plant.file(), "copy": f"login {plant.bare()} twice"}
    kube.patch("configmap/a", {"data": by_hand})
    kube.patch("secret/a", {"stringData": {"word": plant.bare()}})
    world = await watch_cluster(target=target)
    await world.scan()
    await world.say(ANA, "accept network")
    assert (await world.approve()).state == "verified"
    await world.say(OLGA, "revert 1")
    assert kube.get("configmap/a")["data"] == declared["data"]
    await plant.check(world, "login (sensitive) once", "login (sensitive) twice")


@slow
async def test_argo_cd(plant, make_world, argo):
    app = argo.add("shop", item("ConfigMap", "a", data=plant.settings()))
    app.live["a"]["data"] = plant.settings()
    world = await make_world(team(top="verify_waits = []") + argo.target())
    await world.scan()
    assert (await world.approve()).state == "verified"
    await plant.check(world)


@slow
async def test_fleet(plant, make_world, kube, bundle):
    changed = [modified("ConfigMap", {"data": plant.settings(shown=False)})]
    changed.append(modified("Secret", {"data": {"word": plant.bare()}}))
    message = f"can't log in with password={plant.bare()} today"
    edited = {"name": "eu", "bundleState": "Modified", "modifiedStatus": changed}
    bundle("edited", edited, modified=1)
    bundle("unwell", {"name": "us", "bundleState": "ErrApplied", "message": message}, errApplied=1)
    world = await make_world(team() + kube.target(kind="fleet"))
    await world.scan()
    await plant.check(world, "ctx", "password=(sensitive) today")


@slow
async def test_compose(plant, make_world, engine, tmp_path):
    named, settings = plant.bare(), plant.settings(shown=False) | {"MODE": "fast"}
    environment = {name: it.replace("$", "$$") for name, it in settings.items()}
    service = {"image": f"shop:{named}", "environment": environment | {"MYSQL_PWD": named}}
    compose = {"name": "shop", "services": {"web": service}}
    (tmp_path / "compose.yaml").write_text(json.dumps(compose))
    engine[:] = [container("web", "shop:older")]
    binary = program("docker-compose")
    target = f'kind = "compose"\nenvironment = "prod"\npath = "."\nbinary = "{binary}"'
    world = await make_world(f"{team()}[targets.network]\n{target}")
    await world.scan()
    await plant.check(world, "shop:(sensitive)")


async def test_runbooks(plant, make_world, tmp_path, monkeypatch):
    monkeypatch.setenv("GIVEN", plant.bare())
    monkeypatch.setenv("INHERITED_TOKEN", plant.bare())
    (tmp_path / "printed").write_text(f"FETCHED={plant.bare()}")
    texts = plant.texts()
    # Only the end of a step's output is kept.
    pages = ["\n".join(texts[at : at + 10]) for at in range(0, len(texts), 10)]
    scripts = [f"echo {shlex.quote(page)}" for page in pages]
    for number, script in enumerate([*scripts, "echo has $A $INHERITED_TOKEN $FETCHED; false"]):
        (tmp_path / f"{number}.sh").write_text(script)
    steps = ", ".join(f'{{ run = ["sh", "{number}.sh"] }}' for number in range(len(scripts) + 1))
    runbook = f"""
        env_from.A = "GIVEN"
        env_command = ["cat", "printed"]
        [runbooks.talk]
        description = "Print it all"
        targets = "api"
        reversibility = "lossless"
        impact = "one"
        steps = [{{ run = ["true", "--password", "{plant.bare()}"] }}, {steps}]"""
    world = await alerting(make_world, runbook)
    assert (await world.run("run talk api")).state == "failed"
    await plant.check(world, "has (sensitive) (sensitive) (sensitive)", "--password (sensitive)")


@slow
async def test_a_service(plant, make_world, tmp_path):
    (tmp_path / "printed").write_text(f"DATABASE={plant.bare()}")
    (tmp_path / "build.log").write_text(plant.file(shown=False))
    with Site(tmp_path) as site:
        site.commit("1", subject=f"Use token={plant.bare()} at last")
        config = site.config('env_command = ["cat", "printed"]\nenv_file = ".env"')
        build = f"cat {tmp_path}/build.log; echo the build broke; exit 1;"
        world = await make_world(config.replace("mkdir dist", f"{build} mkdir dist"))
        proposal = await world.run("run deploy network ref=main")
        assert (await world.approve(proposal.id)).state == "failed"
    await plant.check(world, "token=(sensitive) at last", "ctx", "the build broke")


async def test_alerts_and_reasons(plant, make_world, monkeypatch):
    monkeypatch.setenv("GIVEN", given := plant.bare())
    world = await alerting(make_world, "", f'{SERVICE}env_from.A = "GIVEN"\n')
    # So many alerts share one card, which has no room for them all.
    labels, notes = plant.texts(shown=False), plant.texts(shown=False)
    quoting = [
        alert(f"Alert{number}", detail=text, login=given) | {"annotations": {"summary": note}}
        for number, (text, note) in enumerate(zip(labels, notes, strict=True))
    ]
    await send(world, *quoting)
    kept = repr(await world.findings())
    assert all(text.split()[0] in kept for text in (*labels, *notes))
    await world.ok(ANA, f"freeze prod 1h {given} and password: {plant.bare()} have leaked")
    await plant.check(world, "(sensitive) and password: (sensitive) have leaked")


async def test_checks(plant, make_world, monkeypatch):
    monkeypatch.setenv("GIVEN", plant.bare())
    texts = plant.texts()

    async def refuse(request):
        said = f"{request.headers['X-Id']} is unknown. {texts[int(request.query['query'])]}"
        return web.json_response({"status": "error", "error": said})

    async with serving([web.get("/api/v1/query", refuse)]) as url:
        check = f'prometheus = "{url}", min = 1, headers_from.X-Id = "GIVEN"'
        checks = (f'checks.c{it} = {{ promql = "{it}", {check} }}\n' for it in range(len(texts)))
        world = await alerting(make_world, "", SERVICE + "".join(checks))
        await plant.check(world, "(sensitive) is unknown", also="health api")
