"""Accepting drift into a release's values files. The chart itself is never edited."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from driftgate_adapters.backends.helm import salted, value_keys
from driftgate_adapters.backends.helm.chart import chart_copy
from driftgate_adapters.backends.helm.generated import decoded
from driftgate_adapters.backends.helm.program import Helm
from driftgate_adapters.backends.helm.settings import HelmSettings
from driftgate_adapters.backends.helm.values_files import (
    UNSET,
    Key,
    ValuesFiles,
    assignments,
    defaults_of,
)
from driftgate_adapters.backends.kubernetes import secrets
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import Json
from driftgate_adapters.backends.kubernetes.render_search import (
    Candidate,
    Objects,
    RenderSearch,
    Solution,
    rewrite_with,
)
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_adapters.editing.drafts import Drafts
from driftgate_adapters.editing.text import CannotRewrite
from driftgate_adapters.files import in_thread
from driftgate_adapters.process import runner
from driftgate_adapters.process.signals import Killed
from driftgate_core.errors import BackendError
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Action
from driftgate_core.redaction import SHORT
from driftgate_core.text import some

_NO_VALUE = (
    "no value of the chart was found that sets {field}. Change the chart, or ignore the field"
)
_RECORDED_LATER = "The next fix is a helm upgrade, which records the new values in the release."


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        yield str(value)


def _in_secrets(objects: Objects) -> set[str]:
    """Return the values of the Secrets, out of base64."""
    found = (item.get("data") for item in objects.values() if item["kind"] == "Secret")
    return {decoded(text)[0][0] for text in _texts(list(found))}


def _names(keys: Sequence[Key]) -> str:
    return some([".".join(key) for key in keys], 3)


def _innermost(key: Key, value: Any) -> Iterator[Key]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _innermost((*key, str(name)), inner)
    else:
        yield key


async def _render(helm: Helm, chart: Path, paths: Sequence[Path], drafts: Drafts) -> list[Json]:
    async with runner.scratch() as scratch:
        copies = [scratch / f"{index}.yaml" for index in range(len(paths))]
        for path, copy in zip(paths, copies, strict=True):
            copy.write_bytes(drafts.read(path).encode())
        return await helm.parse((await helm.dry_run(chart, copies)).get("manifest", ""))


@dataclass(frozen=True, repr=False)
class _Solver:
    cluster: Cluster
    helm: Helm
    chart: Path
    search: RenderSearch
    files: ValuesFiles
    drifted: Mapping[str, Write]
    # The release's address, and the values that it was given.
    release: str
    recorded: Json | None

    async def solve(self, address: str) -> Solution:
        if address == self.release:
            return await self._values_set_by_hand()
        found = await self.search.solve(address, self.drifted[address], self._candidates, _NO_VALUE)
        return replace(
            found,
            expected={**found.expected, self.release: Action.UPDATE},
            note=f"{found.note} {_RECORDED_LATER}" if found.expected else _RECORDED_LATER,
        )

    def _candidates(self, drafts: Drafts, item: Json, edit: Edit) -> Iterator[Candidate]:
        guesses = value_keys.guesses(self.files.in_effect(drafts), item, edit)
        return map(self.files.candidate, guesses)

    async def _values_set_by_hand(self) -> Solution:
        if self.recorded is None:
            raise CannotRewrite("it isn't installed. To accept that, remove the target")
        for edit in self.drifted[self.release].edits:
            if edit.path == ("chart",):
                raise CannotRewrite(
                    f"it runs {edit.before}, and git has {edit.after}. Change the chart by hand"
                )
        search, before = self.search, self.search.state
        given = self.files.given(before.drafts)
        wanted = assignments(given, self.recorded)
        if not wanted:
            raise CannotRewrite("its values are git's, so the chart differs. Change that by hand")
        candidate = self.files.candidate(wanted, keeps_defaults=True)
        try:
            after = await search.rendered(candidate.change(before.drafts))
        except Killed:
            raise
        except BackendError:
            raise CannotRewrite("git's chart can't be rendered with its values") from None
        stored = _in_secrets(after.objects)
        if hidden := [key for key, value in wanted.items() if self._is_secret(key, value, stored)]:
            raise CannotRewrite(
                f"no patch can hold the secret in {_names(hidden)}. Take it out of the release's "
                "values, or get it into git's as you do other secrets. Then accept again"
            )
        for address, _ in search.moved(before.objects, after.objects):
            if address.rpartition("/")[0].endswith("secret") and address in after.objects:
                raise CannotRewrite(f"its values go into {address}, so edit the files by hand")
        namespace = self.cluster.default_namespace
        if hashed := await salted.outdated_hashes(
            self.helm, self.chart, given, self.recorded, namespace, or_added=True
        ):
            raise CannotRewrite(f"its values go into {hashed[0]}, so edit the files by hand")
        search.state = after
        keys = [inner for key, value in wanted.items() for inner in _innermost(key, value)]
        return Solution([candidate], f"the release's {_names(keys)}")

    def _is_secret(self, key: Key, value: Any, stored: set[str]) -> bool:
        if value is UNSET:
            return False
        # Helm reads a password of digits as a number, and only text is taken for a secret.
        edit = Edit(key, json.loads(json.dumps(value), parse_int=str), None)
        # Beside a generated part, it moves no field that a comparison could see.
        is_stored = (
            text == each or (len(text) >= SHORT and text in each)
            for text in _texts(value)
            for each in stored
        )
        return any(is_stored) or not secrets.can_be_stored("Release", edit, self.cluster.redactor)


async def rewrite(
    drifted: Mapping[str, Write],
    addresses: Sequence[str],
    *,
    helm: Helm,
    settings: HelmSettings,
    cluster: Cluster,
    release: str,
    revision: int | None,
) -> Rewrite:
    """`release` is the release's address, and `revision` its latest, if it is installed."""
    if not settings.values:
        why = "the target has no values file to edit. Add one to its values, even an empty one"
        return Rewrite({}, {}, dict.fromkeys(addresses, why))
    paths = settings.values
    recorded = await helm.values(revision) if revision else None
    async with chart_copy(helm, settings) as chart:
        try:
            files = ValuesFiles(paths, await in_thread(defaults_of, chart))
        except CannotRewrite as why:
            raise BackendError(f"The chart's values can't be read: {why}.") from None
        search = RenderSearch(cluster, partial(_render, helm, chart, paths), drifted)
        await search.start(has_random_values=True)
        solver = _Solver(cluster, helm, chart, search, files, drifted, release, recorded)
        # The values that were set by hand explain most of what differs in the objects.
        in_order = sorted(addresses, key=lambda address: address != release)
        top = Path(os.path.commonpath([path.parent for path in paths]))
        return await rewrite_with(solver.solve, in_order, top, cluster)
