"""The sync options that decide what a sync does to one object."""

from collections.abc import Iterable

from driftgate_adapters.backends.kubernetes.objects import Json, dig

_ANNOTATION = "argocd.argoproj.io/sync-options"
# Argo CD updates these in place, since deleting one would take all that is in it.
_NEVER_RECREATED = ("Namespace", "CustomResourceDefinition")


class SyncOptions:
    def __init__(self, application: Json, *objects: Json | None) -> None:
        """Combine the options of the application and of all the objects.

        Versions of Argo CD differ on whether the live object's options count, so all count.
        """
        own: Iterable[object] = dig(application, "spec", "syncPolicy", "syncOptions") or ()
        annotated = (dig(each, "metadata", "annotations", _ANNOTATION) or "" for each in objects)
        written = ",".join(map(str, [*own, *annotated]))
        self._options = [option.strip() for option in written.split(",")]

    def __contains__(self, option: str) -> bool:
        return option in self._options

    def recreate(self, kind: str) -> bool:
        """Whether a sync deletes the object and creates it again, even if nothing differs."""
        return "Replace=true" in self and "Force=true" in self and kind not in _NEVER_RECREATED

    @property
    def confirms_pruning(self) -> bool:
        """Whether a person must confirm its pruning. An object's setting overrides the default."""
        settings = [option for option in self._options if option.startswith("Prune=")]
        return bool(settings) and settings[-1] == "Prune=confirm"
