"""Slips around an approval for later, none of which may start or stop a run."""

from tests.support.world import ANA


async def test_a_time_without_its_colon_approves_nothing(world):
    await world.drift()
    assert await world.refused(ANA, "approve 1 0200") == "usage"
    assert await world.states() == ["pending"]


async def test_a_withdraw_form_that_is_sent_twice_or_late_does_no_more(world):
    await world.drift()
    await world.ok(ANA, "approve 1 in 1h")
    form = (await world.ok(ANA, "cancel 1", clicked=True)).form
    await world.ok(ANA, form.command)
    assert await world.refused(ANA, form.command) == "wrong_state"
    await world.ok(ANA, "approve 1")
    async with world.running():
        assert await world.refused(ANA, form.command) == "wrong_state"
    assert await world.states() == ["verified"]
