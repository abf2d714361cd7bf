"""Additions written into the code by `accept` and `revert`, with the real AWS provider."""

import pytest

from tests.support.aws import PROVIDER
from tests.support.repository import Repository
from tests.support.roots import Root
from tests.support.world import OLGA, fixed, team

pytestmark = [pytest.mark.aws, pytest.mark.timeout(900)]
MODULE = """
variable "policies" {}
resource "aws_security_group" "this" { name = "web" }
resource "aws_iam_user" "this" { name = "deploy" }
resource "aws_iam_user_policy_attachment" "this" {
  for_each   = var.policies
  user       = aws_iam_user.this.name
  policy_arn = each.value
}
output "group_id" { value = aws_security_group.this.id }
"""
ESTATE = """
module "app" {
  source = "./app"
  policies = {
    read = "arn:aws:iam::aws:policy/ReadOnlyAccess" # for audits
  }
}
"""
BILLING = "arn:aws:iam::aws:policy/job-function/Billing"


async def test_an_addition_is_imported_and_a_removed_one_is_made_again(aws, make_world, tmp_path):
    repository = Repository(tmp_path / "aws")
    root = Root(repository.path).write(MODULE, "app/main.tf").build(PROVIDER + ESTATE)
    world = await make_world(team() + root.target())
    aws.do(
        f'open_port("web", 22); iam.attach_user_policy(UserName="deploy", PolicyArn="{BILLING}")'
    )
    await world.scan()
    accepted = (await world.ok(OLGA, "accept network")).data["patch"]
    assert accepted["proved"] and not accepted["left"]
    assert f'+    billing = "{BILLING}"' in accepted["diff"]
    assert 'to = module.app.aws_iam_user_policy_attachment.this["billing"]' in accepted["diff"]
    assert "security_group_id = module.app.group_id" in accepted["diff"]
    assert '+  id = "sgr-' in accepted["diff"]

    await fixed(world)
    assert aws.ask('rules("web")') == []
    reverted = (await world.ok(OLGA, "revert 1")).data["patch"]
    assert reverted["proved"] and reverted["weakens"] and "import {" not in reverted["diff"]
    repository.apply(reverted["diff"])
    root.run("apply", "-auto-approve")
    assert aws.ask('rules("web")') == ["22 0.0.0.0/0"]
    assert (await world.scan()).result == "clean"
