"""Deploys behind a real HAProxy. Each takes many runs of Ansible, so the tests are long."""

import asyncio
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock
from urllib.request import Request, urlopen

import pytest

from driftgate_core.errors import BackendError
from driftgate_core.messages.card import card
from driftgate_core.model.catalog import Order
from tests.support.fakes import words
from tests.support.haproxy import haproxy
from tests.support.load import steady_load
from tests.support.playbooks import open_addresses
from tests.support.processes import ME, cli, eventually, start
from tests.support.site import Site, approved, carried_out, propose
from tests.support.world import ANA, OLGA

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
BOTH_UP = {"web1": "UP", "web2": "UP"}
WEB1_LEFT = ["web1: put back in the load balancer"]
TRAFFIC = {"paths": ("/", "/slow", "/slow", "/slow"), "cookies": ("server=web1", "server=web2")}


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path, ("web1", "web2")) as made:
        made.start("one")
        yield made


@pytest.fixture
def lb(site):
    with haproxy(site.folder / "lb", site.ports, check="/lb") as made:
        yield made


def config(site, lb, extra="", patience="5s"):
    table = f'balancer = {{ hosts = "other", socket = "{lb.socket}", backend = "api"{extra} }}'
    return site.config(table).replace('"100ms"', f'"{patience}"')


async def settled(lb, **status):
    await eventually(lambda: lb.status() == BOTH_UP | status)


@pytest.fixture
def hold(site, lb):
    """Opens a request that stays on web1 until the function that it returns is called."""
    flag = site.ansible.on("web1", "hold")
    with ThreadPoolExecutor() as pool:

        async def begin():
            flag.touch()
            request = Request(f"{lb.url}/held", headers={"Cookie": "server=web1"})
            answer = pool.submit(lambda: urlopen(request).read().decode())
            await eventually(lambda: "one /held" in site.requests("web1"))

            def end():
                flag.unlink()
                return answer.result()

            return end

        yield begin
        flag.unlink(missing_ok=True)


async def test_no_request_fails_in_a_deploy_or_in_the_rollback_of_a_bad_one(site, lb, make_world):
    world = await make_world(config(site, lb))
    await settled(lb)
    with steady_load(lb.url, **TRAFFIC) as load:
        site.commit("two")
        good = await carried_out(world, "deploy network ref=main")
        assert site.serving() == ["two", "two"] and lb.status() == BOTH_UP
        site.commit("bad")
        bad = await carried_out(world, "deploy network ref=main", "unverified")
        load.wait_for(20)
    assert load.failures == [] and set(load.answers) == {"one", "two"}
    assert bad.receipt.undone and site.serving() == ["two", "two"] and lb.status() == BOTH_UP
    # Only driftgate's own checks, which don't go through the balancer, reached the bad release.
    assert {it for it in site.requests("web1") if "bad" in it} == {"bad /ready", "bad /home"}
    assert await open_addresses(world) == [] and not good.plan.caution
    assert [it.split(",")[0] for it in good.plan.addresses[2:]] == [
        *("3. web1: drain on other", "4. web1: switch", "5. web1: once healthy"),
        *("6. web2: drain on other", "7. web2: switch", "8. web2: once healthy"),
    ]
    assert "Left undone" not in words(card(bad, world.ctx.estate))


async def test_the_same_load_sees_failures_without_draining(site, lb, make_world):
    world = await make_world(site.config())
    await settled(lb)
    with steady_load(lb.url, **TRAFFIC) as load:
        site.commit("bad")
        await carried_out(world, "deploy network ref=main", "unverified")
    assert load.failures and {"bad /", "bad /slow"} & site.requests("web1")


async def test_a_host_that_haproxy_finds_unhealthy_gets_no_request(site, lb, make_world):
    world = await make_world(config(site, lb))
    await settled(lb)
    site.commit("bad at /lb")
    with steady_load(lb.url) as load:
        bad = await carried_out(world, "deploy network ref=main", "unverified")
    assert "HAProxy doesn't serve web1. It is DOWN" in bad.receipt.error and bad.receipt.undone
    assert load.failures == [] and set(load.answers) == {"one"} and lb.status() == BOTH_UP


async def test_a_persons_drain_stays_and_the_last_host_is_announced(site, lb, make_world):
    world = await make_world(config(site, lb))
    lb.ask("set server api/web2 state drain")
    await settled(lb, web2="DRAIN")
    proposal = await propose(world, "restart network")
    assert proposal.state == "pending" and "web1 is the last host serving" in proposal.plan.caution
    assert "Someone else drained web2 on other. It stays drained." in proposal.plan.script.preface
    before = site.pid("web1"), site.pid("web2")
    await approved(world, proposal)
    assert site.pid("web1") not in before and site.pid("web2") not in before
    await settled(lb, web2="DRAIN")
    assert await open_addresses(world) == []
    assert await world.refused(OLGA, "run undrain network") == "nothing_to_fix"
    named = await propose(world, "undrain network host=WEB2")
    assert named.state == "pending" and named.plan.caution == "Someone else drained web2."


async def test_a_host_that_has_become_the_last_is_not_drained(site, lb, make_world):
    world = await make_world(config(site, lb))
    await settled(lb)
    async with world.session() as session:
        prepared = await session.prepare(Order("restart", {"host": "web1"}))
        os.kill(site.pid("web2"), signal.SIGKILL)
        await settled(lb, web2="DOWN")
        with pytest.raises(BackendError, match="web1 is now the last host serving on other"):
            await prepared.apply(Mock())
    assert lb.status()["web1"] == "UP"


async def test_a_host_that_a_person_has_put_back_is_not_left_drained(site, lb, make_world):
    world = await make_world(config(site, lb))
    lb.ask("set server api/web1 state drain")
    pid = site.pid()
    async with world.session() as session:
        prepared = await session.prepare(Order("restart", {"host": "web1"}))
        lb.ask("set server api/web1 state ready")
        await settled(lb)
        with pytest.raises(BackendError, match="Someone put web1 back after the review"):
            await prepared.apply(Mock())
    assert (site.pid(), lb.status()) == (pid, BOTH_UP)


async def test_a_rollback_begins_with_the_host_that_has_stopped_serving(site, lb, make_world):
    world = await make_world(config(site, lb))
    await settled(lb)
    site.commit("two")
    async with world.session() as session:
        prepared = await session.prepare(Order("deploy", {"ref": "main"}))
        await prepared.apply(Mock())
        os.kill(site.pid("web1"), signal.SIGKILL)
        await settled(lb, web1="DOWN")
        await prepared.undo(Mock())
    assert site.serving() == ["one", "one"] and lb.status() == BOTH_UP


async def test_connections_that_outlast_the_limit(site, lb, make_world, hold):
    world = await make_world(config(site, lb, ', drain_timeout = "1s"'))
    await settled(lb)
    end, pid = await hold(), site.pid()
    stopped = await propose(world, "restart network")
    assert stopped.state == "failed" and (site.pid(), lb.status()) == (pid, BOTH_UP)
    assert "web1 still had 1 connection after 1s, so it was put back" in stopped.receipt.error
    assert await open_addresses(world) == []

    world = await make_world(config(site, lb, ', drain_timeout = "1s", on_timeout = "continue"'))
    went_on = await propose(world, "restart network host=web1")
    assert went_on.state == "verified" and "still had 1 connection" in went_on.receipt.output
    with pytest.raises(OSError, match="502"):
        end()


async def test_a_cancelled_run_leaves_a_finding_until_the_host_serves(site, lb, make_world, hold):
    world = await make_world(config(site, lb, ', drain_timeout = "10m"'))
    await settled(lb)
    end = await hold()
    site.commit("two")
    proposal = await propose(world, "deploy network ref=main")
    await world.ok(ANA, f"approve {proposal.id}")
    work = asyncio.create_task(world.work())
    await eventually(lambda: lb.status()["web1"] == "DRAIN", 300)
    await world.ok(ANA, f"cancel {proposal.id}")
    await work
    shown = words(card(await world.proposal(proposal.id), world.ctx.estate))
    assert f"Left undone: {WEB1_LEFT[0]}" in shown and await open_addresses(world) == WEB1_LEFT
    assert end() == "one"

    os.kill(site.pid(), signal.SIGKILL)
    assert (await propose(world, "undrain network")).state == "failed"
    await world.scan()
    await world.flush()
    assert await open_addresses(world) == ["home (check)", *WEB1_LEFT]
    assert "“run undrain network” puts it back" in world.chat.said()
    site.restart("web1")
    assert (await propose(world, "undrain network")).state == "verified"
    assert lb.status() == BOTH_UP and WEB1_LEFT[0] not in await open_addresses(world)


async def test_a_killed_worker_leaves_a_finding(tmp_path, site, lb, hold):
    text = config(site, lb, ', drain_timeout = "10m"').replace("cli:cy", ME)
    lines = [it for it in text.splitlines() if not it.startswith("checks")]
    (tmp_path / "driftgate.toml").write_text("\n".join(['lease = "10s"', *lines]))
    await settled(lb)
    end = await hold()
    worker = await start(tmp_path, "run", "restart", "network", env={"TMPDIR": str(tmp_path)})
    await eventually(lambda: lb.status()["web1"] == "DRAIN", 300)
    worker.kill()
    await worker.wait()
    assert end() == "one"

    async def findings():
        return (await cli(tmp_path, "findings")).out

    async def reported():
        return WEB1_LEFT[0] in await findings()

    await eventually(reported, 300)
    assert "“run undrain network” puts it back" in await findings()
    assert (await cli(tmp_path, "scan", "network")).code == 3
    lb.ask("set server api/web1 state ready")
    await settled(lb)
    assert await reported()
    assert (await cli(tmp_path, "scan", "network")).code == 0 and not await reported()


@pytest.mark.parametrize(
    ("right", "wrong", "why"),
    [
        ('hosts = "other"', 'hosts = "other,lost"', "“lost” matches no host"),
        ('backend = "api"', 'backend = "apj"', "no server web. in a backend apj"),
        ('backend = "api"', 'backend = "api", server = "web1"', "Several hosts are api/web1"),
    ],
)
async def test_a_wrong_balancer_table_stops_a_deploy(site, lb, make_world, right, wrong, why):
    world = await make_world(config(site, lb).replace(right, wrong))
    site.commit("two")
    assert re.search(why, str((await world.say(OLGA, "run deploy network ref=main")).refusal))
