"""Ephemeral resources, pending moves and `fix --safe`, in real roots."""

import pytest

from tests.support.roots import MOTD
from tests.support.world import OLGA

pytestmark = pytest.mark.slow

OTHER = MOTD.replace("motd", "other")
PASSWORD = 'ephemeral "random_password" "p" {\n  length = 12\n}\n'
KEEP = 'resource "terraform_data" "keep" { input = "x" }\n'


async def test_ephemeral_resources_are_no_drift_and_stop_no_fix(root, watch):
    root.write(PASSWORD, "inner/main.tf")
    root.build(MOTD + PASSWORD + 'module "inner" { source = "./inner" }')
    world = await watch()
    scanned = await world.scan()
    assert (scanned.result, scanned.survey.seen) == ("clean", {"local_file.motd"})
    (root / "motd.txt").write_text("edited")
    await world.scan()
    proposal = await world.approve()
    assert proposal.state == "verified" and list(proposal.receipt.steps) == ["local_file.motd"]


@pytest.mark.aws
@pytest.mark.timeout(900)
async def test_a_write_only_value_is_applied_and_never_shown(aws, root, watch):
    root.build(
        PASSWORD
        + """
        provider "aws" { skip_metadata_api_check = true }
        resource "aws_ssm_parameter" "key" {
          name             = "key"
          type             = "SecureString"
          value_wo         = "written-${ephemeral.random_password.p.result}"
          value_wo_version = 1
        }
        """
    )
    read = 'ssm.get_parameter(Name="key", WithDecryption=True)["Parameter"]["Value"]'
    world, first = await watch(), aws.ask(read)
    root.edit("value_wo_version = 1", "value_wo_version = 2")
    await world.scan()
    assert (await world.approve()).state == "verified"
    assert aws.ask(read) != first and b"written-" not in world.stored_bytes()


async def test_a_part_is_fixed_while_every_kind_of_move_waits(root, watch):
    root.write(KEEP + 'data "local_file" "code" { filename = "main.tf" }', "inner/main.tf")
    before = """
        resource "terraform_data" "old" {}
        resource "terraform_data" "counted" {}
        resource "terraform_data" "dropped" {}
        resource "terraform_data" "keyed" { for_each = toset(["a \\"b\\""]) }
        module "old" { source = "./inner" }
    """
    after = """
        resource "terraform_data" "new" {}
        resource "terraform_data" "counted" { count = 1 }
        resource "terraform_data" "keyed" { for_each = toset(["c"]) }
        resource "random_id" "adopted" { byte_length = 1 }
        module "new" { source = "./inner" }
        moved {
          from = terraform_data.old
          to   = terraform_data.new
        }
        moved {
          from = terraform_data.keyed["a \\"b\\""]
          to   = terraform_data.keyed["c"]
        }
        moved {
          from = module.old
          to   = module.new
        }
        import {
          to = random_id.adopted
          id = "AQ"
        }
        removed {
          from = terraform_data.dropped
          lifecycle { destroy = false }
        }
    """
    root.build(MOTD + OTHER + before)
    root.write(MOTD + OTHER + after).run("init")
    for name in ("motd.txt", "other.txt"):
        (root / name).write_text("edited")
    world = await watch('ignore = ["local_file.other"]')
    assert (scanned := await world.scan()).result == "drifted", scanned.error
    assert "random_id.adopted" in (await world.proposal()).plan.addresses
    await world.ok(OLGA, "fix local_file.motd")
    proposal = await world.approve(2)
    assert proposal.state == "verified", proposal.note
    assert {change.address: change.action for change in proposal.plan.changes} == {
        "local_file.motd": "create",
        "terraform_data.new": "move",
        "terraform_data.counted[0]": "move",
        'terraform_data.keyed["c"]': "move",
        "module.new.terraform_data.keep": "move",
    }
    assert (root / "other.txt").read_text() == "edited"


@pytest.fixture
def destroying(root):
    """A root whose code updates one resource, and drops a file."""
    root.build(KEEP + MOTD)
    return root.write(KEEP.replace('"x"', '"y"'))


async def test_a_safe_fix_leaves_out_a_replaceable_destroy(destroying, watch):
    world = await watch('replaceable = ["local_file"]')
    await world.ok(OLGA, "fix network --safe")
    proposal = await world.approve()
    assert (proposal.state, proposal.plan.addresses) == ("verified", ["terraform_data.keep"])
    assert (destroying / "motd.txt").exists()


@pytest.mark.parametrize("way", ["snoozed", "restored"])
async def test_a_safe_fix_is_the_only_card_once_the_destroy_is_out(destroying, watch, way):
    world = await watch()
    await world.scan()
    await world.ok(OLGA, "fix network --safe")
    if way == "snoozed":
        await world.ok(OLGA, "snooze local_file.motd 2d")
    else:
        destroying.write(MOTD, "motd.tf")
    await world.scan()
    (waiting,) = await world.proposals("pending")
    assert waiting.picked and waiting.plan.addresses == ["terraform_data.keep"]
