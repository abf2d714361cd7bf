"""Custom resources, whose values the server stores just as they were last written."""

import json

import pytest

from driftgate_adapters.backends.kubernetes import edits
from tests.support.cluster import differences
from tests.support.world import fixed

DEFINITION = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: stores.NAME.example.com}
spec:
  group: NAME.example.com
  scope: Namespaced
  names: {kind: Store, plural: stores}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              size: {type: integer, default: 1}
              peers:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [id]
                items:
                  type: object
                  required: [id]
                  properties: {id: {type: string}, zone: {type: string, default: any}}
"""


@pytest.mark.parametrize(
    ("old", "new", "differs"),
    [
        ({"renew": "2160h"}, {"renew": "2160h0m0s"}, False),
        ({"renew": "1m"}, {"renew": "1ms"}, True),
        ({"pools": [{"limits": {"cpu": 0.5}}]}, {"pools": [{"limits": {"cpu": "500m"}}]}, False),
        ({"limits": {"memory": "1G"}}, {"limits": {"memory": "1Gi"}}, True),
        ({"version": "1.10"}, {"version": "1.1"}, True),
        ({"args": ["60s"]}, {"args": ["1m"]}, True),
    ],
)
def test_only_another_spelling_of_the_same_amount_is_no_edit(old, new, differs):
    before, after = ({"apiVersion": "example.com/v1", "spec": spec} for spec in (old, new))
    assert bool(edits.between(before, after)) is differs


@pytest.mark.slow
async def test_an_operators_spelling_is_no_drift_and_a_scripts_edit_is(kube, watch_cluster):
    group = f"{kube.name}.example.com"
    kube.create(DEFINITION.replace("NAME", kube.name))
    kube(f"wait --for=condition=Established crd/stores.{group}")
    spec = {
        "renew": "24h",
        "limits": {"memory": "1024Mi"},
        "peers": [{"id": "a"}],
        "free": {"unset": None, "none": [], "steps": [1, 2]},
    }
    store = {"apiVersion": f"{group}/v1", "kind": "Store", "metadata": {"name": "a"}, "spec": spec}
    kube.deploy(json.dumps(store))
    what, written = f"stores.{group}/a", {"renew": "24h0m0s", "limits": {"memory": "1Gi"}}
    kube.patch(what, {"spec": written}, "--type=merge", "--field-manager=operator")
    world, before = await watch_cluster(), kube.get(what)["spec"]
    scanned = await world.scan()
    assert (scanned.result, scanned.survey.unchecked) == ("clean", ())

    edited = {"peers": [{"id": "b"}], "free": {"steps": [2, 1]}}
    kube.patch(what, {"spec": edited}, "--type=merge", "--field-manager=OpenAPI-Generator")
    kube.patch(what, {"spec": {"size": 3}}, "--type=merge")
    assert len(differences((await world.scan()).survey.plan)) >= 3
    await fixed(world)
    assert kube.get(what)["spec"] == before
