"""Storms cost in proportion, flaps don't add up, and a slow preview holds up only itself."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from driftgate_adapters.store.findings import Findings
from driftgate_core.messages import health
from driftgate_core.model.alert import Listing, Poll, Resolution
from driftgate_core.model.proposal import State
from driftgate_core.model.symptom import Kind, Symptom
from driftgate_core.policy import offers
from driftgate_core.redaction import HIDDEN, label_hash
from driftgate_core.workflows.findings import alert_cards
from driftgate_core.workflows.health import alerts
from driftgate_core.workflows.health.triage import triage
from driftgate_core.workflows.runtime import batches
from tests.support.alerting import alert, alerting, send
from tests.support.fakes import words
from tests.support.processes import eventually
from tests.support.world import ANA, OLGA, fake_estate

BATCH = 10


@pytest.fixture
def counts(monkeypatch):
    """Make batches small. Count the findings that are read and written, and the cards drawn."""
    for module in (batches, alerts, alert_cards):
        monkeypatch.setattr(module, "BATCH", BATCH)
    counts, read, save, draw = Counter(), Findings._findings, Findings.save, health.notice

    async def counted_read(*args, **options):
        found = await read(*args, **options)
        counts["read"] += len(found)
        return found

    async def counted_save(self, changed):
        counts["most saved"] = max(counts["most saved"], len(changed))
        await save(self, changed)

    def counted_draw(findings, *args):
        counts["large cards"] += len(findings) > BATCH
        return draw(findings, *args)

    monkeypatch.setattr(Findings, "_findings", counted_read)
    monkeypatch.setattr(Findings, "save", counted_save)
    monkeypatch.setattr(health, "notice", counted_draw)
    return counts


async def services(make_world, number):
    table = '[targets.s{0}]\nkind = "service"\nenvironment = "prod"\nalerts.service = "s{0}"\n'
    return await make_world(fake_estate() + "".join(map(table.format, range(number))))


def symptom(number, name="Down", **labels):
    labels = {"alertname": name, "service": f"s{number}", **labels}
    return Symptom(name, "firing", (), kind=Kind.ALERT, labels=labels, key=str(labels.values()))


async def by_webhook(world, firing=(), ended=()):
    await alerts.receive(world.ctx, firing, [Resolution(each, None, "") for each in ended])


async def by_poll(world, firing=(), ended=()):
    listings = {each.address: Listing() for each in firing}
    await alerts.polled(world.ctx, "main", Poll(firing, (), listings, lambda *_: ""))


def titles(world):
    return [message.title for message in world.chat.top()]


@pytest.mark.parametrize("deliver", [by_webhook, by_poll])
async def test_a_storm_is_read_in_proportion_and_its_card_drawn_once(make_world, counts, deliver):
    world, storm = await services(make_world, 120), [symptom(n) for n in range(120)]
    await deliver(world, firing=storm)
    await world.triage()
    assert len(titles(world)) == 6 and titles(world)[-1].startswith("115 problems")
    await deliver(world, ended=storm)
    await world.triage()
    assert all(title.startswith("Cleared") for title in titles(world))
    assert counts["large cards"] == 2 and counts["most saved"] == BATCH
    # If each of the 12 batches read all the others, firing alone would add 6 reads for each alert.
    assert counts["read"] <= 13 * len(storm)


async def test_one_more_alert_does_not_read_the_storm(make_world, counts):
    world = await services(make_world, 41)
    await by_webhook(world, firing=[symptom(n) for n in range(40)])
    await world.triage()
    counts.clear()
    await by_webhook(world, firing=[symptom(40)], ended=[symptom(39)])
    await triage(world.ctx, "prod")
    assert counts["read"] < 20 and not counts["large cards"]
    # Its mark is stored with the change, so any server draws it.
    await world.work()
    assert counts["large cards"] == 1


async def test_a_change_while_a_stale_card_is_drawn_is_not_lost(make_world, counts, monkeypatch):
    world, storm = await services(make_world, 20), [symptom(n) for n in range(20)]
    await by_webhook(world, firing=storm)
    await triage(world.ctx, "prod")
    load = alert_cards._load

    async def load_then_change(*args):
        monkeypatch.setattr(alert_cards, "_load", load)
        loaded = await load(*args)
        await by_webhook(world, ended=storm)
        return loaded

    monkeypatch.setattr(alert_cards, "_load", load_then_change)
    await alert_cards.draw_stale(world.ctx)
    await world.flush()
    assert titles(world)[-1] == "Cleared: Down on 15 targets (prod)"


async def test_an_alert_is_replaced_by_one_from_another_batch(make_world, counts):
    world = await services(make_world, 25)
    warnings = [symptom(n, severity="warning") for n in range(25)]
    await by_webhook(world, firing=warnings)
    await by_webhook(world, firing=[symptom(24, severity="error")], ended=warnings)
    await by_webhook(world, firing=[symptom(0, severity="error")])
    assert Counter(each.target for each in await world.findings()) == {"s0": 2, "s24": 2}


async def test_a_critical_storm_pages_once(make_world, counts):
    world = await services(make_world, 30)
    await by_webhook(world, firing=[symptom(n, severity="critical") for n in range(30)])
    await world.triage()
    async with world.ctx.store.read() as reader:
        (incident,) = await reader.incidents.all()
    assert len(incident.findings) == 30 and len(titles(world)) == 1


async def test_a_late_flap_reads_no_more_than_an_early_one(make_world, counts):
    world, reads = await services(make_world, 1), []
    for _ in range(6):
        counts.clear()
        await by_webhook(world, firing=[symptom(0)])
        await world.triage()
        await by_webhook(world, ended=[symptom(0)])
        reads.append(counts["read"])
    await world.flush()
    (card,) = world.chat.top()
    assert reads[-1] == reads[1] and "come back 5 times" in words(card)


async def test_an_alert_with_a_hidden_label_tries_only_its_own_rule(make_world, monkeypatch):
    ctx, tried, has_labels = (await services(make_world, 50)).ctx, [], offers._has_labels
    monkeypatch.setattr(offers, "_has_labels", lambda *args: tried.append(1) or has_labels(*args))
    hashes = {"service": label_hash(ctx.sign, "service", "s7")}
    hidden = replace(symptom(7, service=HIDDEN), label_hashes=hashes)
    assert offers.route(ctx.estate, hidden, ctx.sign).name == "s7" and len(tried) == 1


@asynccontextmanager
async def slow_preview(world, *first):
    """Send alerts, and hold the preview of `trim` for the service `web` until the block ends."""
    tools, release = world.ctx.tools["api"], asyncio.Event()

    class Slow:
        @asynccontextmanager
        async def session(self):
            yield self

        async def preview(self, order):
            if order.args["name"] == "web":
                await release.wait()
            async with tools.actions["trim"].session() as session:
                return await session.preview(order)

    world.use("api", actions={"trim": Slow()})
    world.ctx = replace(world.ctx, preview_wait=0)
    triaging = asyncio.create_task(send(world, *first))
    try:
        yield
    finally:
        release.set()
        await triaging
        world.use("api", actions=tools.actions)


def shows(world, text):
    async def check():
        await world.flush()
        return text in world.chat.said()

    return eventually(check)


async def test_a_slow_preview_holds_up_no_other_card_on_its_target(make_world):
    world = await alerting(make_world)
    async with slow_preview(world, alert(), alert("Latency"), alert(service="db")):
        await shows(world, "Latency")
        await shows(world, "service=db")
        await by_webhook(world, firing=[symptom(0, "Later", team="api")])
        await shows(world, "Later")
        assert await world.states() == [State.PENDING]
    assert await world.states() == [State.PENDING] * 2


async def test_a_critical_alert_pages_before_its_preview_ends(make_world):
    world = await alerting(make_world)
    async with slow_preview(world, alert(severity="critical")):
        await shows(world, "DiskFull")
        assert world.chat.top()[0].push and not await world.states()
    assert [bool(message.push) for message in world.chat.top()] == [True, False]
    await world.ok(ANA, "approve 1")
    async with world.ctx.store.read() as reader:
        (incident,) = await reader.incidents.all()
    assert incident.proposal == 1 and incident.unanswered_since is None


async def test_a_reload_ends_a_slow_preview_and_leaves_its_alert_for_the_next_triage(make_world):
    world = await alerting(make_world)
    async with slow_preview(world, alert("Latency")):
        await shows(world, "Latency")
        await by_webhook(world, firing=[symptom(0, "DiskFull", team="api", service="web")])
        outdated = replace(world.ctx, outdated=asyncio.Event())
        outdated.outdated.set()
        await triage(outdated, "prod")
        assert not await world.states()
    await world.triage()
    assert "trim" in words((await world.ok(OLGA, "show 1")).message)
