"""Reading `NAME=VALUE` lines, as `.env` has them and `env_command` prints them."""

import io
import re
from collections.abc import Iterator

from dotenv.parser import Binding, parse_stream

_SINGLE_QUOTED = re.compile(
    r"^([ \t]*+(?:export[ \t]++)?[\w.-]++[ \t]*+=[ \t]*+)('[^']*+')(?=[ \t]*+(?:#|$))", re.M
)


def entries(text: str) -> Iterator[Binding]:
    """Between single quotes a backslash is itself, as in a shell. The parser would drop some."""
    text = io.StringIO(text, newline=None).read()
    escaped = _SINGLE_QUOTED.sub(lambda it: it[1] + it[2].replace("\\", "\\\\"), text)
    return parse_stream(io.StringIO(escaped))


def written_value(entry: Binding) -> str:
    """With its quotes, and whatever else is on its line."""
    return entry.original.string.partition("=")[2].lstrip(" \t").removesuffix("\n")
