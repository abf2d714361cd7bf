"""Narrow looks at a root with the real tools, and the names that events know its resources by."""

import pytest

from driftgate_adapters.backends.terraform import cloud_resources
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_core.redaction import Redactor
from tests.support.aws import PROVIDER
from tests.support.looks import look_at
from tests.support.policies import policy
from tests.support.roots import MOTD, Root
from tests.support.units import Layout
from tests.support.world import fixed, team

OTHER = 'resource "local_file" "other" {\n  filename = "other.txt"\n  content  = "other"\n}\n'
READER = 'resource "terraform_data" "reader" { input = local_file.motd.id }\n'
SECRET = """
data "local_sensitive_file" "key" { filename = "../key" }
resource "local_file" "banner" {
  filename = "banner.txt"
  content  = "it is tangerine-walrus-7"
}
"""
ESTATE = """
resource "aws_security_group" "web" { name = "web" }
resource "aws_vpc_security_group_ingress_rule" "https" {
  security_group_id = aws_security_group.web.id
  cidr_ipv4         = "10.0.0.0/8"
  ip_protocol       = "tcp"
  from_port         = 443
  to_port           = 443
}
resource "aws_cloudwatch_log_group" "app" { name = "app" }
resource "aws_cloudwatch_log_group" "other" { name = "other" }
"""


@pytest.fixture
def root(request, tmp_path):
    """With OpenTofu, unless a test asks for both tools."""
    return Root(tmp_path / "root", getattr(request, "param", "tofu"))


async def memos(world):
    async with world.ctx.store.read() as reader:
        return await reader.memos.of_target("network")


async def the_scan_agrees(world):
    before = await world.states(), len(world.chat.messages)
    await world.scan()
    assert (await world.states(), len(world.chat.messages)) == before


@pytest.mark.parametrize("root", ["tofu", "terraform"], indirect=True)
@pytest.mark.slow
async def test_a_look_finds_the_plan_that_a_scan_does_and_leaves_the_rest(root, watch):
    root.build(MOTD + OTHER + READER)
    world = await watch()
    await world.scan()
    before = await memos(world)
    for name in ("motd.txt", "other.txt"):
        (root / name).unlink()
    assert (await look_at(world, "local_file.motd")).narrow
    found = {each.address for each in await world.findings()}
    assert found == {"local_file.motd", "terraform_data.reader"}
    after = await memos(world)
    others = [key for key in before if "other" in key]
    assert others
    assert all(before[key] == after[key] for key in others)
    assert (await look_at(world, "local_file.other")).narrow
    await the_scan_agrees(world)
    await fixed(world, 2)


@pytest.mark.slow
async def test_new_code_or_an_output_that_is_left_out_takes_a_scan(root, watch):
    root.build(MOTD + OTHER + 'output "both" { value = [local_file.motd.id, local_file.other.id] }')
    world = await watch()
    await world.scan()
    assert (await look_at(world, "local_file.motd")).narrow
    root.write("# new", "more.tf")
    assert not (await look_at(world, "local_file.motd")).narrow
    (root / "motd.txt").unlink()
    assert not (await look_at(world, "local_file.motd")).narrow
    assert [each.address for each in (await world.proposal()).plan.side_effects] == ["output.both"]


@pytest.mark.slow
async def test_a_secret_that_changed_elsewhere_in_the_root_is_still_hidden(root, watch):
    (key := root.path.parent / "key").write_text("an-earlier-value")
    root.build(SECRET)
    world = await watch()
    await world.scan()
    assert (await look_at(world, "local_file.banner")).narrow
    key.write_text("tangerine-walrus-7")
    (root / "banner.txt").unlink()
    await look_at(world, "local_file.banner")
    assert "local_file.banner" in world.chat.said()
    assert "tangerine" not in world.chat.said()


@pytest.mark.slow
async def test_the_tools_calls_are_marked_after_the_users_own_mark(root, watch, monkeypatch):
    monkeypatch.setenv("TF_APPEND_USER_AGENT", "team/1")
    provisioner = 'provisioner "local-exec" { command = "echo $TF_APPEND_USER_AGENT > ../agent" }'
    root.write(f'resource "terraform_data" "a" {{\n{provisioner}\n}}\n')
    world = await watch()
    await world.scan()
    await fixed(world)
    assert (root.path.parent / "agent").read_text() == "team/1 driftgate\n"


@pytest.mark.slow
async def test_a_policy_always_sees_the_whole_root(root, make_world):
    root.build(MOTD)
    world = await make_world(team() + root.target() + policy())
    await world.scan()
    (root / "motd.txt").unlink()
    assert not (await look_at(world, "local_file.motd")).narrow
    assert (await world.proposal()).plan.policies


@pytest.mark.slow
async def test_a_terragrunt_unit_is_looked_at_narrowly(tmp_path, make_world):
    layout, file = Layout(tmp_path / "infra"), tmp_path / "motd.txt"
    layout.write("modules/file/main.tf", MOTD.replace("motd.txt", str(file)))
    layout.unit("app", "", "file")
    layout.apply("app")
    world = await make_world(team() + layout.target())
    await world.scan("network/app")
    file.unlink()
    assert (await look_at(world, "local_file.motd", target="network/app")).narrow
    await fixed(world)


@pytest.mark.aws
@pytest.mark.timeout(900)
async def test_a_look_sees_a_rule_added_by_hand_and_a_deletion(aws, root, watch):
    root.build(PROVIDER + ESTATE)
    world = await watch()
    named = {each.address: each for each in (await world.scan()).survey.cloud_resources}
    rule = named["aws_vpc_security_group_ingress_rule.https"]
    assert aws.ask('group("web")["GroupId"]') in rule.names
    assert (rule.account, rule.region, rule.service) == ("123456789012", "us-east-1", "ec2")
    aws.do('open_port("web", 22); logs.delete_log_group(logGroupName="app")')
    hinted = ["aws_cloudwatch_log_group.app", "aws_security_group.web"]
    assert (await look_at(world, *hinted)).narrow
    assert sorted((await world.proposal()).plan.addresses) == hinted
    await fixed(world)
    assert aws.ask('rules("web")') == ["443 10.0.0.0/8"]


def resource(kind, sensitive=None, **values):
    entry = {"type": kind, "change": {"before_sensitive": sensitive}}
    return Resource(f"{kind}.x", entry, values, values, values, {})


def test_a_part_is_known_by_its_parent_and_not_by_what_it_shares():
    arn = "arn:aws:iam::123456789012:role/build"
    role, attachment, policy, versioning = cloud_resources.of_root(
        [
            resource("aws_iam_role", id="build", name="build", arn=arn, path="/"),
            resource("aws_iam_role_policy_attachment", id="b-1", role="build", policy_arn="arn:p"),
            resource("aws_iam_role_policy", id="build:logs", name="logs", role="build"),
            resource("aws_s3_bucket_versioning", id="files,1", bucket="files"),
            resource("local_file", id="abc"),
        ],
        Redactor(),
    )
    assert (role.names, role.service, role.region) == ((arn, "build"), "iam", "")
    assert (attachment.names, attachment.account) == (("b-1", "build"), "123456789012")
    assert policy.names == ("build", "build:logs")
    assert (versioning.names, versioning.service) == (("files", "files,1"), "s3")


def test_a_secret_is_never_a_name():
    marked = resource(
        "aws_sqs_queue", {"name": True}, id="q-1", name="marked", url="a/hunter2hunter2"
    )
    [found] = cloud_resources.of_root([marked], Redactor(["hunter2hunter2"]))
    assert found.names == ("q-1",)
