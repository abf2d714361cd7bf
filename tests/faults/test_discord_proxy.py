"""The real server, on a network where Discord is reached through a proxy."""

import pytest

from tests.support.certificates import certificate
from tests.support.gateway import TOKEN, open_gateway
from tests.support.processes import cli, eventually, server
from tests.support.proxy import open_proxy

pytestmark = pytest.mark.slow


@pytest.fixture
async def network(tmp_path, configure):
    pem = tmp_path / "discord.pem"
    async with open_gateway(certificate(pem)) as gateway, open_proxy("bot:hunter2") as proxy:
        configure(top=f'discord.api_url = "{gateway.url}/api"', target="")
        env = {"DISCORD_TOKEN": TOKEN, "SSL_CERT_FILE": str(pem), "HTTPS_PROXY": proxy.url}
        yield gateway, proxy, env


@pytest.mark.parametrize("exempt", ["", "localhost"])
async def test_calls_answers_and_the_gateway_each_follow_the_proxy(tmp_path, network, exempt):
    gateway, proxy, env = network
    async with server(tmp_path, {**env, "NO_PROXY": exempt}):
        await eventually(lambda: gateway.sockets)
        await gateway.slash("whoami")
        await eventually(lambda: any(path.endswith("@original") for path, _ in gateway.callers))
    direct = {path for path, port in gateway.callers if port not in proxy.ports}
    assert direct == ({"/socket"} if exempt else set())


async def test_doctor_names_a_proxy_that_refuses_and_not_its_password(tmp_path, network):
    *_, env = network
    env["HTTPS_PROXY"] = env["HTTPS_PROXY"].replace("hunter2", "mistyped")
    ran = await cli(tmp_path, "doctor", env=env)
    assert "HTTP 407" in ran.out and "HTTPS_PROXY" in ran.out
    assert "mistyped" not in ran.out + ran.err
