"""What a person is told where a Terragrunt unit leaves driftgate nothing to do."""

import pytest

from tests.support.units import Layout
from tests.support.world import OLGA, fixed, team

pytestmark = pytest.mark.slow


async def test_a_revert_says_how_to_undo_what_a_module_made(tmp_path, make_world):
    layout = Layout(tmp_path / "infra")
    layout.unit("db", 'inputs = { value = "1" }')
    world = await make_world(team() + layout.target("live/db"))
    await world.scan()
    await fixed(world)
    said = str((await world.say(OLGA, "revert 1")).message)
    assert "take it out of the code by hand" in said and "main.tf:3" in said
