"""Splitting the difference between two values into goals, each as small as it can be."""

from collections.abc import Iterator
from typing import Any

from driftgate_adapters.backends._shared.diff import as_document, is_empty
from driftgate_adapters.backends.terraform import blocks
from driftgate_adapters.backends.terraform.tracing import values
from driftgate_adapters.backends.terraform.tracing.follow import Goal
from driftgate_adapters.backends.terraform.tracing.values import DOCUMENT, at, may_be


def between(old: Any, new: Any, written: Any) -> Iterator[Goal]:
    """Yield the goals that turn `old` into `new`. `written` is what the code is known to give."""
    if values.agrees(new, old):
        return
    if isinstance(written, dict) and DOCUMENT in written and as_document(old) and as_document(new):
        inside = between(as_document(old), as_document(new), written[DOCUMENT])
        yield from (goal.under(DOCUMENT) for goal in inside)
    elif all(isinstance(side, dict) or is_empty(side) for side in (old, new)) and (
        isinstance(old, dict) or isinstance(new, dict)
    ):
        old, new = old or {}, new or {}
        for key in sorted({*old, *new}):
            inside = between(old.get(key), new.get(key), at(written, (key,)))
            yield from (goal.under(key) for goal in inside) if key in new else [Goal((key,), None)]
    elif isinstance(old, list) and isinstance(new, list):
        yield from _lists(old, new, written)
    else:
        yield Goal((), blocks.require_public(new), old)


def _lists(old: list[Any], new: list[Any], written: Any) -> Iterator[Goal]:
    removed, added = values.difference(old, new)
    if len(removed) != 1 or len(added) != 1 or not isinstance(removed[0], dict):
        yield Goal((), blocks.require_public(new), old)
    elif isinstance(written, dict):
        # JSON syntax may have a single block in place of a list of them.
        yield from between(removed[0], added[0], written)
    else:
        # A provider puts a set in its own order.
        items = enumerate(written if isinstance(written, list) else [])
        matching = [index for index, item in items if may_be(item, removed[0])]
        index = matching[0] if len(matching) == 1 else old.index(removed[0])
        inside = between(removed[0], added[0], at(written, (index,)))
        yield from (goal.under(index) for goal in inside)
