"""Which targets and environments an edit has renamed, moved, repointed or removed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count

from driftgate_core.model.estate import Environment, Estate, Role
from driftgate_core.model.known import Edits, KnownEnvironment, KnownTarget, TargetEdit

_Targets = dict[str, KnownTarget]
_Key = Callable[[KnownTarget], Hashable]


def compare(
    known: Mapping[str, KnownTarget], environments: Mapping[str, KnownEnvironment], estate: Estate
) -> Edits:
    # A name that was given up in a rename stands for nothing any more.
    old = {
        name: target
        for name, target in known.items()
        if not target.renamed_to and not estate.cannot_tell(name)
    }
    configured = {name: KnownTarget.of(it) for name, it in estate.targets.items()}
    new = {name: it for name, it in configured.items() if name not in estate.unresolved}
    pairs = _pair_off(old, new)
    renamed = _renamed_environments(pairs, environments, estate)
    called = {name: it.renamed_to for name, it in environments.items() if it.renamed_to}
    called = {name: to for name, to in called.items() if name not in estate.environments} | renamed

    def moved(before: KnownTarget, after: KnownTarget) -> bool:
        return called.get(before.environment, before.environment) not in ("", after.environment)

    edits = [TargetEdit(*pair, moved(*pair)) for pair in pairs if pair[0] != pair[1]]
    appeared = [*new.values(), *(after for before, after in pairs if before.removed)]
    successors = _Successors(appeared, configured.values())
    for name, before in old.items():
        after = before
        if not before.removed:
            after = replace(before, removed=True, successors=successors.of(before))
        if name in configured:
            after = replace(after, name=_spare_name(name, known.keys() | configured.keys()))
        if after != before:
            edits.append(TargetEdit(before, after))
    return Edits(renamed, tuple(edits), tuple(new.values()))


def _pair_off(old: _Targets, new: _Targets) -> list[tuple[KnownTarget, KnownTarget]]:
    """Take the pairs that are the same target out of both. Identity comes before the name."""
    pairs = []

    def match(key: _Key, among: Callable[[KnownTarget], bool] = bool) -> None:
        before, after = _by(key, filter(among, old.values())), _by(key, new.values())
        for value, found in before.items():
            if value and len(found) == len(after.get(value, ())) == 1:
                pairs.append((old.pop(found[0].name), new.pop(after[value][0].name)))

    match(lambda it: (it.name, it.kind, it.identity))
    match(lambda it: it.identity, lambda it: not it.removed)
    match(lambda it: it.identity and (it.identity, it.environment), lambda it: not it.removed)
    match(lambda it: it.identity)
    match(lambda it: it.name)
    return pairs


def _by(key: _Key, targets: Iterable[KnownTarget]) -> dict[Hashable, list[KnownTarget]]:
    groups = defaultdict(list)
    for target in targets:
        groups[key(target)].append(target)
    return dict(groups)


class _Successors:
    """Which targets a removed one may have become."""

    def __init__(
        self, appeared: Collection[KnownTarget], configured: Iterable[KnownTarget]
    ) -> None:
        self._of_kind = _by(lambda it: it.kind, appeared)
        self._namesakes = _by(self._last_part, appeared)
        self._copies = _by(lambda it: it.identity, (it for it in configured if it.identity))

    @staticmethod
    def _last_part(target: KnownTarget) -> tuple[str, str]:
        """What the roots under a `*` keep when their table and their folder are renamed."""
        return target.kind, target.name.rpartition("/")[2]

    def of(self, removed: KnownTarget) -> tuple[str, ...]:
        found = (
            self._copies.get(removed.identity)
            or self._namesakes.get(self._last_part(removed))
            or self._of_kind.get(removed.kind, [])
        )
        return tuple(each.name for each in found)


def _spare_name(name: str, taken: Collection[str]) -> str:
    """For a removed target whose name has gone to another, which has things stored already."""
    names = (f"{name}.old{number if number > 1 else ''}" for number in count(1))
    return next(each for each in names if each not in taken)


def _renamed_environments(
    pairs: Iterable[tuple[KnownTarget, KnownTarget]],
    known: Mapping[str, KnownEnvironment],
    estate: Estate,
) -> dict[str, str]:
    """One that has gone, where its targets all went to one that is new, or else its channels."""
    before = {name: each for name, each in known.items() if not each.removed}
    new = {name: each for name, each in estate.environments.items() if name not in before}
    went: dict[str, set[str]] = {name: set() for name in before if name not in estate.environments}
    for old, target in pairs:
        if old.environment in went and not old.removed:
            went[old.environment].add(target.environment)
    for name, places in went.items():
        if not places and (channels := set(before[name].channels)):
            places.update(other for other, each in new.items() if set(each.channels) == channels)
    return {
        name: place
        for name, places in went.items()
        for place in places & new.keys()
        if len(places) == 1 and sum(place in each for each in went.values()) == 1
    }


def waiting_for(edits: Collection[TargetEdit], busy: Collection[str]) -> set[str]:
    """The names that can't change hands yet: those in use, and those that trade with them."""
    names = set(busy)
    while more := {name for edit in edits if edit.names & names for name in edit.names} - names:
        names |= more
    return names


def affected(edits: Edits) -> Iterator[tuple[str, TargetEdit]]:
    """The configured targets whose stored state isn't in place until the edits are followed."""
    added = {target.name for target in edits.added}
    for edit in edits.targets:
        if edit.old.name in added:
            yield edit.old.name, edit
        if edit.new.removed or edit.changes_digests or edit.repointed:
            yield from ((name, edit) for name in edit.heirs)


def rules_for(name: str, known: Mapping[str, KnownEnvironment], estate: Estate) -> Environment:
    """Who answers for an environment, even one that the configuration no longer has.

    For a removed one, that is whoever has the role everywhere, in the channels that it had.
    """
    last = known.get(name) or KnownEnvironment()
    if found := estate.environments.get(name) or estate.environments.get(last.renamed_to):
        return found
    others = estate.environments.values()

    def everywhere(*roles: Role) -> frozenset[str]:
        granted = [frozenset[str]().union(*map(each.granted, roles)) for each in others]
        return frozenset.intersection(*granted)

    routed = {channel for each in others for channel in each.channels}
    return Environment(
        name,
        roles={
            Role.OPERATOR: everywhere(Role.OPERATOR, Role.APPROVER),
            Role.APPROVER: everywhere(Role.APPROVER),
        },
        channels=tuple(channel for channel in last.channels if channel in routed),
    )
