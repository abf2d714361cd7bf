"""The real server, real OpenTofu and real Bolt, with only Slack standing in."""

import pytest

from tests.support.processes import HTTP_MODE, SOCKET_MODE, answers, cli, free_port, server
from tests.support.roots import MOTD


@pytest.mark.parametrize("mode", [SOCKET_MODE, HTTP_MODE], ids=["socket", "http"])
async def test_drift_becomes_a_verified_fix_in_the_thread(tmp_path, root, slack, configure, mode):
    root.build(MOTD)
    address = f"127.0.0.1:{free_port()}"
    configure(top=f'http.listen = "{address}"', target='every = "1s"')
    slack.events_url = f"http://{address}/slack/events" if mode is HTTP_MODE else None
    async with server(tmp_path, mode) as process:
        await answers(f"http://{address}/readyz", 200)
        (root / "motd.txt").write_text("edited by hand")
        card = await slack.card("#1 Drift: network (prod)")
        await slack.click("UANA", card, "Approve")
        await slack.until(lambda: "#1 verified" in slack.thread_text(card))
        assert (root / "motd.txt").read_text() == "welcome"
        await slack.slash("UBOB", "status")
        await slack.told("UBOB", "prod: 1 clean")
    assert process.returncode == 0 and slack.top() == [card]
    log = (tmp_path / "serve.log").read_text()
    assert "#1 on network: verified" in log and "error" not in log
    assert not any(token in log for token in mode.values())
    assert (await cli(tmp_path, "audit", "verify")).code == 0


@pytest.mark.slow
async def test_an_old_button_works_after_a_restart(tmp_path, root, slack, configure):
    root.write(MOTD)
    configure()
    async with server(tmp_path, SOCKET_MODE):
        card = await slack.card("#1 Drift")
    await slack.until(lambda: not slack.sockets)
    async with server(tmp_path, SOCKET_MODE):
        await slack.click("UANA", card, "Approve")
        await slack.card("Fixed and verified")
    assert slack.top() == [card]


@pytest.mark.slow
async def test_the_cli_needs_no_token_and_the_server_sends_its_messages(
    tmp_path, root, slack, configure
):
    root.write(MOTD)
    configure(target="")
    assert (await cli(tmp_path, "scan")).code == 3
    async with server(tmp_path, SOCKET_MODE):
        card = await slack.card("#1 Drift")
        assert (await cli(tmp_path, "approve", "1", "--json")).json["proposal"][
            "state"
        ] == "verified"
        await slack.until(lambda: "#1 verified" in slack.thread_text(card))
    assert "#1 on network: applying" in (tmp_path / "serve.log").read_text()


async def test_only_signed_and_recent_requests_get_in(tmp_path, root, slack, configure):
    address = f"127.0.0.1:{free_port()}"
    configure(top=f'http.listen = "{address}"', target="")
    slack.events_url = f"http://{address}/slack/events"
    challenge = {"type": "url_verification", "challenge": "prove-it"}
    async with server(tmp_path, HTTP_MODE):
        await answers(f"http://{address}/healthz", 200)
        status, text = await slack.post_signed("events_api", challenge)
        assert status == 200 and "prove-it" in text
        for forged in ({"secret": "guess"}, {"secret": ""}, {"age": 600}):
            assert (await slack.post_signed("events_api", challenge, **forged))[0] == 401


async def test_in_socket_mode_and_with_no_token_the_routes_are_shut(
    tmp_path, root, slack, configure
):
    address = f"127.0.0.1:{free_port()}"
    configure(top=f'http.listen = "{address}"', target="")
    slack.events_url = f"http://{address}/slack/events"
    async with server(tmp_path, SOCKET_MODE):
        await answers(f"http://{address}/healthz", 200)
        assert (await slack.post_signed("events_api", {}, secret=""))[0] == 404
        slack.events_url = f"http://{address}/alerts"
        assert (await slack.post_signed("events_api", {"alerts": []}))[0] == 404


@pytest.mark.parametrize("fault", ["closes", "goes silent"])
@pytest.mark.slow
async def test_a_lost_socket_fails_readiness_and_comes_back(tmp_path, slack, configure, fault):
    ready = f"http://127.0.0.1:{(port := free_port())}/readyz"
    configure(top=f'slack.ping = "250ms"\nhttp.listen = "127.0.0.1:{port}"', target="")
    async with server(tmp_path, SOCKET_MODE):
        await answers(ready, 200)
        slack.faults["apps.connections.open"] = ["service_unavailable"] * 1000
        if fault == "closes":
            await slack.sockets[-1].close()
        else:
            slack.silent = True
        await answers(ready, 503)
        slack.silent, slack.faults["apps.connections.open"] = False, []
        await slack.until(lambda: slack.connections > 1)
        await answers(ready, 200)
        await slack.slash("UANA", "whoami")
        await slack.told("UANA", "You are")
