"""A world that a plain test can drive, and that checks all it stores and sends."""

import json
import re
from contextlib import asynccontextmanager
from dataclasses import fields, is_dataclass, replace

from driftgate_adapters.backends.ansible import survey as ansible
from driftgate_adapters.backends.ansible.memory import RememberedWork
from driftgate_adapters.backends.ansible.report import Report
from driftgate_adapters.backends.terraform import document
from driftgate_adapters.backends.terraform import survey as terraform
from driftgate_adapters.chat.discord import render as discord
from driftgate_adapters.chat.slack import render as slack
from driftgate_core.digest import Digester
from driftgate_core.ports.backend import PlanResult, Session
from driftgate_core.redaction import Redactor
from tests.fuzz.mutation import sample, written
from tests.support import block_kit
from tests.support.fakes import FakeChat

DIGEST = Digester(b"key", "network", "prod")
# What PostgreSQL takes in one entry of an index.
INDEXABLE = 2700
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def entry(before, after, action="update"):
    return {"address": "t.x", "change": {"actions": [action], "before": before, "after": after}}


def plan_of(change, **more):
    return {"format_version": "1.2", "resource_changes": [change], **more}


def play_of(name="Write", **more):
    """The start and the result of one task that would change something."""
    start, result, *_ = (it for it in sample("ansible.jsonl") if "task" in it)
    return [start | {"name": name}, result | more]


def read_plan(plan):
    parsed = document.parse(written(plan), "The plan")
    return terraform.read(parsed, terraform.SurveyContext("OpenTofu"), Redactor(), DIGEST).survey


def read_play(events):
    """An event that is a string is printed as it is."""
    redactor = Redactor()
    report = Report(redactor, lambda task: task.address(redactor))
    for event in events:
        report.feed(event if isinstance(event, str) else written(event))
    if report.broken:
        raise report.broken
    given = ansible.SurveyContext(
        redactor, DIGEST, code=None, max_hosts=5, remembered=RememberedWork()
    )
    return ansible.read(report, report.problems(), given).survey


def check_storable(value):
    if isinstance(value, str):
        assert not _UNSTORABLE.search(value), ascii(value[:200])
    elif is_dataclass(value):
        check_storable([getattr(value, each.name) for each in fields(value)])
        assert len((getattr(value, "address", "") or "").encode()) < INDEXABLE
    elif isinstance(value, dict):
        check_storable(list(value.items()))
    elif isinstance(value, list | tuple | frozenset):
        for each in value:
            check_storable(each)


async def check_renders(message):
    check_storable(message)
    block_kit.check(**slack.message(message, {}))
    embeds = discord.content(message)["embeds"]
    json.dumps([each.to_dict() for each in embeds], ensure_ascii=False).encode()
    assert sum(map(len, embeds)) <= 6000
    assert all(len(each.description or "") <= 4096 for each in embeds)


class _Chat(FakeChat):
    def __init__(self):
        super().__init__()
        self.unchecked = []

    async def post(self, delivery):
        self.unchecked.append(delivery.message)
        return await super().post(delivery)

    async def edit(self, delivery):
        self.unchecked.append(delivery.message)


class _Seen:
    """A backend that has already looked."""

    def __init__(self, survey):
        self._survey = survey

    @asynccontextmanager
    async def session(self):
        yield Session(self.plan)

    async def plan(self, only=()):
        return PlanResult(self._survey)


class Bench:
    def __init__(self, world, run):
        self.world, self.run = world, run
        world.fake_backends()
        world.chat = _Chat()
        world.ctx = replace(world.ctx, chats={"slack": world.chat})

    async def check_sent(self):
        await self.world.triage()
        sent, self.world.chat.unchecked = self.world.chat.unchecked, []
        for message in sent:
            await check_renders(message)

    async def scan(self, survey):
        check_storable(survey)
        self.world.use("network", backend=_Seen(survey))
        scanned = await self.world.scan()
        assert "driftgate hit" not in (scanned.error or "")
        await self.check_sent()
        return scanned
