"""Which of the values that a playbook's lookups returned are secrets."""

import re
from typing import Any

from driftgate_core.redaction import SHORT, Redactor, is_everyday, is_readable, is_secret_name

# These fetch settings and whole files as often as secrets. Any other is taken for a secret store.
_GENERAL = {"env", "file", "pipe", "lines", "url", "ini", "csvfile"}
_PUBLIC_KEY = re.compile(
    r"(?:ssh|ecdsa|sk)-[\w@.-]++ AAAA|-----BEGIN (?:CERTIFICATE|PUBLIC|PGP PUB)"
)
_PATH_HOST_OR_DATE = re.compile(
    r"/.*+|[a-z\d-]++(?:\.[a-z\d-]++)++(?::\d++)?|\d{4}-\d\d-\d\d[\d :T+-]*+"
)
_KEY = re.compile(r"[A-Za-z\d+/_-]{16,}+=*")
_NAME = re.compile(r"[\w-]++")


def _is_setting(value: str) -> bool:
    looks_public = _PATH_HOST_OR_DATE.fullmatch(value) and is_readable(value)
    return len(value) < SHORT or is_everyday(value) or bool(looks_public)


def _is_a_key(line: str) -> bool:
    return _KEY.fullmatch(line) is not None and not is_readable(line)


def learn(redactor: Redactor, plugin: str, terms: Any, values: Any) -> None:
    if plugin not in _GENERAL:
        redactor.learn(values)
        return
    is_named = any(map(is_secret_name, _NAME.findall(str(terms))))
    for value in values if isinstance(values, list) else [values]:
        text = str(value or "").strip()
        if is_named or not ("\n" in text or _is_setting(text) or _PUBLIC_KEY.match(text)):
            redactor.learn(text)
        elif not _PUBLIC_KEY.match(text):
            # A whole file stays readable, but for the secrets in it.
            redactor.learn_named(text)
            redactor.learn([line for line in text.splitlines() if _is_a_key(line.strip())])
