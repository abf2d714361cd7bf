"""The annotations that make an object a hook, or keep it out of an application's sync status."""

from driftgate_adapters.backends.kubernetes.objects import Json, dig

_SYNC_HOOKS = {"PreSync", "Sync", "PostSync", "SyncFail"}
# Argo CD runs these at every sync, and ignores Helm's tests.
_HELM_SYNC_HOOKS = {"pre-install", "pre-upgrade", "post-install", "post-upgrade"}


def _values(item: Json | None, key: str) -> set[str]:
    written = dig(item, "metadata", "annotations", key) or ""
    return {value.strip() for value in written.split(",") if value.strip()}


def runs_in_a_sync(manifest: Json) -> bool:
    own = _values(manifest, "argocd.argoproj.io/hook")
    if own & _SYNC_HOOKS:
        return True
    return "Skip" not in own and bool(_values(manifest, "helm.sh/hook") & _HELM_SYNC_HOOKS)


def may_be_extraneous(live: Json | None) -> bool:
    """Whether its application counts as in sync after the object has left git."""
    return "IgnoreExtraneous" in _values(live, "argocd.argoproj.io/compare-options")
