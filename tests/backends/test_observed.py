"""Compose and Fleet. The real programs run; Docker's engine and Fleet's controller stand in."""

import pytest

from tests.support.cluster import differences
from tests.support.fakes import words
from tests.support.observed import container, modified
from tests.support.programs import program
from tests.support.world import ANA, team, unseen

COMPOSE = """
name: shop
services:
  web: {image: "nginx:1", ports: ["8080:80"], restart: always}
  db: {image: postgres, restart: always, environment: {DB_PASSWORD: marker-in-compose}}
  migrate: {image: tool}
  debug: {image: tool, profiles: [debug]}
"""


async def has_no_approve_button(world, why):
    assert await world.proposals() == []
    assert [it.label for it in world.chat.top()[0].buttons] == ["Snooze…", "Mute…"]
    assert why in words(world.chat.top()[0])
    assert await world.refused(ANA, "fix network") == "observe_only"
    assert "marker-" not in world.chat.said() + world.stored_bytes().decode("latin-1")
    return True


@pytest.fixture
async def compose_world(make_world, engine, tmp_path):
    (tmp_path / "compose.yaml").write_text(COMPOSE)
    binary = program("docker-compose")
    target = f'kind = "compose"\nenvironment = "prod"\npath = "."\nbinary = "{binary}"'
    return await make_world(f"{team()}[targets.network]\n{target}")


async def test_compose_services_against_their_containers(compose_world, engine, tmp_path):
    world = compose_world
    assert (await world.scan()).result == "clean"

    engine[:] = [
        container("web", "nginx:2", port=9090, health="unhealthy"),
        container("db", "postgres", "exited"),
        container("stray", "miner"),
    ]
    survey = (await world.scan()).survey
    assert differences(survey.plan) == {
        ("service/web", "image"): ("nginx:2", "nginx:1"),
        ("service/web", "ports"): (None, "8080:80/tcp"),
        ("service/db", "running"): ("0", "1"),
    }
    others = {it.address: it.action for it in survey.changes if not it.diffs}
    assert others == {"service/stray": "delete", "service/migrate": "create"}
    assert [it.about for it in survey.symptoms] == ["service/web"] and len(world.chat.top()) == 1

    (tmp_path / ".env").write_text('DB_PASSWORD="marker-unclosed')
    assert "compose config failed" in (await world.scan()).error
    assert await has_no_approve_button(world, "docker compose up -d")


async def test_fleet_bundles_that_are_modified_or_not_ready(make_world, kube, bundle):
    world = await make_world(team() + kube.target(kind="fleet"))
    bundle("fine", ready=1)
    assert (await world.scan()).result == "clean"

    changed = [
        modified("Service", {"spec": {"type": "ClusterIP"}}),
        modified("Secret", {"data": {"k": "marker-1"}}),
    ]
    bundle(
        "edited", {"name": "eu", "bundleState": "Modified", "modifiedStatus": changed}, modified=1
    )
    bundle(
        "unwell",
        {"name": "us", "bundleState": "ErrApplied", "message": "chart not found"},
        errApplied=1,
    )
    await world.scan()
    said = world.chat.said()
    assert 'edited: shop/service/a on eu\n  spec should be {type = "ClusterIP"}' in said
    assert "! unwell: bundle not ready" in said and "us is ErrApplied: chart not found" in said
    assert await has_no_approve_button(world, "Fleet deploys these")


@pytest.mark.slow
async def test_a_services_findings_close_only_when_it_is_seen_healthy_or_gone(
    compose_world, engine, tmp_path
):
    def web_is(*state, **health):
        engine[0] = container("web", "nginx:2", *state, port=8080, **health)

    world = compose_world
    web_is(health="unhealthy")
    engine.append(container("debug", "tool"))
    assert list(await unseen(world)) == ["service/web", "service/web (symptom)"]
    for state, health in (("running", "starting"), ("exited", None)):
        web_is(state, health=health)
        assert "aren't all up" in (await unseen(world))["service/web (symptom)"]

    (tmp_path / "compose.yaml").write_text(COMPOSE.replace("web: {", "web: {profiles: [front], "))
    assert all("profile" in why for why in (await unseen(world)).values())
    (tmp_path / "compose.yaml").write_text(COMPOSE.replace("  web:", "  #"))
    web_is(health="unhealthy")
    assert len(await unseen(world)) == 2
    del engine[0]
    scanned = await world.scan()
    assert scanned.result == "clean" and "service/debug" in scanned.survey.unchecked[0]


@pytest.mark.slow
async def test_a_bundles_findings_close_only_when_fleet_reports_it(make_world, kube, bundle):
    service = modified("Service", {"spec": {"type": "ClusterIP"}})
    edited = {"name": "eu", "bundleState": "Modified", "modifiedStatus": [service]}
    waiting = {"name": "us", "bundleState": "WaitApplied"}
    drift, symptom = "shop: shop/service/a on eu", "shop (symptom)"
    bundle("fine", ready=1)
    bundle("shop", edited, waiting, desiredReady=2, modified=1)
    kube("label bundles --all team=a")
    world = await make_world(team() + kube.target(kind="fleet", extra='selector = "team=a"'))
    assert await unseen(world) == {drift: "", symptom: ""}

    kube("label bundle/shop team-")
    assert set((await unseen(world)).values()) == {"shop, which the selector no longer picks"}
    kube("label bundle/shop team=a")
    for places in ([waiting], [waiting, {**waiting, "name": "eu"}]):
        bundle("shop", *places, desiredReady=2)
        assert (await unseen(world))[drift]
    bundle("shop", desiredReady=0)
    assert len(await unseen(world)) == 2
    bundle("shop", waiting, desiredReady=2, ready=1)
    assert list(await unseen(world)) == [symptom]

    bundle("shop", "not a cluster")
    scanned = await world.scan()
    assert scanned.error.startswith("shop: ") and scanned.survey.seen == {"fine"}
    kube("delete bundle/shop")
    assert (await world.scan()).result == "clean"
