"""Asking the author of a change, on a clock that starts at 03:00 UTC."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from driftgate_core.errors import BackendError
from driftgate_core.model.actor import Actor
from driftgate_core.model.hint import CloudResource
from driftgate_core.model.plan import Script
from driftgate_core.policy import questions
from driftgate_core.workflows.drift import events
from driftgate_core.workflows.findings import cloud_names
from driftgate_core.workflows.runtime.ledger import Ledger
from tests.core.test_autonomy import granted
from tests.support.fakes import FakeSession, words
from tests.support.questions import AUTHORS, DEV, DEV_AT_CLI, PullRequests, edits, event
from tests.support.world import ANA, NOBODY, OLGA, STAGING

pytestmark = pytest.mark.slow
ELI = "slack:UELI"


@pytest.fixture
def make(make_world):
    async def made(**options):
        world = await make_world(top=AUTHORS, **options)
        world.editor = PullRequests()
        world.use("network", editor=world.editor)
        return world

    return made


@pytest.fixture
def weakening(monkeypatch):
    look = FakeSession.look

    async def weaker(self, only=()):
        survey = await look(self, only)
        changes = tuple(replace(each, weakens=("open to all",)) for each in survey.changes)
        return replace(survey, plan=survey.plan and replace(survey.plan, changes=changes))

    monkeypatch.setattr(FakeSession, "look", weaker)


def asked(world):
    sent = world.chat.messages.values()
    return [each for each in sent if (each.key or "").startswith("question:")]


def button(world, label):
    return next(each.command for each in asked(world)[-1].message.buttons if each.label == label)


async def held(world):
    async with world.ctx.store.read() as reader:
        return {each.address: each for each in await reader.suppressions.on_targets(["network"])}


async def settled(world):
    await world.work()
    await world.work()
    return (await world.proposals())[-1]


async def test_one_question_in_the_thread_for_all_of_a_change(make):
    world = await make()
    await edits(world, "dev", a="2", b="2")
    await world.scan()
    (question,) = asked(world)
    assert (question.thread, question.message.ping) == ("1", (DEV,))
    assert "F1 a" in words(question.message) and "F2 b" in words(question.message)
    assert "dev has been asked" in words(world.chat.top()[0])


async def test_a_late_event_asks_late_and_a_later_one_joins_that_question(make):
    world = await make()
    await world.drift(a="2", b="2")
    assert not asked(world)
    world.clock.advance(minutes=2)
    await event(world, "dev", "a", minutes=3)
    await event(world, "dev", "b", minutes=3)
    (question,) = asked(world)
    assert "F2 b" in words(question.message)


async def test_a_new_card_keeps_the_question_and_a_new_change_asks_again(make):
    world = await make()
    await edits(world, "dev", a="2")
    await world.drift(b="2")
    assert len(asked(world)) == 1 and (await world.proposal(2)).questions
    await edits(world, "dev", a="3")
    old, new = asked(world)
    assert "changed it again" in words(old.message) and not old.message.buttons
    assert new.message.buttons and new.thread == old.thread


async def test_a_notice_asks_too(make):
    world = await make(network="mode = 'observe'")
    await edits(world, "dev", a="2")
    (question,) = asked(world)
    assert question.thread


async def test_undo_is_no_vote(make):
    world = await make()
    await edits(world, "dev", a="2")
    assert "answer #1 undo" in str((await world.say(DEV, "undo it", thread="1")).refusal)
    await world.ok(DEV, button(world, "Undo it"), clicked=True)
    proposal = await settled(world)
    assert (proposal.state, proposal.votes) == ("pending", ())
    assert "dev says to undo it" in words(world.chat.top()[0])
    assert not asked(world)[0].message.buttons
    (answer,) = (each for each in await world.events() if each.event == "author_answered")
    assert (answer.actor, answer.detail["answer"]) == (DEV, "undo")


async def test_keep_starts_accept(make):
    world = await make()
    await edits(world, "dev", a="2")
    await world.ok(DEV, "Keep it.", thread="1")
    assert world.editor.accepted == [["a"]] and (await held(world))["a"].why == "accepted"


async def test_keep_stops_autonomy_even_if_no_patch_comes_of_it(make):
    world = await make(prod=granted())

    async def fail(*_):
        raise BackendError("the value is computed")

    world.editor.amend = fail
    await edits(world, "dev", a="2")
    assert "answer stands" in str((await world.say(DEV, "answer F1 keep")).refusal)
    targets = world.ctx.estate.targets
    targets["network"] = replace(targets["network"], patch_verbs=())
    assert "edit by hand" in words((await world.ok(DEV, "answer F1 keep")).message)
    assert "wants to keep it" in (await settled(world)).brake


@pytest.mark.parametrize("typed", ["until 14:00", "keep it until 2pm", "keep for 119 minutes"])
async def test_until_snoozes_in_their_time_zone_and_then_proposes_the_fix(make, typed):
    world = await make()
    await edits(world, "dev", a="2")
    await world.ok(DEV, f"answer #1 {typed}")
    assert (await held(world))["a"].until == datetime(2025, 1, 7, 5, tzinfo=UTC)
    world.clock.advance(hours=2)
    async with world.ctx.store.read() as reader:
        assert await reader.suppressions.expired(world.clock.now())
    await world.scan()
    assert await world.states() == ["noop", "pending"] and len(asked(world)) == 1


@pytest.mark.parametrize("typed", ["until 8d", "until soon", "until", "undo until 2h", "maybe"])
async def test_an_unclear_answer_does_nothing(make, typed):
    world = await make()
    await edits(world, "dev", a="2")
    assert await world.refused(DEV, f"answer F1 {typed}") == "usage"
    assert (await world.proposal()).questions[0].answer is None


async def test_who_may_answer(make):
    world = await make()
    await edits(world, "dev", a="2")
    await edits(world, "eli", b="2")
    for who in (NOBODY, ELI, OLGA, DEV_AT_CLI, Actor(DEV, outsider=True)):
        assert await world.refused(who, "answer F1 undo") == "forbidden"
    assert await world.refused(DEV, "answer F1 undo", channel=STAGING) == "not_found"
    reply = await world.ok(DEV, "answer #2 until 1h")
    assert [each["address"] for each in reply.data["answers"]] == list(await held(world)) == ["a"]
    await world.ok(OLGA, "answer F2 until 1h")
    assert "for eli" in words((await world.ok("cli:ana", "answer F2 undo")).message)


@pytest.mark.usefixtures("weakening")
@pytest.mark.parametrize("typed", ["keep", "until 1h"])
async def test_only_an_operator_holds_back_what_weakens_security(make, typed):
    world = await make()
    await edits(world, "dev", a="2")
    await world.ok(DEV, f"answer F1 {typed}")
    assert (await settled(world)).state == "pending" and not await held(world)
    assert "as it weakens security" in words(world.chat.top()[0])
    await world.ok(OLGA, f"answer F1 {typed}")
    assert await held(world)


async def test_an_author_cannot_stop_what_people_approved(make):
    world = await make()
    await edits(world, "dev", a="2")
    await world.ok(ANA, "approve 1")
    assert "has an approval" in words((await world.ok(DEV, "answer F1 until 1h")).message)
    assert (await settled(world)).state == "verified"


async def test_an_author_cannot_hide_it_again_after_an_unmute(make):
    world = await make(prod=granted())
    await edits(world, "dev", a="2")
    await world.ok(DEV, "answer F1 until 1h")
    await world.ok(OLGA, "unmute F1")
    await world.ok(DEV, "answer F1 until 2h")
    assert not await held(world) and "keep it until" in (await settled(world)).brake


async def test_an_authors_snooze_hides_no_later_change(make):
    world = await make()
    await edits(world, "dev", a="2")
    await world.ok(DEV, "answer F1 until 1d")
    await world.drift(a="3")
    assert not await held(world) and await world.states() == ["noop", "pending"]


async def test_a_stale_button_is_refused(make):
    world = await make()
    await edits(world, "dev", a="2")
    keep = button(world, "Keep it")
    await edits(world, "stranger", a="3")
    assert "has changed since" in str((await world.say(DEV, keep, clicked=True)).refusal)
    reply = await world.ok(DEV, button(world, "Keep it"), clicked=True)
    assert "someone else" in words(reply.message) and not world.editor.accepted


async def test_the_question_ends_with_its_finding_or_a_mute(make):
    world = await make(prod=granted())
    await edits(world, "dev", a="2")
    undo = button(world, "Undo it")
    assert (await world.approve()).state == "verified"
    assert "finding is closed" in words(asked(world)[0].message)
    assert await world.refused(DEV, undo, clicked=True) == "wrong_state"
    await edits(world, "dev", b="2")
    await world.ok(OLGA, "mute F2")
    await world.flush()
    assert not any(each.message.buttons for each in asked(world))


async def test_autonomy_waits_for_as_long_as_nobody_answers(make):
    world = await make(prod=granted())
    await edits(world, "dev", a="2")
    assert "Not run unattended: dev made this change" in world.chat.said()
    world.clock.advance(days=30)
    await world.scan()
    assert (await settled(world)).state == "pending" and not world.network.applies
    await world.ok(DEV, "answer F1 undo")
    proposal = await settled(world)
    assert proposal.state == "verified" and proposal.unattended


async def test_one_author_does_not_speak_for_another(make):
    world = await make(prod=granted())
    await event(world, "eli", "a")
    await edits(world, "dev", a="2")
    await world.ok(DEV, "answer F1 undo")
    assert (await settled(world)).brake.startswith("eli made")
    await world.ok(ELI, "answer F1 undo")
    assert (await settled(world)).state == "verified"


async def test_undo_runs_nothing_that_autonomy_had_left_to_people(make):
    world = await make(prod=granted('quiet_hours = [{ from = "02:00", to = "04:00" }]'))
    await edits(world, "dev", a="2")
    world.clock.advance(hours=2)
    await world.ok(DEV, "answer F1 undo")
    assert (await settled(world)).state == "pending"


async def test_autonomy_resumes_when_their_time_is_up(make):
    world = await make(prod=granted())
    await edits(world, "dev", a="2")
    await world.ok(DEV, "answer F1 until 1h")
    world.clock.advance(hours=1)
    await world.scan()
    assert (await settled(world)).state == "verified"


async def test_a_late_event_stops_a_run_that_has_not_started(make):
    world = await make(prod=granted())
    await world.drift()
    assert await world.states() == ["approved"]
    await event(world, "dev", "a", minutes=1)
    assert "dev made" in (await settled(world)).brake and not world.network.applies


@pytest.mark.parametrize(("person", "state"), [("dev", "pending"), (None, "verified")])
async def test_a_scan_that_beats_the_event_waits_for_it(make, person, state):
    world = await make(prod=granted())
    await events.receive(world.ctx, [], skipped=1)
    async with world.ctx.store.write() as tx:
        await cloud_names.remember_names(
            Ledger(world.ctx, tx), "network", [CloudResource("a", ("i-1",))]
        )
    await world.drift()
    world.clock.advance(minutes=4)
    await world.ok(ANA, "status")
    assert "for an event" in (await settled(world)).brake
    if person:
        await event(world, person, "a", minutes=5)
    world.clock.advance(minutes=1)
    await world.ok(ANA, "status")
    assert (await settled(world)).state == state


@pytest.mark.parametrize(("person", "days"), [("stranger", 0), ("dev", 8)])
async def test_nobody_is_asked_about_an_old_change_or_a_strangers(make, person, days):
    world = await make(prod=granted())
    await event(world, person, "a", days=days)
    await world.drift()
    assert (await world.findings())[0].changed_by
    assert (await settled(world)).state == "verified" and not asked(world)


async def test_an_author_can_change_their_answer_but_not_snooze_for_ever(make):
    world = await make()
    await edits(world, "dev", a="2")
    await world.ok(DEV, "answer F1 until 5d")
    await world.ok(DEV, "answer F1 until 6d")
    assert (await held(world))["a"].until.day == 13
    world.clock.advance(days=5)
    assert "Only an operator" in words((await world.ok(DEV, "answer F1 until 6d")).message)
    assert not await held(world)


async def test_undo_ends_their_own_snooze_and_nobody_elses(make):
    world = await make()
    await edits(world, "dev", a="2", b="2")
    await world.ok(DEV, "answer F1 until 1h")
    await world.ok(OLGA, "mute F2")
    assert "unmute F2" in words((await world.ok(DEV, "answer F1 F2 undo")).message)
    assert list(await held(world)) == ["b"]


async def test_a_patch_that_turns_out_to_weaken_security_hides_nothing(make):
    world = await make()
    await edits(world, "dev", a="2")
    world.editor.weakens = ("open to all",)
    await world.ok(DEV, "answer F1 keep")
    assert not await held(world) and await world.states() == ["pending"]


async def test_an_open_question_stops_a_runbook_but_no_action_on_something_else(make):
    world = await make()
    await edits(world, "dev", a="2")
    fix, findings = await world.proposal(), await world.findings()

    def brakes(script):
        elsewhere = (replace(fix.plan.changes[0], address="b"),)
        order = replace(fix, plan=replace(fix.plan, changes=elsewhere, script=script))
        now = world.clock.now()
        return list(questions.brakes(order, findings, fix.questions, world.ctx.estate, now))

    assert not brakes(None)
    assert "might undo a change by dev" in brakes(Script((), ()))[0]
