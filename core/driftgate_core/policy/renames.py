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
        if not target.renamed_to and not estate.may_be_unresolved(name)
    }
    configured = {name: KnownTarget.of(target) for name, target in estate.targets.items()}
    new = {name: target for name, target in configured.items() if name not in estate.unresolved}
    pairs = _pair_off(old, new)
    renamed = _renamed_environments(pairs, environments, estate)
    called = {
        name: environment.renamed_to
        for name, environment in environments.items()
        if environment.renamed_to
    }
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
    """Remove and return the pairs that are the same target. Identity counts before the name."""
    pairs = []

    def match(key: _Key, among: Callable[[KnownTarget], bool] = bool) -> None:
        before, after = _by(key, filter(among, old.values())), _by(key, new.values())
        for value, found in before.items():
            if value and len(found) == len(after.get(value, ())) == 1:
                pairs.append((old.pop(found[0].name), new.pop(after[value][0].name)))

    match(lambda target: (target.name, target.kind, target.identity))
    match(lambda target: target.identity, lambda target: not target.removed)
    match(
        lambda target: target.identity and (target.identity, target.environment),
        lambda target: not target.removed,
    )
    match(lambda target: target.identity)
    match(lambda target: target.name)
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
        self._of_kind = _by(lambda target: target.kind, appeared)
        self._namesakes = _by(self._last_part, appeared)
        self._copies = _by(
            lambda target: target.identity, (target for target in configured if target.identity)
        )

    @staticmethod
    def _last_part(target: KnownTarget) -> tuple[str, str]:
        """Return what a root under a `*` keeps when its table and its folder are renamed."""
        return target.kind, target.name.rpartition("/")[2]

    def of(self, removed: KnownTarget) -> tuple[str, ...]:
        found = (
            self._copies.get(removed.identity)
            or self._namesakes.get(self._last_part(removed))
            or self._of_kind.get(removed.kind, [])
        )
        return tuple(each.name for each in found)


def _spare_name(name: str, taken: Collection[str]) -> str:
    """Return a new name for a removed target whose name another target has taken."""
    names = (f"{name}.old{number if number > 1 else ''}" for number in count(1))
    return next(each for each in names if each not in taken)


def _renamed_environments(
    pairs: Iterable[tuple[KnownTarget, KnownTarget]],
    known: Mapping[str, KnownEnvironment],
    estate: Estate,
) -> dict[str, str]:
    """Return the new name of each renamed environment, by its old name.

    An environment was renamed if all its targets, or else its channels, went to one new one.
    """
    before = {name: each for name, each in known.items() if not each.removed}
    new = {name: each for name, each in estate.environments.items() if name not in before}
    went: dict[str, set[str]] = {name: set() for name in before if name not in estate.environments}
    for old, target in pairs:
        if old.environment in went and not old.removed:
            went[old.environment].add(target.environment)
    for name, destinations in went.items():
        if not destinations and (channels := set(before[name].channels)):
            destinations.update(
                other for other, environment in new.items() if set(environment.channels) == channels
            )
    return {
        name: destination
        for name, destinations in went.items()
        for destination in destinations & new.keys()
        if len(destinations) == 1 and sum(destination in each for each in went.values()) == 1
    }


def waiting_for(edits: Collection[TargetEdit], busy: Collection[str]) -> set[str]:
    """Return the names that can't be changed yet: those in use, and those that swap with them."""
    names = set(busy)
    while more := {name for edit in edits if edit.names & names for name in edit.names} - names:
        names |= more
    return names


def affected(edits: Edits) -> Iterator[tuple[str, TargetEdit]]:
    """Yield the configured targets whose stored state is wrong until the edits are applied."""
    added = {target.name for target in edits.added}
    for edit in edits.targets:
        if edit.old.name in added:
            yield edit.old.name, edit
        if edit.new.removed or edit.changes_digests or edit.repointed:
            yield from ((name, edit) for name in edit.successor_names)


def rules_for(name: str, known: Mapping[str, KnownEnvironment], estate: Estate) -> Environment:
    """Return an environment's rules, even if the configuration no longer has it.

    In a removed one, a role goes to whoever has it everywhere, in the channels that it had.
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
