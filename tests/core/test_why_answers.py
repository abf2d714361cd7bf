"""What `why` answers, and to whom."""

import pytest

from driftgate_adapters.store.rpc import Questions
from driftgate_bot.server.server_role import ServerRole
from driftgate_core.commands.dispatch import dispatch
from driftgate_core.errors import BackendError
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.diagnosis import Inquiry
from driftgate_core.model.request import Request
from tests.support.alerting import alert, send
from tests.support.diagnoses import LOG_LINE, diagnosing
from tests.support.fakes import words
from tests.support.world import ANA, NOBODY, OLGA, PROD, STAGING

ROUTED = 'alerts = { team = "api" }'


async def said(world, command, who=ANA, **extra):
    return words((await world.ok(who, command, **extra)).message)


async def test_the_story_of_drift_has_fixes_declines_returns_and_the_next_step(world):
    await world.drift(a="2")
    await world.approve()
    await world.drift(a="3")
    assert "Next: #2" in await said(world, "why network")
    await world.ok(ANA, "decline 2 ask the owner first")
    for typed in ("why F2", "why network f2", "why #2", "why network a", "Why a?"):
        story = await said(world, typed)
        assert "come back 1 time" in story and "#1 (a fix) has run" in story
        assert "#2 (a fix) was declined" in story and "ask the owner first" in story
        assert "fix F2" in story
    await world.ok(ANA, "mute F2 on purpose")
    assert "muted by" in await said(world, "why F2")
    assert "It was closed" in await said(world, "why F1")
    assert "come back" in await said(world, "why", thread=thread_of(world, "card:2"))
    assert await world.refused(ANA, "why F2", channel=STAGING) == "not_found"
    assert await world.refused(ANA, "why network nothing") == "not_found"
    assert "never scanned" in await said(world, "why sandbox", channel=STAGING)


def thread_of(world, key):
    (ref,) = (ref for ref, delivery in world.chat.messages.items() if delivery.key == key)
    return world.chat.messages[ref].thread or ref


async def test_only_a_person_with_a_role_gets_the_log_and_only_in_private(make_world):
    world = await make_world(prod='[agents.helper]\nenvironments = ["prod"]\npropose = true')
    diagnoser = diagnosing(world)
    assert LOG_LINE in await said(world, "why network web", OLGA)
    assert LOG_LINE not in await said(world, "why network web", NOBODY)
    assert LOG_LINE not in await said(world, "why network web", public=True)
    assert LOG_LINE not in await said(world, "why network web", Actor("agent:helper"))
    assert [each.with_log for each in diagnoser.asked] == [True, False, False, False]


async def test_it_answers_while_a_run_holds_the_target(world):
    diagnosing(world)
    await world.drift()
    await world.ok(ANA, "approve 1")
    async with world.running():
        assert "keeps crashing" in await said(world, "why network")


@pytest.mark.parametrize("error", [None, BackendError("no answer"), KeyError("spec")])
async def test_a_card_is_posted_first_and_explained_once(make_world, error):
    world = await make_world(network=ROUTED)
    diagnoser = diagnosing(world)
    diagnoser.error = error
    firing = alert("Stuck", deployment="web", pod="exporter-1", namespace="shop")
    await send(world, firing)
    assert len(world.chat.top()) == 1 and not diagnoser.asked
    for _ in range(2):
        await world.work()
        await send(world, firing)
    assert diagnoser.asked == [Inquiry("deployment/web", "shop")]
    (card,) = world.chat.top()
    assert ("Why: Container web keeps crashing." in words(card)) == (error is None)
    assert "why F1" in [button.command for button in card.buttons]


async def test_a_cluster_that_is_down_still_leaves_the_story(make_world):
    world = await make_world(network=ROUTED)
    diagnosing(world).error = BackendError("The cluster didn't answer.")
    await send(world, alert("Stuck", deployment="web"))
    story = await said(world, "why F1")
    assert "Stuck" in story and "Not seen: Can't look into network" in story


@pytest.mark.slow
async def test_a_log_from_another_server_is_sealed_in_the_database(world, monkeypatch):
    diagnosing(world)
    stored, answer = [], Questions.answer

    async def recording(self, number, value):
        stored.append(str(value))
        await answer(self, number, value)

    monkeypatch.setattr(Questions, "answer", recording)
    chat = world.loops(ServerRole(True, frozenset()))
    await chat.announce()
    async with world.serving(ServerRole(False, frozenset({"prod"}))):
        reply = await dispatch(chat.ctx, Request(Actor(ANA), Origin(PROD), "why network web"))
    assert LOG_LINE in words(reply.message)
    assert "keeps crashing" in stored[0] and "tax_rate" not in stored[0]
