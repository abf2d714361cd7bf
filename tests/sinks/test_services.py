"""What each service is sent, and what each of its answers leads to."""

import json
import logging
import re
import secrets
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from aiohttp import web
from apprise.plugins import N_MGR, squadcast

from driftgate_adapters.sinks.settings import SinkSettings
from driftgate_adapters.sinks.sink import AppriseSink
from driftgate_core.errors import ChatUnavailable, MessageRejected
from driftgate_core.messages.message import IncidentEvent, Message, Tone, text, verbatim, who
from driftgate_core.messages.outgoing import Delivery
from tests.support.certificates import certificate
from tests.support.sinks import GENIE_KEY, ROUTING_KEY, Teams

# The first to run loads all of Apprise's plugins.
pytestmark = pytest.mark.slow

LINK = "https://chat.example/CPROD/1?thread_ts=1.2&cid=CPROD"
PAGERDUTY, OPSGENIE = f"pagerduty://{ROUTING_KEY}@events", f"opsgenie://{GENIE_KEY}"
PUSH = "prod-db (prod): #6 failed, may be partly changed"
OPENED = Message(
    "#6 failed",
    (text("Approved by ", who("slack:UANA")),),
    Tone.DANGER,
    push=PUSH,
    incident=IncidentEvent("site-6"),
)
RESOLVED = Message("#6 is over", tone=Tone.GOOD, incident=IncidentEvent("site-6", resolved=True))
ROUTINE = Message("network has drifted", tone=Tone.ATTENTION)
MARKUP = "<at>ana</at> <!channel> @everyone [docs](https://x.example) <b>*hi*</b>\r\nBcc: e@x.io"
HUGE = replace(OPENED, push="🔥" * 5000, blocks=(verbatim(("🔥" * 900 + "\n") * 900),))


def sink(url, **settings):
    return AppriseSink(SinkSettings(url_from="SINK_URL", **settings), url, {"slack:UANA": "ana"})


def queued(message):
    return Delivery(
        id=1,
        channel="sink:test",
        message=message,
        key=None,
        card_of=None,
        revision=1,
        nonce=secrets.token_hex(12),
        broadcast=False,
        thread=None,
        posted=None,
        in_doubt_since=None,
        since=datetime.now(UTC),
    )


async def send(url, message, **settings):
    """Send with a new sink each time, as after a restart."""
    await sink(url, **settings).send(queued(message), LINK)


@pytest.fixture
async def teams(stack, tmp_path, monkeypatch):
    tls = certificate(tmp_path / "teams.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "teams.pem"))
    return await stack.enter_async_context(Teams().listening(tls))


@pytest.mark.parametrize("key", ["site-6", "a/b c#?" * 100])
async def test_pagerduty_opens_one_incident_and_resolves_it_across_restarts(pagerduty, key):
    for _ in range(2):
        await send(PAGERDUTY, replace(OPENED, incident=IncidentEvent(key)))
    [event] = pagerduty.open.values()
    assert (event["payload"]["summary"], event["links"]) == (PUSH, [{"href": LINK}])
    assert "Approved by ana" in event["payload"]["custom_details"]["details"]
    await send(PAGERDUTY, replace(RESOLVED, incident=IncidentEvent(key, resolved=True)))
    assert not pagerduty.open


@pytest.mark.parametrize("scheme", ["opsgenie", "jira"])
async def test_opsgenie_opens_one_alert_and_closes_it_across_restarts(opsgenie, scheme):
    url = f"{scheme}://{GENIE_KEY}/#sre/@ana"
    for _ in range(2):
        await send(url, OPENED)
    [alert] = opsgenie.open.values()
    assert (alert["message"], alert["priority"], len(alert["responders"])) == (PUSH, "P1", 2)
    assert alert["description"].startswith(LINK)
    await send(url, RESOLVED)
    assert not opsgenie.open


@pytest.mark.parametrize(
    ("option", "tone", "severity"),
    [
        ("", Tone.DANGER, "critical"),
        ("", Tone.ATTENTION, "error"),
        ("", Tone.GOOD, "error"),
        ("?severity=warning&action=resolve&dedup=fixed", Tone.DANGER, "warning"),
    ],
)
async def test_severity_follows_the_message_unless_the_url_sets_it(
    pagerduty, option, tone, severity
):
    await send(PAGERDUTY + option, replace(OPENED, tone=tone))
    assert pagerduty.open["site-6"]["payload"]["severity"] == severity


async def test_only_pagers_are_spared_routine_messages_unless_told_otherwise(pagerduty, webhook):
    hook = f"json://{webhook.address}/hook"
    await send(PAGERDUTY, ROUTINE)
    await send(hook, ROUTINE, send="incidents")
    assert (pagerduty.requests, webhook.requests) == (0, 0)
    await send(PAGERDUTY, ROUTINE, send="all")
    await send(hook, ROUTINE)
    assert [event["payload"]["severity"] for event in pagerduty.received] == ["info"]
    assert [body["event"] for body in webhook.received] == ["routine"]


async def test_a_webhook_gets_the_incident_and_the_exact_text(webhook):
    await send(f"json://{webhook.address}/hook", replace(OPENED, push="<b> @ana"))
    await send(f"json://{webhook.address}/hook", RESOLVED)
    assert [(each["event"], each["incident"], each["link"]) for each in webhook.received] == [
        ("opened", "site-6", LINK),
        ("resolved", "site-6", LINK),
    ]
    assert webhook.received[0]["title"] == "<b> @ana"


async def test_teams_gets_text_runs_and_a_button(teams):
    await send(f"workflows://{teams.address}/flow1/signature1", Message(MARKUP, (text(MARKUP),)))
    card = teams.received[0]["attachments"][0]["content"]
    assert {block["type"] for block in card["body"]} == {"RichTextBlock"}
    assert [action["url"] for action in card["actions"]] == [LINK]
    assert "<at>" not in json.dumps(card)


async def test_ntfy_is_loud_only_for_an_incident(ntfy):
    for message in (OPENED, ROUTINE):
        await send(f"ntfy://{ntfy.address}/ops", message)
    assert [each.get("X-Priority") for each in ntfy.headers] == ["max", None]
    assert (ntfy.received[0]["title"], ntfy.headers[0]["X-Click"]) == (PUSH, LINK)


async def test_a_chat_service_is_sent_no_mention_tag_or_link_but_the_card_s(webhook):
    await send(f"mmost://{webhook.address}/token1", Message(MARKUP, (verbatim(MARKUP),)))
    said = webhook.received[0]["text"].replace("\\", "")
    assert LINK in said
    for markup in ("<at>", "<!channel", "@everyone", "](", "https://x", "<b>"):
        assert markup not in said
        assert markup in said.replace("\u200b", "")


async def test_mail_is_plain_text_and_a_title_adds_no_header(smtp):
    await send(smtp.url("ana@example.com"), replace(OPENED, push=MARKUP))
    [(recipients, mail)] = smtp.received
    assert (recipients, mail["Bcc"]) == (["ana@example.com"], None)
    assert mail.get_content_type() == "text/plain"
    assert mail.get_content().startswith(LINK)


async def test_a_huge_message_fits_every_service_at_once(pagerduty, opsgenie, teams, ntfy, smtp):
    for url, service in {
        PAGERDUTY: pagerduty,
        OPSGENIE: opsgenie,
        f"workflows://{teams.address}/flow1/signature1": teams,
        f"ntfy://{ntfy.address}/ops": ntfy,
    }.items():
        await send(url, HUGE)
        assert service.requests == 1
        assert LINK in json.dumps(service.received)
    await send(smtp.url("ana@example.com"), HUGE)
    assert "The rest is on the card." in smtp.received[0][1].get_content()


@pytest.mark.parametrize(
    ("status", "asked", "wait"), [(429, "7", 7), (429, "86400", 600), (503, "soon", None)]
)
async def test_a_busy_service_is_an_outage(pagerduty, status, asked, wait):
    pagerduty.failures = [web.Response(status=status, headers={"Retry-After": asked})]
    with pytest.raises(ChatUnavailable, match=f"HTTP {status}") as outage:
        await send(PAGERDUTY, OPENED)
    assert (outage.value.retry_after, pagerduty.requests) == (wait, 1)


async def test_a_service_that_hangs_is_an_outage(pagerduty):
    pagerduty.answering.clear()
    with pytest.raises(ChatUnavailable, match="didn't answer in time"):
        await send(f"{PAGERDUTY}?rto=0.1", OPENED)


async def test_a_redirect_is_no_delivery(webhook):
    webhook.failures = [web.Response(status=302, headers={"Location": "/login"})]
    with pytest.raises(ChatUnavailable, match="HTTP 302"):
        await send(f"json://{webhook.address}/hook", OPENED)


@pytest.mark.parametrize("message", [OPENED, RESOLVED])
async def test_a_wrong_key_is_an_outage_and_is_never_quoted(
    pagerduty, opsgenie, teams, smtp, caplog, message
):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.ERROR, "aiohttp.access")
    caplog.handler.setLevel(logging.DEBUG)
    for url in (
        "pagerduty://wrongkey@events",
        f"pagerduty://{'wrongkey' * 4}@events",
        "opsgenie://wrongkey",
        f"opsgenie://{'wrongkey1' * 4}",
        f"workflows://{teams.address}/flow1/wrongkey",
        smtp.url("ana@example.com", password="wrongkey"),
        smtp.url("gone@wrongkey.example"),
    ):
        with pytest.raises(ChatUnavailable, match=r"\d{3}\. Check SINK_URL") as outage:
            await send(url, message)
        assert "wrongkey" not in f"{outage.value}{caplog.text}"


async def test_a_refused_message_goes_in_a_plainer_form(pagerduty):
    pagerduty.forbidden = "partly"
    await send(PAGERDUTY, OPENED)
    assert pagerduty.open["site-6"]["links"] == [{"href": LINK}]


async def test_a_service_that_refuses_every_form_loses_no_page_but_a_resolve_is_let_go(pagerduty):
    pagerduty.forbidden = "site-6"
    with pytest.raises(ChatUnavailable):
        await send(PAGERDUTY, OPENED)
    with pytest.raises(MessageRejected):
        await send(PAGERDUTY, RESOLVED)


async def test_a_retry_goes_only_to_the_recipients_that_lack_the_message(ntfy):
    both, delivery = sink(f"ntfy://{ntfy.address}/one/two"), queued(OPENED)
    ntfy.closed = {"two": 429}
    with pytest.raises(ChatUnavailable):
        await both.send(delivery, LINK)
    ntfy.closed = {}
    await both.send(delivery, LINK)
    assert [each["topic"] for each in ntfy.received] == ["one", "two"]
    await both.send(queued(RESOLVED), LINK)
    assert len(ntfy.received) == 4


@pytest.mark.parametrize("other", [",gone@example.com", "&cc=gone@example.com"])
async def test_one_bad_address_doesnt_hold_up_the_others(smtp, other):
    with pytest.raises(MessageRejected, match="Other recipients got"):
        await send(smtp.url(f"ana@example.com{other}"), OPENED)
    assert [recipients for recipients, _ in smtp.received] == [["ana@example.com"]]


async def test_mail_is_retried_after_a_4xx_and_made_plainer_after_a_5xx(smtp):
    smtp.failures = ["451 try later", "552 too large"]
    with pytest.raises(ChatUnavailable, match=r"SMTP 451\.$"):
        await send(smtp.url("ana@example.com"), OPENED)
    await send(smtp.url("ana@example.com"), OPENED)
    [(_, mail)] = smtp.received
    assert (mail["Subject"], mail.get_content().strip()) == (PUSH, LINK)


async def test_another_pager_resolves_under_the_same_key(webhook):
    for message in (OPENED, RESOLVED):
        await send(f"goalert://{webhook.address}/{GENIE_KEY}", message)
    assert [(each["dedup"], each.get("action")) for each in webhook.received] == [
        ("site-6", None),
        ("site-6", "close"),
    ]


@pytest.fixture
def other_pager(webhook, monkeypatch):
    """One server in place of the hosts that are built into Apprise for these pagers."""
    for scheme in ("firehydrant", "ilert", "incidentio", "pagertree", "signl4", "spike", "splunk"):
        monkeypatch.setattr(N_MGR[scheme], "notify_url", f"{webhook.url}/")
    monkeypatch.setitem(squadcast.SQUADCAST_API_LOOKUP, "us", f"{webhook.url}/")
    return webhook


@pytest.mark.parametrize(
    "url",
    [
        f"firehydrant://{GENIE_KEY}",
        f"ilert://{ROUTING_KEY}",
        f"incidentio://01ARZ3NDEKTSV4RRFFQ69G5FAV/{ROUTING_KEY}",
        f"opsimate://{ROUTING_KEY}@ADDRESS",
        "pagertree://int_0123456789a",
        "signl4://teamsecret",
        f"splunk://route@{GENIE_KEY}",
        f"squadcast://{ROUTING_KEY}",
    ],
)
async def test_every_pager_that_can_resolve_is_given_the_key_both_times(other_pager, url):
    for message in (ROUTINE, OPENED, RESOLVED):
        await send(url.replace("ADDRESS", other_pager.address), message)
    bodies = [json.dumps(body) for body in other_pager.received]
    assert ['"site-6"' in body for body in bodies] == [True, True]
    assert [bool(re.search("(?i)resolve|recovery|closed", body)) for body in bodies] == [
        False,
        True,
    ]


async def test_a_pager_that_cant_resolve_isnt_paged_by_the_end(other_pager):
    for message in (OPENED, RESOLVED):
        await send(f"spike://{ROUTING_KEY}", message)
    assert other_pager.requests == 1
