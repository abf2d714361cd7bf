"""From a console edit on moto, through the shipped rule and queue, to a verified fix."""

import asyncio
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.aws import PROVIDER
from tests.support.cloudtrail import event
from tests.support.processes import ME, SOCKET_MODE, cli, eventually, server
from tests.support.roots import Root
from tests.support.world import team

pytestmark = [pytest.mark.aws, pytest.mark.timeout(900)]
MANIFEST = Path(__file__).parents[2] / "manifests" / "aws-events"
EVENTS = """
resource "aws_iam_role" "bot" {
  name = "bot"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { AWS = "*" } }]
  })
}
module "events" {
  source      = "./aws-events"
  reader_role = aws_iam_role.bot.name
}
output "sqs" { value = module.events.sqs }
"""
GROUP = """
resource "aws_security_group" "web" {
  name = "web"
  ingress {
    from_port   = 443
    to_port     = 443
    protocol    = "tcp"
    cidr_blocks = ["10.0.0.0/8"]
  }
}
"""


def edit_in_the_console(aws):
    """Open a port, and do CloudTrail's part, which moto leaves out."""
    group = aws.do("""
        open_port("web", 8080, "10.1.0.0/16")
        print(group("web")["GroupId"], end="")
    """)
    sent = event(request={"groupId": group}, eventTime=datetime.now(UTC).isoformat())
    entry = {
        "Source": sent["source"],
        "DetailType": sent["detail-type"],
        "Detail": json.dumps(sent["detail"]),
    }
    aws.do(f"assert not boto3.client('events').put_events(Entries=[{entry}])['FailedEntryCount']")


async def test_a_console_edit_becomes_a_card_with_its_author_and_a_verified_fix(
    aws, slack, tmp_path
):
    events = Root(tmp_path / "events").write((MANIFEST / "main.tf").read_text(), "aws-events/m.tf")
    root = Root(tmp_path / "root")
    # The provider waits most of a minute for the queues to settle.
    await asyncio.gather(
        asyncio.to_thread(events.build, PROVIDER + EVENTS),
        asyncio.to_thread(root.build, PROVIDER + GROUP),
    )
    url = events.run("output", "-raw", "sqs")
    assert url.startswith("http://127.0.0.1:")
    config = team(top=f'slack.api_url = "{slack.url}/api/"\nevents.main.sqs = "{url}"')
    config = config.replace('cli = "ana"', 'cli = "ana"\nemails = ["ana@example.com"]')
    config = config.replace("cli:cy", ME)
    (tmp_path / "driftgate.toml").write_text(config + root.target(extra='every = "1d"'))

    slack.may_ping.add("UANA")

    async def scanned():
        return (await cli(tmp_path, "targets", "--json")).json["targets"][0]["result"]

    async with server(tmp_path, SOCKET_MODE):
        assert await eventually(scanned, 300) == "clean"
        await asyncio.to_thread(edit_in_the_console, aws)
        await slack.until(slack.top, 300)
        card = await slack.card("#1")
        assert "by ana (SSO role Admin), in the console" in card.text
        assert "aws_security_group.web" in card.text and "narrow look" in card.text.lower()
        await slack.until(lambda: any("UANA" in post.mentions for post in slack.thread(card)))
        await slack.click("UBOB", card, "Approve")
        await slack.until(lambda: "#1 verified" in slack.thread_text(card), 300)
    assert aws.ask('rules("web")') == ["443 10.0.0.0/8"]
    queue = aws.ask(
        f"boto3.client('sqs').get_queue_attributes(QueueUrl={url!r}, AttributeNames=['All'])"
    )["Attributes"]
    assert queue["ApproximateNumberOfMessages"] == "0"
    assert queue["ApproximateNumberOfMessagesNotVisible"] == "0"
