"""Outages, skipped resources, pruning options and hydrated sources."""

import asyncio
from datetime import timedelta

import pytest

from driftgate_core.errors import Unsettled
from tests.support.argocd import item
from tests.support.fakes import Unrecorded, words
from tests.support.world import ANA, team

SYNC_OPTIONS = "argocd.argoproj.io/sync-options"


def web(replicas):
    return item("Deployment", "web", spec={"replicas": replicas})


def annotated(name, key, value):
    made = item("ConfigMap", name)
    made["metadata"]["annotations"] = {key: value}
    return made


@pytest.fixture
def app(argo):
    made = argo.add("shop", web(2))
    made.live["web"] = web(9)
    return made


@pytest.fixture
async def world(make_world, argo, app):
    text = argo.target().replace('rollout_timeout = "0s"', 'rollout_timeout = "1m"')
    return await make_world(team(top="verify_waits = []") + text)


@pytest.mark.slow
@pytest.mark.parametrize("refresh", [False, True], ids=["syncing", "verifying"])
async def test_an_outage_after_the_sync_began_fails_nothing(world, argo, app, refresh):
    await world.scan()
    outage = iter([True] * 4)
    argo.loses_request = lambda request: (
        app.syncs and ("refresh" in request.query) == refresh and next(outage, False)
    )
    assert (await world.approve()).state == "verified"
    assert len(app.syncs) == 1 and not list(outage)


async def test_a_sync_whose_answer_is_lost_is_followed_and_not_repeated(world, argo, app):
    await world.scan()
    argo.loses_answer = lambda request: request.method == "POST"
    assert (await world.approve()).state == "verified" and len(app.syncs) == 1


async def test_a_sync_that_never_arrived_fails(world, argo, app, monkeypatch):
    monkeypatch.setattr("driftgate_adapters.backends.argocd.sync._IN_DOUBT", timedelta())
    await world.scan()
    argo.loses_request = lambda request: request.method == "POST"
    proposal = await world.approve()
    assert proposal.state == "failed" and not app.syncs
    assert "HTTP 502. No sync of shop was seen to begin" in proposal.receipt.error


async def test_a_later_sync_by_someone_else_is_left_running(world, argo, app):
    def someone_else_syncs(request):
        if request.method == "POST":
            app.outcome = "Running"
            app.sync({})

    await world.scan()
    argo.loses_answer = someone_else_syncs
    proposal = await world.approve()
    assert proposal.state == "unverified" and "Another operation" in proposal.receipt.error
    assert app.operation["phase"] == "Running"


async def test_skipped_and_kept_resources_are_gaps_that_prevent_nothing(world, app):
    app.commit(
        annotated("skipped", "argocd.argoproj.io/hook", "Skip"),
        annotated("test", "helm.sh/hook", "test"),
        annotated("migration", "helm.sh/hook", "test, pre-upgrade"),
    )
    app.live["kept"] = annotated("kept", SYNC_OPTIONS, "Prune=false")
    plan = (await world.scan()).survey.plan
    assert plan.addresses == ["shop: deployment/web"]
    assert plan.unchecked == ("shop's hook configmap/migration",)
    assert (await world.approve()).state == "verified"
    scanned = await world.scan()
    assert scanned.result == "clean" and scanned.survey.unchecked == (
        "shop: configmap/skipped, which Argo CD skips",
        "shop: configmap/kept, which has left git and is not to be pruned",
    )


async def test_an_ignored_extra_is_no_drift_but_is_shown_when_a_sync_would_prune_it(world, app):
    app.live["extra"] = annotated("extra", "argocd.argoproj.io/compare-options", "IgnoreExtraneous")
    assert (await world.scan()).survey.plan.addresses == ["shop: deployment/web"]
    assert (await world.approve()).state == "verified" and "extra" in app.live
    app.live["old"] = item("ConfigMap", "old")
    plan = (await world.scan()).survey.plan
    assert set(plan.addresses) == {"shop: configmap/old", "shop: configmap/extra"}
    assert (await world.break_glass(2)).state == "verified" and set(app.live) == {"web"}


async def test_pruning_that_needs_confirming_is_explained_and_not_started(world, app):
    app.live["old"] = annotated("old", SYNC_OPTIONS, "Prune=confirm")
    assert (await world.scan()).result == "drifted" and await world.proposals() == []
    assert "the pruning of configmap/old is confirmed (Prune=confirm)" in world.chat.said()


async def test_a_sync_that_comes_to_wait_for_a_confirmation_is_stopped(world, app):
    async with world.session() as session:
        prepared = (await session.plan()).prepared
        app.live["old"] = annotated("old", SYNC_OPTIONS, "Prune=confirm")
        with pytest.raises(Unsettled, match="confirmation of /ConfigMap/old, because of Prune"):
            await prepared.apply(Unrecorded())
    assert app.operation["phase"] == "Failed"


@pytest.mark.parametrize("automated", [False, True])
async def test_a_hydrated_application_follows_its_sync_branch(world, app, automated):
    app.spec["sourceHydrator"] = {
        "drySource": {**app.spec.pop("source"), "path": "shop"},
        "syncSource": {"targetBranch": "environments/prod", "path": "shop"},
    }
    app.spec["syncPolicy"] = {"automated": {"enabled": automated}}
    assert (await world.scan()).result == "drifted"
    if automated:
        assert await world.proposals() == [] and "won't pin a sync" in world.chat.said()
    else:
        assert (await world.approve()).state == "verified"
        assert app.syncs[0]["revision"] == app.head


async def test_a_cancelled_run_stops_nobody_elses_sync(world, argo, app):
    def cancel_after_another_has_begun(request):
        if app.syncs and request.method == "GET" and not applying.cancelling():
            app.sync({})
            applying.cancel()

    async with world.session() as session:
        prepared = (await session.plan()).prepared
        app.outcome, argo.loses_answer = "Running", cancel_after_another_has_begun
        applying = asyncio.create_task(prepared.apply(Unrecorded()))
        with pytest.raises(asyncio.CancelledError):
            await applying
    assert app.operation["phase"] == "Running" and len(app.syncs) == 2


async def test_a_scan_that_finds_drift_names_its_gaps_too(world, app):
    app.commit(annotated("skipped", "argocd.argoproj.io/hook", "Skip"))
    reply = await world.ok(ANA, "scan network")
    for shown in (reply.message, reply.brief):
        assert "Not checked: shop: configmap/skipped, which Argo CD skips." in words(shown)
