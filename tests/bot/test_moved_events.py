"""Events, hints and questions go along when a database moves to PostgreSQL."""

import pytest

from tests.support.hinting import after, indexed, resource, send, waiting
from tests.support.processes import cli
from tests.support.questions import AUTHORS, DEV, edits
from tests.support.world import fake_estate, open_world


@pytest.mark.slow
async def test_a_moved_database_carries_on_with_its_events(request, tmp_path, make_world):
    async with open_world(tmp_path, fake_estate(top=AUTHORS)) as old:
        old.fake_backends()
        await indexed(old, resource("a", "sg-a"), resource("b", "sg-b"))
        await edits(old, "dev", a="2")
        await send(old, "sg-b", key="before")
        file = old.app.config.database
    request.getfixturevalue("on_postgres")
    ran = await cli(tmp_path, "database", "import", str(file))
    assert ran.code == 0, ran.err

    world = await make_world(top=AUTHORS)
    world.clock.time = old.clock.time
    await send(world, "sg-b", key="before")
    await send(world, "sg-b", key="after")
    assert (await waiting(world)).count(("network", "b")) == 2
    async with world.ctx.store.read() as reader:
        assert await reader.cloud_events.totals() == {"matched": 2, "duplicate": 1}
    await world.ok(DEV, "answer F1 undo")
    world.network.live |= {"a": "2", "b": "2"}
    await after(world, 60)
    authors = [[edit.name for edit in each.changed_by] for each in await world.findings()]
    assert authors == [["dev@example.com"], ["dana"]] and await waiting(world) == []
