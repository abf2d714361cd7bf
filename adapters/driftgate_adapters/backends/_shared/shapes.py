"""Holding what a tool printed against the types that its readers count on."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from driftgate_core.text import clip, one_line


def misfit(shape: TypeAdapter[Any], value: Any) -> str | None:
    """Where the value first departs from the shape. No more is said: a key could be a secret."""
    try:
        shape.validate_python(value, strict=True)
    except ValidationError as invalid:
        return clip(one_line(".".join(map(str, invalid.errors()[0]["loc"][:2]))), 100) or "its top"
    return None
