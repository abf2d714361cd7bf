"""Telling whether a unit would be planned with `mock_outputs`, and what to do about it."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terragrunt.cli import Result
from driftgate_adapters.backends.terragrunt.settings import UNIT_FILES
from driftgate_adapters.backends.terragrunt.unit import Dependency, Unit
from driftgate_core.errors import BackendError
from driftgate_core.text import some

_NO_OUTPUTS = re.compile(
    r"(/[^\n]*?) is a dependency of (/[^\n]*?) (?:that has|but detected) no outputs"
)
_UNREADABLE = re.compile(r"Failed to read outputs from (/[^\n]*?) referenced in (/[^\n]*?) as ")


class OutputsMissing(BackendError):
    """The unit can't be planned with its dependencies' real outputs."""


def to_check(unit: Unit) -> list[Dependency]:
    """Return the dependencies whose real outputs decide whether mocks are used."""
    return [
        each
        for each in unit.dependencies
        if each.mocks and each.used != () and not each.unread_because
    ]


def _apply_first(unit: Unit, folder: Path, lacks: str) -> str:
    name = os.path.relpath(folder, unit.folder)
    return f"Its dependency {name} {lacks}. Apply {name} first."


def _filled_in(mocks: Json, real: Json, *, deep: bool) -> Iterator[tuple[str, ...]]:
    """Yield the path of each value that a merge would take from the mocks."""
    for key, mock in mocks.items():
        if key not in real:
            yield (key,)
        elif deep and isinstance(mock, dict) and isinstance(real[key], dict):
            yield from ((key, *path) for path in _filled_in(mock, real[key], deep=True))


def _reasons(unit: Unit, outputs: Mapping[Path, Json]) -> Iterator[str]:
    for path in unit.hidden_merges:
        yield (
            f"{os.path.relpath(path, unit.folder)} has a dependency that may merge them in, and "
            "Terragrunt doesn't show it. Include that file, or read it in the unit's locals."
        )
    for each in unit.dependencies:
        if each.unread_because and each.mocks and each.used != ():
            yield (
                f"Its dependency “{each.name}” has {each.unread_because}, so its outputs are "
                "always mocks. Remove that, or give the values as inputs."
            )
    for each in to_check(unit):
        if not (real := outputs[each.folder]):
            yield _apply_first(unit, each.folder, "has no outputs yet")
        elif each.merge != "no_merge":
            paths = _filled_in(each.mocks, real, deep=each.merge != "shallow")
            mocked = [".".join(path) for path in paths if each.used is None or path[0] in each.used]
            if mocked:
                yield _apply_first(unit, each.folder, f"has no output {some(mocked, 3)} yet")


def require_real_outputs(unit: Unit, outputs: Mapping[Path, Json]) -> None:
    """Raise if a mock would be used. `outputs` has the real ones of each of `to_check`."""
    if reasons := " ".join(dict.fromkeys(_reasons(unit, outputs))):
        raise OutputsMissing(f"Not checked: its plan would be built on mock_outputs. {reasons}")


def require_none_reported(unit: Unit, result: Result) -> None:
    """Raise if Terragrunt says that this very run lacked a dependency's outputs."""
    used = {each.folder for each in unit.dependencies if each.used != ()}
    unused = {each.folder for each in unit.dependencies} - used
    warnings = "\n".join(result.warnings)
    warned = [*_NO_OUTPUTS.findall(warnings), *_UNREADABLE.findall(warnings)]
    lacking = [unit.unit_at(path) for path, _ in _NO_OUTPUTS.findall(result.errors)]
    for path, reader in warned:
        # Terragrunt also parses a dependency's dependencies, whose mocks don't reach this unit.
        is_another_unit = Path(reader).name in UNIT_FILES and unit.unit_at(reader) != unit.folder
        if not is_another_unit and unit.unit_at(path) not in unused:
            lacking.append(unit.unit_at(path))
    if lacking:
        reasons = (
            _apply_first(unit, each, "has no outputs yet") for each in dict.fromkeys(lacking)
        )
        raise OutputsMissing(f"Not checked. {' '.join(reasons)}")
