"""Reading a chart's values as Helm merges them, and writing one to the right file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

from driftgate_adapters.backends.kubernetes.objects import Json, dig
from driftgate_adapters.backends.kubernetes.render_search import Candidate
from driftgate_adapters.editing.drafts import Drafts

Key = tuple[str, ...]
# The value of a key that isn't set. Null differs from that: it takes away the chart's default.
UNSET: Any = object()
Assignments = dict[Key, Any]


def merged(under: Json, over: Json) -> Json:
    both = {
        key: merged(under[key], value)
        for key, value in over.items()
        if isinstance(value, dict) and isinstance(under.get(key), dict)
    }
    return {**under, **over, **both}


def value_at(values: Any, key: Key) -> Any:
    for name in key:
        values = values.get(name, UNSET) if isinstance(values, dict) else UNSET
    return values


def assignments(old: Any, new: Any, key: Key = ()) -> Assignments:
    """Return what turns one value into the other. Helm replaces a list whole."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {
            inner: value
            for name in old | new
            for inner, value in assignments(
                old.get(name, UNSET), new.get(name, UNSET), (*key, name)
            ).items()
        }
    return {} if old == new else {key: new}


def defaults_of(chart: Path) -> Json:
    """Return the values of an unpacked chart, with those of its dependencies."""
    files, found = Drafts(), dict[str, Any]()
    needed = files.mapping(chart / "Chart.yaml").get("dependencies") or ()
    for inner in sorted(chart.glob("charts/*/Chart.yaml")):
        name = files.mapping(inner).get("name")
        aliases = [each.get("alias") or name for each in needed if each.get("name") == name]
        found |= dict.fromkeys(aliases or [name], defaults_of(inner.parent))
    for key in _keys_in_templates(chart):
        found = merged(
            reduce(lambda value, name: {name: value}, key[-2::-1], {key[-1]: None}), found
        )
    return merged(found, files.mapping(chart / "values.yaml"))


def _keys_in_templates(chart: Path) -> Iterator[Key]:
    """Yield the keys that the templates read, longest first. Some have no default."""
    templates = filter(Path.is_file, chart.glob("templates/**/*"))
    code = "\n".join(path.read_text(encoding="utf-8", errors="replace") for path in templates)
    for name in sorted(set(re.findall(r"\.Values\.(\w+(?:\.\w+)*)", code)), reverse=True):
        yield tuple(name.split("."))


def _put(key: Key, value: Any, values: Json) -> None:
    name, rest = key[0], key[1:]
    if not rest and value is UNSET:
        values.pop(name, None)
    elif not rest:
        values[name] = value
    else:
        if not isinstance(values.get(name), dict):
            values[name] = {}
        _put(rest, value, values[name])
        if not values[name]:
            del values[name]


@dataclass(frozen=True, repr=False)
class ValuesFiles:
    # In Helm's order: the last one wins.
    paths: Sequence[Path]
    defaults: Json

    def given(self, drafts: Drafts) -> Json:
        return reduce(merged, map(drafts.mapping, self.paths), {})

    def in_effect(self, drafts: Drafts) -> Json:
        return merged(self.defaults, self.given(drafts))

    def candidate(self, wanted: Assignments, *, keeps_defaults: bool = False) -> Candidate:
        """Return the edit that makes these assignments.

        With `keeps_defaults`, a key that is unset goes back to the chart's default.
        """
        write = partial(self._write, wanted, keeps_defaults)
        return Candidate(partial(write, self.paths), partial(write, self.paths[-1:]))

    def _write(
        self, wanted: Assignments, keeps_defaults: bool, editable: Sequence[Path], drafts: Drafts
    ) -> Drafts:
        for key, value in wanted.items():
            setting = [it for it in editable if value_at(drafts.mapping(it), key) is not UNSET]
            if value is UNSET:
                for path in setting:
                    drafts = drafts.with_change(path, partial(_put, key, UNSET))
                left = self.given(drafts) if keeps_defaults else self.in_effect(drafts)
                if dig(left, *key) is not None:
                    instead = dig(self.defaults, *key) if keeps_defaults else None
                    drafts = drafts.with_change(editable[-1], partial(_put, key, instead))
            else:
                drafts = drafts.with_change((setting or editable)[-1], partial(_put, key, value))
        return drafts
