"""A file's changed lines, without its secrets, new or old."""

import re
from collections.abc import Iterator

from driftgate_adapters.infra.hunks import hunks
from driftgate_core.model.plan import Diff
from driftgate_core.redaction import HIDDEN, Redactor, is_secret_name
from driftgate_core.text import one_line

_PASSWORD_HASH = re.compile(r"\$(\d[a-z]?|y|apr1|argon2\w+)\$\S{8}")


def _is_secret(line: str, redactor: Redactor) -> bool:
    names = re.findall(r"(?<![\w.-])([\w.-]+)[\"']?\s*[:=]\s*\S", line) + line.split()[:-1][:1]
    # A short secret is known only as a whole value, so each word is tried as one.
    return (
        any(map(redactor.reveals, (line, *re.findall(r"\w+", line))))
        or any(map(is_secret_name, names))
        or _PASSWORD_HASH.search(line) is not None
    )


def shown(line: str, redactor: Redactor, hide: bool = False) -> str:
    return HIDDEN if hide or _is_secret(line, redactor) else one_line(line) or "(empty line)"


def _key(line: str) -> str:
    return "".join(re.findall(r"\w+", line)[:1])


def between(name: str, old: str, new: str, redactor: Redactor) -> Iterator[Diff]:
    before, after = old.splitlines(), new.splitlines()
    if before == after:
        yield Diff(name, None, "(only the line endings differ)")
        return
    sealed = is_secret_name(name) or "PRIVATE KEY-----" in old + new
    differing = list(hunks(before, after))
    secret = {line for line in set(after) if _is_secret(line, redactor)}
    added = {after[number] for _, numbers in differing for number in numbers}
    secret_keys, plain_keys = set(map(_key, secret)), set(map(_key, added - secret))
    gains_a_secret = bool(added & secret)
    for gone, come in differing:
        for number in gone:
            # An older or hand-typed secret is unknown to us, and needn't be on the same line.
            key = _key(before[number])
            suspect = key in secret_keys or (gains_a_secret and key not in plain_keys)
            text = shown(before[number], redactor, sealed or suspect)
            yield Diff(f"{name}:{number + 1}", text, None)
        for number in come:
            yield Diff(f"{name}:{number + 1}", None, shown(after[number], redactor, sealed))
