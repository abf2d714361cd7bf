"""Hooks among plain manifests, as `helm template` leaves them."""

import pytest

HOOKS = """
apiVersion: v1
kind: ConfigMap
metadata: {name: gone, annotations: {helm.sh/hook-delete-policy: "hook-failed,hook-succeeded"}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kept, annotations: {helm.sh/hook-delete-policy: before-hook-creation}}
"""


@pytest.mark.slow
async def test_a_hook_that_deletes_itself_is_named_and_not_run_again(kube, watch_cluster):
    kube.write(HOOKS)
    survey = (await (await watch_cluster()).scan()).survey
    assert survey.plan.addresses == ["configmap/kept"]
    assert survey.unchecked == ("configmap/gone, which deletes itself when done",)
