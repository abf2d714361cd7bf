"""Only an alert's or a check's own recovery closes its finding or verifies a run."""

import asyncio
import json
from dataclasses import replace

import pytest
from aiohttp import web

from driftgate_bot.config.load import load
from driftgate_bot.wiring import reconfigured
from driftgate_core.workflows.health import truncation
from driftgate_core.workflows.upkeep.reconcile import reconcile
from tests.support.alerting import (
    SERVICE,
    TRIM,
    alert,
    alerting,
    poll_once,
    probe,
    send,
    work_until_it_clears,
)
from tests.support.fakes import words
from tests.support.loopback import serving
from tests.support.processes import free_port
from tests.support.world import ANA, OLGA, STAGING, fake_estate

UNDO = 'undo = [{ run = ["rm", "trimmed"] }]\n'
PATIENT = TRIM.replace('"1s"', '"2m"') + UNDO
WARNING, CRITICAL = alert(severity="warning"), alert(severity="critical")


def ended(firing, reason=None):
    notes = {"grafana_state_reason": reason} if reason else {}
    return {**firing, "status": "resolved", "annotations": notes}


def titles(world, *channel):
    return [it.title for it in world.chat.top(*channel)]


async def said(world, command):
    return words((await world.ok(ANA, command)).message)


async def run_while(world, *events, after=0):
    """Approve #1. Each event happens in one pause of its wait, `after` seconds from the last."""
    left, due = list(events), 0

    async def sleep(seconds):
        nonlocal due
        due -= seconds
        if left and due <= 0:
            event, due = left.pop(0), after
            await (event() if callable(event) else send(world, event))
        await asyncio.sleep(0)

    world.clock.sleep = sleep
    proposal = await world.approve()
    if proposal.watch:
        # After a reload, the next round goes on with the wait.
        await world.work()
        proposal = await world.proposal()
    del world.clock.sleep
    assert not left, proposal.note
    return proposal


async def reload(world, text):
    world.path.write_text(fake_estate() + text)
    world.ctx.outdated.set()
    new = reconfigured(world.app, load(world.path)).ctx
    world.ctx = replace(world.ctx, estate=new.estate, outdated=asyncio.Event())
    for name, tools in new.tools.items():
        world.use(name, actions=tools.actions, probe=tools.probe)
    await reconcile(world.ctx)
    await world.triage()


@pytest.fixture
async def world(make_world):
    return await alerting(make_world, PATIENT)


class TestGivingWay:
    @pytest.mark.parametrize("events", [(CRITICAL, ended(WARNING)), (ended(WARNING), CRITICAL)])
    @pytest.mark.slow
    async def test_a_warning_that_turns_critical_refutes_the_run(self, world, tmp_path, events):
        await send(world, WARNING)
        proposal = await run_while(world, *events, after=30)
        assert proposal.state == "unverified" and not (tmp_path / "trimmed").exists()
        assert "didn't clear: it was replaced by DiskFull (critical), F2." in proposal.note

    async def test_both_close_once_the_critical_recovers(self, world):
        await send(world, WARNING)
        proposal = await run_while(world, CRITICAL, ended(WARNING), ended(CRITICAL))
        assert proposal.state == "verified" and await world.findings() == []

    @pytest.mark.parametrize(
        ("other", "open_still"),
        [
            (alert("DiskVeryFull", severity="critical", instance="a", disk="/"), True),
            (alert("HostDown", instance="a"), True),
            (alert(severity="critical", instance="a", disk="/", pager="yes"), True),
            (alert(severity="critical", instance="b", disk="/"), False),
            (alert(severity="critical", instance="a", disk="/var"), False),
            (alert(severity="info", instance="a", disk="/"), False),
            (alert("TeamWide", severity="critical"), False),
        ],
    )
    @pytest.mark.parametrize("end_first", [False, True])
    async def test_what_takes_an_alerts_place(self, world, other, open_still, end_first):
        warning = alert(severity="warning", instance="a", disk="/")
        await send(world, warning)
        world.clock.advance(hours=1)
        for event in (ended(warning), other) if end_first else (other, ended(warning)):
            await send(world, event)
            world.clock.advance(seconds=20)
        assert (1 in [each.id for each in await world.findings()]) is open_still

    async def test_alerts_that_fired_side_by_side_clear_on_their_own(self, world):
        await send(world, alert())
        world.clock.advance(minutes=1)
        await send(world, alert("Slow"))
        world.clock.advance(minutes=5)
        proposal = await run_while(world, ended(alert()))
        assert proposal.state == "verified" and "same subject: Slow." in proposal.note

    async def test_alerts_that_differ_in_a_masked_label_are_different_subjects(self, world):
        one, other = alert(api_token="marker-1"), alert(api_token="marker-2")
        await send(world, one, other)
        await send(world, ended(one))
        assert [each.id for each in await world.findings()] == [2]

    async def test_a_waiting_proposal_stays_and_shows_why(self, world):
        await send(world, WARNING)
        await send(world, ended(WARNING), alert("DiskVeryFull", severity="critical"))
        await send(world, ended(WARNING))
        assert await world.states() == ["pending"]
        assert "Not seen now: it was replaced by DiskVeryFull (critical)" in words(
            world.chat.top()[0]
        )

    async def test_a_proposal_that_was_closed_too_soon_is_corrected(self, world):
        await send(world, WARNING)
        await send(world, ended(WARNING))
        await send(world, CRITICAL)
        assert await world.states() == ["noop", "pending"]
        assert "cleared" not in world.chat.said() and "hadn't recovered" in world.chat.said()

    async def test_so_is_a_run_that_someone_asked_for(self, make_world):
        world = await alerting(make_world, PATIENT.replace("lossless", "recoverable"))
        await send(world, WARNING)
        await world.ok(ANA, "decline 1")
        await world.run("run trim api name=web")
        await world.ok(ANA, "approve 2")
        await work_until_it_clears(world, WARNING)
        await send(world, CRITICAL)
        assert "api (prod): #2 was called verified too soon" in world.chat.said()

    async def test_a_run_that_was_verified_too_soon_is_corrected_in_the_channel(self, world):
        await send(world, WARNING)
        assert (await run_while(world, ended(WARNING))).state == "verified"
        world.clock.advance(minutes=5)
        await send(world, CRITICAL)
        assert "api (prod): #1 was called verified too soon" in world.chat.said()
        assert "hadn't recovered" in (await world.proposal()).note

    async def test_a_critical_much_later_is_another_matter(self, world):
        await send(world, WARNING)
        await send(world, ended(WARNING))
        world.clock.advance(minutes=11)
        await send(world, CRITICAL)
        assert [each.id for each in await world.findings()] == [2]

    async def test_dismissing_the_critical_clears_nothing(self, world):
        await send(world, WARNING)
        await send(world, CRITICAL, ended(WARNING))
        await world.ok(OLGA, "dismiss F2 known")
        await send(world, ended(WARNING))
        assert [each.id for each in await world.findings()] == [1]

    async def test_the_card_says_that_the_critical_was_dismissed(self, world):
        await send(world, WARNING)
        await send(world, CRITICAL, ended(WARNING))
        await world.ok(OLGA, "dismiss F2 known")
        assert "(critical), F2, which was dismissed" in await said(world, "findings")

    async def test_dismissing_one_that_only_coincided_leaves_the_recovery(self, world):
        await send(world, alert())
        world.clock.advance(minutes=5)
        await send(world, alert("Slow"), ended(alert()))
        assert len(await world.findings()) == 2
        await world.ok(OLGA, "dismiss F2 noise")
        assert await world.findings() == [] and "cleared" in (await world.proposal()).note

    async def test_one_that_only_coincides_starts_no_undo(self, world, tmp_path):
        await send(world, alert())
        world.clock.advance(minutes=5)
        proposal = await run_while(world, alert("Slow"), ended(alert()))
        assert proposal.state == "unverified" and (tmp_path / "trimmed").exists()

    async def test_it_stays_open_while_a_second_successor_fires(self, world):
        await send(world, WARNING)
        await send(world, CRITICAL, alert(severity="page"), ended(WARNING))
        await send(world, ended(CRITICAL), ended(WARNING))
        assert 1 in [each.id for each in await world.findings()]

    @pytest.mark.parametrize(
        ("subject", "routes"),
        [
            ({}, ('{ alertname = "DiskFull" }', '{ alertname = "Old" }')),
            ({}, ('[{ alertname = "DiskFull" }, { alertname = "Old" }]', '{ team = "lab" }')),
            ({"site": "one"}, ('{ alertname = "DiskFull" }', '{ alertname = "Old" }')),
        ],
    )
    @pytest.mark.slow
    async def test_another_name_needs_a_subject_and_the_same_target(
        self, make_world, subject, routes
    ):
        service = SERVICE.replace('{ team = "api" }', routes[0])
        lab = f'[targets.lab]\nkind = "service"\nenvironment = "staging"\nalerts = {routes[1]}\n'
        runbook = PATIENT.replace('from_label = "service"', 'default = "web"')
        world = await alerting(make_world, lab + runbook, service)
        own, other = (
            alert() | {"labels": {"alertname": name, "severity": "critical", **subject}}
            for name in ("DiskFull", "Old")
        )
        await send(world, own)
        world.clock.advance(minutes=5)
        proposal = await run_while(world, other, ended(own))
        assert proposal.state == "verified" and "Old" not in proposal.note

    @pytest.mark.parametrize(
        ("first", "then", "shown"),
        [({}, {"disk": "/"}, "(disk=/)"), ({"disk": "/"}, {}, "(without disk)")],
    )
    async def test_one_of_the_same_name_is_told_apart(self, world, first, then, shown):
        await send(world, alert(**first))
        await send(world, alert(**then), ended(alert(**first)))
        assert f"it was replaced by DiskFull {shown}, F2" in await said(world, "findings")

    async def test_a_warning_that_fires_again_outlasts_the_critical(self, world):
        await send(world, WARNING)
        await send(world, CRITICAL, ended(WARNING))
        await send(world, WARNING, ended(CRITICAL))
        assert [(each.id, each.unseen) for each in await world.findings()] == [(1, "")]
        assert await world.states() == ["pending"]
        assert [each.push.partition(".")[0] for each in world.chat.top()] == [
            "",
            "api (prod): DiskFull is critical",
        ]

    @pytest.mark.parametrize(("key", "seconds"), [("", 45), ('clear_for = "5m"', 300)])
    @pytest.mark.slow
    async def test_how_long_it_must_stay_clear(self, make_world, key, seconds):
        world = await alerting(make_world, PATIENT + key)
        await send(world, WARNING)
        slept = []

        async def sleep(pause):
            slept.append(pause)
            await send(world, ended(WARNING))

        world.clock.sleep = sleep
        assert (await world.approve()).state == "verified"
        assert sum(slept[1:]) == pytest.approx(seconds)


class TestGivingUp:
    @pytest.mark.parametrize(
        "reason", ["MissingSeries", "Paused", "RuleDeleted", "Updated", "NoData", "Error, KeepLast"]
    )
    @pytest.mark.slow
    async def test_grafanas_reason_verifies_nothing_and_undoes_nothing(
        self, world, tmp_path, reason
    ):
        await send(world, alert())
        proposal = await run_while(world, ended(alert(), reason))
        assert proposal.state == "unverified" and (tmp_path / "trimmed").exists()
        assert f"({reason})" in proposal.note and "wasn't undone" in proposal.note
        assert reason in await said(world, "findings")

    async def test_its_card_follows_what_comes_next(self, world):
        slow = alert("Slow")
        for event, title in [
            (slow, "Alert"),
            (ended(slow, "Paused"), "Not seen now"),
            (slow, "Alert"),
            (ended(slow, "NoData"), "Not seen now"),
            (ended(slow), "Cleared"),
        ]:
            await send(world, event)
            assert titles(world) == [f"{title}: Slow on api (prod)"]

    async def test_a_rule_that_grafana_cannot_evaluate_has_not_recovered(self, world, tmp_path):
        await send(world, alert())
        no_data = alert("DatasourceNoData", rulename="DiskFull", datasource_uid="a")
        proposal = await run_while(world, no_data, ended(alert()), ended(no_data))
        assert proposal.state == "unverified" and "can't evaluate its rule" in proposal.note
        assert (tmp_path / "trimmed").exists()

    async def test_a_secret_in_the_reason_is_hidden(self, world):
        await send(world, alert())
        await send(world, ended(alert(), "Error password=marker-1"))
        assert "Not seen now" in world.chat.said() and b"marker-" not in world.stored_bytes()


class TestDismissing:
    async def test_it_verifies_no_run(self, world, tmp_path):
        await send(world, alert())
        proposal = await run_while(world, lambda: world.ok(OLGA, "dismiss F1 noise"))
        assert proposal.state == "unverified" and "it was dismissed" in proposal.note
        assert (tmp_path / "trimmed").exists()

    async def test_its_card_never_reads_as_recovered(self, world):
        await send(world, alert("Slow"))
        await world.ok(OLGA, "dismiss F1 noise")
        await world.flush()
        assert titles(world)[0] == "Dismissed: Slow on api (prod)"
        await send(world, alert("Slow"))
        assert titles(world)[0] == "Alert: Slow on api (prod)"
        assert "cleared" not in world.chat.said().lower()

    async def test_one_of_two_is_not_said_to_have_cleared(self, world):
        await send(world, alert(instance="a"), alert("DiskFull", instance="b"))
        await world.ok(OLGA, "dismiss F1 retired")
        assert [it.labels["instance"] for it in (await world.proposal()).cured] == ["b"]


SHOP = '[targets.shop]\nkind = "service"\nenvironment = "staging"\n'
SHOP += 'alerts = { team = "api", service = "web" }\n'
SHOPS_RUNBOOK = TRIM.replace("trim]", "sweep]").replace('["api"]', '["shop"]')


class TestEditingTheConfiguration:
    async def test_a_renamed_runbook_is_offered_under_its_new_name(self, world):
        await send(world, alert())
        await reload(world, SERVICE + PATIENT.replace("trim]", "prune]"))
        old, new = await world.proposals()
        assert (old.state, new.state, new.plan.order.action) == ("expired", "pending", "prune")
        assert "still open as F1" in old.note and "cleared" not in world.chat.said()
        assert "run trim" not in words(world.chat.top()[0])

    async def test_an_alert_that_loses_its_runbook_gets_a_card(self, world):
        await send(world, alert())
        await reload(world, SERVICE)
        assert titles(world) == ["#1 Expired trim: api (prod)", "Alert: DiskFull on api (prod)"]

    async def test_a_more_specific_target_takes_the_finding_and_offers_its_own(self, world):
        await send(world, alert(), alert("Slow"))
        await reload(world, SERVICE + PATIENT + SHOP + SHOPS_RUNBOOK)
        await send(world, alert(), alert("Slow"))
        assert [(it.id, it.target) for it in await world.findings()] == [(1, "shop"), (2, "shop")]
        assert titles(world) == ["#1 Expired trim: api (prod)", "Moved: Slow"]
        assert titles(world, STAGING) == [
            "#2 Proposed sweep: shop (staging)",
            "Alert: Slow on shop (staging)",
        ]

    @pytest.mark.parametrize("between", [(), (ended(alert()),)])
    async def test_a_mute_goes_with_it(self, world, between):
        await send(world, alert())
        await world.ok(OLGA, "mute F1 known")
        await send(world, *between)
        await reload(world, SERVICE + PATIENT + SHOP + SHOPS_RUNBOOK)
        await send(world, alert())
        (finding,) = (await world.ok(ANA, "findings", channel=STAGING)).data["findings"]
        assert (finding["target"], finding["state"]) == ("shop", "muted")
        assert titles(world, STAGING) == []

    async def test_the_rest_of_a_paused_runbook_still_needs_its_alert_to_clear(self, make_world):
        paused = TRIM.replace('"{name}"] }]', '"{name}"] }, { pause = "Look" }]')
        paused += 'verify = [{ run = ["true"] }]\n'
        world = await alerting(make_world, paused)
        await send(world, alert())
        await world.approve()
        await reload(world, SERVICE + paused + SHOP)
        rest = await world.approve(2)
        assert rest.state == "unverified" and "didn't clear" in rest.note

    async def test_a_source_that_is_removed_leaves_status(self, make_world):
        source = f'[alerts.poll.main]\nprometheus = "http://127.0.0.1:{free_port()}"'
        world = await alerting(make_world, source)
        await poll_once(world)
        await send(world, truncatedAlerts=3)
        assert "alerts from main" in await said(world, "status")
        await reload(world, SERVICE)
        status = await said(world, "status")
        assert "alerts from main" not in status and "left out 3" in status

    async def test_a_label_that_does_not_fit_is_explained_once(self, world):
        await send(world, alert(service="Web"))
        await reload(world, SERVICE + PATIENT)
        assert world.chat.said().count("trim isn't offered") == 1

    @pytest.mark.parametrize(
        ("then", "state"), [((), "unverified"), ([ended(alert())], "verified")]
    )
    @pytest.mark.slow
    async def test_a_run_follows_its_alert_to_a_renamed_target(self, world, then, state):
        await send(world, alert())
        renamed = (SERVICE + PATIENT).replace("s.api]", "s.shop]").replace('["api"]', '["shop"]')
        await run_while(world, lambda: reload(world, renamed), alert(), *then)
        assert await world.states() == [state]


ON_HOME = PATIENT.replace('alertname = "DiskFull"', 'check = "home"').replace(
    'from_label = "service"', 'default = "web"'
)
HOME = 'checks.home.tcp = "127.0.0.1:1"\n'


class TestChecks:
    @pytest.fixture
    async def world(self, make_world):
        world = await alerting(make_world, HOME + ON_HOME)
        probe(world, "api", home=lambda: "down")
        await world.scan("api")
        return world

    async def test_one_that_is_renamed_has_not_recovered(self, world):
        await reload(world, SERVICE + (HOME + ON_HOME).replace("home", "front"))
        probe(world, "api", front=lambda: "working")
        assert (await world.scan("api")).result == "drifted"
        assert await world.states() == ["expired"]
        assert titles(world)[-1] == "Not seen now: home on api (prod)"
        assert "api: degraded" in await said(world, "health api")
        await world.ok(OLGA, "dismiss F1 renamed")
        assert (await world.scan("api")).result == "clean"

    async def test_one_that_stops_answering_has_not_recovered(self, world):
        for health, state in [("unknown", "pending"), ("down", "pending"), ("working", "noop")]:
            probe(world, "api", home=lambda health=health: health)
            await world.scan("api")
            assert await world.states() == [state]
            assert ("gave no answer" in words(world.chat.top()[0])) is (health == "unknown")

    async def test_one_that_is_unknown_verifies_nothing_and_undoes_nothing(self, world, tmp_path):
        trimmed = tmp_path / "trimmed"
        probe(world, "api", home=lambda: "unknown" if trimmed.exists() else "down")
        proposal = await world.approve()
        assert proposal.state == "unverified" and "gave no answer" in proposal.note
        assert trimmed.exists()

    async def test_a_target_with_only_checks_names_its_gaps(self, world):
        probe(world, "api", load=lambda: "unknown", disk=lambda: "working")
        await world.scan("api")
        targets = (await world.ok(ANA, "targets")).data["targets"]
        assert next(it["gaps"] for it in targets if it["name"] == "api") == (
            "load: the check gave no answer: seen unknown",
            "home: the check is no longer in the configuration",
        )


class TestEditedChecks:
    @pytest.fixture
    async def site(self, stack):
        """Its `/good` always works, and `/home` once it has been fixed."""
        self.mended = False

        async def answer(request):
            return web.Response(status=200 if self.mended or request.path == "/good" else 500)

        return await stack.enter_async_context(serving([web.get("/{page}", answer)]))

    @pytest.mark.parametrize("edit", ['/good"', '/home"\nchecks.home.status = 500'])
    async def test_only_the_check_that_failed_closes_its_finding(self, make_world, site, edit):
        check = f'checks.home.http = "{site}'
        world = await alerting(make_world, f'{check}/home"')
        await world.scan("api")
        await reload(world, SERVICE + check + edit)
        assert "api: degraded" in await said(world, "health api")
        (finding,) = await world.findings()
        assert "the check was changed" in finding.unseen
        self.mended = True
        await reload(world, f'{SERVICE}{check}/home"\nchecks.home.timeout = "9s"')
        assert (await world.scan("api")).result == "clean"

    async def test_it_verifies_no_run(self, make_world, site, tmp_path):
        check = f'checks.home.http = "{site}/home"\n'
        world = await alerting(make_world, check + ON_HOME)
        await world.scan("api")
        await reload(world, SERVICE + check.replace("/home", "/good") + ON_HOME)
        assert (await world.approve()).state == "superseded"
        proposal = await world.approve(2)
        assert proposal.state == "unverified" and "the check was changed" in proposal.note
        assert (tmp_path / "trimmed").exists()

    async def test_a_finding_with_no_hash_goes_by_its_targets(self, make_world, site):
        world = await alerting(make_world, f'checks.home.http = "{site}/home"')
        await reconcile(world.ctx)
        probe(world, "api", home=lambda: "down")
        await world.scan("api")
        await reload(world, f'{SERVICE}checks.home.http = "{site}/good"')
        assert (await world.scan("api")).result == "drifted"


class TestTruncation:
    async def test_it_is_reported_once_and_shown_until_each_group_comes_whole(self, world):
        for group, number in [("a", 400), ("a", 410), ("b", 7), ("c", 0)]:
            await send(world, groupKey=group, truncatedAlerts=number)
        assert titles(world) == ["Alerts are missing"] and "417 alerts" in world.chat.said()
        assert "left out 417 alerts" in await said(world, "status")
        await send(world, groupKey="a", truncatedAlerts=0)
        status = await said(world, "status")
        assert "Missing alerts from the webhook: The sender left out 7 alerts" in status
        await send(world, groupKey="b")
        assert "left out" not in await said(world, "status")
        events = [each.event for each in await world.events()]
        assert events == ["alerts_truncated", "alerts_no_longer_truncated"]

    async def test_a_group_that_comes_and_goes_keeps_one_message(self, world):
        for number in (5, 0, 5, 0, 5):
            await send(world, truncatedAlerts=number)
        assert titles(world) == ["Alerts are missing"]

    async def test_a_group_that_is_never_sent_again_is_forgotten(self, world):
        await send(world, truncatedAlerts=5)
        for shown in (True, False):
            world.clock.advance(hours=13)
            await truncation.forget_old(world.ctx)
            assert ("left out" in await said(world, "status")) is shown

    @pytest.mark.parametrize("value", ["many", -1, None, 1.5, [3]])
    async def test_a_count_that_is_none_costs_no_alert(self, world, value):
        await send(world, alert("Slow"), truncatedAlerts=value)
        assert titles(world) == ["Alert: Slow on api (prod)"]


async def test_an_alert_polled_by_an_earlier_release_keeps_its_source(world):
    await send(world, alert("Slow"))
    ((stored,),) = await world.sql("SELECT body FROM findings")
    body = json.loads(stored) if isinstance(stored, str) else stored
    body["subject"]["source"] = "old"
    for key in ("listings", "recovered", "gave_way_to"):
        del body[key]
    text = json.dumps(body).replace(":", r"\:")
    await world.sql(f"UPDATE findings SET body = '{text}'")
    await reload(world, SERVICE)
    assert "old is no longer polled" in await said(world, "findings")
    await send(world, ended(alert("Slow")))
    assert await world.findings() == []
