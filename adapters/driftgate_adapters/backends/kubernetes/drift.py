"""Deciding which differences from a manifest are drift, and which can't be judged."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from driftgate_adapters.backends._shared.security.rules import Rules
from driftgate_adapters.backends.kubernetes import (
    additions,
    controller_fields,
    edits,
    fields,
    scaling,
)
from driftgate_adapters.backends.kubernetes.cluster import Cluster, Denied
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.list_cache import ListCache
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, dig
from driftgate_adapters.backends.kubernetes.scaling import REPLICAS, Autoscaling
from driftgate_adapters.backends.kubernetes.settings import DeployedSettings
from driftgate_adapters.backends.kubernetes.writes import patch_for
from driftgate_core.policy.suppressions import ignores
from driftgate_core.text import one_line, some

# Their pods can't be changed, and admission has added to them without leaving a manager's name.
_FIXED_AT_CREATION = ("Pod", "Job")


@dataclass
class UncertainFields:
    """The fields that were left alone although they may be drift, grouped by the reason."""

    _fields: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, why: str, address: str, edit: Edit) -> None:
        self._fields[why].append(f"{address} {edit.short_field}")

    def sentences(self) -> Iterator[str]:
        for why, names in sorted(self._fields.items()):
            yield one_line(f"{why}: {some(sorted(set(names)), 3)}")


@dataclass(frozen=True)
class DriftClassifier:
    cluster: Cluster
    lists: ListCache
    settings: DeployedSettings
    # The managers whose undeclared fields are drift.
    manual_managers: Collection[str]
    security: Rules
    # For each address, the fields of its open finding.
    reported: Mapping[str, Collection[str]]
    uncertain_fields: UncertainFields = field(default_factory=UncertainFields)

    async def wanted(self, live: Json, declared: Json, *, with_additions: bool = True) -> Json:
        """Return the live object with its drift undone.

        If `with_additions` is false, all its undeclared fields stay.
        """
        replicas = dig(live, *REPLICAS)
        replicas_differ = replicas is not None and replicas != dig(declared, *REPLICAS)
        scalers = await scaling.autoscaling(self.lists, live) if replicas_differ else None
        classifier = _ObjectClassifier(self, live, declared, scalers)
        wanted = fields.wanted(live, declared, self.manual_managers if with_additions else ())
        if with_additions:
            wanted = await classifier.without_unsafe_additions(wanted)
        if scalers and dig(wanted, *REPLICAS) == 0 and dig(declared, *REPLICAS) is None:
            wanted = classifier.scaled_up(wanted, scalers)
        ignored_edits = [
            edit for edit in edits.between(live, wanted) if classifier.is_left_alone(edit, wanted)
        ]
        return edits.undone(wanted, [*ignored_edits, *edits.cosmetic(live, wanted)])


class _ObjectClassifier:
    """Classifies the differences of one object."""

    def __init__(
        self, classifier: DriftClassifier, live: Json, declared: Json, scalers: Autoscaling | None
    ) -> None:
        self._classifier, self._scalers = classifier, scalers
        self._live, self._declared = live, declared
        self._ref, self._own_controllers = Ref.of(live), classifier.settings.controllers
        self._controllers = (*fields.CONTROLLERS, *self._own_controllers)
        self._address = self._ref.address(classifier.cluster.default_namespace)

    def _weakens(self, old: Json, new: Json) -> bool:
        return bool(self._classifier.security.weakened(self._ref.kind, old, new, hide=str))

    def _writers(self, edit: Edit) -> set[str]:
        return fields.managers(self._live, edit.path)

    def _only_by(self, edit: Edit, patterns: Collection[str]) -> bool:
        writers = self._writers(edit)
        return bool(writers) and all(fields.is_among(each, patterns) for each in writers)

    def _by_hand(self, edit: Edit) -> bool:
        return any(
            fields.is_among(manager, self._classifier.manual_managers)
            for manager in self._writers(edit)
        )

    def _was_reported(self, edit: Edit) -> bool:
        reported = self._classifier.reported.get(self._address, ())
        return any(edits.is_within(edit.short_field, path) for path in reported)

    def _leave_as_uncertain(self, edit: Edit, why: str) -> bool:
        """Report the field as uncertain, and return whether it is left alone.

        A field that is already a finding stays one: uncertainty never closes a finding.
        """
        if self._was_reported(edit):
            return False
        self._classifier.uncertain_fields.add(why, self._address, edit)
        return True

    def _is_exempt(self, edit: Edit) -> bool:
        rules, spellings = self._classifier.settings.ignore, (edit.field, edit.short_field)
        ignored = any(ignores(rules, self._address, each) for each in spellings)
        return ignored or controller_fields.is_placeholder(self._declared, edit)

    def _is_trusted_to_weaken(self, edit: Edit) -> bool:
        """Whether only the target's own controllers wrote this unsafe field. If so, report it.

        Any client can take a well-known name, so only the target's own list counts here.
        """
        trusted = self._only_by(edit, self._own_controllers)
        if trusted:
            why = f"what {self._names(edit)}, one of the target's controllers, made less safe"
            self._classifier.uncertain_fields.add(why, self._address, edit)
        return trusted

    def _names(self, edit: Edit) -> str:
        return some(sorted(self._writers(edit)), 2)

    def _unknown_writer(self, edit: Edit) -> str:
        if not self._writers(edit):
            return "fields whose writer the server has no record of"
        return f"fields written by {self._names(edit)}, which may be a controller"

    async def without_unsafe_additions(self, wanted: Json) -> Json:
        every = additions.of(self._live, wanted, self._declared)
        added = [edit for edit in every if not self._is_exempt(edit)]
        unsafe = additions.unsafe(wanted, added, self._weakens)
        others = [
            edit
            for edit in added
            if edit not in unsafe and edit.before and not self._only_by(edit, self._controllers)
        ]
        to_remove = [
            edit for edit in unsafe if self._writers(edit) and not self._is_trusted_to_weaken(edit)
        ]
        to_remove += filter(self._was_reported, others)
        wanted = additions.removed(wanted, to_remove)
        wanted = await self._without_unowned(
            wanted, [edit for edit in unsafe if not self._writers(edit)]
        )
        # While the server keeps track, only its defaults and admission leave no manager's name.
        tracked = bool(fields.entries(self._live))
        uncertain = [
            edit
            for edit in others
            if edit not in to_remove and (self._writers(edit) or not tracked)
        ]
        for edit in await self._removable(wanted, uncertain):
            self._classifier.uncertain_fields.add(self._unknown_writer(edit), self._address, edit)
        return wanted

    async def _without_unowned(self, wanted: Json, unsafe: list[Edit]) -> Json:
        fixed = self._ref.kind in _FIXED_AT_CREATION
        to_remove = [] if fixed else await self._removable(wanted, unsafe)
        for edit in unsafe:
            if edit not in to_remove and self._weakens(edits.applied(wanted, unsafe), wanted):
                self._classifier.uncertain_fields.add(
                    "unsafe fields that admission adds", self._address, edit
                )
        return additions.removed(wanted, to_remove)

    async def _removable(self, wanted: Json, added: list[Edit]) -> list[Edit]:
        """Return the additions that stay out when removed.

        Defaults, and what admission adds, come back.
        """
        added = [edit for edit in added if edits.value_at(wanted, edit.path) is not None]
        if not added:
            return []
        patch = patch_for(self._live, additions.removed(wanted, added))
        try:
            result = await self._classifier.cluster.write("PATCH", self._ref, patch, dry_run=True)
        except Denied:
            # The client that made the object owns its defaults.
            return [
                edit for edit in added if fields.main_writer(self._live) not in self._writers(edit)
            ]
        return [
            edit
            for edit in added
            if edits.value_at(result, edit.path) != edits.value_at(wanted, edit.path)
        ]

    def scaled_up(self, wanted: Json, scalers: Autoscaling) -> Json:
        """Scale up a workload that is at zero and declares no replicas, if that zero is drift."""
        start = Edit(REPLICAS, 0, scalers.min_replicas)
        if scaling.defaults_to_one(self._ref) or self._by_hand(start):
            return edits.applied(wanted, [start])
        if not scalers.goes_to_zero and not self._is_exempt(start):
            self._classifier.uncertain_fields.add(
                "zero replicas, which may be the default", self._address, start
            )
        return wanted

    def is_left_alone(self, edit: Edit, wanted: Json) -> bool:
        if self._is_exempt(edit):
            return True
        # The server keeps no record of who moved an item.
        if edit.reorders:
            return False
        if edit.path == REPLICAS and self._scalers:
            return self._is_autoscaled(edit, self._scalers)
        if self._only_by(edit, self._controllers):
            unsafe = additions.unsafe(edits.undone(wanted, [edit]), [edit], self._weakens)
            return self._is_trusted_to_weaken(edit) if unsafe else True
        writers = self._writers(edit)
        other_writer = writers and fields.main_writer(self._live) not in writers
        if (
            other_writer
            and not self._by_hand(edit)
            and controller_fields.is_often_overwritten(self._declared, edit)
        ):
            return self._leave_as_uncertain(edit, self._unknown_writer(edit))
        return False

    def _is_autoscaled(self, edit: Edit, scalers: Autoscaling) -> bool:
        if edit.before and scalers.active:
            return True
        if not edit.before and not self._by_hand(edit):
            if scalers.goes_to_zero:
                return True
            if scalers.uncertain:
                why = "zero replicas, since KEDA's ScaledObjects may not be listed"
                return self._leave_as_uncertain(edit, why)
        if self._only_by(edit, self._controllers):
            self._classifier.uncertain_fields.add(
                "replicas set by an autoscaler that isn't seen", self._address, edit
            )
            return True
        return False
