"""Reads one TOML file into its tables, and explains any error in plain words."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from driftgate_adapters.backends.registry import KINDS
from driftgate_adapters.settings import Table
from driftgate_bot.config.errors import config_refusal
from driftgate_bot.config.secrets import ENCODING
from driftgate_core.text import suggestion

_File = TypeVar("_File", bound=Table)
_PROBLEMS = {
    "missing": "it is missing. Add it.",
    "list_type": 'write a list, in square brackets: ["…"].',
    "tuple_type": 'write a list, in square brackets: ["…"].',
    "model_type": "write it as a [table].",
    "dict_type": "write it as a [table].",
    "string_type": "write it as text, in quotes.",
    "path_type": "write a path, in quotes.",
    "int_type": "write a whole number, without quotes.",
    "bool_type": "write true or false, without quotes.",
}


def parse(path: Path, form: type[_File]) -> _File:
    try:
        return form.model_validate(_read(path), context={"base": path.parent})
    except ValidationError as invalid:
        errors = invalid.errors()
        # A list whose only item is wrong is also reported as too short.
        parents = {error["loc"][:depth] for error in errors for depth in range(len(error["loc"]))}
        own = [
            error for error in errors if error["type"] != "too_short" or error["loc"] not in parents
        ]
        raise config_refusal(path, *map(_describe, own)) from None


def _read(path: Path) -> dict[str, Any]:
    text = ""
    try:
        text = path.read_text(encoding=ENCODING)
        return tomllib.loads(text)
    except FileNotFoundError:
        problem = "there is no such file. Write one, or point to it with --config."
    except OSError as error:
        problem = f"it can't be read: {error.strerror}."
    except UnicodeDecodeError:
        problem = "it isn't UTF-8. Save it again with that encoding."
    except RecursionError:
        problem = "it is nested too deeply."
    except tomllib.TOMLDecodeError as error:
        problem = f"it isn't valid TOML: {error}."
        line = re.search(r"at line (\d+)", str(error))
        bad_line = text.split("\n")[int(line[1]) - 1] if line else ""
        if re.search("[“”‘’]", bad_line):
            problem += " That line has curled quotes; use straight ones."
        elif "\xa0" in bad_line:
            problem += " That line has a non-breaking space; use a plain one."
    raise config_refusal(path, problem)


def _tables(parent: type[Table] = Table) -> Iterator[type[Table]]:
    for table in parent.__subclasses__():
        yield table
        yield from _tables(table)


def _keys(table: type[Table]) -> list[str]:
    return [each.alias or name for name, each in table.model_fields.items()]


def _every_key() -> set[str]:
    """Return every valid key, including those of kinds that aren't loaded yet."""
    kinds = [KINDS[kind] for kind in KINDS.shipped]
    return {name for table in (*kinds, *_tables()) for name in _keys(table)}


def _describe(error: ErrorDetails) -> str:
    steps = [str(step) for step in error["loc"] if isinstance(step, str) and step != "[key]"]
    items = [step + 1 for step in error["loc"] if isinstance(step, int)]
    which = f" (item {items[0]})" if items and steps[0] == "runbooks" else ""
    if error["type"] == "extra_forbidden":
        known = _every_key()
        if steps[-1] in known:
            problem = "this key doesn't belong in this table. Check the [heading] above it."
        else:
            problem = "there is no such key." + (suggestion(steps[-1], known) or " Remove it.")
    else:
        message = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        problem = _PROBLEMS.get(error["type"]) or message + ("" if message[-1] in ".?" else ".")
    return f"{'.'.join(steps)}{which}: {problem}"
