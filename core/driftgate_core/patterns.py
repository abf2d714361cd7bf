"""Matching a configured regular expression, in the syntax of Python's `re`, in bounded time.

Both libraries are imported on first use, since most commands match nothing.
"""

import re
from functools import lru_cache
from typing import Any

LIMIT_SECONDS = 0.05
# An escape, or a character that is plain text in `re`. The libraries would read a POSIX class
# in `[:alpha:]`, and `regex` a fuzzy match in `{e<=1}`.
_ESCAPE_OR_AMBIGUOUS = re.compile(r"(\\N\{[^}]*\}|\\.)|(?<=\[):|\{(?![0-9]*,?[0-9]*\})", re.S)


def _unambiguous(pattern: str) -> str:
    return _ESCAPE_OR_AMBIGUOUS.sub(lambda found: found[1] or f"\\{found[0]}", pattern)


def _is_plain(text: str) -> bool:
    r"""Whether RE2 agrees with `re` here. Its `\w` and `\d` are ASCII, and its `$` is strict."""
    return text.isascii() and text.isprintable()


@lru_cache(maxsize=1024)
def _linear(pattern: str) -> Any:
    """Return the pattern compiled by RE2, or None if it needs backtracking."""
    # RE2 reads `{,3}` and `{03}` as plain text.
    if not _is_plain(pattern) or re.search(r"[{,]0[0-9]|\{,", pattern):
        return None
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(_unambiguous(pattern), options)
    except re2.error:
        return None


@lru_cache(maxsize=1024)
def _backtracking(pattern: str) -> Any:
    import regex

    return regex.compile(_unambiguous(pattern), regex.VERSION0)


def fullmatch(pattern: str, text: str) -> bool:
    """Whether all of the text matches. Raises `TimeoutError` if that can't be told in time."""
    if _is_plain(text) and (linear := _linear(pattern)):
        return linear.fullmatch(text) is not None
    # The limit counts the whole process's CPU time, so other threads must wait meanwhile.
    found = _backtracking(pattern).fullmatch(text, concurrent=False, timeout=LIMIT_SECONDS)
    return found is not None
