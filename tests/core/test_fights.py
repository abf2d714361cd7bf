"""Drift that keeps coming back after a verified fix."""

from tests.support.fakes import words
from tests.support.world import ANA, fixed

FIGHT = "A fight with another writer"
GRANT = 'bound.recoverable = "service"\nautonomy = { targets = "network", after_verified = 0 }'


async def nights(world, count, **apart):
    for _ in range(count):
        world.clock.advance(**apart)
        await world.drift()
        await world.work()
    return (await world.proposals())[-1]


async def test_a_nightly_writer_is_named_and_stops_autonomy(make_world):
    world = await make_world(prod=GRANT)
    assert (await nights(world, 3, hours=23)).state == "verified"
    assert FIGHT not in world.chat.said()
    fourth = await nights(world, 1, hours=23)
    assert fourth.state == "pending" and "fight with another writer" in fourth.brake
    assert f"{FIGHT}: a came back after 3 verified fixes, most recently #3" in world.chat.said()
    for verb in ("findings", "status"):
        said = words((await world.ok(ANA, verb)).message)
        assert FIGHT in said and "Find what writes it" in said
    (fight,) = (await world.ok(ANA, "status")).data["fights"]
    assert fight["fight"] == {"fixes": (1, 2, 3)}
    assert (await nights(world, 1, days=30)).state == "pending"


async def test_rare_drift_is_no_fight(make_world):
    world = await make_world(prod=GRANT)
    assert (await nights(world, 5, days=3)).state == "verified"


async def test_new_values_in_the_code_are_no_fight(make_world):
    world = await make_world()
    for number in (1, 2, 3, 4):
        world.network.declared["a"] = f"v{number}"
        await world.scan()
        await fixed(world, number)
    assert FIGHT not in world.chat.said()


async def test_a_fight_is_named_without_autonomy_and_a_person_may_fix_it(make_world):
    world = await make_world()
    for number in (1, 2, 3, 4):
        await world.drift()
        proposal = await fixed(world, number)
    assert [fight.address for fight in proposal.fights] == ["a"]
