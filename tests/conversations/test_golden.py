"""Each renderer's output, kept in `golden/`. UPDATE_GOLDEN=1 writes it afresh, to be read."""

import io
import json
import os
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from rich.console import Console

from driftgate_adapters.chat.discord import render as discord
from driftgate_adapters.chat.slack import render as slack
from driftgate_adapters.chat.terminal import render as terminal
from driftgate_core.messages.card import card
from driftgate_core.model.actor import Actor
from driftgate_core.model.envelope import Envelope, Impact, Reversibility, Tier
from driftgate_core.model.plan import Action, Cause, Change, Diff, Plan
from driftgate_core.model.proposal import Phase, Proposal, Receipt, State, Step, Vote

GOLDEN = Path(__file__).with_name("golden")
GROUP = "aws_security_group.web"


def proposals(now):
    opened = Diff("ingress", '{from_port = 22, cidr_blocks = ["0.0.0.0/0"]}', None)
    diffs = (opened, Diff("tags.owner", '"nobody"', '"platform"'))
    update = Change(GROUP, Action.UPDATE, Cause.OUTSIDE, "", diffs)
    plan = Plan(
        changes=(update,),
        envelope=Envelope(Reversibility.RECOVERABLE, Impact.SERVICE),
        digest="5f2a9c0e41d7" * 2,
        tool="OpenTofu",
        revert=(
            "The hand edit is overwritten; “revert” makes a patch that restores it, "
            "except secrets.",
        ),
        dependents=("aws_instance.web", "aws_lb.front"),
    )
    pending = Proposal(42, "network", "prod", plan, Tier.APPROVAL, now, now + timedelta(hours=4))
    yield pending

    engine = Diff("engine", '"postgres"', '"mysql"', forces_replacement=True)
    destroy = Change('db["*@here*"]', Action.REPLACE, Cause.CODE, "", (engine,))
    risky = replace(
        plan,
        changes=(update, destroy),
        envelope=Envelope(Reversibility.IRREVERSIBLE, Impact.SERVICE),
        revert=("What is destroyed loses its data.",),
        safe=(GROUP,),
    )
    yield replace(pending, id=43, plan=risky, tier=Tier.BREAK_GLASS)

    receipt = Receipt(now, Phase.APPLYING, steps={GROUP: Step.FAILED}, error="AccessDenied")
    votes = (Vote(Actor("slack:UANA"), now),)
    yield replace(
        pending, state=State.FAILED, note="The apply failed.", receipt=receipt, votes=votes
    )


def for_slack(message):
    return json.dumps(slack.message(message, {}), ensure_ascii=False, indent=1)


def for_discord(message):
    embeds = [embed.to_dict() for embed in discord.embeds(message)]
    components = discord.view(message).to_components()
    return json.dumps({"embeds": embeds, "components": components}, ensure_ascii=False, indent=1)


def for_terminal(message):
    console = Console(file=io.StringIO(), width=72, color_system=None)
    console.print(terminal.card(message))
    return console.file.getvalue()


@pytest.fixture
def in_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("render", [for_slack, for_discord, for_terminal])
async def test_the_cards_look_as_they_did(world, in_utc, render):
    cards = [card(each, world.ctx.estate) for each in proposals(world.clock.now())]
    rendered = "\n".join(map(render, cards)) + "\n"
    path = GOLDEN / f"{render.__name__.removeprefix('for_')}.txt"
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(rendered, encoding="utf-8")
    assert rendered == path.read_text(encoding="utf-8")
