"""From a CloudTrail event to its finding, on a root of AWS resources in moto.

`RESOURCES=30` in the environment makes the root smaller, to try it.
"""

import asyncio
import itertools
import json
import os
from datetime import UTC, datetime

import pytest

from benchmarks.measure import Row, alternate, opened, scanned, timed, tool
from driftgate_adapters.events.cloudtrail.record import read_event
from driftgate_core.workflows.drift.event_looks import look_if_due
from driftgate_core.workflows.drift.events import receive
from tests.support.aws import PROVIDER, open_account
from tests.support.roots import Root
from tests.support.world import team

RESOURCES = int(os.environ.get("RESOURCES", "600"))
GROUP = """
resource "aws_cloudwatch_log_group" "gNUMBER" {
  name              = "group-NUMBER"
  retention_in_days = 7
}
"""
BUCKET = 'resource "aws_s3_bucket" "bNUMBER" { bucket = "bucket-NUMBER" }\n'
ROLE = """
resource "aws_iam_role" "rNUMBER" {
  name = "role-NUMBER"
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" }
    }]
  })
}
"""


def code_of(blocks):
    numbers = range(RESOURCES // len(blocks))
    return PROVIDER + "".join(each.replace("NUMBER", str(n)) for each in blocks for n in numbers)


def event_of(request):
    record = {
        "eventSource": "logs.amazonaws.com",
        "eventName": "PutRetentionPolicy",
        "eventTime": datetime.now(UTC).isoformat(),
        "awsRegion": "us-east-1",
        "recipientAccountId": "123456789012",
        "userIdentity": {"type": "IAMUser", "arn": "arn:aws:iam::123456789012:user/ana"},
        "requestParameters": request,
    }
    return json.dumps({"detail-type": "AWS API Call via CloudTrail", "detail": record})


async def finding(folder, rounds):
    return await measure(folder, rounds, "buckets, roles and log groups", [BUCKET, ROLE, GROUP])


async def finding_in_log_groups(folder, rounds):
    """The hard case: these cost so little to refresh that starting the provider is most of it."""
    return await measure(folder, rounds, "log groups", [GROUP])


async def measure(folder, rounds, kinds, blocks):
    numbers = itertools.count()

    async def to_finding(event, address):
        """This includes the wait for more events, and storing the proposal."""
        await receive(app.ctx, [read_event(event)])
        while not (found := await look_if_due(app.ctx, app.ctx.estate.targets["network"])):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        assert found.narrow and address in found.survey.plan.addresses, found.error

    async def console_edit():
        number = next(numbers)
        request = {"logGroupName": f"group-{number}", "retentionInDays": 1}
        aws.do(f"logs.put_retention_policy(**{request})")
        return await timed(to_finding(event_of(request), f"aws_cloudwatch_log_group.g{number}"))

    with pytest.MonkeyPatch.context() as environment:
        async with open_account(environment) as aws:
            root = Root(folder / "root").build(code_of(blocks))
            async with opened(folder, team() + root.target()) as app:
                await scanned(app, 0)
                ours, theirs = await alternate(
                    rounds, console_edit, lambda: timed(tool(root.binary, "plan", cwd=root.path))
                )
    return [Row(f"Event to finding: {RESOURCES} {kinds} on moto", ours, "s", 0.8, theirs)]
