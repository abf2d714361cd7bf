"""Reading `NAME=VALUE` lines, as `.env` has them and `env_command` prints them."""

import io
import re
from collections.abc import Iterator

from dotenv.parser import Binding, parse_stream

_SINGLE_QUOTED = re.compile(
    r"^([ \t]*+(?:export[ \t]++)?[\w.-]++[ \t]*+=[ \t]*+)('[^']*+')(?=[ \t]*+(?:#|$))", re.M
)


def entries(text: str) -> Iterator[Binding]:
    """Parse the lines. In single quotes a backslash is literal; the parser would drop some."""
    text = io.StringIO(text, newline=None).read()
    escaped = _SINGLE_QUOTED.sub(lambda match: match[1] + match[2].replace("\\", "\\\\"), text)
    return parse_stream(io.StringIO(escaped))


def written_value(entry: Binding) -> str:
    """Return the value as written, with its quotes and the rest of its line."""
    return entry.original.string.partition("=")[2].lstrip(" \t").removesuffix("\n")
