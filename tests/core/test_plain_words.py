"""No answer or card shows a stored value or a hash where a name would do."""

import ast
import re
from pathlib import Path

import pytest

import driftgate_core
from driftgate_core.model import wording
from driftgate_core.model.proposal import State
from tests.support.alerting import alert, alerting, send
from tests.support.fakes import words
from tests.support.world import ANA

INTERNAL = re.compile(
    r"\bnoop\b|self_healing|break_glass|\b[0-9a-f]{16}\b|alert found|alert gone|\bvote \(|thawed"
)


def test_every_state_has_words():
    for state in State:
        assert not INTERNAL.search(wording.state(state) + wording.state_clause(state))


@pytest.mark.slow
def test_no_text_is_built_from_a_stored_value():
    # A finding's states are plain words, and the ledger's is a programming error.
    allowed = {("naming.py", "finding.state"), ("show.py", "finding.state")}
    allowed.add(("ledger.py", "proposal.state"))
    built = {
        (path.name, ast.unparse(node.value))
        for path in Path(driftgate_core.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.FormattedValue) and isinstance(node.value, ast.Attribute)
        if node.value.attr in ("state", "tier", "reversibility", "impact", "event")
    }
    assert built <= allowed


@pytest.mark.slow
async def test_a_night_of_commands_shows_none(make_world):
    world = await alerting(make_world)
    slow = [alert("Slow", instance=name) for name in "ab"]
    await send(world, alert(), *slow)
    await world.drift()
    script = """
        mute #1 | approve 1 | cancel 1 | decline 1 | retry 1 | show 1 | snooze Slow 1h | handover |
        findings | show F1 | status | unmute Slow | unmute api | snooze Slow 1m | approve 2 |
        dismiss Slow gone | mute Slwo | mute DiskFul | report | history | pending | actions api
    """
    said = []
    for command in script.split("|"):
        said.append(words((await world.say(ANA, command)).message))
        world.clock.advance(minutes=1)
        await world.triage()
    everything = "\n".join([*said, world.chat.said()])
    assert not INTERNAL.findall(everything)
    assert "Slow (2 alerts) snoozed" in everything and "closed with nothing to do" in everything
