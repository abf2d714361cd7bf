"""A look that fails in part costs only that part."""

from dataclasses import replace

import pytest

from driftgate_core.model.survey import Gap
from tests.core.test_event_looks import drifted, hint
from tests.support.fakes import FakeSession
from tests.support.hinting import after, indexed, waiting

pytestmark = pytest.mark.slow


@pytest.fixture
def broken(monkeypatch):
    """The addresses that can't be read."""
    look, addresses = FakeSession.look, set()

    async def partly(self, only=()):
        survey = await look(self, only)
        gaps = tuple(Gap.failure(each, "forbidden") for each in addresses)
        return replace(survey, seen=survey.seen - addresses, gaps=gaps)

    monkeypatch.setattr(FakeSession, "look", partly)
    return addresses


@pytest.mark.parametrize("address", ["b", ""])
async def test_one_broken_object_delays_no_look_at_another(world, broken, address):
    cloud = await indexed(world)
    broken.add("b")
    await hint(world, address)
    await after(world, 600)
    cloud.infra.live["a"] = "2"
    await hint(world, "a")
    await after(world, 1)
    assert await drifted(world) == ["a"]


async def test_the_broken_object_is_tried_again_less_and_less_often(world, broken):
    cloud = await indexed(world)
    broken.add("b")
    await hint(world, "b")
    tried = []
    for _ in range(7):
        cloud.looks.clear()
        await after(world, 10)
        tried.append(bool(cloud.looks))
    assert tried == [True, False, True, False, False, True, False]
    broken.clear()
    await after(world, 50)
    assert await waiting(world) == []
