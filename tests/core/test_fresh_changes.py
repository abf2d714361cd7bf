"""Ways in which autonomy could undo a person's fresh change without their word."""

from dataclasses import replace

import pytest

from driftgate_core.model.edit import Edit, Via
from driftgate_core.model.hint import CloudResource
from driftgate_core.model.plan import Cause
from driftgate_core.redaction import HIDDEN
from driftgate_core.workflows.drift import events
from driftgate_core.workflows.findings import cloud_names, event_queues
from driftgate_core.workflows.runtime.ledger import Ledger
from tests.core.test_autonomy import granted
from tests.core.test_questions import asked, held, settled
from tests.support import hinting
from tests.support.fakes import FakeSession
from tests.support.questions import AUTHORS, DEV, edits, event
from tests.support.world import ANA, OLGA

pytestmark = pytest.mark.slow


@pytest.fixture
async def world(make_world):
    """Autonomy is granted, and events arrive."""
    world = await make_world(top=AUTHORS, prod=granted())
    await events.receive(world.ctx, [], skipped=1)
    async with world.ctx.store.write() as tx:
        resources = [CloudResource("a", ("i-1",))]
        await cloud_names.remember_names(Ledger(world.ctx, tx), "network", resources)
    return world


def show_changes_as(monkeypatch, shown, **fields):
    look = FakeSession.look

    async def changed(self, only=()):
        survey = await look(self, only)
        plan = survey.plan and replace(survey.plan, changes=tuple(map(shown, survey.changes)))
        return replace(survey, plan=plan, **fields)

    monkeypatch.setattr(FakeSession, "look", changed)


@pytest.fixture
def hidden_values(monkeypatch):
    def hidden(change):
        return replace(change, diffs=tuple(replace(each, before=HIDDEN) for each in change.diffs))

    show_changes_as(monkeypatch, hidden)


async def later(world, **span):
    world.clock.advance(**span)
    await world.scan()
    return await settled(world)


@pytest.mark.usefixtures("hidden_values")
async def test_whoever_writes_to_a_hidden_value_again_is_named_and_asked(world):
    await edits(world, "dev", a="2")
    await edits(world, "eli", a="3")
    (finding,) = await world.findings()
    assert [edit.person for edit in finding.changed_by] == ["eli", "dev"]
    assert asked(world)[-1].message.ping == ("slack:UELI",)


@pytest.mark.usefixtures("hidden_values")
async def test_an_authors_snooze_hides_no_later_change_of_a_hidden_value(world):
    await edits(world, "dev", a="2")
    await world.ok(DEV, "answer F1 until 1d")
    await edits(world, "eli", a="3")
    assert not await held(world) and asked(world)[-1].message.ping == ("slack:UELI",)


async def test_an_operators_short_snooze_is_not_the_authors_word(world):
    await edits(world, "dev", a="2")
    await world.ok(DEV, "answer F1 until 2d")
    await world.ok(OLGA, "answer F1 until 1m")
    assert (await later(world, minutes=10)).brake.startswith("dev made")
    await world.ok(ANA, "answer F1 undo")
    assert (await settled(world)).state == "verified"


async def test_a_programs_event_may_overtake_a_persons(world):
    await edits(world, "autoscaler", a="2")
    assert "for an event" in (await settled(world)).brake
    await event(world, "dev", "a", seconds=5)
    assert (await later(world, minutes=10)).brake.startswith("dev made")


async def test_a_commit_does_not_explain_the_part_that_was_changed_by_hand(world, monkeypatch):
    commit = Edit("Cy <cy@example.com>", world.clock.now(), "commit abc", Via.GIT)
    show_changes_as(
        monkeypatch, lambda change: replace(change, cause=Cause.BOTH), edits={"a": (commit,)}
    )
    await world.drift()
    assert "for an event" in (await settled(world)).brake


@pytest.mark.parametrize("fails_first", [True, False])
async def test_no_event_is_no_answer_while_a_queue_cannot_be_read(world, fails_first):
    if not fails_first:
        await world.drift()
    await event_queues.record(world.ctx, "main", "The token has expired.")
    await world.drift()
    assert "events from main can't be read" in (await later(world, minutes=10)).brake
    assert not world.network.applies


async def test_an_address_that_is_also_a_secret_still_names_its_person(world):
    world.ctx.redactor.learn(["dev@example.com"])
    write = hinting.event(world, "i-1")
    write = replace(write, edit=replace(write.edit, email="dev@example.com"))
    await events.receive(world.ctx, [write])
    await world.drift()
    assert (await later(world, minutes=10)).brake.startswith("dev made")
    assert (await world.findings())[0].changed_by[0].email == HIDDEN
