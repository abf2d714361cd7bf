"""`why` offers no action that would reach the wrong thing."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from driftgate_adapters.backends.kubernetes.objects import Ref
from driftgate_adapters.backends.kubernetes.scope import Scope
from driftgate_adapters.backends.kubernetes.symptoms import CRASH
from driftgate_adapters.backends.kubernetes.why import remedies
from driftgate_adapters.backends.kubernetes.why.problems import Problem
from driftgate_adapters.backends.kubernetes.why.reader import Reader
from driftgate_adapters.backends.kubernetes.why.state import State, state_of
from driftgate_core.model.catalog import Order
from driftgate_core.model.diagnosis import Verdict
from tests.support.diagnoses import diagnosing
from tests.support.world import ANA

SCOPE, LABELS = Scope(("shop", "billing")), {"app": "web"}


def deployment(name, replicas, namespace="shop", **metadata):
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "uid": name,
            "generation": 1,
            **metadata,
        },
        "spec": {"replicas": replicas, "template": {"metadata": {"labels": LABELS}}},
    }


async def test_a_retired_workload_is_not_scaled_up_while_another_is_meant_to_serve():
    async def listed(version, kind, namespace):
        return [deployment("blue", 0), deployment("green", 2)] if kind == "Deployment" else []

    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "web", "namespace": "shop"},
        "spec": {"selector": LABELS},
    }
    reader = Reader(SimpleNamespace(list=listed, default_namespace="shop"))
    state = await state_of(reader, service)
    assert remedies.choose(state, None, SCOPE, None, settings_changed=False)[0] is None
    assert "deployment/green" in state.problems[0].cause


@pytest.mark.parametrize(
    ("namespace", "action"), [("shop", "helm-rollback"), ("billing", "undo-rollout")]
)
def test_a_release_of_the_same_name_in_another_namespace_is_not_the_targets(
    monkeypatch, namespace, action
):
    monkeypatch.setattr(remedies, "_is_to_blame", lambda *_: True)
    owner = {"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": namespace}
    workload = deployment("web", 1, namespace, annotations=owner)
    state = State(workload, Verdict.UNHEALTHY, "", [Problem(CRASH, "It crashes")], workload)
    latest = SimpleNamespace(by="helm", current=SimpleNamespace(number=2))
    release = Ref("v1", "Release", "shop", "web")
    offer, _ = remedies.choose(state, latest, SCOPE, release, settings_changed=False)
    assert offer.action == action


async def test_the_button_names_the_namespace_as_another_may_have_the_same_name(world):
    diagnoser = diagnosing(world)
    diagnoser.found = replace(diagnoser.found, offer=Order("restart"))
    [button] = (await world.ok(ANA, "why network shop/deploy/web")).message.buttons
    assert button.command == "fix network shop/deployment/web --with restart"
