"""One set of conversations, held on Slack, on Discord and in the terminal."""

import pytest

from tests.support import venues

SCALE = "run scale network workload=deployment/web"


@pytest.fixture(params=["slack", "discord", "terminal"])
def meet(request, make_world, slack, stack):
    if request.param == "discord":
        server, on_discord = map(request.getfixturevalue, ("server", "on_discord"))

    async def make(**options):
        if request.param == "discord":
            return venues.OnDiscord(await on_discord(**options), server)
        world = await make_world(**options)
        if request.param == "terminal":
            return venues.OnTerminal(world)
        return venues.OnSlack(world, slack, await venues.join_slack(world, slack, stack))

    return make


@pytest.fixture
async def venue(meet):
    return await meet()


async def test_a_scan_gives_a_card_and_approving_it_gives_a_verified_fix(venue):
    venue.world.network.live["a"] = "2"
    await venue.type("ana", "scan network")
    shown = await venue.shown()
    order = ["#1 Drift: network (prod)", "~ value: 2 → 1", "Blast radius", "Rollback", "Needs"]
    assert sorted(order, key=shown.index) == order

    await venue.press("ana", 1, "Approve")
    assert "#1 verified" in await venue.shown()
    assert venue.world.network.live["a"] == "1"
    assert "it has run and is verified" in await venue.type("bob", "approve #1")


async def test_a_quorum_counts_each_person_once(meet):
    venue = await meet(prod="approvals = 2")
    await venue.world.drift()
    await venue.press("ana", 1, "Approve")
    assert "already counted" in await venue.type("ana", "approve 1")
    assert venue.world.network.applies == []
    await venue.press("bob", 1, "Approve")
    assert "#1 verified" in await venue.shown()


async def test_a_decline_keeps_its_reason(venue):
    await venue.world.drift()
    await venue.press("ana", 1, "Decline…", reason="it's *meant* to be 2")
    assert "Declined by ana: it's *meant* to be 2" in await venue.shown()


async def test_a_changed_plan_gets_a_new_card_and_nothing_runs(venue):
    await venue.world.drift()
    venue.world.network.declared["a"] = "3"
    await venue.press("ana", 1, "Approve")
    shown = await venue.shown()
    assert "#2 takes its place" in shown and "2 → 3" in shown
    assert venue.world.network.applies == []
    await venue.press("ana", 2, "Approve")
    assert "#2 verified" in await venue.shown()


async def test_break_glass_takes_the_allowlist_the_name_and_a_reason(venue):
    venue.world.network.declared["a"] = None
    await venue.world.scan()
    why = {"reason": "an outage"}
    assert "too dangerous" in await venue.type("ana", "approve 1")
    assert "“break_glass”" in await venue.press("cy", 1, "Break glass…", **why, confirm="network")
    assert "type the target's name" in await venue.press(
        "ana", 1, "Break glass…", **why, confirm="sandbox"
    )
    assert venue.world.network.applies == [] and "break_glass”" not in await venue.shown()

    await venue.press("ana", 1, "Break glass…", **why, confirm="Network")
    shown = await venue.shown()
    assert "Why: an outage" in shown and "#1 verified" in shown


async def test_a_failure_says_what_did_change(venue):
    venue.world.network.fails_at = "b"
    await venue.world.drift(a="2", b="2")
    await venue.press("ana", 1, "Approve")
    shown = await venue.shown()
    assert "the cloud refused b" in shown and "Changed: a" in shown
    assert "#1 failed, may be partly changed" in await venue.type("ana", "status")


async def test_hostile_text_is_shown_as_typed(venue):
    name = 'x["<!channel> @everyone <@&1> ```*a* [b](https://evil.example) [red]c"]'
    venue.world.network.declared[name] = "1"
    await venue.world.scan()
    assert name in await venue.shown()
    assert name in await venue.type("ana", "findings")


async def test_five_hundred_changes_leave_the_destroy_and_the_buttons_in_view(venue):
    venue.world.network.declared |= {f"resource-{it}": "x" * 200 for it in range(499)}
    venue.world.network.declared["b"] = None
    await venue.world.scan()
    assert "1 to destroy, 499 to update" in await venue.shown()
    await venue.press("ana", 1, "Propose only the 499 safe changes")
    assert "Partial fix" in await venue.shown()


async def test_an_unknown_name_is_suggested_and_never_run(venue):
    assert "Did you mean “network”?" in await venue.type("ana", "scan netwrok")
    assert "never scanned" in await venue.type("ana", "targets")


@pytest.mark.slow
async def test_a_routine_action_runs_at_once_and_another_waits_and_can_be_reverted(venue):
    await venue.type("ana", "run restart network workload=deployment/web")
    assert "#1 verified" in await venue.shown()
    assert "should be a whole number" in await venue.type("ana", f"{SCALE} replicas=-1")

    await venue.type("ana", f"{SCALE} replicas=3")
    assert "#2 Proposed scale: network (prod)" in await venue.shown()
    assert "someone else must approve" in await venue.press("ana", 2, "Approve")
    await venue.press("bob", 2, "Approve")
    await venue.press("bob", 2, "Revert…")
    assert "#3 Proposed revert of #2" in await venue.shown()
    await venue.press("ana", 3, "Approve")
    assert venue.world.network.live["a"] == "1"


async def test_a_card_can_be_snoozed(venue):
    await venue.world.drift()
    if isinstance(venue, venues.OnTerminal):
        await venue.type("ana", "snooze F1 2d a load test")
    else:
        await venue.press("ana", 1, "Snooze…", duration="2d", reason="a load test")
    shown = await venue.shown()
    assert "Held back" in shown and "a load test" in shown
