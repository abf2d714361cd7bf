"""Real servers that share a real PostgreSQL, and a database that goes away."""

import asyncio
import re
import resource
import time
from datetime import timedelta
from types import SimpleNamespace

import pytest

from driftgate_adapters.store.location import Server, open_store
from driftgate_bot.config.load import load
from tests.support.gateway import TOKEN
from tests.support.postgres import open_postgres
from tests.support.processes import (
    SOCKET_MODE,
    answers,
    cli,
    eventually,
    free_port,
    is_alive,
    logged,
    server,
)
from tests.support.roots import MOTD
from tests.support.slow_apply import mid_apply, runs, saved
from tests.support.wire import open_wire


@pytest.mark.slow
async def test_chat_and_a_worker_each_have_only_their_own_secrets(
    tmp_path, root, slack, configure, on_postgres
):
    root.write('variable "key" { sensitive = true }\n' + MOTD)
    configure(target='env_from.TF_VAR_key = "CLOUD_KEY"')
    slack.groups["SSRE"] = ["UDEE"]
    flags = ("--worker-only", "--environment", "prod")
    async with server(tmp_path, SOCKET_MODE, "--chat-only"):
        await slack.slash("UANA", "fix network")
        await slack.told("UANA", "No worker for prod is running")
        async with server(tmp_path, {"CLOUD_KEY": "marker-key"}, *flags, log="worker.log"):
            await logged(tmp_path, "watching 1 target", "worker.log")
            await slack.slash("UANA", "scan")
            card = await slack.card("#1 Drift")
            await slack.click("UDEE", card, "Approve")
            await slack.until(lambda: "#1 verified" in slack.thread_text(card))
    assert (root / "motd.txt").read_text() == "welcome" and slack.connections == 1
    assert "applying" in (tmp_path / "worker.log").read_text()
    assert "applying" not in (tmp_path / "serve.log").read_text()


@pytest.mark.slow
async def test_one_replica_holds_discords_gateway_and_another_takes_over(
    tmp_path, configure, gateway, postgres, on_postgres
):
    configure(top=f'discord.api_url = "{gateway.url}/api"', target="")
    env, took_gateway = {"DISCORD_TOKEN": TOKEN}, "holds Discord's gateway"

    def connected():
        return [socket for socket in gateway.sockets if not socket.closed]

    async with server(tmp_path, env) as first:
        await eventually(connected)
        async with server(tmp_path, env, log="second.log"):
            asked = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'SELECT pg_try_adv%'"
            await eventually(lambda: postgres.sql(on_postgres, asked))
            assert len(gateway.sockets) == 1
            first.kill()
            await logged(tmp_path, took_gateway, "second.log")
            await eventually(lambda: len(gateway.sockets) == 2)

            # A holder that loses its lock lets go of the gateway before it tries again.
            cut = "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'"
            postgres.sql(on_postgres, cut)
            await eventually(lambda: len(gateway.sockets) == 3)
            assert connected() == gateway.sockets[-1:]


@pytest.mark.slow
@pytest.mark.usefixtures("slow_root")
async def test_a_worker_that_is_cut_off_stops_its_tool_and_changes_nothing_later(
    tmp_path, root, slack, configure, postgres, on_postgres
):
    configure(top='lease = "3s"')
    async with open_wire(postgres.port) as wire:
        url = postgres.url(on_postgres).replace(str(postgres.port), str(wire.port))
        async with (
            server(tmp_path, SOCKET_MODE, "--chat-only"),
            server(tmp_path, {"DRIFTGATE_DATABASE": url}, "--worker-only", log="w.log") as worker,
        ):
            card = await mid_apply(slack, root)
            wire.whole.clear()
            await eventually(lambda: not is_alive(runs(root)[0]) and saved(root))
            await slack.card("#1 Interrupted")
            wire.whole.set()
            worker.terminate()
            assert await worker.wait() == 0
    assert (await cli(tmp_path, "history", "1", "--json")).json["events"][0][
        "event"
    ] == "interrupted"
    assert "unlock network" in card.text and len(runs(root)) == 1


@pytest.mark.slow
@pytest.mark.usefixtures("slow_root")
async def test_a_run_and_a_command_outlast_a_restart_of_the_database(
    tmp_path, tmp_path_factory, root, slack, configure
):
    ready = f"http://127.0.0.1:{(port := free_port())}/readyz"
    configure(top=f'http.listen = "127.0.0.1:{port}"')
    with open_postgres(tmp_path_factory.mktemp("own")) as postgres:
        env = {**SOCKET_MODE, "DRIFTGATE_DATABASE": postgres.url(postgres.create())}
        async with server(tmp_path, env):
            card = await mid_apply(slack, root)
            await asyncio.to_thread(postgres.stop)
            (root / "go").touch()
            await answers(ready, 503)
            await answers(ready.replace("readyz", "healthz"), 200)
            await slack.slash("UANA", "whoami")
            await asyncio.to_thread(postgres.start)
            await slack.told("UANA", "You are")
            await slack.until(lambda: "#1 verified" in slack.thread_text(card))
            await answers(ready, 200)
    assert len(runs(root)) == 1 and "Traceback" not in (tmp_path / "serve.log").read_text()


@pytest.mark.slow
@pytest.mark.usefixtures("slow_root")
@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_no_server_takes_a_run_for_dead_when_the_database_was_busy(
    request, tmp_path, root, slack, configure, store
):
    if store == "postgres":
        request.getfixturevalue("on_postgres")
    configure(top='lease = "2s"')
    async with server(tmp_path, SOCKET_MODE), server(tmp_path, SOCKET_MODE, log="second.log"):
        card = await mid_apply(slack, root)
        async with open_store(load(tmp_path / "driftgate.toml").database) as own, own.write():
            stalled_until = own.clock.now() + timedelta(seconds=7)
            await eventually(lambda: own.clock.now() > stalled_until)
        assert "#1 is running" in (await cli(tmp_path, "scan")).out
        (root / "go").touch()
        await slack.until(lambda: re.search("#1 (verified|failed|inter)", slack.thread_text(card)))
    assert "Fixed and verified" in card.text and len(runs(root)) == 1


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process")
@pytest.mark.slow
async def test_with_a_full_disk_a_click_is_refused_and_nothing_runs(
    tmp_path, root, slack, configure
):
    root.write(MOTD)
    configure()
    async with server(tmp_path, SOCKET_MODE) as process:
        card = await slack.card("#1 Drift")
        _, most = usual = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, most))
        await slack.click("UANA", card, "Approve")
        await slack.told("UANA", "Check its file and the disk")
        assert not (root / "motd.txt").exists()
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, usual)
        await slack.click("UANA", card, "Approve")
        await slack.card("Fixed and verified")
    assert (await cli(tmp_path, "audit", "verify")).code == 0


async def test_a_lease_is_claimed_past_a_writer_and_one_that_is_being_renewed_is_skipped(
    postgres, on_postgres
):
    location = Server(postgres.url(on_postgres))
    async with open_store(location) as one, open_store(location) as other:

        async def take(name, worker):
            async with other.claim() as tx:
                return await tx.leases.take(name, worker, now := other.clock.now(), now)

        assert await take("network", "slow")
        async with one.write() as tx:
            assert await tx.leases.renew("network", "slow", one.clock.now())
            assert not await take("network", "eager") and await take("cache", "eager")


async def test_the_time_is_the_databases_whatever_this_machines_clock_says(
    postgres, on_postgres, monkeypatch
):
    def database_time():
        return float(postgres.sql(on_postgres, "SELECT extract(epoch FROM clock_timestamp())"))

    async with open_store(Server(postgres.url(on_postgres))) as store:
        # As after a virtual machine is suspended for an hour.
        slow = SimpleNamespace(monotonic=lambda: time.monotonic() - 3600)
        monkeypatch.setattr("driftgate_adapters.store.postgres.time", slow)
        before = database_time()
        async with store.write():
            now = store.clock.now().timestamp()
        assert before <= now <= database_time()
