"""Validating a tool's output against the types that its readers expect."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from driftgate_core.text import clip, one_line


def first_mismatch(shape: TypeAdapter[Any], value: Any) -> str | None:
    """Return where the value first fails validation, or None.

    Only the start of the path is given, as a deeper key could be a secret.
    """
    try:
        shape.validate_python(value, strict=True)
    except ValidationError as invalid:
        return clip(one_line(".".join(map(str, invalid.errors()[0]["loc"][:2]))), 100) or "its top"
    return None
