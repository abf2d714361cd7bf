"""The call that tells an outside monitor that the server works."""

import asyncio

import pytest
from aiohttp import web

from driftgate_bot.config.load import load
from driftgate_bot.server.heartbeat import Heartbeat, heartbeat_checks, require_usable_heartbeat
from driftgate_core.errors import DatabaseBusy, Refusal
from tests.support.loopback import serving
from tests.support.processes import server
from tests.support.world import fake_estate

TOP = 'heartbeat = { url_from = "PING", every = "1s" }'
SECRET = "5f1c9a7e-check-key"


@pytest.fixture
async def calls(monkeypatch):
    """The monitor's calls. It answers the first with an error."""
    received, statuses = asyncio.Queue(), [503]

    async def ping(request):
        received.put_nowait(request.method)
        return web.Response(status=statuses.pop() if statuses else 200)

    async with serving([web.get(f"/{SECRET}", ping)]) as url:
        monkeypatch.setenv("PING", f"{url}/{SECRET}")
        yield received


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["fails", "hangs"])
async def test_it_stops_while_rounds_do_not_succeed(calls, make_world, monkeypatch, trouble):
    world, mended, done = await make_world(top=TOP), asyncio.Event(), asyncio.Event()
    loops, heartbeat = world.loops(), Heartbeat(lambda: world.app.config)
    tick, began = loops.tick, asyncio.Event()

    async def troubled():
        began.set()
        if trouble == "fails" and not mended.is_set():
            raise DatabaseBusy
        await mended.wait()
        return await tick()

    beating = asyncio.create_task(heartbeat.run())
    working = asyncio.create_task(loops.run(done, heartbeat.round_succeeded))
    try:
        async with asyncio.timeout(60):
            await calls.get()
            monkeypatch.setattr(loops, "tick", troubled)
            loops.wake()
            await began.wait()
            # A round that had ended before the trouble may still get its call.
            await asyncio.sleep(2)
            before = calls.qsize()
            await asyncio.sleep(2.5)
            assert calls.qsize() == before <= 1
            mended.set()
            for _ in range(before + 1):
                await calls.get()
    finally:
        beating.cancel()
        for event in (mended, done):
            event.set()
        loops.wake()
        await asyncio.wait([beating, working])
        await loops.scans.finished()


@pytest.mark.slow
async def test_a_server_calls_again_after_an_error_and_never_logs_the_url(calls, tmp_path):
    (tmp_path / "driftgate.toml").write_text(fake_estate(top=TOP))
    async with server(tmp_path, None, "--worker-only"), asyncio.timeout(90):
        assert [await calls.get(), await calls.get()] == ["GET", "GET"]
    log = (tmp_path / "serve.log").read_text()
    assert "127.0.0.1 answered 503 to the heartbeat" in log and SECRET not in log


@pytest.mark.parametrize(
    ("url", "verdict"),
    [
        (f"https://monitor.test/{SECRET}", "ok"),
        ("", "warning"),
        (SECRET, "failed"),
        (f"ftp://monitor.test/{SECRET}", "failed"),
        (f"http://monitor.test:port/{SECRET}", "failed"),
    ],
)
def test_the_url_is_checked_and_not_shown(tmp_path, monkeypatch, url, verdict):
    monkeypatch.setenv("PING", url)
    (tmp_path / "driftgate.toml").write_text(fake_estate(top=TOP))
    config = load(tmp_path / "driftgate.toml")
    (check,) = heartbeat_checks(config)
    assert check.result == verdict and SECRET not in check.detail
    assert not url or url in config.provisions.secrets
    if verdict == "failed":
        with pytest.raises(Refusal, match="PING isn't an http or https URL"):
            require_usable_heartbeat(config)
    else:
        require_usable_heartbeat(config)
