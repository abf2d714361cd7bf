"""A real root whose code a pipeline applies."""

import pytest

from driftgate_core.errors import Code
from driftgate_core.model.finding import Remedy
from tests.support.fakes import words
from tests.support.roots import MOTD
from tests.support.world import ANA, fixed

pytestmark = pytest.mark.slow

REPORT = 'unapplied_code = "Report"'
NEW = 'resource "terraform_data" "new" {}\n'
FOLLOWERS = """
resource "terraform_data" "version" { input = "1" }
resource "terraform_data" "of_code" { input = terraform_data.version.output }
resource "terraform_data" "of_drift" { input = local_file.motd.id }
output "release" { value = "old" }
"""


async def remedies(world):
    return {each.address: each.remedy for each in await world.findings()}


async def test_only_drift_and_what_follows_from_it_are_fixed(root, watch):
    root.build(MOTD + FOLLOWERS)
    world = await watch(REPORT)
    root.edit('"1"', '"2"')
    root.edit('"old"', '"new"')
    (root / "motd.txt").write_text("edited")
    await world.scan()
    proposal = await fixed(world)
    assert set(proposal.plan.addresses) == {"local_file.motd", "terraform_data.of_drift"}
    assert root.state()["outputs"]["release"]["value"] == "old"
    left = ("terraform_data.version", "terraform_data.of_code")
    assert await remedies(world) == dict.fromkeys(left, Remedy.PIPELINE)
    assert world.chat.said().count("Code not applied: network") == 1
    assert await world.states() == ["verified"]


async def test_a_resource_with_drift_and_new_code_is_only_reported(root, watch):
    root.build(MOTD)
    world = await watch(REPORT)
    root.edit("welcome", "hello")
    (root / "motd.txt").write_text("edited")
    assert (await world.scan()).result == "drifted"
    assert "Also changed outside: local_file.motd" in world.chat.said()
    assert await world.refused(ANA, "fix network") is Code.HELD_BACK
    assert not await world.proposals()
    root.build()
    assert (await world.scan()).result == "clean"
    assert "matches its code again" in world.chat.said()


@pytest.mark.parametrize(
    ("code", "needed"),
    [
        (MOTD.replace("}", "depends_on = [terraform_data.new]\n}") + NEW, "terraform_data.new"),
        (MOTD + 'output "id" { value = local_file.motd.id }', "output.id"),
    ],
    ids=["dependency", "output"],
)
async def test_drift_whose_fix_needs_new_code_is_reported_once(root, watch, code, needed):
    root.build(MOTD).write(code)
    world = await watch(REPORT)
    (root / "motd.txt").write_text("edited")
    await world.scan()
    await world.scan()
    assert not await world.proposals()
    assert world.chat.said().count("Drift waits for the pipeline") == 1
    assert f"would also apply the new code of {needed}" in world.chat.said()


async def test_a_fix_publishes_no_output_whose_code_has_changed(root, watch):
    root.build(MOTD + 'output "url" { value = "${local_file.motd.filename}:old" }')
    world = await watch(REPORT)
    root.edit(":old", ":new")
    (root / "motd.txt").write_text("edited")
    await world.scan()
    assert "left to its pipeline" in words((await world.ok(ANA, "scan network")).message)
    assert not await world.proposals()
    assert "would also apply the new code of output.url" in world.chat.said()


async def test_outputs_that_follow_from_a_fix_do_not_hold_it_back(root, watch):
    root.build(MOTD + 'output "file" { value = [local_file.motd.id, local_file.motd.content] }')
    world = await watch(REPORT)
    (root / "motd.txt").write_text("edited")
    await world.scan()
    assert [each.address for each in (await fixed(world)).plan.side_effects] == ["output.file"]


async def test_a_grace_holds_back_new_code_but_not_drift(root, watch):
    root.build(MOTD + FOLLOWERS).edit('"1"', '"2"')
    world = await watch('grace = "20m"')
    (root / "motd.txt").write_text("edited")
    await world.scan()
    await fixed(world)
    assert "terraform_data.version" not in world.chat.said()
    assert "of_code" not in world.chat.said() and not await world.findings()
    world.clock.advance(minutes=20)
    await world.scan()
    code = {"terraform_data.version", "terraform_data.of_code"}
    assert set((await world.proposal(2)).plan.addresses) == code
