import asyncio
import copy
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from driftgate_core.errors import Unsettled
from tests.support.argocd import TOKEN, App, item
from tests.support.cluster import differences
from tests.support.fakes import Unrecorded, words
from tests.support.world import ANA, team, unseen


def web(replicas):
    return item("Deployment", "web", spec={"replicas": replicas})


@pytest.fixture
def app(argo):
    return argo.add("shop", web(2), item("Secret", "db", data={"url": "one"}))


@pytest.fixture
def watch_argo(make_world, argo):
    async def make(**how):
        return await make_world(team(top="verify_waits = []") + argo.target(**how))

    return make


@pytest.fixture
async def world(watch_argo, app):
    return await watch_argo()


async def test_a_sync_is_pinned_to_the_reviewed_revision_and_never_retried(world, app):
    assert (await world.scan()).result == "clean"
    hook = item("Job", "migrate")
    hook["metadata"]["annotations"] = {"argocd.argoproj.io/hook": "PreSync"}
    app.commit(web(3), hook)
    plan = (await world.scan()).survey.plan
    assert differences(plan) == {("shop: deployment/web", "spec.replicas"): ("2", "3")}
    assert plan.unchecked == ("shop's hook job/migrate",) and "shop to 222222222222" in plan.reach

    assert (await world.approve()).state == "verified"
    (sync,) = app.syncs
    assert (sync["revision"], sync["prune"], sync["retryStrategy"]) == (
        "2" * 40,
        False,
        {"limit": 0},
    )
    assert "roll back in Argo CD" in str((await world.say(ANA, "revert 1")).refusal)


async def test_each_of_several_sources_is_pinned(world, app):
    app.spec["sources"] = [app.spec.pop("source")] * 2
    app.commit(web(3))
    await world.scan()
    assert (await world.approve()).state == "verified"
    assert (app.syncs[0]["revisions"], app.syncs[0]["sourcePositions"]) == (
        ["2" * 40, "1.0.0"],
        [1, 2],
    )


async def test_a_secret_that_changes_behind_its_mask_supersedes(world, app):
    app.live["db"]["data"]["url"] = "two"
    await world.scan()
    assert "data.url: (sensitive) → (sensitive)" in world.chat.said()
    app.live["db"]["data"]["url"] = "three"
    assert (await world.approve()).state == "superseded" and app.syncs == []


async def test_a_prune_is_break_glass_and_the_rest_can_go_without_it(world, app):
    app.live |= {"web": web(9), "old": item("ConfigMap", "old")}
    await world.scan()
    assert await world.refused(ANA, "approve 1") == "break_glass_required"
    await world.ok(ANA, "fix network --safe")
    assert (await world.approve(2)).state == "verified" and "old" in app.live
    assert (await world.break_glass(3)).state == "verified" and "old" not in app.live


def claim(size, options=None):
    made = item("PersistentVolumeClaim", "data", spec={"size": size})
    if options:
        made["metadata"]["annotations"] = {"argocd.argoproj.io/sync-options": options}
    return made


RECREATE = "Replace=true, Force=true"


@pytest.mark.parametrize(
    ("declared", "live", "own", "recreated"),
    [
        (claim(2, RECREATE), claim(1, RECREATE), [], True),
        (claim(2), claim(1, RECREATE), [], True),
        (claim(2, " Force=true "), claim(1), [], True),
        (claim(1, RECREATE), claim(1, RECREATE), [], True),
        (claim(1, "Force=true"), claim(1, "Force=true"), ["Replace=true"], True),
        (claim(1, "Force=true"), claim(1, "Force=true"), [], False),
        (claim(1, RECREATE), claim(1, RECREATE), ["ApplyOutOfSyncOnly=true"], False),
    ],
)
async def test_what_a_sync_would_recreate_takes_break_glass(
    world, app, declared, live, own, recreated
):
    app.spec["syncPolicy"] = {"syncOptions": own}
    app.commit(web(3), declared)
    app.live["data"] = live
    plan = (await world.scan()).survey.plan
    destroyed = [change.address for change in plan.changes if change.action.destroys]
    assert destroyed == (["shop: persistentvolumeclaim/data"] if recreated else [])
    assert (plan.envelope.reversibility == "irreversible", plan.safe) == (recreated, ())
    assert ("deployment/web that git doesn't set" in str(plan.unchecked)) == ("Replace=true" in own)
    assert (await world.break_glass(1) if recreated else await world.approve()).state == "verified"


async def test_synced_but_degraded_is_unverified_and_a_symptom(world, app):
    app.commit(web(3))
    app.health = "Degraded"
    await world.scan()
    (card,) = world.chat.top()
    assert "! shop: degraded\n  deployment/web is Degraded: says why" in words(card)
    proposal = await world.approve()
    assert proposal.state == "unverified" and "shop is Degraded" in proposal.receipt.error


async def test_a_failed_sync_says_which_object(world, app):
    app.commit(web(3))
    app.outcome = "Failed"
    await world.scan()
    proposal = await world.approve()
    assert (proposal.state, proposal.receipt.steps) == (
        "failed",
        {"shop: deployment/web": "failed"},
    )


async def test_cancel_terminates_the_operation(world, app):
    world.ctx = replace(world.ctx, lease=timedelta(seconds=0.2))
    app.commit(web(3))
    app.outcome = "Running"
    await world.scan()
    running = asyncio.create_task(world.approve())
    await app.syncing.wait()
    await world.ok(ANA, "cancel 1")
    assert (await running).state == "failed" and app.operation["phase"] == "Failed"


async def test_an_application_that_syncs_by_itself_has_nothing_to_approve(world, app):
    app.spec["syncPolicy"] = {"automated": {}}
    app.live["web"] = web(9)
    assert (await world.scan()).result == "drifted" and await world.proposals() == []
    assert "won't pin a sync" in world.chat.said()


async def test_one_application_that_cannot_be_compared_hides_no_other(watch_argo, argo, app):
    argo.add("broken", web(1)).conditions = [{"type": "ComparisonError", "message": "no such repo"}]
    app.commit(web(3))
    scanned = await (await watch_argo(extra='project = "default"')).scan()
    assert scanned.error == "broken: Argo CD has compared nothing. no such repo"
    assert scanned.survey.plan.addresses == ["shop: deployment/web"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (TOKEN, "stale", "Check ARGOCD_AUTH_TOKEN"),
        (TOKEN, "", "Set ARGOCD_AUTH_TOKEN"),
        ('"shop"', '"shpo"', "Check the application's name"),
        ('applications = "shop"', 'project = "none"', "No application matches"),
        ('"\nenv.', '/ui"\nenv.', "not as Argo CD's API does"),
    ],
)
async def test_a_wrong_setting_is_an_error_with_a_hint(make_world, argo, app, old, new, message):
    world = await make_world(team() + argo.target().replace(old, new))
    assert message in (await world.scan()).error


async def test_an_application_with_every_part_is_understood(watch_argo, argo, monkeypatch):
    sample = yaml.safe_load(
        (Path(__file__).parents[1] / "samples/argocd_application.yaml").read_bytes()
    )
    argo.add("shop")
    monkeypatch.setattr(App, "json", lambda _: sample)
    world = await watch_argo()
    assert (await world.scan()).survey.seen == {"shop: service/web", "shop: deployment/web"}
    sample["status"]["health"] = {"status": "Degraded"}
    assert (await world.scan()).survey.symptoms[0].summary == "degraded"


async def test_an_application_that_drops_out_of_the_list_keeps_its_findings(watch_argo, argo, app):
    argo.add("other", web(1))
    app.live["old"], app.health = item("ConfigMap", "old"), "Degraded"
    world = await watch_argo(extra='project = "default"')
    await world.scan()
    app.spec["project"] = "moved"
    why = "shop, which is no longer among the target's applications"
    assert await unseen(world) == {"shop: configmap/old": why, "shop (symptom)": why}
    del argo.apps["shop"]
    assert len(await unseen(world)) == 2
    argo.admits_absence = True
    assert await unseen(world) == {
        "shop: configmap/old": "what the deleted application shop left behind"
    }


@pytest.mark.slow
async def test_only_healthy_ends_a_degraded_applications_symptom(world, app):
    app.health = "Degraded"
    await world.scan()
    for app.health in ("Progressing", "Missing", "Unknown"):
        assert await unseen(world) == {
            "shop (symptom)": f"the health of shop, which is {app.health}"
        }
    app.health = "Healthy"
    assert await unseen(world) == {}


@pytest.mark.slow
async def test_drift_stays_open_when_it_only_stops_being_plannable(world, app):
    app.live["web"] = web(9)
    await world.scan()
    app.spec["syncPolicy"] = {"automated": {}}
    assert "own sync" in (await unseen(world))["shop: deployment/web"]

    app.spec["syncPolicy"] = {"syncOptions": ["Prune=false"]}
    app.commits.append({"db": app.commits[-1]["db"]})
    assert "has left git" in (await unseen(world))["shop: deployment/web"]
    del app.live["web"]
    app.spec["destination"]["server"] = "https://other.example.com"
    assert "no longer looks" in (await unseen(world))["shop: deployment/web"]
    app.spec["destination"]["server"] = "https://kubernetes.default.svc"
    assert await unseen(world) == {}


@pytest.mark.slow
async def test_an_application_of_an_unknown_shape_costs_only_itself(watch_argo, argo, app):
    odd = argo.add("odd", web(1))
    odd.live["web"] = app.live["web"] = web(9)
    del odd.spec["source"]
    scanned = await (await watch_argo(extra='project = "default"')).scan()
    assert scanned.error.startswith("odd: ") and len(scanned.survey.changes) == 1


@pytest.mark.slow
async def test_a_sync_has_not_settled_while_argo_cd_cannot_compare(world, app):
    app.commit(web(3))
    async with world.session() as session:
        prepared = (await session.plan()).prepared
        await prepared.apply(Unrecorded())
        app.conditions = [{"type": "ComparisonError", "message": "no such repo"}]
        with pytest.raises(Unsettled, match="compared nothing"):
            await prepared.verify()


@pytest.mark.slow
async def test_an_injected_certificate_and_reordered_metrics_are_no_drift(world, app):
    app.commit(
        item("APIService", "api", spec={"caBundle": ""}),
        item("HorizontalPodAutoscaler", "scaler", spec={"metrics": [{"type": "A"}, {"type": "B"}]}),
    )
    app.live["api"] = item("APIService", "api", spec={"caBundle": "aW5qZWN0ZWQ="})
    app.live["scaler"] = copy.deepcopy(app.declared()["scaler"])
    app.live["scaler"]["spec"]["metrics"].reverse()
    scanned = await world.scan()
    assert (scanned.result, scanned.survey.gaps, len(scanned.survey.seen)) == ("clean", (), 4)
    app.live["web"] = web(9)
    plan = (await world.scan()).survey.plan
    assert plan.addresses == ["shop: deployment/web"] and "spec.caBundle" in plan.unchecked[0]
    assert (await world.approve()).state == "verified"
