"""An alert's card: its severity, its links, and snoozing all of it."""

import json

import pytest

from driftgate_adapters.monitoring.alerts import from_poll
from driftgate_core.messages.message import Style, Tone
from driftgate_core.redaction import Redactor
from tests.support.alerting import TRIM, alert, alerting, send
from tests.support.fakes import words
from tests.support.world import OLGA

HOSTS = """
[alerts]
link_hosts = ["Wiki.example.com", "*.grafana.test"]
poll.main.prometheus = "http://prom.test:9090"
"""
QUERY = "http://prom.test:9090/graph?g0.expr=up%7Bjob%3D%22api%22%7D+%3D%3D+0&g0.tab=1"
RUNBOOK = "https://wiki.example.com/disk#step-2"


def linked(name="Slow", source=QUERY, runbook=RUNBOOK):
    return alert(name) | {"generatorURL": source, "annotations": {"runbook_url": runbook}}


def urls(message):
    spans = (span for block in message.blocks for line in block.lines for span in line)
    return [span.url for span in spans if span.style is Style.LINK]


def button(message, label):
    (found,) = (each for each in message.buttons if each.label.startswith(label))
    assert len(found.command) <= 90
    return found.command


async def states(world):
    listed = (await world.ok(OLGA, "findings", page_size=None)).data["findings"]
    return {each["id"]: each["state"] for each in listed}


@pytest.mark.parametrize(("name", "shown"), [("Slow", "F1"), ("DiskFull", "1")])
async def test_allowed_urls_are_links_on_the_card_and_in_show(make_world, name, shown):
    world = await alerting(make_world, TRIM + HOSTS)
    await send(world, linked(name))
    # Prometheus's own list has no generatorURL.
    await send(world, linked(name, source=None))
    assert urls(world.chat.top()[0]) == [RUNBOOK, QUERY]
    assert urls((await world.ok(OLGA, f"show {shown}")).message) == [RUNBOOK, QUERY]


async def test_with_no_host_allowed_they_stay_text(make_world):
    world = await alerting(make_world)
    await send(world, linked())
    card, shown = world.chat.top()[0], (await world.ok(OLGA, "show F1")).message
    assert not urls(card) and not urls(shown)
    assert words(card).count(RUNBOOK) == 1 and QUERY in words(shown)


@pytest.mark.slow
async def test_no_url_leads_elsewhere_or_carries_markup_or_a_secret(make_world):
    world = await alerting(make_world, HOSTS)
    cases = {
        "HTTPS://A.Grafana.test?orgId=1": ["https://a.grafana.test/?orgId=1"],
        "https://wiki.example.com/a) [b](c) <!here>|@d\\": [
            "https://wiki.example.com/a%29%20%5Bb%5D%28c%29%20%3C%21here%3E%7C%40d%5C"
        ],
        "https://wiki.example.com@other.test/": [],
        "https://other.test\\@wiki.example.com/": [],
        "https://wiki.example.com\\.other.test/": [],
        "https://other.test#@wiki.example.com/": [],
        "https://wiki.example.com.other.test/": [],
        "https://wiki.example.com%2eother.test/": [],
        "https://notgrafana.test/": [],
        "https://wi\N{KELVIN SIGN}i.example.com/": [],
        "https://wiki.example.com/\nb": [],
        "javascript://wiki.example.com/%0Aalert(1)": [],
        "https://ana:hunter2hunter2@wiki.example.com/": [],
        "https://wiki.example.com/?a=1&access%5Ftoken=hunter2hunter2": [],
        "https://wiki.example.com/#sig=hunter2hunter2": [],
        "https://wiki.example.com/" + "a" * 3000: [],
    }
    for number, (url, expected) in enumerate(cases.items(), 1):
        await send(world, linked(f"Alert{number}", source=url, runbook=""))
        assert urls((await world.ok(OLGA, f"show F{number}")).message) == expected, url
    assert b"hunter2" not in world.stored_bytes()


def test_a_poll_gives_links_but_none_with_a_known_secret_however_it_is_encoded():
    listed = [
        linked(source=source) | {"status": {"state": "active"}}
        for source in (QUERY, QUERY + "&q=open%20sesame%2F42", QUERY + "&q=open+sesame/42", 7)
    ]
    batch = from_poll(json.dumps(listed).encode(), True, Redactor(["open sesame/42"]))
    assert [each.links.get("source") for each in batch.firing] == [QUERY, None, None, None]


@pytest.mark.parametrize(
    ("severity", "heading", "tone"),
    [
        ("Page", "Critical alert", Tone.DANGER),
        ("warn", "Warning alert", Tone.ATTENTION),
        ("info", "Info alert", Tone.INFO),
        ("odd", "Alert", Tone.DANGER),
    ],
)
async def test_the_icon_and_title_follow_the_severity(make_world, severity, heading, tone):
    world = await alerting(make_world)
    await send(world, alert("Slow", severity=severity))
    card = world.chat.top()[0]
    assert (card.title, card.tone) == (f"{heading}: Slow on api (prod)", tone)


async def test_the_worst_live_alert_decides(make_world):
    world = await alerting(make_world)
    await send(world, alert("Slow", severity="info"), alert("Slow", severity="warning", at="b"))
    assert world.chat.top()[0].tone is Tone.ATTENTION
    await send(world, alert("Slow", "resolved", severity="warning", at="b"))
    assert world.chat.top()[0].tone is Tone.INFO


async def test_a_proposal_for_a_critical_alert_says_so(make_world):
    world = await alerting(make_world)
    await send(world, alert(severity="critical"))
    card = world.chat.top()[0]
    assert card.tone is Tone.DANGER and "Critical alert:" in words(card)


@pytest.mark.slow
async def test_a_storm_on_many_targets_is_snoozed_from_its_card_with_one_message(make_world):
    services = "".join(
        f'[targets.s{n}]\nkind = "service"\nenvironment = "prod"\nalerts = {{ team = "t{n}" }}\n'
        for n in range(30)
    )
    world = await alerting(make_world, services)
    noise = [
        alert(f"Noise{n % 40}", team=f"t{n % 30}", instance=str(n), severity="info")
        for n in range(1200)
    ]
    await send(world, *noise)
    await send(world, alert("Rare", severity="warning"))
    storm = world.chat.top()[-1]
    assert words(storm).splitlines()[1] == "! 1 × Rare (warning) on api"
    command, size = button(storm, "Snooze all"), int(storm.title.split()[0].replace(",", ""))
    await send(world, alert("Later", severity="info"), alert("Down", severity="critical"))

    form = (await world.ok(OLGA, command, clicked=True)).form
    before = len(world.chat.top())
    await world.ok(OLGA, form.command, answers={"duration": "1h"})
    await world.triage()
    now = await states(world)
    assert list(now.values()).count("snoozed") == size > 1000
    assert now[1202] == now[1203] == "open"
    (said,) = world.chat.top()[before:]

    await world.ok(OLGA, button(said, "Unmute"))
    assert set((await states(world)).values()) == {"open"}
    await world.ok(OLGA, command)
    world.clock.advance(days=2)
    await world.ok(OLGA, "status")
    await world.flush()
    assert sum("snooze has ended" in words(each) for each in world.chat.top()) == 1


async def test_a_cards_button_leaves_a_critical_alert_that_joined_it_later(make_world):
    world = await alerting(make_world)
    await send(world, *(alert("Down", instance=name, severity="critical") for name in "ab"))
    command = button(world.chat.top()[0], "Snooze all 2")
    await send(world, alert("Down", instance="c", severity="critical"))
    assert "Critical: Down" in words((await world.ok(OLGA, command, clicked=True)).message)
    await world.ok(OLGA, command)
    assert await states(world) == {1: "snoozed", 2: "snoozed", 3: "open"}
