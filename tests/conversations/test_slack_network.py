"""The socket's comings and goings, and Slack behind a proxy."""

import os
import ssl
from datetime import UTC, datetime

import pytest

from driftgate_adapters.chat.slack import client
from driftgate_adapters.chat.slack.connection import SlackAccess, open_slack
from driftgate_core.commands.chat_service import ChatService
from driftgate_core.errors import ChatUnavailable
from driftgate_core.messages import message as m
from driftgate_core.messages.outgoing import Delivery
from tests.support.certificates import certificate
from tests.support.loopback import serving
from tests.support.processes import free_port
from tests.support.proxy import open_proxy
from tests.support.slack import APP_TOKEN, BOT_TOKEN
from tests.support.world import PROD

FILE = m.Message(blocks=(m.text("Plan"),), attachment=m.Attachment("plan.txt", "~ update"))
UPLOAD = Delivery(1, PROD, FILE, None, None, 1, "n1", False, None, None, None, datetime.now(UTC))


@pytest.fixture
def connect(world, slack, stack):
    async def connect(ping=5):
        access = SlackAccess(f"{slack.url}/api/", BOT_TOKEN, APP_TOKEN, ping=ping)
        adapter = await stack.enter_async_context(open_slack(access, world.ctx.estate))
        listening = adapter.listening(ChatService(world.ctx), world.app.store.alone)
        await stack.enter_async_context(listening)
        return adapter

    return connect


async def ask(slack):
    slack.private.clear()
    await slack.slash("UANA", "whoami")
    await slack.told("UANA", "You are")


@pytest.mark.slow
async def test_each_attempt_has_a_new_address(connect, slack, caplog):
    slack.expiring = 2
    adapter = await connect(ping=0.3)
    await slack.until(lambda: slack.tickets_tried)
    assert not await adapter.ready()
    await ask(slack)
    assert await adapter.ready()
    slack.expiring = 1
    await slack.sockets[0].close()
    await slack.until(lambda: len(slack.tickets_tried) == 4)
    assert not await adapter.ready()
    await ask(slack)
    assert await adapter.ready() and len(set(slack.tickets_tried)) == len(slack.tickets_tried)
    assert "can't open Slack's socket" in caplog.text and "ticket" not in caplog.text


@pytest.mark.slow
async def test_a_socket_that_is_ending_serves_until_it_is_closed(connect, slack):
    adapter = await connect(ping=0.5)
    await ask(slack)
    await slack.sockets[0].send_json({"type": "disconnect", "reason": "warning"})
    await slack.until(lambda: len(slack.sockets) == 2)
    slack.sockets.reverse()
    await ask(slack)
    await slack.sockets[-1].close()
    await slack.until(lambda: len(slack.sockets) == 1)
    await ask(slack)
    assert await adapter.ready() and slack.connections == 2


@pytest.mark.slow
async def test_a_socket_outlasts_the_time_limit_of_a_call(connect, slack, monkeypatch):
    monkeypatch.setattr(client, "CALL_SECONDS", 1)
    await connect()
    await ask(slack)
    with pytest.raises(TimeoutError):
        await slack.until(lambda: not slack.sockets, seconds=2)
    await ask(slack)
    assert slack.connections == 1


@pytest.fixture
async def hosts(slack, stack, tmp_path, monkeypatch):
    """Serves each of Slack's four hosts over TLS, and returns them as a proxy is asked for them."""
    for name in [it for it in os.environ if it.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    tls = certificate(tmp_path / "slack.pem")
    trusting = ssl.create_default_context(cafile=tmp_path / "slack.pem")
    monkeypatch.setattr("aiohttp.connector._SSL_CONTEXT_VERIFIED", trusting)
    urls = [await stack.enter_async_context(serving(slack.routes(), tls)) for _ in range(4)]
    slack.url, slack.hosts = (
        urls[0],
        dict(zip(("socket", "upload", "respond"), urls[1:], strict=True)),
    )
    return [it.removeprefix("https://") for it in urls]


@pytest.mark.slow
@pytest.mark.parametrize("direct", ["none", "the socket", "all"])
async def test_everything_takes_the_proxy_but_for_no_proxy(
    hosts, connect, slack, stack, monkeypatch, direct
):
    proxy = await stack.enter_async_context(open_proxy("ana:secret"))
    no_proxy, proxied = {
        "none": ("", hosts),
        "the socket": (hosts[1], [hosts[0], *hosts[2:]]),
        "all": ("localhost, 127.0.0.1", []),
    }[direct]
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    adapter = await connect()
    await ask(slack)
    await adapter.chat.post(UPLOAD)
    assert slack.posts[0].file and slack.answers
    assert set(proxy.requests) == {("CONNECT", host) for host in proxied}


@pytest.mark.parametrize("fault", ["login", "down", "no address"])
async def test_a_proxy_that_fails_is_named(hosts, world, slack, stack, monkeypatch, fault):
    proxy = await stack.enter_async_context(open_proxy("ana:secret"))
    address = {
        "login": proxy.url.replace("secret", "hunter2"),
        "down": f"127.0.0.1:{free_port()}",
        "no address": "http://ana:hunter2@:x",
    }[fault]
    monkeypatch.setenv("HTTPS_PROXY", address)
    async with open_slack(SlackAccess(f"{slack.url}/api/", BOT_TOKEN), world.ctx.estate) as adapter:
        with pytest.raises(ChatUnavailable, match="HTTPS_PROXY") as outage:
            await adapter.chat.post(UPLOAD)
    assert not outage.value.maybe_sent and "hunter2" not in str(outage.value)
