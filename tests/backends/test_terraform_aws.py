"""The real AWS provider against moto. `make test-aws` runs it."""

import pytest

from tests.support import processes
from tests.support.aws import PROVIDER
from tests.support.repository import Repository
from tests.support.roots import Root
from tests.support.world import OLGA, team

pytestmark = [pytest.mark.aws, pytest.mark.timeout(900)]
SECRET, BY_HAND = "declared-s3cret-value", "typed-s3cret-by-hand"
CODE = (
    PROVIDER
    + """
variable "db_password" { sensitive = true }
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
resource "aws_ssm_parameter" "owner" {
  name  = "/app/owner"
  type  = "String"
  value = "payments"
}
resource "aws_ssm_parameter" "db_password" {
  name  = "/app/db"
  type  = "SecureString"
  value = var.db_password
}
"""
)


PORT_AND_TAG = """
open_port("web", 22)
ec2.create_tags(Resources=[group("web")["VpcId"]], Tags=[{"Key": "team", "Value": "growth"}])
"""
GROUP = CODE[: CODE.index('resource "aws_network_interface"')].replace(
    "sensitive = true", "default = 1"
)


async def test_a_port_and_a_tag_are_accepted_into_the_code(aws, make_world, tmp_path):
    repository, root = Repository(tmp_path / "aws"), Root(tmp_path / "aws").build(GROUP)
    aws.do(PORT_AND_TAG)
    world = await make_world(team() + root.target())
    await world.scan()
    patch = (await world.ok(OLGA, "accept aws_vpc.main aws_security_group.web")).data["patch"]
    assert patch["proved"] and "tcp 22 22" in patch["weakens"][0]
    assert '+  tags       = { Name = "main", team = "growth" }' in patch["diff"]
    repository.apply(patch["diff"])
    assert (await world.scan()).result == "clean"


async def test_a_port_a_tag_and_a_secret_changed_by_hand_are_put_back(aws, slack, tmp_path):
    root = Root(tmp_path / "aws").write(f'db_password = "{SECRET}"', "terraform.tfvars").build(CODE)
    aws.do(
        PORT_AND_TAG
        + f"""ssm.put_parameter(
        Name="/app/db", Value="{BY_HAND}", Type="SecureString", Overwrite=True)"""
    )
    config = team(top=f'slack.api_url = "{slack.url}/api/"') + root.target(extra='every = "1h"')
    (tmp_path / "driftgate.toml").write_text(config)
    async with processes.server(tmp_path, processes.SOCKET_MODE):
        card = await slack.until(
            lambda: next((message for message in slack.top() if message.buttons), None), 300
        )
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
    assert aws.ask('rules("web")') == ["443 10.0.0.0/8"]
    parameter = 'ssm.get_parameter(Name="/app/db", WithDecryption=True)["Parameter"]["Value"]'
    assert aws.ask(parameter) == SECRET
    stored = b"".join(path.read_bytes() for path in (tmp_path / ".driftgate").glob("*.db*"))
    everything = f"{slack.calls}{slack.posts}{stored}{(tmp_path / 'serve.log').read_text()}"
    assert SECRET not in everything and BY_HAND not in everything
