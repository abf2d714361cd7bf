"""Naming the client behind a difference, from `managedFields`.

The server keeps one entry for each client: the fields that it owns, and when it last wrote any of
them. It keeps nothing about a removed field or a deleted object, and nothing about people.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping

from driftgate_adapters.backends.kubernetes import edits, fields
from driftgate_adapters.backends.kubernetes.cluster import MANAGER
from driftgate_adapters.backends.kubernetes.compare import DEPLOY_MANAGERS, deployer_of
from driftgate_adapters.backends.kubernetes.objects import Json, dig, parse_time
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_core.model.edit import Edit, Via
from driftgate_core.redaction import Redactor
from driftgate_core.text import clip, one_line


def _via(manager: str) -> Via:
    if fields.is_among(manager, fields.COMMAND_LINES):
        return Via.CLI
    if fields.is_among(manager, fields.CONSOLES):
        return Via.CONSOLE
    # The server's own names for a client that gave none, and for fields that it had no record of.
    return Via.UNKNOWN if manager in ("unknown", "before-first-apply") else Via.TOOL


def _identity(entry: Json) -> tuple[str, ...]:
    return tuple(entry.get(key) or "" for key in ("manager", "operation", "subresource"))


def as_edit(item: Json, entry: Json, redactor: Redactor) -> Edit:
    """Return the last write that an object's `managedFields` entry records."""
    manager, operation, subresource = _identity(entry)
    name = clip(one_line(redactor.text(manager)), 128)
    action = f"{operation} of {subresource}" if subresource else operation
    return Edit(
        actor=name,
        at=parse_time(entry.get("time")),
        action=action,
        via=_via(manager),
        id=f"{dig(item, 'metadata', 'uid')} {name} {action} {entry.get('time')}",
        name=name,
        tool=name,
        may_be_older=True,
    )


def _owners(live: Json, changed: Iterable[edits.Edit]) -> Iterator[Json]:
    for edit in changed:
        whole_list = isinstance(edit.before, list) and isinstance(edit.after, list)
        for entry, inside in () if edit.reorders else fields.owned_at(live, edit.path):
            # Owning some items of a list says nothing of who added or removed the others.
            if not (whole_list and inside):
                yield entry


def behind(
    writes: Mapping[str, Write],
    deployers: Collection[str],
    redactor: Redactor,
    *,
    is_deployed: bool = False,
) -> dict[str, tuple[Edit, ...]]:
    """Return, by address, the clients that own the fields that these writes would change.

    driftgate and the `deployers` are left out, since they write what the code said at the time.
    Unless the code is known to be deployed, so is any other client that writes whole manifests.
    """
    found = {}
    for address, write in writes.items():
        if live := write.live:
            deploying = [MANAGER, *deployers]
            if not is_deployed:
                deploying += [*DEPLOY_MANAGERS, *filter(None, [deployer_of([live])])]
            named = dict.fromkeys(
                as_edit(live, entry, redactor)
                for entry in _owners(live, write.edits)
                if entry["manager"] not in deploying
            )
            if named:
                found[address] = tuple(named)
    return found


def writer_between(old: Json, new: Json) -> Json | None:
    """Return the entry of the client that made one version of an object from the one before.

    Entries that only lost fields are other clients'. An update that only removes fields changes
    no entry of its own, so it has no known writer.
    """
    before = {_identity(entry): entry for entry in fields.entries(old)}

    def wrote(entry: Json) -> bool:
        earlier = before.get(_identity(entry))
        if earlier is None or earlier.get("time") != entry.get("time"):
            return True
        return bool(fields.union([earlier["fieldsV1"], entry["fieldsV1"]]) != earlier["fieldsV1"])

    writers = list(filter(wrote, fields.entries(new)))
    return writers[0] if len(writers) == 1 else None
