"""What is added by hand beside the resources that the code declares, with the real AWS provider."""

import json

import pytest

from tests.support.aws import PROVIDER
from tests.support.roots import Root
from tests.support.world import OLGA, fixed, team

pytestmark = [pytest.mark.aws, pytest.mark.timeout(900)]
ADMIN = "arn:aws:iam::aws:policy/AdministratorAccess"
S3_STATE = """
terraform {
  backend "s3" {
    bucket         = "state"
    key            = "network"
    use_path_style = true
  }
}
"""
GROUP = """
variable "name" {}
variable "inline" { default = [] }
resource "aws_security_group" "this" {
  name = var.name
  dynamic "egress" {
    for_each = var.inline
    content {
      protocol    = "tcp"
      from_port   = egress.value
      to_port     = egress.value
      cidr_blocks = ["10.0.0.0/8"]
    }
  }
  timeouts { delete = "5m" }
}
resource "aws_vpc_security_group_ingress_rule" "https" {
  security_group_id = aws_security_group.this.id
  cidr_ipv4         = "10.0.0.0/8"
  ip_protocol       = "tcp"
  from_port         = 443
  to_port           = 443
}
"""
ESTATE = """
module "group" {
  source   = "./group"
  for_each = toset(["web", "db"])
  name     = each.key
}
resource "aws_iam_role" "build" {
  name               = "build"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}
resource "aws_iam_role_policy_attachment" "read" {
  role       = aws_iam_role.build.name
  policy_arn = "arn:aws:iam::aws:policy/ReadOnlyAccess"
}
resource "aws_iam_user" "deploy" { name = "deploy" }
resource "aws_iam_instance_profile" "peek" {
  name = "peek"
  role = aws_iam_role.build.name
}
resource "aws_s3_bucket" "files" { bucket = "files" }
resource "aws_s3_bucket_versioning" "files" {
  bucket = aws_s3_bucket.files.id
  versioning_configuration { status = "Enabled" }
}
"""  # noqa: E501
EDITS = f"""
open_port("web", 22)
open_port("web", 443, "192.168.0.0/16")
iam.attach_role_policy(RoleName="build", PolicyArn="{ADMIN}")
iam.attach_user_policy(UserName="deploy", PolicyArn="{ADMIN}")
allow = {{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::files/*"}}
def policy(**more):
    return json.dumps({{"Version": "2012-10-17", "Statement": [allow | more]}})
iam.put_role_policy(RoleName="build", PolicyName="peek", PolicyDocument=policy())
s3.put_bucket_policy(Bucket="files", Policy=policy(Principal="*"))
"""
LIVE = """[
    rules("web"),
    rules("db"),
    iam.list_attached_role_policies(RoleName="build")["AttachedPolicies"],
    iam.list_attached_user_policies(UserName="deploy")["AttachedPolicies"],
    iam.list_role_policies(RoleName="build")["PolicyNames"],
]"""


def files_of(root):
    code = (path for path in root.path.rglob("*") if ".terraform" not in path.parts)
    return {path: path.read_bytes() for path in code if path.is_file()}


async def test_additions_outlast_an_apply_and_are_removed_by_the_gate(aws, make_world, tmp_path):
    aws.do('s3.create_bucket(Bucket="state")')
    root = Root(tmp_path / "aws").write(GROUP, "group/main.tf").build(S3_STATE + PROVIDER + ESTATE)
    world, untouched = await make_world(team() + root.target()), aws.ask(LIVE)
    assert (await world.scan()).result == "clean"

    aws.do(EDITS)
    root.run("apply", "-auto-approve")
    root.write('[{"locals": {"unused": 1}}]', "more.tf.json")
    code, state = files_of(root), root.run("state", "pull")
    await world.scan()
    flags = {finding.address: " ".join(finding.weakens) for finding in await world.findings()}
    assert len(flags) == 4
    assert "world (0.0.0.0/0 tcp 22 22)" in flags['module.group["web"].aws_security_group.this']
    assert ADMIN in flags["aws_iam_role.build"] and ADMIN in flags["aws_iam_user.deploy"]
    assert "lets anyone in" in flags["aws_s3_bucket.files"]

    done = await fixed(world)
    assert set(done.receipt.steps.items()) == {(address, "done") for address in flags}
    assert aws.ask(LIVE) == untouched and await world.findings() == []
    with pytest.raises(AssertionError, match="NoSuchBucketPolicy"):
        aws.do('s3.get_bucket_policy(Bucket="files")')
    assert (files_of(root), root.run("state", "pull")) == (code, state)
    assert list((tmp_path / "tmp").glob("driftgate-*")) == []


async def test_an_addition_ends_when_the_code_declares_it(aws, make_world, tmp_path):
    """With Terraform, a workspace and a local state. An empty `dynamic` block sets nothing."""
    code = PROVIDER + 'module "group" {\n source = "./group"\n name = "web"\n inline = []\n}\n'
    root = Root(tmp_path / "aws", "terraform").write(GROUP, "group/main.tf").write(code)
    root.run("init")
    root.run("workspace", "new", "prod")
    root.build()
    aws.do("""
        ec2.authorize_security_group_egress(GroupId=group("web")["GroupId"], IpPermissions=[
            {"IpProtocol": "tcp", "FromPort": 25, "ToPort": 25, "IpRanges": [{"CidrIp": "10.0.0.0/8"}]}])
    """)  # noqa: E501
    before = files_of(root)
    world = await make_world(team() + root.target(extra='workspace = "prod"'))
    await world.scan()
    (change,) = (await world.proposal()).plan.changes
    assert "from_port = 25" in change.diffs[0].before and files_of(root) == before

    root.edit("inline = []", "inline = [25]")
    assert (await world.scan()).result == "clean" and await world.states() == ["noop"]


async def test_a_fix_is_only_what_was_reviewed_and_asked_for(aws, make_world, tmp_path):
    code = PROVIDER + ESTATE[: ESTATE.index('resource "aws_iam_role"')]
    root = Root(tmp_path / "aws").write(GROUP, "group/main.tf").build(code)
    aws.do("""
        open_port("web", 22)
        open_port("db", 5432)
        ec2.create_tags(Resources=[group("web")["GroupId"]], Tags=[{"Key": "a", "Value": "b"}])
    """)
    world = await make_world(team() + root.target())
    await world.scan()
    web = next(finding for finding in await world.findings() if "web" in finding.address)
    await world.ok(OLGA, f"fix F{web.id}")
    aws.do('open_port("web", 23)')
    assert (await world.approve(2)).state == "superseded" and len(aws.ask('rules("web")')) == 3

    await fixed(world, 3)
    assert aws.ask('[rules("web"), rules("db"), group("web").get("Tags") or []]') == [
        ["443 10.0.0.0/8"],
        ["443 10.0.0.0/8", "5432 0.0.0.0/0"],
        [],
    ]


async def test_another_root_or_a_person_can_accept_an_addition(aws, make_world, tmp_path):
    root = Root(tmp_path / "aws").build(PROVIDER + GROUP.replace("{}", '{ default = "web" }', 1))
    rule = GROUP[GROUP.index('resource "aws_vpc_security') :].replace("443", "8080")
    group = json.dumps(aws.ask('group("web")["GroupId"]'))
    other = Root(tmp_path / "app").build(
        PROVIDER + rule.replace("aws_security_group.this.id", group)
    )
    aws.do('open_port("web", 9100, "10.9.0.0/16")')
    world = await make_world(team() + root.target() + other.target("app"))
    assert (await world.scan("app")).result == "clean"
    await world.scan()
    (diff,) = (await world.proposal()).plan.changes[0].diffs
    assert "9100" in diff.before

    await world.ok(OLGA, "dismiss F1 the monitoring's operator adds it")
    assert await world.findings() == [] and await world.states() == ["noop"]
    assert len(aws.ask('rules("web")')) == 3


async def test_a_move_and_another_roots_attachment_hide_nothing_else(aws, make_world, tmp_path):
    users = 'resource "aws_iam_user" "ann" { name = "ann" }\n'
    users += 'resource "aws_iam_user" "old" { name = "cat" }\n'
    root = Root(tmp_path / "aws").build(PROVIDER + users)
    shared = f"""
        resource "aws_iam_policy_attachment" "admins" {{
          name       = "admins"
          users      = ["cat"]
          policy_arn = "{ADMIN}"
        }}
    """
    other = Root(tmp_path / "app").build(PROVIDER + shared)
    world = await make_world(team() + root.target() + other.target("app"))
    assert (await world.scan("app")).result == "clean"
    aws.do(f'iam.attach_user_policy(UserName="ann", PolicyArn="{ADMIN}")')
    root.edit('"old"', '"new"')
    root.write("moved {\n from = aws_iam_user.old\n to = aws_iam_user.new\n}\n", "moves.tf")
    assert (await world.scan()).survey.gaps == ()
    flagged = {finding.address: bool(finding.weakens) for finding in await world.findings()}
    assert flagged == {"aws_iam_user.ann": True, "aws_iam_user.new": False}
