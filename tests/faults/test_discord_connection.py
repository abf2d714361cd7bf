"""The real server and discord.py's own connection, against a loopback gateway."""

import json
from pathlib import Path

import pytest

from tests.support.gateway import TOKEN
from tests.support.processes import SOCKET_MODE, answers, cli, eventually, free_port, server
from tests.support.roots import MOTD

MANIFEST = json.loads((Path(__file__).parents[2] / "manifests" / "discord.json").read_text())


@pytest.mark.slow
async def test_discord_alone_connects_and_comes_back_after_any_close(tmp_path, configure, gateway):
    ready = f"http://127.0.0.1:{(port := free_port())}/readyz"
    top = f'discord.api_url = "{gateway.url}/api"\nhttp.listen = "127.0.0.1:{port}"'
    configure(top=top, target="")
    async with server(tmp_path, {"DISCORD_TOKEN": TOKEN}) as process:
        await answers(ready, 200)
        assert gateway.commands == MANIFEST["commands"]
        await gateway.sockets[0].close(code=4000)
        await eventually(lambda: len(gateway.sockets) == 2)
        await answers(ready, 200)

        gateway.down = True
        await gateway.sockets[1].close(code=4004)
        await answers(ready, 503)
        gateway.down = False
        await answers(ready, 200)
    assert process.returncode == 0 and TOKEN not in (tmp_path / "serve.log").read_text()


@pytest.mark.slow
async def test_slack_is_served_while_discord_cannot_be_reached(tmp_path, root, slack, configure):
    root.write(MOTD)
    configure(top=f'discord.api_url = "http://127.0.0.1:{free_port()}"')
    config = tmp_path / "driftgate.toml"
    config.write_text(config.read_text().replace("['slack:CPROD", "['discord:7', 'slack:CPROD"))
    async with server(tmp_path, {**SOCKET_MODE, "DISCORD_TOKEN": TOKEN}) as process:
        await slack.click("UANA", await slack.card("#1 Drift"), "Approve")
        await slack.card("Fixed and verified")
        await slack.slash("UANA", "status")
        await slack.told("UANA", "discord:7 can't be reached")
    assert process.returncode == 0 and "Traceback" not in (tmp_path / "serve.log").read_text()


async def test_doctor_names_a_token_that_discord_refuses(tmp_path, configure, gateway):
    configure(top=f'discord.api_url = "{gateway.url}/api"')
    ran = await cli(tmp_path, "doctor", env={"DISCORD_TOKEN": "stale"})
    assert ran.code == 1 and "Check DISCORD_TOKEN" in ran.out and ran.err == ""
