"""A kind of target for `estate.py`. Its scan waits, notes that it was made, and finds no drift."""

import asyncio
from contextlib import nullcontext

from driftgate_adapters import plugin as dg


class Cheap(dg.TargetSettings):
    label: str

    async def checkup(self, provisions):
        return self.label

    def backend(self, provisions):
        return _Scan(self.label, provisions.folder)


class _Scan(dg.Session):
    def __init__(self, label, folder):
        self._label, self._folder = label, folder

    def session(self):
        return nullcontext(self)

    async def plan(self, only=()):
        await asyncio.sleep(float((self._folder / "wait").read_text(encoding="utf-8")))
        with (self._folder / "scans").open("a", encoding="utf-8") as scans:
            scans.write(f"{self._label}\n")
        return dg.Survey(None, seen=frozenset({self._label}))

    async def apply(self, journal):
        raise dg.BackendError("It plans no change.")
