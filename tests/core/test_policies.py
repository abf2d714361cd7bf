"""What a policy's result does at the gate. The policies are real commands."""

import json
from dataclasses import replace

import pytest

from driftgate_adapters.background import restart_on_failure
from driftgate_adapters.policies.backend import Policies
from driftgate_bot.server.server_role import ServerRole
from driftgate_bot.wiring import policies_of
from driftgate_core.model.actor import Actor
from driftgate_core.model.agent import AgentRequest
from driftgate_core.model.policy_result import Effect, PolicyResult, Result
from driftgate_core.workflows.approval import timetable
from driftgate_core.workflows.upkeep.reconcile import reconcile
from tests.support.alerting import SERVICE, TRIM
from tests.support.fakes import words
from tests.support.policies import policy, reload, results
from tests.support.processes import eventually
from tests.support.world import ANA, BOB, OLGA, fake_estate

pytestmark = pytest.mark.slow
RESTART = "run restart network workload=deployment/web"
AUTONOMY = 'bound.recoverable = "service"\nautonomy = { targets = "network", after_verified = 0 }'


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def objection(tmp_path):
    (path := tmp_path / "objection").write_text("Not on a Friday.")
    return path


@pytest.fixture
def checked(make_world):
    """A world whose fake targets are checked by these policies."""

    async def make(policies, **options):
        world = await make_world(fake_estate(**options) + policies)
        world.fake_backends()
        config = world.app.config
        for name, target in config.estate.targets.items():
            bound = config.estate.environment(target.environment).bound
            own = Policies(policies_of(config, name), target, bound, config.provisions)
            world.use(name, backend=own.around(world.infra[name]))
        return world

    return make


def labels(card):
    return [button.label for button in card.buttons]


async def test_nothing_overrides_a_denial_and_a_scan_lifts_it(checked, objection):
    world = await checked(policy("deny"))
    await world.drift()
    (card,) = world.chat.top()
    assert "denied by policy" in card.title and "Not on a Friday." in words(card)
    assert "Change the code or the policy, then say “scan network”" in words(card)
    assert not any(label.startswith(("Approve", "Break")) for label in labels(card))
    for command in ("approve 1", "approve 1 in 2h", "break-glass 1 --reason x --confirm network"):
        assert await world.refused(ANA, command) == "policy_denied"
    shown = (await world.ok(ANA, "show 1")).data["proposal"]
    assert shown["denied"] and shown["policies"] == [
        {"name": "rules", "effect": "deny", "result": "failed", "messages": ("Not on a Friday.",)}
    ]

    objection.unlink()
    await world.scan()
    (card,) = world.chat.top()
    assert "Policies passed: rules" in words(card) and "Approve" in labels(card)
    assert (await world.approve()).state == "verified"


async def test_break_glass_is_the_only_way_past_that_effect(checked, objection):
    world = await checked(policy("Break-Glass"))
    await world.drift()
    assert (await world.proposal()).tier == "break_glass"
    for command in ("approve 1", "approve 1 in 2h", "approve 1 --alike"):
        assert "didn't pass the policy rules" in str((await world.say(ANA, command)).refusal)
    assert await world.refused(ANA, "break-glass 1 --reason x") == "confirmation_required"
    assert (await world.break_glass()).state == "verified"


async def test_a_fixed_policy_lowers_the_tier_again(checked, objection):
    world = await checked(policy("break_glass"))
    await world.drift()
    objection.unlink()
    await world.scan()
    assert (await world.approve()).state == "verified"
    assert (await world.proposal()).tier == "approval"
    assert "policies_changed" in [each.event for each in await world.events(1)]


@pytest.mark.parametrize("effect", list(Effect))
async def test_nothing_that_fails_a_policy_runs_unread(checked, objection, effect):
    agent = '[agents.bot]\nenvironments = "prod"\npropose = true\nactions = ["restart"]\n'
    world = await checked(policy(effect), prod=AUTONOMY, top=agent)
    await world.drift()
    assert (await world.proposal()).brake == "it didn't pass the policy rules"
    await world.ok(OLGA, RESTART)

    async def ask(token=""):
        request = AgentRequest("It is stuck.", token)
        return await world.ok(Actor("agent:bot"), RESTART, channel=None, agent_request=request)

    preview = (await ask()).data
    assert (preview["plan"]["tier"] == "break_glass") is (effect is Effect.BREAK_GLASS)
    await ask(preview["token"])
    scheduled = replace(world.ctx.estate.targets["network"], timetable=(("restart", "0 2 * * *"),))
    targets = {**world.ctx.estate.targets, "network": scheduled}
    world.ctx = replace(world.ctx, estate=replace(world.ctx.estate, targets=targets))
    await timetable.keep(world.ctx, scheduled)
    await world.work()
    assert await world.states() == ["pending"] * 4 and world.network.applies == []


async def test_what_passes_runs_as_it_would_without_a_policy(checked):
    world = await checked(policy("deny"), prod=AUTONOMY)
    await world.drift()
    await world.work()
    assert (await world.proposal()).state == "verified"
    assert (await world.run(RESTART)).was_applied


async def test_a_warning_takes_an_ordinary_approval(checked, objection):
    world = await checked(policy("warn"))
    await world.drift()
    assert "Policy rules failed. Read this first." in world.chat.said()
    assert (await world.approve()).state == "verified"


@pytest.mark.parametrize("effect", list(Effect))
async def test_a_worse_result_before_the_apply_stops_it(checked, tmp_path, effect):
    world = await checked(policy(effect))
    await world.drift()
    (tmp_path / "objection").write_text("Not now.")
    old = await world.approve()
    assert old.state == "superseded" and world.network.applies == []
    assert "The policy rules now gives a worse result, so nothing was applied" in world.chat.said()
    new = await world.proposal(2)
    assert (new.state, new.votes, results(new)) == (
        "pending",
        (),
        [("rules", "failed", "Not now.")],
    )


async def test_a_scan_takes_back_an_approval_for_later_if_the_result_is_worse(checked, tmp_path):
    world = await checked(policy("warn"))
    await world.drift()
    await world.ok(BOB, "approve 1 in 2h")
    (tmp_path / "objection").write_text("Not now.")
    await world.scan()
    await world.scan()
    assert await world.states() == ["superseded", "pending"]


async def test_a_batch_leaves_out_a_target_with_another_result(checked, objection):
    twin = '[targets.twin]\nkind = "kubernetes"\nenvironment = "prod"\npath = "twin"\n'
    world = await checked(twin + policy("warn", extra='targets = "twin"'))
    await world.drift()
    world.infra["twin"].live["a"] = "2"
    await world.scan("twin")
    assert await world.refused(ANA, "approve 1 --alike") == "not_found"


async def test_a_reload_checks_a_waiting_runbook_with_the_new_policies(make_world, objection):
    text = fake_estate(top='not_code = "seen"') + SERVICE + TRIM.replace("lossless", "recoverable")
    world = await make_world(text)
    await world.ok(OLGA, "run trim api name=web")

    async def reloaded(policies):
        reload(world, text + policies)
        await reconcile(world.ctx)
        async with world.serving():
            await eventually(lambda: is_denied(bool(policies)))
        world.ctx.halt.clear()

    async def is_denied(expected):
        (waiting,) = await world.proposals("pending")
        return bool(waiting.plan.denied_by) is expected

    await reloaded(policy("deny"))
    assert await world.states() == ["superseded", "pending"]
    seen = json.loads(objection.with_name("seen").read_text())
    assert (seen["target"], seen["environment"], seen["tier"]) == ("api", "prod", "approval")
    assert seen["action"] == {"name": "trim", "parameters": {"name": "web"}}
    await reloaded("")
    assert results(await world.proposal(2)) == []


async def test_a_remote_worker_runs_the_policy(checked, stack, objection):
    async def join(world, role):
        await stack.enter_async_context(restart_on_failure("listening", world.app.store.listen))
        world.ctx = (await stack.enter_async_context(world.serving(role))).ctx

    chat, worker = await checked(policy("break_glass")), await checked(policy("break_glass"))
    worker.ctx = replace(worker.ctx, chats={}, clock=chat.clock)
    worker.app.store.clock = chat.clock
    await join(chat, ServerRole(True, frozenset()))
    await join(worker, ServerRole(False, frozenset({"prod"})))
    worker.network.live["a"] = "2"
    for command in ("fix network", RESTART):
        proposal = (await chat.ok(OLGA, command)).data["proposal"]
        assert proposal["tier"] == "break_glass"
        assert proposal["policies"][0]["messages"] == ("Not on a Friday.",)


def result(text):
    effect, outcome, *messages = text.split()
    return PolicyResult("rules", Effect(effect), Result(outcome), tuple(messages))


@pytest.mark.parametrize(
    ("earlier", "now", "is_worse"),
    [
        (None, "deny passed", False),
        (None, "warn error", True),
        ("deny passed", "warn failed a", True),
        ("warn failed a", "break_glass failed a", True),
        ("break_glass failed a", "warn failed a", False),
        ("break_glass error a", "break_glass failed a", True),
        ("break_glass failed a", "break_glass error a b", False),
        ("warn failed 03:00", "warn failed 03:05", False),
        ("warn failed a", "warn failed a b", True),
    ],
)
def test_which_results_need_a_new_review(earlier, now, is_worse):
    assert result(now).is_worse_than(earlier and result(earlier)) is is_worse
