"""What happens around an answer gives an author with no role no more power."""

import pytest

from tests.core.test_questions import ELI, asked, held
from tests.support.questions import AUTHORS, DEV, PullRequests, edits, event
from tests.support.world import ANA

pytestmark = pytest.mark.slow


async def test_a_fix_that_is_approved_while_the_patch_is_made_stays_approved(make_world):
    world = await make_world(top=AUTHORS)

    class Slow(PullRequests):
        async def amend(self, *asked_for):
            await world.ok(ANA, "approve 1")
            return await super().amend(*asked_for)

    world.use("network", editor=Slow())
    await edits(world, "dev", a="2")
    await world.ok(DEV, "answer F1 keep")
    assert await world.states() == ["approved"] and not await held(world)


async def test_a_snooze_ends_when_a_late_event_names_another_author(make_world):
    world = await make_world(top=AUTHORS)
    await edits(world, "dev", a="2")
    await world.ok(DEV, "answer F1 until 1d")
    await event(world, "dev", "a", seconds=9)
    assert await held(world)
    await event(world, "eli", "a", seconds=5)
    await world.scan()
    assert not await held(world) and asked(world)[-1].message.ping == (ELI,)
