"""Redaction changes what is shown and stored of an alert or a reason, and never what is decided."""

from dataclasses import replace

import pytest

from driftgate_bot.server.server_role import ServerRole
from driftgate_core.redaction import Redactor
from driftgate_core.workflows.findings import alert_routing
from driftgate_core.workflows.runtime.ledger import Ledger
from tests.support.alerting import SERVICE, TRIM, alert, alerting, send
from tests.support.world import ANA, OLGA, fake_estate

SECRET = "w0rker-0nly-Xq7"


def knowing(world, *secrets):
    world.ctx = replace(world.ctx, redactor=Redactor(secrets))
    return world


def everything(world):
    return world.chat.said() + world.stored_bytes().decode("latin-1")


async def test_an_alert_finds_its_target_and_runbook_by_labels_that_are_hidden(make_world):
    runbook = TRIM.replace('{ alertname = "DiskFull" }', '{ token = "blue" }')
    world = await alerting(make_world, runbook, SERVICE.replace('"api" }', '"payments" }'))
    await send(knowing(world, "payments"), alert(team="payments", token="blue"))
    await send(world, alert(team="payments", token="green"))
    blue, green = await world.findings()
    assert (blue.target, blue.symptom.offer.args) == ("api", {"name": "web"})
    assert (green.target, green.symptom.offer) == ("api", None)
    assert not any(word in everything(world) for word in ("payments", "blue", "green"))


async def test_a_stored_alert_is_routed_again_by_its_real_labels(make_world):
    world = knowing(await alerting(make_world, ""), "payments")
    await send(world, alert(team="payments"))
    assert await world.findings() == []
    world.reconfigure(fake_estate() + SERVICE.replace('"api" }', '"payments" }'))
    async with world.ctx.store.write() as tx:
        await alert_routing.follow_configuration(Ledger(world.ctx, tx), [""])
    assert [each.target for each in await world.findings()] == ["api"]


@pytest.mark.parametrize("value", ["payments", "token=abc", "(sensitive)"])
async def test_a_hidden_label_is_never_a_parameter(make_world, value):
    world = await alerting(make_world, TRIM.replace("[a-z-]+", ".+"))
    await send(knowing(world, "payments"), alert(service=value))
    assert await world.proposals() == [] and "trim isn't offered" in world.chat.said()
    assert await world.refused(OLGA, "run trim api name=(sensitive)") == "bad_parameter"


async def test_a_chat_process_hides_what_only_a_worker_has(make_world):
    world = await alerting(make_world, "")
    worker = knowing(world, SECRET).loops(ServerRole(False, frozenset({"prod"})))
    await worker.announce()
    quoting = alert(query=f"a%3D{SECRET}b") | {"annotations": {"summary": f"{SECRET} is refused"}}
    await send(knowing(world), quoting)
    await world.ok(ANA, f"freeze prod 1h until {SECRET} is replaced")
    await world.flush()
    assert "(sensitive) is refused" in world.chat.said()
    assert "until (sensitive) is replaced" in world.chat.said()
    assert SECRET not in everything(world)


async def test_what_env_command_printed_is_hidden_in_a_later_alert(make_world):
    world = await alerting(make_world, service=f'{SERVICE}env_command = ["echo", "A={SECRET}"]\n')
    await world.run("run trim api name=web")
    await send(world, alert("Refused", login=SECRET))
    assert "login=(sensitive)" in world.chat.said() and SECRET not in everything(world)


async def test_a_secret_that_is_typed_as_a_reason_is_not_kept(world):
    assert (await world.drift()).result == "drifted"
    await world.ok(ANA, "decline #1 use password=hunter22 for now")
    await world.flush()
    assert "use password=(sensitive) for now" in world.chat.said()
    assert "hunter22" not in everything(world)
