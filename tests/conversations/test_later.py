"""Approving for later from a card, and many at once, on both chat platforms."""

import pytest

from tests.conversations.test_every_platform import meet  # noqa: F401

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize("meet", ["slack", "discord"], indirect=True),
]


async def test_the_card_takes_a_time_and_its_withdrawal(meet):  # noqa: F811
    venue = await meet()
    world = venue.world
    await world.drift()
    assert "isn't a time" in await venue.press("ana", 1, "Approve for later…", when="soon")
    await venue.press("ana", 1, "Approve for later…", when="at 05:00")
    assert "Approved for later" in await venue.shown()
    await venue.press("ana", 1, "Cancel…")
    assert "ana withdrew the approval" in await venue.shown()
    await venue.type("ana", "approve 1, 9 in 1h")
    assert world.network.applies == []
    world.clock.advance(hours=1)
    await world.work()
    assert (await world.proposal()).state == "verified"
