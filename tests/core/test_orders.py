"""`run` and `revert` at the gate."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftgate_adapters.backends.kubernetes.catalog import ON_PODS
from driftgate_core.errors import Refusal
from driftgate_core.model.actor import Actor
from driftgate_core.policy.orders import order_for
from tests.support.fakes import words
from tests.support.world import ANA, BOB, NOBODY, OLGA, STAGING, fake_estate

RESTART = "run restart network workload=deployment/web"
SCALE = "run scale network workload=deployment/web replicas="
ROUTINE = 'bound.recoverable = "service"'


async def test_a_routine_run_is_audited_and_has_no_approval(world):
    proposal = await world.run(RESTART)
    events = await world.events(1)
    assert proposal.state == "verified" and "Approved by" not in words(world.chat.top()[0])
    assert (events[0].actor, events[0].detail["note"]) == (OLGA, RESTART)


@pytest.mark.parametrize(
    ("who", "typed", "where", "code"),
    [
        (NOBODY, RESTART, {}, "forbidden"),
        (ANA, RESTART, {"channel": STAGING}, "not_found"),
        (ANA, "run restart sandbox", {"channel": STAGING}, "not_found"),
        (ANA, RESTART.replace("restart", "restrat"), {}, "not_found"),
        (ANA, "run restart network", {}, "bad_parameter"),
        (ANA, f"{RESTART} workload=deployment/db", {}, "bad_parameter"),
        (ANA, f"{RESTART} impact=one", {}, "bad_parameter"),
        (ANA, f"{RESTART} --all", {}, "usage"),
        (ANA, f"{RESTART},deployment/db", {}, "bad_parameter"),
        (ANA, f"{RESTART}/../../secrets", {}, "bad_parameter"),
        (ANA, f"{RESTART} namespace=*", {}, "bad_parameter"),
        (ANA, "run restart network workload=deployment/-lapp", {}, "bad_parameter"),
        (ANA, "run restart network workload=deployment/", {}, "bad_parameter"),
        *((ANA, SCALE + it, {}, "bad_parameter") for it in ("", "-1", "1001", "1e2", "٣", "2.5")),
    ],
)
async def test_nothing_wrong_reaches_a_backend(world, who, typed, where, code):
    assert await world.refused(who, typed, **where) == code
    assert world.network.orders == [] and await world.proposals() == []


@pytest.mark.parametrize(
    "typed",
    [
        "RUN Scale Network Workload=Deployment/Web  REPLICAS = 03",
        "run scale network workload=“deployment/web”, replicas=‘3’",
        "`run scale network replicas=3 workload=deployment/web`",
    ],
)
async def test_parameters_as_people_type_them(world, typed):
    assert (await world.run(typed)).plan.order.command("network") == f"{SCALE}3"


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(st.text("deploymnt/wb-.,=* \n'$İK", max_size=12))
def test_an_accepted_workload_is_one_plain_name(typed):
    try:
        order = order_for(ON_PODS[2], "shop", [], {"workload": f"deployment/{typed}"})
    except Refusal:
        return
    name = order.args["workload"].removeprefix("deployment/")
    assert name[0].isalnum() and set(name) <= set("abcdefghijklmnopqrstuvwxyz-.")


@pytest.mark.parametrize("change", ["role", "bound"])
async def test_a_routine_run_is_checked_again_when_it_starts(world, change):
    await world.ok(OLGA, RESTART)
    if change == "role":
        world.chat.actors[OLGA] = Actor(OLGA, deactivated=True)
    else:
        world.reconfigure(fake_estate(prod='bound.self_healing = "none"'))
    assert await world.work() == [False] and await world.states() == ["pending"]


async def test_a_routine_run_with_a_caution_waits_to_be_read(make_world):
    world = await make_world(prod=ROUTINE)
    assert (await world.run(f"{SCALE}0", ANA)).state == "pending"
    assert "Take care: Nothing will be left." in world.chat.said()
    assert (await world.approve()).state == "verified"


async def test_a_routine_run_whose_preview_changed_does_not_run_by_itself(world):
    await world.ok(OLGA, RESTART)
    world.network.live["b"] = "other"
    for _ in range(2):
        await world.work()
    assert await world.states() == ["superseded", "pending"] and world.network.applies == []


async def test_asking_twice_is_one_proposal_and_scans_leave_it_alone(world):
    assert [(await world.run(f"{SCALE}3")).id for _ in range(2)] == [1, 1]
    await world.drift(b="2")
    await world.drift(b="1")
    assert await world.states() == ["pending", "noop"]
    assert "Needs: 1 approval from ana, bob" in words(world.chat.top()[0])


async def test_the_card_does_not_name_the_requester_as_an_approver(world):
    await world.run(f"{SCALE}3", ANA)
    assert "Needs: 1 approval from bob," in world.chat.said()


async def test_an_observed_target_has_no_actions(make_world):
    world = await make_world(network='mode = "observe"')
    assert await world.refused(ANA, RESTART) == "observe_only"
    assert (await world.ok(ANA, "actions")).data == {"actions": []}


async def test_only_a_run_that_has_an_inverse_can_be_reverted(world):
    await world.drift()
    assert await world.refused(ANA, "revert 1") == "wrong_state"
    await world.approve()
    refusal = (await world.say(ANA, "revert 1")).refusal
    assert (
        refusal.code == "no_inverse"
        and "Put the old value back.\nAs it was before:\na\n  2" in str(refusal)
    )
    assert world.chat.top()[0].buttons == ()

    await world.run(f"{SCALE}3", BOB)
    await world.approve(2)
    assert await world.refused(NOBODY, "revert 2") == "forbidden"
    await world.run("revert 2", ANA)
    assert await world.refused(ANA, "approve 3") == "self_approval"


async def test_an_action_is_reverted_once(world):
    await world.run(f"{SCALE}3")
    await world.approve()
    await world.run("revert 1")
    assert (await world.approve(2)).was_applied
    assert "already reverted by #2" in str((await world.say(OLGA, "revert 1")).refusal)
