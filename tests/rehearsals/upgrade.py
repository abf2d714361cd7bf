"""Upgrade from each released format with work waiting, by the steps in the manual.

It installs each release from git's history, with its libraries from PyPI.
"""

import asyncio
import copy
import os
import re
import shutil
import subprocess
import sys
import venv
from contextlib import asynccontextmanager, suppress

import pytest

from tests.bot.test_formats import has
from tests.support.cluster import Kube, control_plane
from tests.support.processes import DRIFTGATE, ME, SOCKET_MODE, eventually, finish
from tests.support.programs import output
from tests.support.roots import MOTD, Root
from tests.support.wheels import CHECKOUT
from tests.support.world import team

pytestmark = pytest.mark.timeout(1800)
RELEASES = {1: "0d9631b", 2: "1873cd4", 3: "7ed094b"}
ROOTS = ("fixed", "declined", "muted", "pending", "half", "approved", "edited", "unsent")
APPROVED = ("approved", "edited", "shop", "trim")
MORE_SETTINGS = """
[people.dee]
slack = "UDEE"

[targets.site]
kind = "ansible"
environment = "prod"
path = "site"
playbook = "site.yml"

[runbooks.trim]
description = "Trim the logs"
targets = ["site"]
reversibility = "recoverable"
impact = "one"
steps = [{{ run = ["sh", "-c", "echo ran >> {folder}/trimmed"] }}]
verify = [{{ run = ["true"] }}]
"""
PLAYBOOK = """
- hosts: localhost
  connection: local
  gather_facts: false
  tasks:
  - name: Write the greeting
    ansible.builtin.copy: {{dest: {folder}/greeting, content: hello}}
"""


class Release:
    """An installed driftgate, used from the folder of one configuration."""

    def __init__(self, program, folder):
        self.program, self.folder = program, folder

    def _start(self, *words, **options):
        return asyncio.create_subprocess_exec(self.program, *words, cwd=self.folder, **options)

    async def tries(self, command):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return await finish(await self._start(*command.split(), "--json", **pipes))

    async def __call__(self, command):
        ran = await self.tries(command)
        assert ran.code in (0, 3), ran.out + ran.err
        return ran.json

    @asynccontextmanager
    async def serving(self):
        process = await self._start("serve", env=os.environ | SOCKET_MODE)
        try:
            yield
        finally:
            with suppress(ProcessLookupError):
                process.terminate()
            await process.wait()
        assert process.returncode == 0


def install(commit, cache):
    folder = cache.mkdir(f"release-{commit}")
    if not (program := folder / "venv/bin/driftgate").exists():
        output("git", "archive", f"--output={folder}/code.tar", commit, cwd=CHECKOUT)
        shutil.unpack_archive(folder / "code.tar", folder)
        venv.create(folder / "venv", symlinks=True)
        pip = (sys.executable, "-m", "pip", "--python=venv", "install", "--no-compile")
        output(*pip, "--constraint=constraints.txt", ".[ansible,postgres]", cwd=folder)
    return program


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("cluster")) as running:
        yield running


class Estate:
    """Targets that have all drifted. Each root is named for what becomes of its proposal."""

    def __init__(self, folder, slack, kube):
        self.folder, self.kube = folder, kube
        self.home = folder / "config"
        self.roots = {name: Root(self.home / name).build(MOTD) for name in (*ROOTS, "frozen")}
        for root in self.roots.values():
            (root / "motd.txt").unlink()
        (self.home / "site").mkdir()
        (self.home / "site/site.yml").write_text(PLAYBOOK.format(folder=folder))
        kube.deploy()("set image deployment/web web=shop:2")
        kube.settled()
        text = team(top=f'slack.api_url = "{slack.url}/api/"', prod="approvals = 2")
        text += "".join(self.roots[name].target(name) for name in ROOTS)
        text += self.roots["frozen"].target("frozen", "staging") + kube.target("shop")
        text += MORE_SETTINGS.format(folder=folder)
        text = text.replace('cli = "ana"', f'cli = "{ME.removeprefix("cli:")}"')
        (self.home / "driftgate.toml").write_text(text)

    def changed(self):
        """What driftgate has changed so far."""
        names = {name for name, root in self.roots.items() if (root / "motd.txt").exists()}
        others = {
            "site": (self.folder / "greeting").exists(),
            "trim": (self.folder / "trimmed").exists(),
            "shop": self.kube.container()["image"] == "shop:1",
        }
        return names | {name for name, changed in others.items() if changed}


@pytest.fixture
def estate(tmp_path, slack, plane, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    # Only a server can ask Slack who is in the group, so what Dee approves waits for one.
    slack.groups["SSRE"] = ["UDEE"]
    with Kube(plane, tmp_path / "manifests").in_use() as kube:
        yield Estate(tmp_path, slack, kube)


def cards(slack):
    """By the proposal's number."""
    posts = [*slack.top(), *slack.top("CSTAGING"), *slack.posts]
    found = ((re.match(r"\W*(?::\w+: )?#(\d+) ", post.fallback), post) for post in reversed(posts))
    return {int(match[1]): post for match, post in found if match}


def offered(slack, number):
    return slack.until(
        lambda: (card := cards(slack).get(number)) and "Approve" in card.buttons and card, 90
    )


async def outcome(slack, number):
    def ended():
        title = cards(slack)[number].fallback.partition(":")[0].lower()
        return re.search(r"\b(verified|unverified|superseded|failed|nothing|no need)", title)

    return (await slack.until(ended, 90))[1]


async def leave_work_waiting(old, new, slack):
    """Returns each proposal's number, by its name in the estate."""
    async with old.serving():
        await eventually(lambda: slack.sockets, 120)
        scanned = await old(f"scan {' '.join(ROOTS[:-1])} frozen site shop")
        ids = {proposal["target"]: proposal["id"] for proposal in scanned["proposals"]}
        await slack.slash("UOLGA", "run trim site")
        ids["trim"] = max(ids.values()) + 1
        for name in ("fixed", "half", "approved", "edited", "site", "shop", "trim"):
            await slack.click("UDEE", await offered(slack, ids[name]), "Approve")
            await slack.until(lambda name=name: "dee" in cards(slack)[ids[name]].text.lower())
        await old(f"approve {ids['fixed']}")
        assert await outcome(slack, ids["fixed"]) == "verified"
        await old(f"decline {ids['declined']} later")
        (finding,) = (await old("findings muted"))["findings"]
        await old(f"mute F{finding['id']} known")
        assert "earlier release" in (await new.tries("status")).out
    for name in APPROVED:
        assert (await old(f"approve {ids[name]}"))["proposal"]["state"] == "approved"
    await old("freeze staging 1d audit")
    (proposal,) = (await old("scan unsent"))["proposals"]
    assert proposal["id"] not in cards(slack)
    return ids | {"unsent": proposal["id"]}


@pytest.mark.parametrize(
    ("version", "database"),
    [(1, "sqlite"), (2, "sqlite"), (2, "postgres"), (3, "sqlite"), (3, "postgres")],
)
async def test_nothing_is_lost_or_runs_unreviewed(request, estate, slack, version, database):
    if database == "postgres":
        request.getfixturevalue("on_postgres")
    old = Release(install(RELEASES[version], request.config.cache), estate.home)
    new = Release(DRIFTGATE, estate.home)
    ids = await leave_work_waiting(old, new, slack)
    old_cards = {number: copy.deepcopy(card) for number, card in cards(slack).items()}
    questions = ("pending", "findings", *(f"show {ids[name]}" for name in ("fixed", "approved")))
    answers = {question: await old(question) for question in questions}
    head = (await old("audit verify"))["head"]
    estate.roots["edited"].edit("welcome", "nobody has reviewed this")
    assert estate.changed() == {"fixed"}

    if database == "sqlite":
        await new(f"database backup {estate.folder}/backup.db")
    assert (await old("audit verify"))["head"] == head
    for question, answer in answers.items():
        assert has(now := await new(question), answer), (answer, now)
    assert (estate.home / ".driftgate/digest.key").exists()
    assert "newer" in (await old.tries("status")).out

    # Since format 3 digests cover more, so what waits in an older one is superseded once.
    expected = dict.fromkeys(ids, "verified" if version >= 3 else "superseded")
    expected |= {"fixed": "verified", "edited": "superseded"}

    def verified(*names):
        return {name for name in names if expected[name] == "verified"}

    async with new.serving():
        await offered(slack, ids["unsent"])
        outcomes = {name: await outcome(slack, ids[name]) for name in APPROVED}
        assert outcomes == {name: expected[name] for name in APPROVED}
        assert estate.changed() == verified("fixed", *APPROVED)

        # Each old button still votes, or says what has taken its place.
        await slack.click("UBOB", old_cards[ids["frozen"]], "Approve")
        await slack.told("UBOB", "frozen")
        await slack.click("UCY", old_cards[ids["edited"]], "Approve")
        await slack.told("UCY", "superseded")
        both, second = ["UBOB", "UCY"], ["UBOB"]
        voters = {"pending": both, "unsent": both, "half": second, "site": second}
        for name, users in voters.items():
            card = old_cards.get(ids[name]) or cards(slack)[ids[name]]
            for user in users:
                await slack.click(user, card, "Approve")
            assert await outcome(slack, ids[name]) == expected[name], name
        assert estate.changed() == verified("fixed", *APPROVED, *voters)

        await new("scan declined muted")
        for proposal in (await new("pending"))["proposals"]:
            if proposal["target"] not in ("frozen", "edited"):
                card = await offered(slack, proposal["id"])
                for user in both:
                    await slack.click(user, card, "Approve")
                assert await outcome(slack, proposal["id"]) == "verified"
    assert estate.changed() == {*ids} - {"declined", "muted", "frozen", "edited"}
    assert (estate.folder / "trimmed").read_text() == "ran\n"
    left = {(it["target"], it["state"]) for it in (await new("findings"))["findings"]}
    assert left == {
        ("muted", "muted"),
        *((name, "open") for name in ("declined", "frozen", "edited")),
    }
    await new(f"audit verify --expect {head}")
