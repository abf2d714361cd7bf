"""From a stored event to the resources that it may be about."""

import hashlib
from dataclasses import replace

import pytest

from driftgate_bot.server import metrics
from driftgate_core.model.hint import ReceivedEvent, ResourceName
from driftgate_core.policy.event_matching import matches
from driftgate_core.workflows.drift.events import receive
from driftgate_core.workflows.runtime import retention
from driftgate_core.workflows.upkeep import recover
from tests.support.fakes import FakeClock
from tests.support.hinting import (
    ACCOUNT,
    REGION,
    Cloud,
    after,
    event,
    indexed,
    resource,
    send,
    waiting,
)

A = ("network", "a")
TABLES = ("cloud_events", "event_names", "hints", "cloud_names")


async def sizes(world):
    return [(await world.sql(f"SELECT count(*) FROM {table}"))[0][0] for table in TABLES]


async def authors(world):
    return {each.address: [edit.id for edit in each.changed_by] for each in await world.findings()}


@pytest.mark.parametrize(
    ("call", "place", "expected"),
    [
        ({}, {}, True),
        ({"account": "222222222222"}, {}, False),
        ({"region": "us-east-1"}, {}, False),
        ({"service": "s3"}, {"service": "iam"}, False),
        ({"service": "iam", "region": "us-east-1"}, {"service": "iam"}, True),
        ({"service": "iam", "account": "222222222222"}, {"service": "iam"}, False),
        ({"service": ""}, {}, True),
        ({}, {"account": "", "region": "", "service": ""}, True),
    ],
)
def test_a_name_counts_only_where_the_call_could_reach(call, place, expected):
    class Timed:
        clock = FakeClock()

    received = ReceivedEvent("key", event(Timed, "web", **call), Timed.clock.now())
    name = replace(ResourceName(*A, "web", ACCOUNT, REGION, "ec2"), **place)
    assert matches([received], [name]) == {received: {A} if expected else set()}


async def test_an_event_hints_each_resource_with_its_name_once(world):
    await indexed(world, resource("a", "sg-a", "arn-a"), resource("b", "rule-b", "sg-a"))
    await indexed(world, resource("a", "arn-a", account=""), target="sandbox")
    repeated = event(world, "sg-a", "arn-a", "sg-a")
    await receive(world.ctx, [repeated, repeated])
    await receive(world.ctx, [repeated])
    assert await waiting(world) == [A, ("network", "b"), ("sandbox", "a")]


async def test_events_without_an_id_are_told_apart_by_what_they_say(world):
    await indexed(world)
    for name in ("sg-a", "sg-b", "sg-a"):
        await send(world, name, key="")
    assert await waiting(world) == [A, ("network", "b")]


async def test_an_event_that_matches_nothing_starts_nothing(world):
    cloud = await indexed(world)
    await send(world, "sg-other")
    await send(world, "sg-a", key="2", account="222222222222")
    await send(world, key="3")
    await after(world, 60)
    assert cloud.looks == [] and await waiting(world) == []


async def test_an_event_before_the_first_scan_names_the_author(world):
    cloud = Cloud(world)
    cloud.infra.live["a"] = "2"
    await send(world, "sg-a")
    world.clock.advance(minutes=5)
    await world.scan()
    assert await authors(world) == {"a": ["1"]} and await waiting(world) == []


async def test_an_event_during_the_scan_that_names_its_resource_gets_a_look(world):
    cloud = Cloud(world)

    async def edit():
        cloud.infra.live["a"] = "2"
        await send(world, "sg-a")

    cloud.meanwhile = edit
    assert (await world.scan()).result == "clean"
    await after(world, 1)
    assert await authors(world) == {"a": ["1"]}


async def test_a_further_name_of_a_resource_repeats_no_hint(world):
    cloud = await indexed(world)
    await send(world, "sg-a", "arn-a")
    cloud.resources[0] = resource("a", "sg-a", "arn-a")
    await world.scan()
    assert await world.sql("SELECT address FROM hints") == [("a",)]


async def test_a_deleted_resource_is_found_until_its_name_is_forgotten(world):
    cloud = await indexed(world)
    del cloud.resources[0]
    await world.scan()
    await send(world, "sg-a")
    assert await waiting(world) == [A]
    world.clock.advance(days=6)
    await retention.forget_events(world.ctx)
    assert await sizes(world) == [1, 1, 1, 2]
    world.clock.advance(days=2)
    await retention.forget_events(world.ctx)
    assert await sizes(world) == [0, 0, 0, 1]


async def test_a_name_that_comes_back_is_not_forgotten(world):
    cloud = await indexed(world)
    gone = cloud.resources.pop(0)
    await world.scan()
    cloud.resources.append(gone)
    await world.scan()
    world.clock.advance(days=8)
    await retention.forget_events(world.ctx)
    await send(world, "sg-a")
    assert await waiting(world) == [A]


async def test_a_late_event_gives_an_open_finding_its_author(world):
    await indexed(world)
    written = world.clock.now()
    world.clock.advance(minutes=1)
    await world.drift()
    world.clock.advance(minutes=1)
    await send(world, "sg-a", at=written)
    await world.flush()
    assert await authors(world) == {"a": ["1"]} and "dana" in world.chat.said()


async def test_no_name_and_no_known_secret_is_stored(world):
    await indexed(world, resource("a", "id-hunter2"))
    world.ctx.redactor.learn("s3cret-session")
    call = event(world, "id-hunter2", "unmatched-hunter2")
    await receive(world.ctx, [replace(call, edit=replace(call.edit, name="s3cret-session"))])
    assert await waiting(world) == [A]
    stored = world.stored_bytes()
    assert b"hunter2" not in stored and b"s3cret-session" not in stored


async def test_odd_text_in_an_event_is_stored(world):
    await indexed(world)
    odd = "nul\0 half\ud800"
    call = event(world, "sg-a", odd, key=odd)
    await receive(world.ctx, [replace(call, edit=replace(call.edit, actor=odd, name=odd))])
    await send(world, "sg-b", account="nul\0")
    assert await waiting(world) == [A]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("[targets.network]", "[targets.core]", [("core", "a"), ("core", "b")]),
        ('kind = "kubernetes"', 'kind = "kubernetes"\ncontext = "other"', []),
        ('[targets.network]\nkind = "kubernetes"\nenvironment = "prod"\npath = "."', "", []),
    ],
    ids=["renamed", "repointed", "removed"],
)
async def test_names_and_hints_follow_an_edited_target(world, old, new, expected):
    await indexed(world)
    await send(world, "sg-a")
    world.reconfigure(world.path.read_text().replace(old, new))
    await recover.sweep(world.ctx)
    await send(world, "sg-b", key="2")
    assert await waiting(world) == expected


async def test_metrics_count_events_and_time_the_oldest_hint(world):
    await indexed(world)
    await send(world, "sg-a")
    calls = [event(world, "sg-a"), event(world, "x", key="2"), event(world, "y", key="3")]
    await receive(world.ctx, calls, skipped=3, malformed=1)
    await receive(world.ctx, [], skipped=2)
    world.clock.advance(seconds=7)
    text = metrics.render(await metrics.collect(world.ctx, world.app.store))
    totals = {"matched": 1, "unmatched": 2, "duplicate": 1, "skipped": 5, "malformed": 1}
    for outcome, total in totals.items():
        assert f'driftgate_events_total{{outcome="{outcome}"}} {total}.0' in text.decode()
    assert b'driftgate_event_lag_seconds{environment="prod"} 7.0' in text
    assert b'driftgate_event_lag_seconds{environment="staging"} 0.0' in text


async def test_an_address_too_long_to_index_costs_only_itself(world):
    key = "".join(hashlib.sha256(bytes([number])).hexdigest() for number in range(64))
    await indexed(world, resource("a", "sg-a"), resource(f'b["{key}"]', "sg-b"))
    await send(world, "sg-a", "sg-b")
    assert await waiting(world) == [("network", "a")]
