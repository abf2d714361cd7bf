"""Telling a hand edit from new code, after a refresh has written the edit into the state.

The plan then looks the same for both. So each scan remembers keyed hashes of what the code wanted
and of what was live, and the next scan sees which of the two has moved.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform import risk
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.schema import Schema
from driftgate_adapters.backends.terraform.values import Hasher
from driftgate_adapters.files import in_thread
from driftgate_core.model.memo import Memo
from driftgate_core.model.plan import Action, Cause, Change, Plan
from driftgate_core.steps import giving_way

# How the address of these memos starts.
_LAST_SCAN = "(last scan of) "
# A refresh never changes a value of these providers' resources.
_STATE_ONLY_PROVIDERS = ("terraform", "random", "null", "time", "tls", "local")


@dataclass(frozen=True)
class _Values:
    """The hashes of one attribute at one scan."""

    wanted: str
    live: str
    # Why they differ. None if they don't.
    cause: Cause | None = None


@dataclass(frozen=True)
class _Scanned:
    """One resource at one scan. It is stored, so its keys can't change."""

    # Why it is missing. None if it exists.
    missing: Cause | None
    # An attribute that is unset on both sides is left out.
    attributes: dict[str, _Values] = field(default_factory=dict)

    def stored(self) -> Json:
        return {
            "missing": self.missing and self.missing.value,
            "attributes": {
                name: [each.wanted, each.live, each.cause.value] if each.cause else each.wanted
                for name, each in self.attributes.items()
            },
        }

    @classmethod
    def of(cls, data: Json) -> "_Scanned":
        attributes = {
            name: _Values(each, each)
            if isinstance(each, str)
            else _Values(each[0], each[1], Cause(each[2]))
            for name, each in data["attributes"].items()
        }
        return cls(data["missing"] and Cause(data["missing"]), attributes)


def _since(last: _Values, now: _Values) -> Cause:
    """Return why an attribute differs from its code, by what has moved since the last scan."""
    if now.live == last.wanted:
        return Cause.CODE
    code_moved, live_moved = now.wanted != last.wanted, now.live != last.live
    if code_moved and live_moved:
        # Two commits with an apply between them look like one commit and a hand edit.
        return Cause.UNKNOWN
    if live_moved:
        return Cause.OUTSIDE if last.cause in (None, Cause.OUTSIDE) else Cause.UNKNOWN
    if code_moved and last.cause is Cause.OUTSIDE:
        return Cause.BOTH
    return last.cause or Cause.CODE


def _combined(causes: set[Cause]) -> Cause:
    if len(causes) == 1:
        return next(iter(causes))
    is_both = Cause.BOTH in causes or {Cause.OUTSIDE, Cause.CODE} <= causes
    return Cause.BOTH if is_both else Cause.UNKNOWN


class _Judge:
    def __init__(
        self, schemas: Mapping[str, Schema], hasher: Hasher, *, is_first_scan: bool
    ) -> None:
        self._schemas, self._hasher, self._is_first_scan = schemas, hasher, is_first_scan
        self._unset = _Values(hasher(None), hasher(None))

    def judge(
        self, resource: Resource, change: Change | None, last: _Scanned | None
    ) -> tuple[_Scanned, Cause | None]:
        """Return what to remember of a resource, and the cause of its change."""
        values = self._values(resource)
        if not resource.live:
            cause = self._why_missing(resource, change, values, last)
            return _Scanned(cause, values), cause
        for name, now in values.items():
            if change and now.wanted != now.live:
                values[name] = replace(now, cause=self._why(resource, change, name, now, last))
        causes = {each.cause for each in values.values() if each.cause}
        return _Scanned(None, values), _combined(causes) if causes else None

    def _values(self, resource: Resource) -> dict[str, _Values]:
        schema, values = self._schemas.get(resource.type), {}
        for name in sorted({*resource.live, *resource.wanted}):
            live, wanted = resource.live.get(name), resource.wanted.get(name)
            if not (live or wanted) or (schema and not schema.can_be_set(name)):
                continue
            # A replacement resets what the provider filled in, and no code asked for that.
            is_reset = resource.is_destroyed and not resource.is_planned(name)
            same = live == wanted or name not in resource.wanted or is_reset
            live_hash = self._hasher(live)
            values[name] = _Values(live_hash if same else self._hasher(wanted), live_hash)
        return values

    def _why(
        self, resource: Resource, change: Change, name: str, now: _Values, last: _Scanned | None
    ) -> Cause:
        recorded = self._hasher(resource.recorded.get(name))
        if change.cause is Cause.OUTSIDE or recorded == now.wanted:
            return Cause.OUTSIDE
        if _is_state_only(resource) or resource.entry["change"].get("importing") is not None:
            return Cause.CODE
        cause = _since(last.attributes.get(name, self._unset), now) if last else Cause.UNKNOWN
        is_fresh_edit = recorded != now.live
        return Cause.BOTH if is_fresh_edit and cause is not Cause.OUTSIDE else cause

    def _why_missing(
        self,
        resource: Resource,
        change: Change | None,
        values: Mapping[str, _Values],
        last: _Scanned | None,
    ) -> Cause:
        if change and change.cause in (Cause.OUTSIDE, Cause.BOTH):
            return change.cause
        if last is None:
            is_new = not self._is_first_scan or _is_state_only(resource)
            return Cause.CODE if is_new else Cause.UNKNOWN
        if last.missing not in (None, Cause.OUTSIDE):
            return last.missing
        code_moved = any(
            now.wanted != last.attributes.get(name, self._unset).wanted
            for name, now in values.items()
            if name in resource.expressions
        )
        return Cause.BOTH if code_moved else Cause.OUTSIDE


def _is_state_only(resource: Resource) -> bool:
    return resource.type.partition("_")[0] in _STATE_ONLY_PROVIDERS


async def find(
    provisions: Provisions,
    remembered: Mapping[str, Memo],
    resources: Sequence[Resource],
    changes: Sequence[Change],
    schemas: Mapping[str, Schema],
    only: Collection[str] | None = None,
) -> dict[str, Cause]:
    """Return the causes that a plan gets wrong, by address, and remember this scan.

    With `only`, what is remembered of other resources stays as it is.
    """
    memos = {
        key.removeprefix(_LAST_SCAN): memo.data
        for key, memo in remembered.items()
        if key.startswith(_LAST_SCAN)
    }
    is_first_scan = not memos and any(each.live for each in resources)
    if only is not None:
        memos = {key: data for key, data in memos.items() if key in only}
        resources = [each for each in resources if each.address in only]
    judge = _Judge(schemas, Hasher(provisions.digest.for_any_target()), is_first_scan=is_first_scan)
    planned = {change.address: change for change in changes}
    causes: dict[str, Cause] = {}

    def judge_all() -> dict[str, Json | None]:
        """Return the memos that have changed."""
        wanted: dict[str, Json | None] = dict.fromkeys(memos)
        for resource in giving_way(each for each in resources if each.wanted):
            change = planned.get(resource.address)
            memo = memos.get(resource.entry.get("previous_address", "")) or memos.get(
                resource.address
            )
            scanned, cause = judge.judge(resource, change, _Scanned.of(memo) if memo else None)
            wanted[resource.address] = scanned.stored()
            if cause and change and _may_be_wrong(change) and cause is not change.cause:
                causes[resource.address] = cause
        return {_LAST_SCAN + key: data for key, data in wanted.items() if memos.get(key) != data}

    await provisions.memory.remember(await in_thread(judge_all))
    return causes


def _may_be_wrong(change: Change) -> bool:
    can_be_an_edit = change.action in (Action.CREATE, Action.UPDATE, Action.REPLACE)
    return can_be_an_edit and change.cause in (Cause.CODE, Cause.BOTH)


def corrected(plan: Plan, causes: Mapping[str, Cause]) -> Plan:
    if causes.keys().isdisjoint(plan.addresses):
        return plan
    changes = tuple(
        replace(change, cause=causes.get(change.address, change.cause)) for change in plan.changes
    )
    # A narrow plan doesn't look at what was remembered, so its card would differ.
    return replace(
        plan, changes=changes, revert=risk.for_causes(plan.revert, changes), narrow_digest=""
    )
