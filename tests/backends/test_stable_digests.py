"""A waiting approval outlasts an upgrade, and any setting that doesn't alter its run.

If a pinned value has to change, every waiting proposal is superseded, so say so in CHANGELOG.md.
"""

from datetime import timedelta
from pathlib import Path

import pytest

from driftgate_adapters.backends import plugin_guard
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.kubernetes.objects import Ref
from driftgate_adapters.backends.runbooks.backend import RunbookBackend
from driftgate_adapters.backends.runbooks.settings import RunbookSettings
from driftgate_adapters.backends.service.settings import ServiceSettings
from driftgate_core.digest import Digester, canonical
from driftgate_core.model.catalog import Order
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.plan import Action, Cause, Change, Diff, Plan, Script

DIGEST = Digester(b"key", "api", "prod")
ENVELOPE = Envelope(Reversibility.RECOVERABLE, Impact.ONE)
BASE = {"base": Path("/nowhere")}
SERVICE = {"kind": "service", "inventory": "hosts", "hosts": "web", "env": {"STAGE": "prod"}}
RUNBOOK = {
    "description": "Purge",
    "targets": "api",
    "reversibility": "lossless",
    "impact": "one",
    "steps": [{"http": "http://127.0.0.1/purge", "status": 204}, {"pause": "Look"}],
}


class LaterService(ServiceSettings):
    added_in_a_later_release: int = 1


async def runbook_digest(kind=ServiceSettings, **keys):
    target = kind.model_validate(SERVICE | keys, context=BASE)
    runbooks = {"purge": RunbookSettings.model_validate(RUNBOOK, context=BASE)}
    backend = RunbookBackend(runbooks, target, target, Provisions(DIGEST), plugin_guard.backend_of)
    async with backend.session() as session:
        return (await session.preview(Order("purge"))).digest[:16]


async def test_a_runbooks_digest_is_pinned_and_covers_only_what_decides():
    harmless = {
        "alerts": {"service": "api"},
        "timeout": "5m",
        "ignore": "x",
        "env": {"STAGE": "prod", "API_TOKEN": "new", "AWS_ACCESS_KEY_ID": "new"},
    }
    assert (
        await runbook_digest()
        == await runbook_digest(LaterService, **harmless)
        == "b1a60e26736e2c76"
    )
    for keys in ({"hosts": "db"}, {"env": {"STAGE": "test"}}, {"extra_vars": {"password": "x"}}):
        assert await runbook_digest(**keys) != "b1a60e26736e2c76"


def test_a_plugins_digest_is_pinned():
    change = Change("a", Action.UPDATE, Cause.OUTSIDE, "print", (Diff("size", "1", "2"),))
    plan = Plan((change,), ENVELOPE, "its own", "tool", (), script=Script(("look",), ()))
    guard = plugin_guard._PluginGuard(None, DIGEST, ())
    assert guard.checked(plan, Order("mend", {"a": "b"})).digest[:16] == "2ed9451d71e9df8a"


@pytest.mark.parametrize("value", [ENVELOPE, Order("mend"), {"a"}, b"bytes", object()])
def test_an_object_is_never_digested_by_its_text(value):
    with pytest.raises(TypeError, match="the fields that matter"):
        DIGEST([value])


def test_what_earlier_releases_hashed_and_stored_hashes_the_same():
    values = [{"b": None, "a": 1.5}, Path("/a"), timedelta(minutes=1), "é"]
    assert canonical(values) == rb'[{"a":1.5,"b":null},"/a","0:01:00","\u00e9"]'
    assert DIGEST(values)[:16] == "4ead881501067a90"
    assert (
        DIGEST(Ref("apps/v1", "Deployment", "shop", "web").for_digest())[:16] == "c7b2916a340a73f8"
    )
