"""How events get in: by webhook, and from a queue with the real boto3."""

import json
import signal
import sys

import aiohttp
import pytest
from aiohttp import web

from driftgate_adapters.events import queue_reader
from driftgate_adapters.events.cloudtrail.record import LARGEST_EVENT
from driftgate_adapters.events.queue_reader import QueueReader
from driftgate_adapters.events.sqs import Queue, locate
from driftgate_adapters.events.webhook import Webhook
from driftgate_bot.config.load import load
from driftgate_bot.config.queue_checks import queue_checks, require_queue_library
from driftgate_core.errors import Refusal
from driftgate_core.workflows.findings.cloud_names import hashed
from tests.support.cloudtrail import event
from tests.support.fakes import busy
from tests.support.loopback import serving
from tests.support.processes import answers, eventually, free_port, logged, server
from tests.support.sqs import open_sqs
from tests.support.world import fake_estate, team

BEARER = {"Authorization": "Bearer sesame"}


async def stored(world, name="sg-1"):
    async with world.ctx.store.write() as tx:
        found = await tx.cloud_events.naming(hashed(world.ctx, [name]))
    return sorted(each.event.edit.id for each in found)


async def post(url, body, headers=BEARER):
    data = body if isinstance(body, str) else json.dumps(body)
    async with aiohttp.request("POST", url, data=data, headers=headers) as response:
        return response.status, await response.text()


@pytest.fixture
async def webhook(world):
    async with serving([web.post("/events", Webhook(world.ctx, "sesame").handle)]) as url:
        yield f"{url}/events"


@pytest.fixture
async def sqs(monkeypatch):
    async with open_sqs(monkeypatch) as opened:
        yield opened


@pytest.fixture
def reader(world, sqs):
    return QueueReader("main", Queue(locate(sqs.url, {})), lambda: world.ctx)


async def test_a_posted_event_is_stored_once_and_without_its_parameters(world, webhook):
    sent = event("ssm:PutParameter", {"name": "/app/db", "value": "hunter2"}, eventID="a")
    assert [(await post(webhook, sent))[0] for _ in range(2)] == [200, 200]
    assert await stored(world, "/app/db") == ["a"]
    assert b"hunter2" not in world.stored_bytes()


@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_the_webhook_says_why_it_takes_nothing(world, webhook, monkeypatch):
    assert (await post(webhook, event(), {}))[0] == 401
    assert (await post(webhook, event(), {"Authorization": "Bearer other"}))[0] == 401
    assert (await post(webhook, json.dumps(event()).ljust(LARGEST_EVENT + 1)))[0] == 413
    status, said = await post(webhook, "{")
    assert status == 400 and "isn't JSON" in said
    status, said = await post(webhook, event(readOnly=True))
    assert (status, json.loads(said)["skipped"]) == (200, "a read")
    with monkeypatch.context() as patched:
        patched.setattr(world.ctx.store, "write", busy)
        assert (await post(webhook, event()))[0] == 503
    assert await stored(world) == []


@pytest.mark.slow
async def test_a_malformed_message_costs_only_itself(world, sqs, reader, caplog):
    wrapped = {"Type": "Notification", "Message": json.dumps(event(eventID="b"))}
    sqs.send(event(eventID="a"), "password=hunter2", event(errorCode="Denied"), wrapped)
    assert await reader.read_once(wait=True)
    assert await stored(world) == ["a", "b"] and not sqs.messages
    assert "dropped message" in caplog.text and "hunter2" not in caplog.text


@pytest.mark.slow
async def test_a_message_is_deleted_only_once_stored(world, sqs, reader, monkeypatch):
    sqs.send(event(eventID="a"), event(eventID="b"))
    with monkeypatch.context() as patched:
        patched.setattr(world.ctx.store, "write", busy)
        assert not await reader.read_once(wait=True)
    assert len(sqs.messages) == 2
    sqs.time_out()
    sqs.refusing["DeleteMessageBatch"] = "AccessDenied"
    assert not await reader.read_once(wait=True)
    sqs.time_out()
    sqs.refusing.clear()
    assert await reader.read_once(wait=True)
    assert await stored(world) == ["a", "b"] and not sqs.messages


@pytest.mark.slow
async def test_an_event_that_cannot_be_stored_holds_up_no_other(world, sqs, reader, monkeypatch):
    receive = queue_reader.receive

    async def choosy(ctx, events, **counts):
        if any(each.edit.id == "b" for each in events):
            raise ValueError
        await receive(ctx, events, **counts)

    monkeypatch.setattr(queue_reader, "receive", choosy)
    sqs.send(*(event(eventID=each) for each in "abc"))
    assert await reader.read_once(wait=True)
    assert await stored(world) == ["a", "c"] and len(sqs.messages) == 1


@pytest.mark.slow
async def test_a_queue_that_cannot_be_read_is_tried_less_and_less(world, sqs, reader, caplog):
    class Enough(Exception):
        pass

    async def sleep(seconds):
        world.clock.slept.append(seconds)
        if len(world.clock.slept) == 8:
            raise Enough

    world.clock.sleep, sqs.refusing["ReceiveMessage"] = sleep, "AccessDenied"
    with pytest.raises(Enough):
        await reader.run()
    assert world.clock.slept == [1, 2, 4, 8, 16, 32, 60, 60]
    assert caplog.text.count("can't read events from main") == 1
    assert "IAM policy" in reader.error


@pytest.mark.parametrize(
    ("host", "region"),
    [
        ("sqs.eu-west-1.amazonaws.com", "eu-west-1"),
        ("sqs-fips.us-gov-west-1.amazonaws.com", "us-gov-west-1"),
        ("sqs.cn-north-1.amazonaws.com.cn", "cn-north-1"),
        ("vpce-1-a-us-west-2a.sqs.us-west-2.vpce.amazonaws.com", "us-west-2"),
        ("ap-south-1.queue.amazonaws.com", "ap-south-1"),
        ("queue.amazonaws.com", "us-east-1"),
        ("127.0.0.1:5000", "ca-central-1"),
    ],
)
def test_the_region_and_the_endpoint_are_the_urls(host, region):
    found = locate(f"https://{host}/123456789012/q", {"AWS_REGION": "ca-central-1"})
    assert (found.endpoint, found.region) == (f"https://{host}", region)


def configured(folder, url):
    path = folder / "driftgate.toml"
    path.write_text(f'{fake_estate()}\n[events.main]\nsqs = "{url}"')
    return load(path)


def test_an_arn_is_no_url(tmp_path):
    with pytest.raises(Refusal, match=r"events\.main\.sqs.*the queue's URL"):
        configured(tmp_path, "arn:aws:sqs:us-east-1:123456789012:driftgate")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(Refusal, match=r"events\.main.*driftgate\[aws\]"):
        require_queue_library(configured(tmp_path, "http://127.0.0.1:1/123456789012/q"))


@pytest.mark.slow
async def test_doctor_checks_a_queue_and_takes_nothing(tmp_path, sqs):
    sqs.send(event())
    (check,) = await queue_checks(configured(tmp_path, sqs.url))
    assert check.result == "ok" and "1 message waiting" in check.detail and not sqs.in_flight
    (check,) = await queue_checks(configured(tmp_path, f"{sqs.url}-typo"))
    assert check.result == "failed" and "Check the queue's URL" in check.detail


@pytest.mark.slow
async def test_a_server_follows_reloads_and_stops_during_a_long_poll(tmp_path, sqs):
    address = f"127.0.0.1:{free_port()}"

    def configure(url):
        top = f'http.listen = "{address}"\nevents.main.sqs = "{url}"\ntargets = {{}}'
        (tmp_path / "driftgate.toml").write_text(team(top=top))

    async def failing():
        async with aiohttp.request("GET", f"http://{address}/metrics", headers=BEARER) as response:
            return 'driftgate_queue_failing{queue="main"} 1' in await response.text()

    configure(f"{sqs.url}-typo")
    async with server(tmp_path, {"DRIFTGATE_METRICS_TOKEN": "sesame"}) as process:
        await answers(f"http://{address}/readyz", 200)
        await eventually(failing)
        assert (await post(f"http://{address}/events", event()))[0] == 404

        configure(sqs.url)
        (tmp_path / ".env").write_text("DRIFTGATE_EVENTS_TOKEN=sesame")
        process.send_signal(signal.SIGHUP)
        await eventually(lambda: sqs.polling)
        assert not await failing()
        assert (await post(f"http://{address}/events", event()))[0] == 200

        process.send_signal(signal.SIGHUP)
        await logged(tmp_path, "reloaded; ", times=2)
        sqs.send(event())
        await eventually(lambda: not sqs.messages and sqs.polling)
        process.terminate()
        assert await process.wait() == 0 and sqs.polling
