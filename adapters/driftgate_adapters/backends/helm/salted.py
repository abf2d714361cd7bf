"""Finding salted hashes whose password has changed.

Such a hash differs in every rendering, so it passes for generated, and the old one would be kept.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from driftgate_adapters.backends.helm import rendering
from driftgate_adapters.backends.helm.generated import decoded, key_of
from driftgate_adapters.backends.helm.program import Helm
from driftgate_adapters.backends.kubernetes.objects import Json
from driftgate_adapters.files import in_thread
from driftgate_adapters.process import runner
from driftgate_adapters.process.signals import Killed
from driftgate_core.errors import BackendError

_MARK = "driftgate-unsalted"
_FUNCTIONS = rb"(?<![\w.$])(?:htpasswd|bcrypt|encryptAES)(?= *[\s|)}-])"
# Each function prints what it is given, after the mark.
_UNSALTED = {_FUNCTIONS: f"print `{_MARK}`".encode()}

# The lines that have the mark, by the address of an object and the path of a field.
_Inputs = dict[tuple[str, ...], set[str]]


def _marked(value: object, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _marked(inner, (*path, key))
    elif isinstance(value, list):
        for inner in value:
            yield from _marked(inner, path)
    elif isinstance(value, str):
        (text,), _ = decoded(value)
        yield from ((path, line) for line in re.findall(f"{_MARK}.*", text))


async def _inputs(helm: Helm, chart: Path, values: Path, namespace: str) -> _Inputs:
    found: _Inputs = {}
    for item in (await rendering.rewritten(helm, chart, [values], _UNSALTED)).objects:
        for path, line in _marked(item, (key_of(item, namespace),)):
            found.setdefault(path, set()).add(line)
    return found


async def _passwords(helm: Helm, chart: Path, values: Json, namespace: str) -> _Inputs:
    """Return what the chart hashes with these values, without what it generates itself."""
    async with runner.scratch() as scratch:
        file = scratch / "values.json"
        file.write_text(json.dumps(values), encoding="utf-8")
        if not await in_thread(rendering.calls, chart, [file], _FUNCTIONS):
            return {}
        first = await _inputs(helm, chart, file, namespace)
        again = await _inputs(helm, chart, file, namespace) if first else {}
    return {path: lines & again.get(path, set()) for path, lines in first.items()}


async def outdated_hashes(
    helm: Helm, chart: Path, old: Json, new: Json, namespace: str, *, or_added: bool = False
) -> list[str]:
    """Return the fields whose hash the new values make from another password than the old ones."""
    if old == new:
        return []
    try:
        after = await _passwords(helm, chart, new, namespace)
        before = await _passwords(helm, chart, old, namespace) if after else {}
    except Killed:
        raise
    except BackendError:
        # Helm's message may quote a password, now that nothing hashes it.
        return ["a field of the chart"]
    return [
        ".".join(path)
        for path, lines in after.items()
        if (or_added or path in before) and lines - before.get(path, set())
    ]
