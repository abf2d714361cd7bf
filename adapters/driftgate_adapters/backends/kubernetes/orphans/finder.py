"""Deciding, for each object that left the manifests, whether it is an orphan that may go."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.kubernetes import lookup, secrets
from driftgate_adapters.backends.kubernetes.cluster import Cluster, Denied
from driftgate_adapters.backends.kubernetes.compare import Comparison, Declared, needs
from driftgate_adapters.backends.kubernetes.list_cache import ListCache
from driftgate_adapters.backends.kubernetes.objects import PARENT_KINDS, Json, Ref, dig
from driftgate_adapters.backends.kubernetes.orphans import (
    contents,
    neighbours,
    ownership,
    removal,
    usage,
)
from driftgate_adapters.backends.kubernetes.orphans.inventory import (
    Entry,
    Inventory,
    Place,
    may_be_same,
)
from driftgate_adapters.backends.kubernetes.orphans.neighbours import Claim, Neighbour
from driftgate_adapters.backends.kubernetes.orphans.removal import Removal
from driftgate_adapters.backends.kubernetes.orphans.result import Orphans
from driftgate_adapters.backends.kubernetes.scope import Scope
from driftgate_adapters.backends.kubernetes.settings import DeployedSettings
from driftgate_core.errors import BackendError
from driftgate_core.model.memo import Memo
from driftgate_core.model.plan import Action, Cause, Change
from driftgate_core.model.survey import Gap
from driftgate_core.policy.suppressions import ignores
from driftgate_core.text import one_line, some

_LEFT = "removed from the manifests"
_UNREAD = "may be in a file that wasn't read"


@dataclass
class OrphanFinder:
    """Does one scan's search."""

    cluster: Cluster
    lists: ListCache
    scope: Scope
    settings: DeployedSettings
    provisions: Provisions
    declared: Declared
    found: Comparison
    _result: Orphans = field(default_factory=Orphans)
    # The UIDs of the objects that have gone, or that are no longer this target's.
    _released: set[str] = field(default_factory=set)
    _neighbours: list[Neighbour] | None = None

    async def find(self, drifted: Sequence[Change]) -> Orphans:
        """Update the inventory, and judge what has left it. `drifted` are the open findings."""
        memory, result, place = self.provisions.memory, self._result, await self._place()
        memos = await memory.recall()
        earlier = Inventory.among(memos)
        if earlier.place != place:
            # What other settings or another cluster declared says nothing of these.
            earlier = Inventory(place)
        current, left = self._split(earlier.entries)
        left = await self._without_dismissed(left, memos)
        is_whole = self.declared.is_complete and bool(self.declared.objects)
        if is_whole:
            left = [replace(entry, left_at=entry.left_at or time.time()) for entry in left]
        removals = [each for entry in left if (each := await self._judge(entry, place, is_whole))]
        await self._order_and_check(removals)

        reported = {change.address for change in drifted if change.action is Action.DELETE}
        result.settled &= reported
        for address in sorted(reported - result.addresses) if not self.found.seen else ():
            result.gaps.append(Gap(f"{address}, since no manifest was compared", address))
        # An entry outlasts its finding, as this scan's result may never be recorded.
        left = [
            entry
            for entry in left
            if entry.uid not in self._released or self.cluster.address(entry.ref) in reported
        ]
        result.refs = {entry.ref for entry in left if entry.uid not in self._released}
        read_at = time.time() if is_whole else earlier.read_at
        await Inventory(place, (*current, *left), read_at).save(memory)
        # `dismiss` leaves its mark on the memo at the finding's address.
        unmarked = (change.address for change in result.held if change.address not in memos)
        await memory.remember({address: {"orphan": True} for address in unmarked})
        return result

    async def _place(self) -> Place:
        digest = self.provisions.digest
        # The session's own settings have the paths of a checkout.
        settings, _ = self.provisions.configured.get(digest.target, (self.settings, None))
        server, _, system = (await self.cluster.identity()).rpartition(" ")
        hashed = digest.for_any_target()
        cluster = "" if system == str(None) else hashed(system)
        return Place(settings.identity(), hashed(server), cluster, self.cluster.default_namespace)

    def _split(self, entries: Sequence[Entry]) -> tuple[list[Entry], list[Entry]]:
        """Return the entries of what is declared now, and of what no longer is."""
        live = self.found.live
        current = [Entry.of(ref, live[ref]) for ref in sorted(live, key=Ref.for_digest)]
        uids, left = {entry.uid for entry in current}, []
        unseen = (self.declared.objects.keys() | self.found.errors.keys()) - live.keys()
        for entry in (each for each in entries if each.uid not in uids):
            ref = entry.ref
            if any(may_be_same(ref, each) for each in live):
                continue
            # It may be declared under a group or version that the server doesn't have.
            if any(may_be_same(ref, replace(each, api_version="v1")) for each in unseen):
                current.append(replace(entry, left_at=None))
            else:
                left.append(entry)
        return current, left

    async def _without_dismissed(self, left: list[Entry], memos: Mapping[str, Memo]) -> list[Entry]:
        """Drop the entries that a person has let go, and the marks that are no longer needed."""
        by_address = {self.cluster.address(entry.ref): entry for entry in left}
        kept = {
            address: entry
            for address, entry in by_address.items()
            if not (address in memos and memos[address].dismissed)
        }
        marked = {address for address, memo in memos.items() if "orphan" in memo.data}
        await self.provisions.memory.remember(dict.fromkeys(marked - by_address.keys()))
        return list(kept.values())

    async def _judge(self, entry: Entry, place: Place, is_whole: bool) -> Removal | None:
        ref, address = entry.ref, self.cluster.address(entry.ref)
        if ignores(self.settings.ignore, address):
            return None
        if not is_whole:
            self._gap(address, _UNREAD if self.declared.objects else "left with all the manifests")
            return None
        try:
            live = await self._fetch(ref)
            if live is None or not ownership.is_ours(entry, live):
                self._release(entry)
            elif self.declared.unread.may_declare(address):
                self._gap(address, _UNREAD)
            elif dig(live, "metadata", "deletionTimestamp"):
                self._gap(address, f"is being deleted{lookup.waits_for(live)}")
            elif usage.is_generated(ref) and await usage.is_named_anywhere(
                self.lists, ref, (*self.declared.objects.values(), *self.found.live.values())
            ):
                self._result.settled.add(address)
            elif not await self._may_have_moved(entry, place):
                return Removal(Ref.of(live), Action.DELETE, live, None, entry=entry)
        except BackendError as error:
            self._gap(address, f"was {_LEFT} and can't be checked: {error}")
        return None

    async def _fetch(self, ref: Ref) -> Json | None:
        try:
            live = await lookup.in_any_version(self.cluster, ref)
        except Denied as denied:
            if denied.status == 403:
                raise BackendError("The account needs “get” on it.") from None
            raise
        secrets.learn_from(self.cluster.redactor, live)
        return live

    async def _may_have_moved(self, entry: Entry, place: Place) -> bool:
        if self._neighbours is None:
            self._neighbours = await neighbours.read(self.provisions, place)
        claims = {each.claim_on(entry, place): each.label for each in self._neighbours}
        if Claim.CERTAIN in claims:
            self._release(entry)
        elif label := claims.get(Claim.POSSIBLE):
            why = f"may have moved to {label}. A scan of that target will tell"
            self._gap(self.cluster.address(entry.ref), why)
        return bool(claims.keys() - {Claim.NONE})

    async def _order_and_check(self, removals: list[Removal]) -> None:
        """Propose or hold each one. By its turn, whatever uses it or is in it has been decided."""
        going: dict[str, Removal] = {}
        for each in sorted(removals, key=lambda it: (removal.rank(it), it.ref.for_digest())):
            try:
                obstacle = await self._obstacle(each, going)
            except BackendError as error:
                obstacle = f"what would go with it can't be seen: {error}"
            if obstacle:
                self._hold(each, obstacle)
                continue
            loss = removal.loss(each)
            each.cause, each.is_recreatable, each.remembered = Cause.CODE, not loss, True
            each.notes += filter(None, [_LEFT, loss])
            # A revert reaches only the target's own namespaces.
            if not loss and (each.ref.namespace or self.cluster.default_namespace) in self.scope:
                each.copy = removal.storable_copy(each.ref, each.live or {}, self.cluster.redactor)
            going[self.cluster.address(each.ref)] = each
        self._result.removals = list(going.values())

    async def _obstacle(self, each: Removal, going: Mapping[str, Removal]) -> str:
        """Return why it can't be deleted, if anything, and note what must go before it."""
        ref, live, address = each.ref, each.live or {}, self.cluster.address
        declared = self.declared.objects.values()
        if absent := sorted(map(address, self.found.uncreatable)):
            return f"{some(absent, 3)} may replace it, and can't be created"
        if ref.kind in PARENT_KINDS:
            items = await contents.of(self.cluster, live)
            inside = {address(other) for other in self.declared.objects if needs(other, live)}
            inside.update(contents.staying(self.cluster, items, {it.uid for it in going.values()}))
            if inside:
                return f"it still holds {some(sorted(inside), 3)}"
            each.only_with = frozenset(at for at, it in going.items() if needs(it.ref, live))
        elif users := set(map(address, await usage.volume_users(self.lists, ref, live, declared))):
            if staying := sorted(users - going.keys()):
                return f"it is still used by {some(staying, 3)}"
            each.only_with = frozenset(users)
        if self.settings.observe_only() or await lookup.may_delete(self.cluster, ref):
            return ""
        return "the account needs “delete” on it"

    def _release(self, entry: Entry) -> None:
        self._released.add(entry.uid)
        self._result.settled.add(self.cluster.address(entry.ref))

    def _gap(self, address: str, why: str) -> None:
        text = one_line(self.cluster.redactor.text(f"{address}, which {why}"))
        self._result.gaps.append(Gap(text, address))

    def _hold(self, each: Removal, why: str) -> None:
        note = one_line(self.cluster.redactor.text(f"{_LEFT}, but {why}"))
        address, fingerprint = self.cluster.address(each.ref), self.provisions.digest(each.uid)
        change = Change(address, Action.DELETE, Cause.CODE, fingerprint, note=note)
        self._result.held.append(replace(change, verb="can't delete", remembered=True))
