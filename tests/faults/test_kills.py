"""A real server is killed at each step from a click to the last message, and another starts.

The kill in the middle of an apply is in test_signals.py.
"""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.processes import SOCKET_MODE, cli, eventually, server
from tests.support.roots import MOTD

COUNTED = """
resource "terraform_data" "counted" {
  provisioner "local-exec" { command = "echo ran >> runs" }
}
"""
RUN = ["proposed", "vote", "approved", "running", "applying", "verifying", "verified"]
NEVER_BEGAN, MAYBE = "nothing was changed", "local_file.motd"
# The state that it ends in, how many applies there were, and what its card says.
OUTCOMES = {
    "before vote": ("verified", 1, "Fixed"),
    "after vote": ("verified", 1, "Fixed"),
    "before vote:": ("verified", 1, "Fixed"),
    "after vote:": ("verified", 1, "Fixed"),
    "before running": ("verified", 1, "Fixed"),
    "after running": ("interrupted", 0, NEVER_BEGAN),
    "before applying": ("interrupted", 0, NEVER_BEGAN),
    "after applying": ("interrupted", 0, MAYBE),
    "before verifying": ("interrupted", 1, MAYBE),
    "after verifying": ("interrupted", 1, "Changed: "),
    "before verified": ("interrupted", 1, "Changed: "),
    "after verified": ("verified", 1, "Fixed"),
    "before result:": ("verified", 1, "Fixed"),
    "after result:": ("verified", 1, "Fixed"),
}
QUICK = ("after applying",)


@pytest.mark.parametrize(
    "moment",
    [
        pytest.param(moment, marks=[] if moment in QUICK else [pytest.mark.slow])
        for moment in OUTCOMES
    ],
)
@pytest.mark.slow
async def test_the_promises_hold_after_a_kill(tmp_path, root, slack, configure, moment):
    root.write(MOTD + COUNTED)
    configure(top='lease = "2s"')
    env = {**os.environ, **SOCKET_MODE, "PYTHONPATH": str(Path(__file__).parents[2])}
    argv = [sys.executable, "-m", "tests.support.doomed", moment, "serve"]
    doomed = await asyncio.create_subprocess_exec(*argv, cwd=tmp_path, env=env)
    try:
        card = await slack.card("#1 Drift")
        with suppress(TimeoutError):
            await slack.click("UANA", card, "Approve")
        assert await doomed.wait() == -signal.SIGKILL
    finally:
        with suppress(ProcessLookupError):
            doomed.kill()

    state, applies, expected = OUTCOMES[moment]
    async with server(tmp_path, SOCKET_MODE):

        async def settled():
            shown = (await cli(tmp_path, "show", "1", "--json")).json["proposal"]
            status = (await cli(tmp_path, "status", "--json")).json
            busy = status["running"] or shown["state"] in ("pending", "approved")
            return not busy and not any(channel["waiting"] for channel in status["channels"])

        await eventually(settled)
    proposal = (await cli(tmp_path, "show", "1", "--json")).json["proposal"]
    ran = (root / "runs").read_text().count("ran") if (root / "runs").exists() else 0
    # The sending of the vote's message races with the start of the run.
    if not (moment.endswith("vote:") and proposal["state"] == "interrupted" and ran <= 1):
        assert (proposal["state"], ran) == (state, applies) and expected in card.text
    texts = [post.text for post in slack.thread(card)]
    assert sum(" approved #1." in text for text in texts) == 1
    assert sum(text.lstrip("✅🚨 ").startswith(f"#1 {proposal['state']}") for text in texts) == 1
    assert len(set(texts)) == len(texts), "a message was sent twice"
    assert ("unlock network" in card.text) == (proposal["state"] == "interrupted")

    history = (await cli(tmp_path, "history", "--json")).json["events"]
    events = [event["event"] for event in reversed(history) if event["proposal"] == 1]
    assert events[:-1] == RUN[: len(events) - 1] and events[-1] == proposal["state"]
    await eventually(lambda: not list((tmp_path / "tmp").glob("driftgate-*")))
