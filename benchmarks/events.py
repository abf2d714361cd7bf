"""From a CloudTrail event to its finding, on a root of log groups in moto.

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
CODE = PROVIDER + "".join(
    f'resource "aws_cloudwatch_log_group" "g{n}" {{\n'
    f'  name              = "group-{n}"\n  retention_in_days = 7\n}}\n'
    for n in range(RESOURCES)
)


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
            root = Root(folder / "root").build(CODE)
            async with opened(folder, team() + root.target()) as app:
                await scanned(app, 0)
                ours, theirs = await alternate(
                    rounds, console_edit, lambda: timed(tool(root.binary, "plan", cwd=root.path))
                )
    return [Row(f"Event to finding: {RESOURCES} AWS resources on moto", ours, "s", 0.8, theirs)]
