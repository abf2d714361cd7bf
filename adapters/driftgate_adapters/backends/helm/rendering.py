"""Rendering a target's chart as an upgrade of its release would."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from driftgate_adapters.backends.helm.chart import chart_copy
from driftgate_adapters.backends.helm.program import Helm, Revision
from driftgate_adapters.backends.helm.settings import HelmSettings
from driftgate_adapters.backends.kubernetes import secrets
from driftgate_adapters.backends.kubernetes.objects import Json, dig
from driftgate_adapters.files import in_thread
from driftgate_adapters.process import runner
from driftgate_adapters.process.signals import suppress_refusal

_ACTION = re.compile(rb"\{\{.*?\}\}", re.S)
_QUOTED = rb'"(?:\\.|[^"\\])*"|`[^`]*`'
# Every part of a date differs after this long. Backticks are safe inside any YAML string.
_ANOTHER_TIME = {
    rb"(?<![\w.$])now\b": rb"(now | dateModify `-9757h31m31s`)",
    rb"[$\w.]*\.Release\.Revision\b": rb"(add 1001 \g<0>)",
}
# Two draws from a few possibilities often agree, so these give what no draw can.
# The upper bound of `randInt` is never drawn.
_IMPOSSIBLE_DRAWS = {
    rb"(?<![\w.$])randInt\b": b"max",
    rb"(?<![\w.$])(rand(?:AlphaNum|Alpha|Numeric|Ascii)\s+)[1-5]\b": rb"\g<1>9",
}
_AS_INSTALL = {
    rb"[$\w.]*\.Release\.IsInstall\b": b"true",
    rb"[$\w.]*\.Release\.IsUpgrade\b": b"false",
}


async def render(helm: Helm, settings: HelmSettings, values: Sequence[Path]) -> list[Json]:
    """Return the chart's objects with these values files, without hooks. It changes nothing.

    What the chart makes at random differs from one call to the next.
    """
    async with chart_copy(helm, settings) as chart:
        return await helm.parse((await helm.dry_run(chart, values)).get("manifest", ""))


@dataclass(frozen=True, repr=False)
class Rendering:
    """What a revision is made of, whether Helm has recorded it or would."""

    # Its name and version.
    chart: str
    # Those that were given, without the chart's own.
    values: Json
    objects: list[Json]
    hooks: list[Json]


async def _parsed(helm: Helm, chart: str, values: Json, texts: Sequence[str]) -> Rendering:
    objects, hooks = list[Json](), list[Json]()
    for item in await helm.parse("\n---\n".join(filter(str.strip, texts))):
        is_hook = dig(item, "metadata", "annotations", "helm.sh/hook") is not None
        (hooks if is_hook else objects).append(secrets.as_stored(item))
    return Rendering(chart, values, objects, hooks)


async def _rendering(helm: Helm, record: Json) -> Rendering:
    chart = "{name}-{version}".format_map(dig(record, "chart", "metadata"))
    texts = [each.get("manifest", "") for each in (record, *(record.get("hooks") or ()))]
    return await _parsed(helm, chart, record.get("config") or {}, texts)


async def recorded(helm: Helm, revision: Revision) -> Rendering:
    texts = [await helm.text(revision.number, part) for part in ("manifest", "hooks")]
    return await _parsed(helm, revision.chart, await helm.values(revision.number), texts)


async def as_upgrade(helm: Helm, chart: Path, values: Sequence[Path]) -> Rendering:
    return await _rendering(helm, await helm.dry_run(chart, values))


async def varied(
    helm: Helm, chart: Path, values: Sequence[Path], *, as_install: bool = False
) -> Rendering:
    """Render a copy that sees another time and revision, and perhaps an empty cluster.

    Two renderings in a row would agree on a date or a revision, which later ones won't.
    """
    rules = _ANOTHER_TIME | (_AS_INSTALL if as_install else {})
    if await in_thread(calls, chart, values, b"|".join(_IMPOSSIBLE_DRAWS)):
        # A chart may fail on such a draw, as when it picks an item of a list with it.
        with suppress_refusal():
            wider = rules | _IMPOSSIBLE_DRAWS
            return await rewritten(helm, chart, values, wider, lookups=not as_install)
    return await rewritten(helm, chart, values, rules, lookups=not as_install)


async def rewritten(
    helm: Helm,
    chart: Path,
    values: Sequence[Path],
    rules: dict[bytes, bytes],
    *,
    lookups: bool = True,
) -> Rendering:
    """Render a copy, in whose templates each rule's pattern is replaced."""
    async with runner.scratch() as scratch:
        copy, files = await in_thread(_rewrite, chart, values, scratch, rules)
        return await _rendering(helm, await helm.dry_run(copy, files, lookups=lookups))


def calls(chart: Path, values: Sequence[Path], pattern: bytes) -> bool:
    """Whether the code of any template has the pattern."""
    files = filter(Path.is_file, (*chart.rglob("*"), *values))
    actions = (action for path in files for action in _ACTION.findall(path.read_bytes()))
    return any(re.search(pattern, action) for action in actions)


def may_tell_an_install(chart: Path, values: Sequence[Path]) -> bool:
    """Whether a first install could render otherwise than an upgrade."""
    files = filter(Path.is_file, (*chart.rglob("*"), *values))
    return any(re.search(rb"lookup|IsInstall|IsUpgrade", path.read_bytes()) for path in files)


def _rewrite(
    chart: Path, values: Sequence[Path], scratch: Path, rules: dict[bytes, bytes]
) -> tuple[Path, list[Path]]:
    copy = Path(shutil.copytree(chart, scratch / "chart"))
    files = [
        Path(shutil.copy(path, scratch / f"{index}.yaml")) for index, path in enumerate(values)
    ]

    def in_action(action: re.Match[bytes]) -> bytes:
        pieces = re.split(b"(" + _QUOTED + b")", action[0])
        for pattern, replacement in rules.items():
            pieces[::2] = [re.sub(pattern, replacement, code) for code in pieces[::2]]
        return b"".join(pieces)

    # With `tpl`, a value or any other file can be a template too.
    for path in filter(Path.is_file, scratch.rglob("*")):
        if not path.is_relative_to(copy / "crds"):
            path.write_bytes(_ACTION.sub(in_action, path.read_bytes()))
    return copy, files
