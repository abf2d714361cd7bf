"""`report` on who made the drift, by which way in, and how soon it was found."""

import asyncio
import json
from datetime import timedelta

import pytest

from driftgate_core.model.edit import Edit, Via
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.plan import Action, Cause, Change
from driftgate_core.workflows.notify.report import compile_report, post_report
from tests.support.fakes import words
from tests.support.world import OLGA


def write(world, name, seconds_ago=60, via=Via.CONSOLE, person=None):
    at = world.clock.now() - timedelta(seconds=seconds_ago)
    return Edit(name, at, via=via, name=name, person=person)


async def found(world, *writes, cause=Cause.OUTSIDE):
    """Store one finding for each tuple of writes."""
    async with world.ctx.store.write() as tx:
        first = (await tx.findings.count_open(["network"]))["network"]
        changes = (Change(f"r{first + n}", Action.UPDATE, cause, "f") for n in range(len(writes)))
        await tx.findings.add(
            [
                Finding(0, "network", change, Remedy.FIX, world.clock.now(), changed_by=edits)
                for change, edits in zip(changes, writes, strict=True)
            ]
        )


async def report(world):
    reply = await world.ok(OLGA, "report")
    return json.loads(json.dumps(reply.data["report"])), words(reply.message)


async def test_each_finding_counts_once_and_none_is_pinned_on_one_of_several(world):
    ana = write(world, "ana@example.com", 10, person="ana")
    await found(
        world,
        (ana,),
        (ana, write(world, "ana-cli", 30, Via.CLI, person="ana")),
        (ana, write(world, "bo", 3600)),
        (write(world, "ana", 20, Via.TOOL),),
        (write(world, "", 40, Via.UNKNOWN),),
        (),
    )
    made, said = await report(world)
    assert made["by_author"] == {
        "authors": [
            {"name": "ana", "person": "ana", "findings": 2},
            {"name": "ana", "person": None, "findings": 1},
        ],
        "several": 1,
        "unknown": 2,
    }
    ways = {"console": 2, "cli": 0, "tool": 1, "git": 0, "unknown": 2, "several": 1}
    assert made["by_via"] == ways
    assert made["time_to_detect"] == {"median": 30, "worst": 3600, "findings": 5}
    assert "several possible 1, unknown 2." in said
    assert "Way in: console 2, another tool 1, unknown 2, several 1." in said
    assert "Time to detect: median 30s, worst 1h (known for 5 of 6 findings)." in said


async def test_a_commit_takes_no_blame_for_a_hand_edit_and_gives_no_time(world):
    commit = write(world, "Cy", 86400, Via.GIT)
    await found(world, (commit,), cause=Cause.CODE)
    await found(world, (commit,), cause=Cause.BOTH)
    made, _ = await report(world)
    assert made["by_author"]["authors"] == [{"name": "Cy", "person": None, "findings": 1}]
    assert (made["by_author"]["several"], made["by_via"]["git"]) == (1, 1)
    assert made["time_to_detect"] is None


async def test_a_write_after_the_finding_or_a_finding_before_the_span_is_not_timed(world):
    await found(world, (write(world, "old"),))
    world.clock.advance(days=8)
    await found(world, (write(world, "bo", -500), write(world, "bo", 5)))
    made, _ = await report(world)
    assert made["time_to_detect"] == {"median": 5, "worst": 5, "findings": 1}
    assert [author["name"] for author in made["by_author"]["authors"]] == ["bo"]
    assert sum(made["open_by_age"].values()) == 2


async def test_with_no_known_write_the_message_is_no_longer(world):
    await world.drift()
    made, said = await report(world)
    assert made["by_author"]["unknown"] == made["by_via"]["unknown"] == 1
    assert not any(label in said for label in ("by author", "Way in", "to detect"))


async def test_the_scheduled_report_names_a_few_authors_and_counts_the_rest(make_world):
    world = await make_world(prod='digest = { at = "09:00" }')
    world.clock.advance(days=1)
    await found(world, *((write(world, f"user{n}\n{'x' * 500}"),) for n in range(30)))
    await post_report(world.ctx, world.ctx.estate.environments["prod"])
    await world.flush()
    (row,) = (row for row in words(world.chat.top()[-1]).split("\n") if "by author" in row)
    assert row.endswith("26 others 26.") and len(row) < 250


@pytest.mark.slow
async def test_other_work_goes_on_while_a_large_report_is_read(world):
    await found(world, *[()] * 11_000)
    async with world.ctx.store.read() as reader:
        records, turns = reader.findings.drift_records(["network"], world.clock.now()), []
        async for record in records:
            asyncio.get_running_loop().call_soon(turns.append, record)
        assert 0 < len(turns) < 11_000
        made = await compile_report(reader, ["network"], world.clock.now(), timedelta(days=1))
    assert made.by_author.unknown == made.open_by_age["under a day old"] == 11_000
