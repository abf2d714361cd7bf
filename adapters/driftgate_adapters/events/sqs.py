"""An SQS queue, through boto3, which is imported only when a queue is used."""

import asyncio
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from driftgate_core.errors import BackendError
from driftgate_core.text import clip, one_line

# The longest wait and the largest batch that SQS allows.
_WAIT_SECONDS, _BATCH = 20, 10
_AWS_HOST = re.compile(r".*\.(amazonaws\.com(\.cn)?|api\.aws)")
_REGION = re.compile(r"(?:^|\.)([a-z]{2,4}(?:-[a-z]+)+-\d+)\.")
# The arguments of a session that `.env` may give. boto3 itself reads only the environment.
_SESSION = {
    "aws_access_key_id": "AWS_ACCESS_KEY_ID",
    "aws_secret_access_key": "AWS_SECRET_ACCESS_KEY",
    "aws_session_token": "AWS_SESSION_TOKEN",
    "profile_name": "AWS_PROFILE",
}
_ADVICE = {
    "NonExistentQueue|QueueDoesNotExist": "Check the queue's URL.",
    "AccessDenied": "Give driftgate the IAM policy from manifests/aws-events.",
    "Credentials|Token|Signature|Profile": "Check this server's AWS credentials.",
    "Connect|Timeout": "Check the queue's URL, and that this server can reach it.",
}


class QueueError(BackendError):
    """The queue can't be used."""


@dataclass(frozen=True)
class Message:
    id: str
    receipt: str
    body: str = field(repr=False)


def require_boto3() -> None:
    if find_spec("boto3") is None:
        raise QueueError("Reading a queue needs boto3. Install driftgate[aws].")


async def _in_daemon_thread(work: Callable[[], Any]) -> Any:
    """Run a blocking call. Unlike `to_thread`, a long poll doesn't hold up the process's exit."""
    future: Future[Any] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, name="sqs", daemon=True).start()
    return await asyncio.wrap_future(future)


@dataclass(frozen=True)
class Location:
    """Where a queue is, and how to sign in to it."""

    url: str
    endpoint: str
    region: str
    session: Mapping[str, str] = field(repr=False)


def locate(url: str, variables: Mapping[str, str]) -> Location:
    parts = urlsplit(url)
    host, endpoint = parts.hostname or "", f"{parts.scheme}://{parts.netloc}"
    region = variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION") or "us-east-1"
    if _AWS_HOST.fullmatch(host):
        # Only the oldest form of URL, which is us-east-1's, names no region.
        region = found[1] if (found := _REGION.search(host)) else "us-east-1"
        override = variables.get("AWS_ENDPOINT_URL_SQS") or variables.get("AWS_ENDPOINT_URL")
        endpoint = override or endpoint
    session = {key: variables[name] for key, name in _SESSION.items() if variables.get(name)}
    return Location(url.rstrip("/"), endpoint, region, session)


class Queue:
    """One queue. Its methods raise `QueueError`, and are called one at a time."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._client: Any = None

    def _connect(self) -> Any:
        import boto3
        from botocore.config import Config

        config = Config(
            connect_timeout=10,
            read_timeout=_WAIT_SECONDS + 10,
            retries={"mode": "standard", "total_max_attempts": 1},
            user_agent_extra="driftgate",
        )
        session = boto3.Session(region_name=self.location.region, **self.location.session)
        return session.client("sqs", endpoint_url=self.location.endpoint, config=config)

    async def _call(self, method: str, **arguments: Any) -> Any:
        def call() -> Any:
            self._client = self._client or self._connect()
            return getattr(self._client, method)(QueueUrl=self.location.url, **arguments)

        require_boto3()
        try:
            return await _in_daemon_thread(call)
        # Besides its own errors, boto3 lets those of its parsers and credential sources through.
        except Exception as error:
            # A new client looks for credentials again.
            self._client = None
            said = clip(one_line(str(error)), 300).rstrip(".")
            described = f"{type(error).__name__} {said}"
            advice = (text for words, text in _ADVICE.items() if re.search(words, described))
            raise QueueError(f"{said}. {next(advice, '')}".strip()) from None

    async def receive(self, *, wait: bool = True) -> list[Message]:
        answer = await self._call(
            "receive_message",
            MaxNumberOfMessages=_BATCH,
            WaitTimeSeconds=_WAIT_SECONDS if wait else 0,
        )
        return [
            Message(each["MessageId"], each["ReceiptHandle"], each.get("Body", ""))
            for each in answer.get("Messages", [])
        ]

    async def delete(self, messages: Sequence[Message]) -> None:
        entries = [
            {"Id": str(number), "ReceiptHandle": message.receipt}
            for number, message in enumerate(messages)
        ]
        answer = await self._call("delete_message_batch", Entries=entries)
        if failed := answer.get("Failed"):
            raise QueueError(
                f"SQS didn't delete a message ({failed[0].get('Code')}), so it will come again. "
                "Check that driftgate may call sqs:DeleteMessage."
            )

    async def waiting(self) -> int:
        """Return about how many messages wait, without taking any."""
        name = "ApproximateNumberOfMessages"
        answer = await self._call("get_queue_attributes", AttributeNames=[name])
        return int(answer.get("Attributes", {}).get(name, 0))
