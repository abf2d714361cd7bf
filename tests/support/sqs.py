"""A stand-in for one SQS queue, with its JSON protocol and its limits."""

import asyncio
import json
import uuid
from contextlib import asynccontextmanager

from aiohttp import web

from tests.support.loopback import serving


class Sqs:
    def __init__(self):
        self.url, self.refusing = "", {}
        # Bodies by message ID, and the IDs of those in flight by receipt.
        self.messages, self.in_flight = {}, {}
        self.polling = 0
        self._arrived = asyncio.Event()

    def send(self, *bodies):
        for body in bodies:
            self.messages[str(uuid.uuid4())] = body if isinstance(body, str) else json.dumps(body)
        self._arrived.set()

    def time_out(self):
        """Let the visibility timeout pass."""
        self.in_flight.clear()
        self._arrived.set()

    def _visible(self):
        return [each for each in self.messages if each not in self.in_flight.values()]

    async def _receive(self, asked):
        assert 1 <= asked["MaxNumberOfMessages"] <= 10 and 0 <= asked["WaitTimeSeconds"] <= 20
        if asked["WaitTimeSeconds"] and not self._visible():
            self.polling += 1
            self._arrived.clear()
            # Time doesn't pass here, so a long poll lasts until something happens.
            await self._arrived.wait()
            self.polling -= 1
        taken = {str(uuid.uuid4()): it for it in self._visible()[: asked["MaxNumberOfMessages"]]}
        self.in_flight |= taken
        messages = [
            {"MessageId": each, "ReceiptHandle": receipt, "Body": self.messages[each]}
            for receipt, each in taken.items()
        ]
        return {"Messages": messages} if messages else {}

    def _delete(self, entries):
        assert 1 <= len(entries) == len({each["Id"] for each in entries}) <= 10
        for entry in entries:
            del self.messages[self.in_flight.pop(entry["ReceiptHandle"])]
        return {"Successful": [{"Id": each["Id"]} for each in entries], "Failed": []}

    async def handle(self, request):
        call = request.headers["X-Amz-Target"].removeprefix("AmazonSQS.")
        asked = json.loads(await request.read())
        assert "/sqs/aws4_request" in request.headers["Authorization"]
        error = self.refusing.get(call) if asked["QueueUrl"] == self.url else "QueueDoesNotExist"
        if error:
            body = {"__type": f"com.amazonaws.sqs#{error}", "message": "Refused."}
            return web.json_response(body, status=400)
        if call == "ReceiveMessage":
            return web.json_response(await self._receive(asked))
        if call == "DeleteMessageBatch":
            return web.json_response(self._delete(asked["Entries"]))
        waiting = {"ApproximateNumberOfMessages": str(len(self._visible()))}
        return web.json_response({"Attributes": waiting})


@asynccontextmanager
async def open_sqs(monkeypatch):
    """With credentials of its own, so that boto3 looks for none."""
    for name, value in {
        "ACCESS_KEY_ID": "testing",
        "SECRET_ACCESS_KEY": "testing",
        "CONFIG_FILE": "/dev/null",
        "SHARED_CREDENTIALS_FILE": "/dev/null",
        "EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    sqs = Sqs()
    async with serving([web.post("/", sqs.handle)]) as url:
        sqs.url = f"{url}/123456789012/driftgate"
        try:
            yield sqs
        finally:
            sqs.time_out()
