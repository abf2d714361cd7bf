"""The limit on how many targets are planned at once."""

import asyncio

import pytest

from driftgate_core.workflows.runtime.slots import Slots


@pytest.mark.parametrize("handed_over", [True, False])
async def test_a_cancelled_waiter_loses_no_slot(handed_over):
    slots, served = Slots(1), []

    async def use(name):
        async with slots:
            served.append(name)

    async with slots:
        first, second = (asyncio.create_task(use(name)) for name in ("first", "second"))
        await asyncio.sleep(0)
        assert served == []
        if not handed_over:
            first.cancel()
    first.cancel()
    await second
    await use("third")
    assert served == ["second", "third"]


async def test_a_stream_of_looks_does_not_keep_a_scan_waiting():
    slots, served = Slots(1), []

    async def use(slot, name):
        async with slot:
            served.append(name)

    async with slots:
        waiting = [asyncio.create_task(use(slots, "scan")) for _ in range(2)]
        waiting += [asyncio.create_task(use(slots.urgently(), "look")) for _ in range(7)]
        await asyncio.sleep(0)
    await asyncio.gather(*waiting)
    assert served == [*["look", "look", "look", "scan"] * 2, "look"]
