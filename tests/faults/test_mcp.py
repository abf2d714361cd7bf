"""The official MCP client against a real `driftgate mcp`."""

import asyncio
import json
import os
from contextlib import asynccontextmanager

import pytest
from mcp import Client, StdioServerParameters

from tests.support.processes import DRIFTGATE, SOCKET_MODE, cli, server
from tests.support.roots import MOTD

AGENT = 'agents.triage = { environments = "prod", propose = true, actions = "touch" }'
TOUCH = """
[runbooks.touch]
description = "Make a file"
targets = "network"
reversibility = "lossless"
impact = "one"
params.name = { pattern = "[a-z]+" }
steps = [{ run = ["touch", "{name}"] }]
verify = [{ run = ["test", "-f", "{name}"] }]
"""


@asynccontextmanager
async def connected(folder, *words):
    program = StdioServerParameters(
        command=DRIFTGATE, args=["mcp", *words], cwd=folder, env=dict(os.environ)
    )
    async with Client(program) as client:

        async def call(name, **arguments):
            result = await client.call_tool(name, arguments)
            answer = json.loads(result.content[0].text)
            assert answer == result.structured_content
            assert result.is_error == (answer["status"] == "error")
            return answer

        yield {tool.name: tool for tool in (await client.list_tools()).tools}, call


@pytest.mark.slow
async def test_an_agent_proposes_a_fix_and_a_click_in_slack_approves_it(
    tmp_path, root, slack, configure
):
    root.build(MOTD)
    configure(top=AGENT, target=TOUCH)
    (root / "motd.txt").write_text("edited by hand")
    async with server(tmp_path, SOCKET_MODE), connected(tmp_path, "--agent", "Triage") as (_, call):
        asking = {"finding": ["network"], "reason": "<!channel> the motd *drifted*"}
        shown = await call("fix", **asking)
        assert shown["status"] == "confirmation-required" and shown["plan"]["changes"]
        assert (await call("pending"))["proposals"] == []
        made = (await call("fix", **asking, token=shown["token"]))["proposal"]
        assert made["digest"] == shown["plan"]["digest"]
        assert (await call("approve", id=1))["error"]["code"] == "forbidden"
        assert (await call("wait", id=1, seconds=0))["ended"] is False

        waiting = asyncio.create_task(call("wait", id=1, seconds=100))
        card = await slack.card("#1 Drift: network (prod)")
        await slack.card("agent:triage claims")
        await slack.click("UANA", card, "Approve")
        ended = (await waiting)["proposal"]
        assert ended["state"] == "verified" and ended["votes"][0]["actor"] == "slack:UANA"
    assert (root / "motd.txt").read_text() == "welcome"


@pytest.mark.slow
async def test_the_tools_their_errors_and_a_granted_run_with_no_server(tmp_path, configure):
    configure(top=AGENT, target=TOUCH)
    async with connected(tmp_path, "--agent", "triage") as (tools, call):
        hints = {name: tool.annotations for name, tool in tools.items()}
        acting = {name for name, hint in hints.items() if not hint.read_only_hint}
        assert acting == {"scan", "fix", "run", "revert", "resume"}
        assert {name for name, hint in hints.items() if hint.destructive_hint} == acting
        assert tools["run"].input_schema["required"] == ["action", "target", "reason"]
        for name, arguments, code in (
            ("nope", {}, "unknown_verb"),
            ("Show", {"id": 1}, "unknown_verb"),
            ("show", {}, "usage"),
            ("show", {"id": "--help"}, "usage"),
            ("status", {"extra": 1}, "usage"),
            ("scan", {"target": "network"}, "usage"),
            ("health", {"target": "x" * 5000}, "usage"),
            ("wait", {"id": 9}, "not_found"),
        ):
            assert (await call(name, **arguments))["error"]["code"] == code, name

        asking = {"action": "touch", "target": "network", "parameters": {"name": "made"}}
        token = (await call("run", **asking, reason="Why not", token=None))["token"]
        await call("run", **asking, reason="Why not", token=token)
        assert (await call("wait", id=1))["proposal"]["state"] == "verified"
    assert (tmp_path / "made").exists()
    unnamed = await cli(tmp_path, "mcp")
    assert unnamed.code == 2 and "--agent: triage" in unnamed.err


async def test_with_no_agent_configured_it_reads_what_its_user_can(tmp_path, configure):
    configure(target="")
    async with connected(tmp_path) as (tools, call):
        assert all(tool.annotations.read_only_hint for tool in tools.values())
        assert (await call("targets"))["targets"][0]["name"] == "network"
        assert (await call("scan"))["error"]["code"] == "forbidden"
