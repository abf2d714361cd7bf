"""What a value looks like: an everyday word, a reference to a secret, or a generated string."""

import re

HIDDEN = "(sensitive)"
# Shorter secrets are matched as whole words: inside other words they would be everywhere.
SHORT = 6

# Where a secret starts and ends in a text.
Span = tuple[int, int]

_WORD = re.compile(r"[A-Z]?[a-z]{1,14}|[\d.]{1,5}")
_UNPRONOUNCEABLE = re.compile(r"[^aeiouy\d.]{6}", re.I)
_BARE_URL = re.compile(r"[a-z]{2,12}://[a-z\d.-]++(?::\d++)?/?")
_ABBREVIATION = re.compile(r"[a-z]{0,4}\d{1,3}[a-z]{0,2}|[A-Z]{1,4}|(?:[A-Z]?[a-z]{2,14}+){2,5}+")
_PIECE = re.compile(r"[^\W_]++")
_SETTING = re.compile(
    r"true|false|yes|no|on|off|null|none|nil|undefined|enabled|disabled|required|optional"
    r"|always|on_create|read|write|\*++|[~01-]|\{\}|\[\]",
    re.I,
)
_REFERENCE = re.compile(
    r"""
      \$\$?\{[\w.\[\]"'/-]++(?::?[?][^}]*+|:?-|:[\w./-]*+(?<=[A-Z_]{3}))?\}
    | \$\$?\([\w./-]++(?:\s.*+|\))                  # a command, or a container's variable
    | \$(?:[A-Z]++(?:_[A-Z\d]++)++|[a-z]++(?:_[a-z\d]++)++|\d)
    | \$(?i:[a-z]{0,12}(?:pass|password|pwd?|secret|token|key))
    | \$?\{\{(?:[^}]|\}(?!\}))*+\}\} | \{%.*+ | <%.*+ | %\(\w++\)s | %[A-Z_]++% | %s
    | <[A-Za-z_ -]++>
    | !(?:vault|secret|env|include|Ref|Sub|GetAtt|ImportValue)(?:\s.*+)?
    | (?:var|local|data|module|each|self|os|process|[a-z]++(?:_[a-z\d]++)++)\.[a-z_][\w.\[\]"'*-]*+
    | [a-z_][a-z_.]++[(\[].*+(?<=[)\]])             # a call
    | arn:aws[\w:/+=.@-]++
    """,
    re.X,
)
_FILE = re.compile(r"(?:~|\.{1,2}|/[\w.-]++)(?:/[\w.-]++)++/?")
_KINDS = (re.compile(r"\d"), re.compile(r"[a-z]"), re.compile(r"[A-Z]"))


def is_everyday(value: str) -> bool:
    """Whether it is one plain word, a small number or a server's address, as any file may have."""
    if _WORD.fullmatch(value):
        return not _UNPRONOUNCEABLE.search(value)
    return _BARE_URL.fullmatch(value) is not None


def _is_readable_piece(piece: str) -> bool:
    return is_everyday(piece) or _ABBREVIATION.fullmatch(piece) is not None


def is_readable(text: str) -> bool:
    """Whether it is made of words and small numbers only, as a path or a sentence is."""
    return all(_is_readable_piece(found[0]) for found in _PIECE.finditer(text))


def looks_generated(value: str, shortest: int = 8) -> bool:
    """Whether it has a run of this length that mixes digits or cases, and is no word."""
    return any(
        len(piece) >= shortest
        and sum(bool(kind.search(piece)) for kind in _KINDS) > 1
        and not _is_readable_piece(piece)
        for piece in _PIECE.findall(value)
    )


def is_no_secret(value: str) -> bool:
    """Whether it can't be a secret under any name, as it only says whether or where one is."""
    value = value.strip()
    if not value or value == HIDDEN or _SETTING.fullmatch(value) or _REFERENCE.fullmatch(value):
        return True
    return _FILE.fullmatch(value) is not None and is_readable(value)
