"""The real AWS provider against moto. `make test-aws` runs it."""

import re
import subprocess
import textwrap

import pytest

from tests.support import processes, programs
from tests.support.repository import Repository
from tests.support.roots import Root
from tests.support.world import OLGA, team

pytestmark = [pytest.mark.aws, pytest.mark.timeout(900)]
SECRET, BY_HAND = "declared-s3cret-value", "typed-s3cret-by-hand"
CODE = """
variable "endpoint" {}
variable "db_password" { sensitive = true }
provider "aws" {
  region                      = "us-east-1"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
  endpoints {
    ec2 = var.endpoint
    iam = var.endpoint
    ssm = var.endpoint
    sts = var.endpoint
  }
}
resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
  tags       = { Name = "main", team = "payments" }
}
resource "aws_subnet" "app" {
  vpc_id     = aws_vpc.main.id
  cidr_block = "10.0.1.0/24"
}
resource "aws_security_group" "web" {
  name   = "web"
  vpc_id = aws_vpc.main.id
  ingress {
    from_port   = 443
    to_port     = 443
    protocol    = "tcp"
    cidr_blocks = ["10.0.0.0/8"]
  }
}
resource "aws_network_interface" "web" {
  subnet_id       = aws_subnet.app.id
  security_groups = [aws_security_group.web.id]
}
resource "aws_ssm_parameter" "db_password" {
  name  = "/app/db"
  type  = "SecureString"
  value = var.db_password
}
"""


def boto(endpoint, script):
    clients = f"""
        import boto3
        ec2 = boto3.client("ec2", "us-east-1", endpoint_url="{endpoint}")
        ssm = boto3.client("ssm", "us-east-1", endpoint_url="{endpoint}")
        groups = ec2.describe_security_groups()["SecurityGroups"]
        (web,) = [it for it in groups if it["GroupName"] == "web"]
    """
    code = textwrap.dedent(clients) + textwrap.dedent(script)
    python = programs.TOOLS / "moto" / "bin" / "python"
    return subprocess.run([python, "-c", code], check=True, capture_output=True, text=True).stdout


@pytest.fixture
async def moto(monkeypatch):
    endpoint = f"http://127.0.0.1:{processes.free_port()}"
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("TF_VAR_endpoint", endpoint)
    argv = [
        programs.TOOLS / "moto/bin/moto_server",
        "-H",
        "127.0.0.1",
        "-p",
        endpoint.split(":")[2],
    ]
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as server:  # noqa: ASYNC220
        try:
            await processes.answers(f"{endpoint}/moto-api/", 200)
            yield endpoint
        finally:
            server.terminate()


OPEN_SSH = """
ec2.authorize_security_group_ingress(
    GroupId=web["GroupId"], IpProtocol="tcp", FromPort=22, ToPort=22, CidrIp="0.0.0.0/0")
"""
STANDALONE = """
resource "aws_vpc_security_group_ingress_rule" "https" {
  security_group_id = aws_security_group.web.id
  cidr_ipv4         = "0.0.0.0/0"
  ip_protocol       = "tcp"
  from_port         = 443
  to_port           = 443
}
"""
GROUP = CODE[: CODE.index('resource "aws_network_interface"')].replace(
    "sensitive = true", "default = 1"
)


async def test_a_port_opened_beside_standalone_rules_is_flagged(moto, make_world, tmp_path):
    root = Root(tmp_path / "aws").build(re.sub(r"  ingress \{[^}]*\}\n", "", GROUP) + STANDALONE)
    boto(moto, OPEN_SSH)
    world = await make_world(team() + root.target())
    await world.scan()
    assert await world.proposals() == []
    assert (
        "ingress open to the world (0.0.0.0/0 tcp 22 22) on aws_security_group.web"
        in world.chat.said()
    )


async def test_a_port_and_a_tag_are_accepted_into_the_code(moto, make_world, tmp_path):
    repository, root = Repository(tmp_path / "aws"), Root(tmp_path / "aws").build(GROUP)
    boto(
        moto,
        OPEN_SSH
        + 'ec2.create_tags(Resources=[web["VpcId"]], Tags=[{"Key": "team", "Value": "growth"}])',
    )
    world = await make_world(team() + root.target())
    await world.scan()
    patch = (await world.ok(OLGA, "accept aws_vpc.main aws_security_group.web")).data["patch"]
    assert patch["proved"] and "tcp 22 22" in patch["weakens"][0]
    assert '+  tags       = { Name = "main", team = "growth" }' in patch["diff"]
    repository.apply(patch["diff"])
    assert (await world.scan()).survey.plan is None


async def test_a_port_a_tag_and_a_secret_changed_by_hand_are_put_back(moto, slack, tmp_path):
    root = Root(tmp_path / "aws").write(f'db_password = "{SECRET}"', "terraform.tfvars").build(CODE)
    boto(
        moto,
        f"""
        ec2.authorize_security_group_ingress(
            GroupId=web["GroupId"], IpProtocol="tcp", FromPort=22, ToPort=22, CidrIp="0.0.0.0/0")
        ec2.create_tags(Resources=[web["VpcId"]], Tags=[{{"Key": "team", "Value": "growth"}}])
        ssm.put_parameter(Name="/app/db", Value="{BY_HAND}", Type="SecureString", Overwrite=True)
        """,
    )
    config = team(top=f'slack.api_url = "{slack.url}/api/"') + root.target(extra='every = "1h"')
    (tmp_path / "driftgate.toml").write_text(config)
    async with processes.server(tmp_path, processes.SOCKET_MODE):
        card = await slack.until(lambda: next((it for it in slack.top() if it.buttons), None), 300)
        for part in (
            "3 changed outside OpenTofu",
            "ingress open to the world (0.0.0.0/0 tcp 22 22) on aws_security_group.web",
            '- ingress: {cidr_blocks = ["0.0.0.0/0"], from_port = 22',
            'tags.team: "growth" → "payments"',
            "value: (sensitive) → (sensitive)",
            "aws_network_interface.web",
        ):
            assert part in card.text
        await slack.click("UANA", card, "Approve")
        await slack.until(lambda: "#1 verified" in slack.thread_text(card), 300)
    live = boto(
        moto,
        """
        print([rule["FromPort"] for rule in web["IpPermissions"]])
        print(ssm.get_parameter(Name="/app/db", WithDecryption=True)["Parameter"]["Value"])
        """,
    )
    assert live.split() == ["[443]", SECRET]
    stored = b"".join(path.read_bytes() for path in (tmp_path / ".driftgate").glob("*.db*"))
    everything = f"{slack.calls}{slack.posts}{stored}{(tmp_path / 'serve.log').read_text()}"
    assert SECRET not in everything and BY_HAND not in everything
