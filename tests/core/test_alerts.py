import pytest

from tests.support.alerting import TRIM, alert, alerting, probe, send, work_until_it_clears
from tests.support.fakes import words
from tests.support.world import ANA, OLGA, STAGING


@pytest.fixture
async def world(make_world):
    return await alerting(make_world)


def titles(world, *channel):
    return [it.title for it in world.chat.top(*channel)]


async def test_an_alert_brings_its_runbook_and_is_verified_by_clearing(world, tmp_path):
    await send(world, alert())
    (card,) = world.chat.top()
    assert card.title == "#1 Proposed trim: api (prod)"
    assert "! DiskFull: The disk is full" in words(card) and "sh web" in words(card)
    await world.ok(ANA, "approve 1")
    await work_until_it_clears(world, alert())
    assert await world.states() == ["verified"] and (tmp_path / "trimmed").read_text() == "web\n"
    assert "Seen to clear: the alert DiskFull" in world.chat.said() and len(world.chat.top()) == 1


async def test_an_alert_that_goes_on_firing_leaves_the_run_unverified(world):
    await send(world, alert())
    proposal = await world.approve()
    assert proposal.state == "unverified" and "didn't clear within 1s" in proposal.note
    await send(world, alert())
    assert await world.states() == ["unverified"]


async def test_resends_and_flapping_keep_one_card(world):
    for minute in ("01", "02", "03"):
        for _ in range(2):
            await send(world, alert(began=f"03:{minute}"), alert("Slow", began=f"03:{minute}"))
        world.clock.advance(minutes=4)
        if minute != "03":
            await send(
                world, *(alert(it, "resolved", f"03:{minute}") for it in ("DiskFull", "Slow"))
            )
            assert titles(world) == [
                f"#{int(minute)} No need for trim: api (prod)",
                "Cleared: Slow on api (prod)",
            ]
    assert await world.states() == ["noop", "noop", "pending"]
    assert titles(world) == ["#3 Proposed trim: api (prod)", "Alert: Slow on api (prod)"]
    assert world.chat.top()[0].buttons[0].command.startswith("approve 3 ")
    assert "come back 2 times" in words(world.chat.top()[1])


async def test_an_alert_that_returns_much_later_is_news(world):
    await send(world, alert("Slow"))
    await send(world, alert("Slow", "resolved"))
    world.clock.advance(hours=1)
    await send(world, alert("Slow", began="04:00"))
    assert titles(world) == ["Cleared: Slow on api (prod)", "Alert: Slow on api (prod)"]


async def test_a_declined_runbook_stays_away_while_its_alert_flaps(world):
    await send(world, alert())
    await world.ok(ANA, "decline 1")
    await send(world, alert(status="resolved"))
    await send(world, alert(began="03:05"))
    assert await world.states() == ["declined"] and len(await world.findings()) == 1


async def test_one_firing_and_one_resolved_in_a_payload(world):
    await send(world, alert(service="old"))
    await send(world, alert(service="new"), alert(status="resolved", service="old"))
    assert await world.states() == ["noop", "pending"]


async def test_deliveries_that_arrive_out_of_order_change_nothing(world):
    await send(world, alert(began="03:05"))
    await send(world, alert(status="resolved", began="03:00"))
    assert await world.states() == ["pending"]
    await send(world, alert(status="resolved", began="03:05"))
    await send(world, alert(began="03:00"))
    assert await world.states() == ["noop"]


async def test_an_alert_that_timed_out_and_returns_with_its_old_start_is_not_lost(world):
    for status in ("firing", "resolved", "firing"):
        await send(world, alert(status=status))
    assert await world.states() == ["noop", "pending"]


async def test_status_counts_a_storm_and_leads_with_what_is_critical(world):
    await send(world, *(alert("Noise", instance=str(number)) for number in range(150)))
    await send(world, alert("Outage", severity="critical"))
    said = words((await world.say(ANA, "status")).message)
    assert "Outage" in said and "149 more like it" in said


async def test_a_proposal_for_two_alerts_closes_when_both_have_cleared(world):
    both = [alert(instance="a"), alert(instance="b")]
    await send(world, both[0])
    await send(world, both[1])
    for each, state in zip(both, ("pending", "noop"), strict=True):
        await send(world, {**each, "status": "resolved"})
        assert await world.states() == [state]


@pytest.mark.parametrize("varying", ["instance", "service", "alertname", "team"])
@pytest.mark.slow
async def test_a_storm_of_a_thousand_is_a_few_cards(world, varying):
    def many(status):
        spelled = (
            "".join(chr(97 + int(digit)) for digit in f"{number:03}") for number in range(1000)
        )
        return [alert(status=status, **{varying: each}) for each in spelled]

    for start in range(0, 1000, 250):
        await send(world, *many("firing")[start : start + 250])
    assert 1 <= len(world.chat.top()) <= 6
    assert len((await world.ok(ANA, "findings", page_size=None)).data["findings"]) == 1000
    await send(world, *many("resolved"))
    assert all(it.startswith("Cleared") or "No need" in it for it in titles(world))


async def test_noise_does_not_crowd_out_a_runbook_or_hide_in_health(world):
    await send(world, *(alert(f"Noise{number}") for number in range(20)))
    await send(world, alert())
    assert titles(world)[-2:] == ["15 problems: api (prod)", "#1 Proposed trim: api (prod)"]
    assert "and 18 more" in words((await world.ok(ANA, "health api")).message)


async def test_an_alert_that_matches_nothing_is_shown(make_world):
    world = await alerting(make_world, top='alerts.environment = "staging"')
    await send(world, alert(team="nobody's"))
    assert titles(world) == [] and titles(world, STAGING) == ["Alert: DiskFull on no target"]
    assert "DiskFull" in words((await world.ok(ANA, "status", channel=STAGING)).message)
    assert (await world.ok(ANA, "findings")).data["findings"] == []


async def test_the_most_specific_target_gets_it(make_world):
    world = await alerting(make_world, network='alerts = { team = "api", service = "web" }')
    await send(world, alert("Slow"), alert("Slow", service="db"))
    assert sorted(it.target for it in await world.findings()) == ["api", "network"]


@pytest.mark.parametrize("value", ["", "-rf", "a; touch pwned", "$(id)", "../etc", "Web"])
async def test_a_label_is_validated_like_any_other_value(world, value):
    await send(world, alert(service=value))
    assert await world.proposals() == [] and "trim isn't offered" in world.chat.said()


async def test_a_runbook_that_cannot_be_previewed_hides_no_alert(make_world):
    world = await alerting(make_world, TRIM.replace('["sh", "-c"', '["./gone", "-c"'))
    await send(world, alert())
    assert (
        titles(world) == ["Alert: DiskFull on api (prod)"] and "doesn't exist" in world.chat.said()
    )


async def test_secrets_in_labels_and_annotations_are_hidden(world):
    leaky = alert("Slow", api_token="marker-1", url="https://u:marker-2@db/x?password=marker-3")
    await send(world, {**leaky, "annotations": {"summary": "login failed, secret: marker-4"}})
    assert "login failed" in world.chat.said() and b"marker-" not in world.stored_bytes()


class TestChecks:
    async def test_a_fix_that_breaks_the_service_is_not_verified(self, world):
        live = world.network.live
        probe(world, "network", home=lambda: "down" if live["a"] == "1" else "working")
        await world.drift()
        proposal = await world.approve()
        assert (proposal.state, live["a"]) == ("unverified", "1")
        assert "home working → down: seen down" in world.chat.said()
        assert [it.kind for it in await world.findings()] == ["check"]

    async def test_one_that_was_failing_before_is_not_held_against_a_fix(self, world):
        probe(world, "network", home=lambda: "down")
        await world.drift()
        assert (await world.approve()).state == "verified" and "down → down" in world.chat.said()
        assert "is still down" in (await world.proposal()).note
        assert (await world.scan()).result == "drifted"

    @pytest.mark.parametrize(
        ("one", "other", "overall"),
        [
            ("working", "working", "working"),
            ("working", "down", "degraded"),
            ("degraded", "unknown", "degraded"),
            ("down", "unknown", "down"),
            ("working", "unknown", "unknown"),
        ],
    )
    async def test_health(self, world, one, other, overall):
        probe(world, "api", one=lambda: one, other=lambda: other)
        found = {
            it["name"]: it["health"] for it in (await world.ok(OLGA, "health")).data["targets"]
        }
        assert found == {"api": overall, "network": "unknown"}

    async def test_a_service_with_nothing_checked_is_never_clean(self, world):
        assert (await world.scan("api")).result == "error"
        assert [it["name"] for it in (await world.ok(ANA, "scan")).data["targets"]] == ["network"]

    async def test_a_failing_one_brings_its_runbook_and_verifies_it(self, make_world, tmp_path):
        runbook = TRIM.replace('alertname = "DiskFull"', 'check = "home"').replace(
            'from_label = "service"', 'default = "web"'
        )
        world = await alerting(make_world, f'checks.home.tcp = "127.0.0.1:1"\n{runbook}')
        probe(world, "api", home=lambda: "working" if (tmp_path / "trimmed").exists() else "down")
        assert (await world.scan("api")).result == "drifted"
        assert (await world.approve()).state == "verified" and await world.findings() == []
