"""Hiding secrets by value, wherever they have been copied to."""

import base64
import hashlib
import html
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from urllib.parse import quote, quote_plus, unquote

from driftgate_core.digest import Digester
from driftgate_core.text import printable

HIDDEN = "(sensitive)"
# Shorter secrets are matched as whole words: inside other words they would be everywhere.
SHORT = 6
_SECRET_NAME = re.compile(
    r"(pass(word|wd|phrase)|[_-]pass|secret(_?string)?|token|(api|private|secret|access)[_-]?key"
    r"|key_base)$",
    re.I,
)
_VALUE = re.compile(r"""[^\s"',;&]+""")
# In `token=token=…` each name has all the rest for its value. The first value covers the others.
_MOST_IN_ONE_VALUE = 8
_NO_LITERAL = re.compile(r"[-$%{\[(!|>*]|(true|false|yes|no|null)$", re.I)
_MAY_NAME_ONE = re.compile(r"pass|secret|token|key", re.I)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)([^\s/@]+)(?=@)")


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether a value under this name is taken for a secret even when nothing marks it."""
    return _SECRET_NAME.search(name) is not None


def is_named_secret(owner: Mapping[str, object], key: str) -> bool:
    """Whether an attribute is named like a secret, or is the `value` beside such a `name`."""
    value = owner.get(key)
    if not value or isinstance(value, bool) or not isinstance(value, str | int):
        return False
    return is_secret_name(str(owner.get("name")) if key == "value" else key)


def _assigned(text: str, separators: str) -> Iterator[tuple[str, str, str]]:
    """The sign, the opening quote and the value after each name like a secret's."""
    sign = rf"(?:[ \t]*+|\t*+)[{separators}][ \t]*+"
    setting = rf"""(?<![\w.-])([\w.-]++)(?=["']?({sign})(["']?)[^\s"',;&])"""
    end = inside = 0
    for found in re.finditer(setting, text):
        if is_secret_name(found[1]):
            inside = inside + 1 if found.end(3) < end else 0
            if inside <= _MOST_IN_ONE_VALUE and (value := _VALUE.match(text, found.end(3))):
                end = value.end()
                yield found[2], found[3], value[0]


def named_in(text: str, separators: str = ":= ") -> list[str]:
    """The values in a settings file or command line that follow a name like a secret's."""
    return [value for _, _, value in _assigned(text, separators)]


def after_flags(words: Sequence[object]) -> list[str]:
    """In a list of arguments, those that follow a flag named like a secret."""
    pairs = ((flag, value) for flag, value in pairwise(words) if isinstance(value, str))
    return [
        value
        for flag, value in pairs
        if isinstance(flag, str) and flag.startswith("-") and is_secret_name(flag)
        if not _NO_LITERAL.match(value)
    ]


def secrets_in_code(code: str) -> list[str]:
    """What source code or a script spells out under a secret's name, and any private key."""
    found = re.findall(r"-----BEGIN [A-Z ]*PRIVATE KEY", code)
    found += after_flags([it for it in re.findall(r"[^\s\"',\[\]]+", code) if it.strip("+-")])
    for sign, quote_, value in _assigned(code, ":="):
        # In HCL, what isn't quoted is a reference.
        if quote_ or sign.strip() != "=" or sign == "=":
            found += [] if _NO_LITERAL.match(value) else [value]
    return found


def without_named(text: str) -> str:
    """For text that is looked at once, whose values aren't worth learning."""
    values = sorted(set(named_in(text, separators=":=")), key=len, reverse=True)
    # In one pass, or a short value would be found again inside each word that hides another.
    return re.sub("|".join(map(re.escape, values)), HIDDEN, text) if values else text


class Redactor:
    """Learns secrets, then removes them and their common encodings from text."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._known: set[str] = set()
        self._forms: set[str] = set()
        # These are hidden only where they are the whole value.
        self._whole: set[str] = set()
        self._pattern: re.Pattern[str] | None = None
        for secret in secrets:
            self.learn(secret)

    def learn(self, value: object) -> None:
        """Take what is in a JSON value for a secret."""
        if isinstance(value, dict):
            for key, item in value.items():
                # A secret object's port or user name would otherwise blank out unrelated values.
                small = isinstance(item, str | int | float) and len(str(item)) < SHORT
                if not small or is_secret_name(key):
                    self.learn(item)
                elif isinstance(item, str) and item:
                    self._whole.add(item)
        elif isinstance(value, list):
            for item in value:
                self.learn(item)
        elif value is not None and not isinstance(value, bool):
            self._learn(str(value))

    def learn_named(self, value: object) -> None:
        """Learn whatever is named like a secret, anywhere in a JSON value."""
        if isinstance(value, str) and _MAY_NAME_ONE.search(value):
            self.learn([it for it in secrets_in_code(value) if len(it) >= SHORT])
        elif isinstance(value, list):
            self.learn([it for it in after_flags(value) if len(it) >= SHORT])
            for item in value:
                self.learn_named(item)
        elif isinstance(value, dict):
            for key, item in value.items():
                if is_named_secret(value, key):
                    self.learn(item)
                else:
                    self.learn_named(item)

    def _learn(self, secret: str) -> None:
        if secret in self._known or not secret.strip():
            return
        self._known.add(secret)
        self._pattern = None
        raw = secret.encode(errors="replace")
        self._forms |= {secret.strip(), json.dumps(secret)[1:-1], quote(raw, ""), quote_plus(raw)}
        self._forms.add(json.dumps(secret, ensure_ascii=False)[1:-1])
        self._forms |= {secret.replace("'", "'\"'\"'"), html.escape(secret)}
        self._forms.add(html.escape(secret).replace("&#x27;", "&#39;").replace("&quot;", "&#34;"))
        self._forms.add(base64.b64encode(raw).decode())
        # Tools print output line by line, and programs pick single fields out of a document.
        parts = [line.strip() for line in secret.splitlines()]
        if secret.lstrip().startswith("{"):
            parts += re.findall(r':\s*"((?:[^"\\]|\\.)*)"', secret)
        for password in _URL_PASSWORD.findall(secret):
            parts += [password[1], unquote(password[1])]
        self._forms.update(part for part in parts if len(part) >= SHORT)
        if len(raw) >= SHORT:
            self._forms.update(_base64_cores(raw))
        for name in ("md5", "sha1", "sha256", "sha512"):
            hashed = hashlib.new(name, raw, usedforsecurity=False).digest()
            self._whole |= {hashed.hex(), base64.b64encode(hashed).decode()}

    def learn_all(self, other: "Redactor") -> None:
        self._known |= other._known
        self._forms |= other._forms
        self._whole |= other._whole
        self._pattern = None

    def fingerprint(self, digest: Digester) -> str:
        return digest(sorted(self._known))

    def reveals(self, text: str) -> bool:
        return self._hide(text) != text

    def text(self, text: str) -> str:
        return printable(self._hide(text))

    def tail(self, output: str, most: int) -> str:
        """The end of what a program printed. It is cut wide first, so that no name is lost."""
        return without_named(self.text(output).strip()[-2 * most :])[-most:]

    def _hide(self, text: str) -> str:
        if text in self._whole:
            return HIDDEN
        if self._forms:
            if self._pattern is None:
                self._pattern = re.compile(_expression(self._forms))
            text = self._pattern.sub(HIDDEN, text)
        return _URL_PASSWORD.sub(rf"\1{HIDDEN}", text)


def _expression(forms: Collection[str]) -> str:
    """It matches the longest form that starts at a place."""
    long = [it for it in forms if len(it) >= SHORT]
    short = [it for it in forms if len(it) < SHORT]
    ways = [_any_of(long, SHORT)] if long else []
    ways += [rf"(?<![^\W_]){_any_of(short, 0)}(?![^\W_])"] if short else []
    return "|".join(ways)


def _any_of(forms: Collection[str], forks: int) -> str:
    """It forks on each of the first characters, or every form would be tried at every place."""
    if not forks or len(forms) == 1:
        ways = [re.escape(it) for it in sorted(forms, key=len, reverse=True)]
    else:
        groups = groupby(sorted(forms), key=lambda it: it[0])
        ways = [
            re.escape(first) + _any_of([it[1:] for it in same], forks - 1) for first, same in groups
        ]
    return f"(?:{'|'.join(ways)})"


def _base64_cores(raw: bytes) -> Iterable[str]:
    """What the secret looks like inside longer base64, at each of the three alignments."""
    for skip in range(3):
        whole = raw[skip:]
        core = base64.b64encode(whole[: len(whole) // 3 * 3]).decode()
        if len(core) >= SHORT:
            yield core
