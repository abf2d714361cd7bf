"""One of each thing that a plugin can add to driftgate."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from driftgate_adapters import plugin as dg

_UNDOABLE = dg.Envelope(dg.Reversibility.RECOVERABLE, dg.Impact.ONE)


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        raise dg.BackendError(f"{path} can't be read as a JSON object.") from None


class JsonFile(dg.TargetSettings):
    """Keeps the keys of a live JSON file as a declared one has them."""

    path: dg.FilePath
    live: dg.FilePath
    # The values of all other keys are taken for secrets.
    shown_keys: tuple[str, ...] = ()

    async def checkup(self, provisions: dg.Provisions) -> str:
        return f"{len(_read(self.path))} declared keys"

    def backend(self, provisions: dg.Provisions) -> "_Comparing":
        return _Comparing(self, provisions)


class _Comparing(dg.Session):
    def __init__(self, settings: JsonFile, provisions: dg.Provisions) -> None:
        self._settings, self._provisions = settings, provisions
        self._wanted: dict[str, Any] = {}

    def session(self) -> nullcontext[dg.Session]:
        return nullcontext(_Comparing(self._settings, self._provisions))

    def _change(self, key: str, live: object) -> dg.Change:
        hidden = key not in self._settings.shown_keys
        shown = ["(sensitive)" if hidden else str(each) for each in (live, self._wanted[key])]
        fingerprint = self._provisions.digest(key, self._wanted[key])
        diffs = (dg.Diff("value", *shown),)
        return dg.Change(key, dg.Action.UPDATE, dg.Cause.UNKNOWN, fingerprint, diffs)

    async def plan(self, only: Sequence[str] = ()) -> dg.Survey:
        declared, live = _read(self._settings.path), _read(self._settings.live)
        asked = (key for key in declared if key in (only or declared))
        self._wanted = {key: declared[key] for key in asked if live.get(key) != declared[key]}
        plan = dg.Plan(
            changes=tuple(self._change(key, live.get(key)) for key in self._wanted),
            envelope=_UNDOABLE,
            digest=self._provisions.digest(self._wanted, [live.get(it) for it in self._wanted]),
            tool="json-file",
            revert=("Put the old value back.",),
        )
        return dg.Survey(plan if self._wanted else None, seen=frozenset(declared))

    async def apply(self, journal: dg.Journal) -> None:
        live = self._settings.live
        live.write_text(json.dumps(_read(live) | self._wanted, indent=2), encoding="utf-8")
        for key in self._wanted:
            journal.step(key, dg.Step.DONE)


class Maintenance(dg.ExtraAction, dg.Session):
    """Makes or removes a file that a web server could look for."""

    summary = "Turns the maintenance page on or off."
    envelope = _UNDOABLE
    parameters = (dg.Parameter("page", "on or off", "on", ("on", "off")),)

    def session(self) -> nullcontext[dg.Session]:
        return nullcontext(self)

    async def plan(self, only: Sequence[str] = ()) -> dg.Survey:
        return dg.Survey(None, frozenset())

    async def prepare(self, order: dg.Order) -> dg.Plan | None:
        self._flag, self._on = self.provisions.folder / "maintenance", order.args["page"] == "on"
        if self._flag.exists() is self._on:
            return None
        diffs = (dg.Diff("page", "off" if self._on else "on", order.args["page"]),)
        change = dg.Change("maintenance", dg.Action.UPDATE, dg.Cause.ORDERED, "", diffs)
        return dg.Plan((change,), self.envelope, "", "the flag file", ("Run it the other way.",))

    async def apply(self, journal: dg.Journal) -> None:
        if self._on:
            self._flag.touch()
        else:
            self._flag.unlink()
        journal.step("maintenance", dg.Step.DONE)

    async def settle(self) -> None:
        if self._flag.exists() is not self._on:
            raise dg.Unsettled("Something has put the flag back.")


class Folder(dg.Delivery):
    """Leaves each patch in a folder. It counts as open until someone takes it out."""

    async def send(self, parcel: dg.Parcel) -> dg.Sent:
        path = self.provisions.folder / "patches" / f"{parcel.name}.patch"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(parcel.patch.diff.encode())
        return dg.Sent(label=f"patches/{path.name}", url="", ticket=str(path))

    async def is_open(self, ticket: str) -> bool:
        return Path(ticket).exists()
