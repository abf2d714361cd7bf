"""The module that talks to HAProxy, without Ansible around it."""

import asyncio
import time
from urllib.request import Request, urlopen

import pytest

from driftgate_adapters.backends.service.playbooks.library.driftgate_haproxy import Refused, Server
from tests.support.haproxy import haproxy
from tests.support.processes import eventually
from tests.support.site import Site


@pytest.fixture
async def lb(tmp_path):
    with Site(tmp_path, ("web1", "web2")) as site:
        site.start("one")
        with haproxy(tmp_path / "lb", site.ports) as made:
            await eventually(lambda: set(made.status().values()) == {"UP"})
            yield made


def in_a_minute():
    return time.monotonic() + 60


async def test_a_drained_server_gets_no_sticky_session_until_it_is_put_back(lb):
    def requests_to_web1():
        before = int(lb.column("stot")["web1"])
        urlopen(Request(lb.url, headers={"Cookie": "server=web1"})).close()
        return int(lb.column("stot")["web1"]) - before

    server = Server(str(lb.socket), "api", "web1")
    assert server.drain(in_a_minute(), insist=False) == 0
    assert await asyncio.to_thread(requests_to_web1) == 0
    assert server.look()["drained"] and server.look()["serving"] == ["api/web2"]
    server.put_back(in_a_minute())
    assert await asyncio.to_thread(requests_to_web1) == 1
    assert not server.look()["drained"]


async def test_a_drain_is_seen_behind_the_status_down_and_so_is_a_weight_of_0(lb):
    for command in ("disable health api/web1", "set server api/web1 health down"):
        lb.ask(command)
    lb.ask("set server api/web1 state drain")
    lb.ask("set weight api/web2 0")
    web1, web2 = (Server(str(lb.socket), "api", name).look() for name in ("web1", "web2"))
    assert web1["drained"] and web1["status"].startswith("DOWN")
    assert web2["weightless"] and not web2["drained"] and web2["serving"] == []


async def test_a_wrong_name_or_socket_is_explained(lb):
    for path, server, why in (
        (f"{lb.socket}.user", "web1", "needs “level admin”"),
        (f"{lb.socket}.gone", "web1", "Can't reach HAProxy"),
        (str(lb.socket), "web3", "no server web3 in a backend api"),
        (str(lb.socket), "web1; help", "can't be a name"),
    ):
        with pytest.raises(Refused, match=why):
            Server(path, "api", server).look()
