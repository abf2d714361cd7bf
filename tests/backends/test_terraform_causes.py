"""Telling a hand edit from new code, when a refresh has made their plans look the same."""

from types import SimpleNamespace

import pytest

from driftgate_adapters.backends.terraform import causes
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_core.digest import Digester
from driftgate_core.model.plan import Action, Cause, Change
from driftgate_core.workflows.runtime.memory import TemporaryMemory
from tests.support.roots import MOTD
from tests.support.world import fixed

LOGS = "aws_cloudwatch_log_group.app"
OUTSIDE, CODE, BOTH, UNKNOWN = Cause.OUTSIDE, Cause.CODE, Cause.BOTH, Cause.UNKNOWN


async def scan(memory, wanted, live, recorded=None):
    """Return the cause that a scan gives. The state has the live value, unless one is given."""
    sides = [{"days": days} for days in (recorded or live, live, wanted)]
    entry = {"type": LOGS.partition(".")[0], "change": {"actions": ["update"]}}
    planned = CODE if recorded is None else OUTSIDE if recorded == wanted else BOTH
    changes = [Change(LOGS, Action.UPDATE, planned, "")] if wanted != live else []
    provisions = SimpleNamespace(memory=memory, digest=Digester(b"key", "", ""))
    resources, remembered = [Resource(LOGS, entry, *sides, {})], await provisions.memory.recall()
    found = await causes.find(provisions, remembered, resources, changes, {})
    return found.get(LOGS, planned)


@pytest.mark.parametrize(
    ("scans", "cause"),
    [
        pytest.param([(30, 30), (30, 90)], OUTSIDE, id="edit and refresh between scans"),
        pytest.param([(30, 90, 30), (30, 90), (30, 90)], OUTSIDE, id="edit seen, then refresh"),
        pytest.param([(30, 30), (30, 90), (30, 7, 90)], OUTSIDE, id="second edit"),
        pytest.param([(30, 30), (60, 30), (60, 30)], CODE, id="new code"),
        pytest.param([(30, 30), (60, 30), (7, 30)], CODE, id="new code twice"),
        pytest.param([(30, 30), (60, 30), (30, 60)], CODE, id="code applied, then taken back"),
        pytest.param([(30, 30), (30, 90), (60, 90)], BOTH, id="edit, then new code"),
        pytest.param([(30, 30), (60, 90, 30), (60, 90)], BOTH, id="both seen, then refresh"),
        pytest.param([(30, 30), (60, 90)], UNKNOWN, id="both moved between scans"),
        pytest.param([(30, 90), (30, 90)], UNKNOWN, id="no earlier scan"),
        pytest.param([(30, 90), (30, 30), (30, 7)], OUTSIDE, id="doubt ends when they agree"),
    ],
)
async def test_the_cause_is_the_side_that_moved(scans, cause):
    memory = TemporaryMemory()
    assert [await scan(memory, *values) for values in scans][-1] is cause


@pytest.mark.slow
async def test_a_deletion_is_still_drift_after_a_refresh(root, watch):
    root.build(MOTD)
    world = await watch()
    await world.scan()
    (root / "motd.txt").unlink()
    root.run("apply", "-refresh-only", "-auto-approve")
    root.write(MOTD + 'resource "terraform_data" "new" {}')
    plan = (await world.scan()).survey.plan
    found = {change.address: change.cause for change in plan.changes}
    assert found == {"local_file.motd": OUTSIDE, "terraform_data.new": CODE}
    assert any("missing resource's place" in note for note in plan.revert)
    await fixed(world)
    assert (root / "motd.txt").read_text() == "welcome"
