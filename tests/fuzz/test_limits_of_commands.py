"""The limits on commands and on the configuration, at each and past it."""

import json

import pytest

from driftgate_bot.config.load import load
from driftgate_core.errors import Refusal
from tests.core.test_agents import SCALE, agent, ask
from tests.fuzz.bench import check_renders
from tests.fuzz.limits import figure, figures
from tests.support.questions import AUTHORS, DEV, edits
from tests.support.world import ANA, BOB, fake_estate

pytestmark = pytest.mark.usefixtures("capped")
RUNBOOK = """
[runbooks.trim]
description = "Trim"
targets = ["network"]
reversibility = "lossless"
impact = "one"
"""


async def refusal(world, command, who=ANA, **extra):
    refused = (await world.say(who, command, **extra)).refusal
    assert refused, f"{command} was accepted"
    return f"{refused.code}: {refused}"


def problem(world, text):
    world.path.write_text(text)
    with pytest.raises(Refusal) as raised:
        load(world.path)
    return str(raised.value)


async def drifted_sites(make_world, number):
    site = '[targets.s{}]\nkind = "terraform"\nenvironment = "prod"\npath = "s{}"\n'
    world = await make_world(fake_estate() + "".join(site.format(n, n) for n in range(number)))
    world.fake_backends()
    for name in (f"s{n}" for n in range(number)):
        world.infra[name].live["a"] = "2"
        await world.scan(name)
    return world


async def test_a_command(world):
    longest = figure("A command")
    await world.ok(ANA, "status".ljust(longest))
    for command, answers in [
        ("status".ljust(longest + 1), {}),
        (("help", "x" * longest), {}),
        ("decline 1", {"reason": "x" * (longest + 1)}),
    ]:
        said = await refusal(world, command, answers=answers)
        assert said.startswith("usage") and f"{longest:,} characters" in said


@pytest.mark.slow
async def test_commands_in_a_minute(world):
    for _ in range(figure("Commands from one person in chat")):
        await world.ok(ANA, "help", rate_limited=True)
    assert await world.refused(ANA, "help", rate_limited=True) == "rate_limited"
    await world.ok(BOB, "help", rate_limited=True)
    world.clock.advance(seconds=61)
    await world.ok(ANA, "help", rate_limited=True)


@pytest.mark.slow
async def test_ids_in_a_command(make_world):
    most = figure("IDs in one command")
    world, ids = await drifted_sites(make_world, most + 1), [str(n + 1) for n in range(most + 1)]
    assert f"up to {most} numbers" in await refusal(world, ["approve", *ids])
    assert set(await world.states()) == {"pending"}
    await world.ok(ANA, ["approve", *ids[:-1]])
    assert await world.states() == ["approved"] * most + ["pending"]


@pytest.mark.slow
async def test_fixes_that_are_alike(make_world):
    most = figure("Fixes in one `approve --alike`")
    world = await drifted_sites(make_world, most + 1)
    offer = await world.ok(ANA, "approve 1 --alike")
    await check_renders(offer.message)
    await world.ok(ANA, offer.message.buttons[0].command)
    assert sorted(await world.states()) == ["approved"] * most + ["pending"]


@pytest.mark.slow
async def test_notes(world):
    longest, most = figures("A note")
    await world.drift()
    assert f"1 to {longest} characters" in await refusal(world, f"note 1 {'é' * (longest + 1)}")
    for _ in range(most):
        await world.ok(ANA, f"note 1 {'é' * longest}")
    assert f"has {most} notes" in await refusal(world, "note 1 one more")
    assert [note.text for note in (await world.proposal()).notes] == ["é" * longest] * most
    await check_renders((await world.ok(ANA, "show 1")).message)


async def check_days(world, command, days, who=ANA):
    assert f"{days} days" in await refusal(world, command.format(f"{days}d1s"), who)
    return await world.ok(who, command.format(f"{days}d"))


async def test_a_later_approval(world):
    days = figure("How far ahead a run is approved")
    await world.drift()
    await check_days(world, "approve 1 in {}", days)
    world.clock.advance(days=days, minutes=-1)
    await world.work()
    assert await world.states() == ["approved"]
    world.clock.advance(minutes=1)
    await world.work()
    assert await world.states() == ["verified"]


async def test_a_freeze(world):
    days = figure("A freeze")
    await check_days(world, "freeze prod {} the launch", days)
    world.clock.advance(days=days, minutes=-1)
    await world.drift()
    assert await world.refused(ANA, "approve 1") == "frozen"


async def test_a_snooze_and_a_report(world):
    await world.drift()
    await check_days(world, "snooze F1 {} noisy", figure("A snooze"))
    await check_days(world, "report {}", figure("The span of a report"))


async def test_keeping_a_change(make_world):
    world = await make_world(fake_estate() + AUTHORS)
    world.fake_backends()
    await world.scan()
    await edits(world, "dev", a="2")
    await check_days(world, "answer F1 until {}", figure("How long an author keeps a change"), DEV)


async def test_an_agents_reason(make_world):
    world, longest = await make_world(top=agent()), figure("An agent's reason")
    assert (await ask(world, SCALE, reason="x" * longest)).data["token"]
    refused = (await ask(world, SCALE, reason="x" * (longest + 1))).refusal
    assert f"{longest} characters" in str(refused)


async def test_a_targets_name(make_world):
    name = "n" * figure("A target's name")
    world = await make_world(fake_estate().replace("sandbox", name))
    world.fake_backends()
    world.infra[name].live["a"] = "2"
    await world.scan(name)
    await check_renders(world.chat.top("slack:CSTAGING")[0])
    assert str(len(name)) in problem(world, fake_estate().replace("sandbox", name + "n"))


@pytest.mark.slow
async def test_a_runbook(make_world, tmp_path):
    steps, params = figures("A runbook")
    longest = figure("The value of a parameter")

    def text(steps, params):
        names = [f"p{number}" for number in range(params)]
        argv = ["sh", "-c", 'echo "$@" >> log', "sh", *(f"{{{name}}}" for name in names)]
        step = f"{{ run = {json.dumps(argv)} }}"
        declared = "".join(f'params.{name} = {{ pattern = "x+" }}\n' for name in names)
        return f"{fake_estate()}{RUNBOOK}{declared}steps = [{', '.join([step] * steps)}]"

    def run(value):
        return "run trim network " + " ".join(f"p{number}={value}" for number in range(params))

    world = await make_world(text(steps, params))
    assert str(longest) in await refusal(world, run("x" * (longest + 1)))
    await world.run(run("x" * longest))
    assert (tmp_path / "log").read_text().split() == ["x" * longest] * steps * params
    await check_renders(world.chat.top()[0])
    assert str(steps) in problem(world, text(steps + 1, params))
    assert str(params) in problem(world, text(steps, params + 1))
