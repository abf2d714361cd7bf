"""Identifies the real thing behind a target or a check from its settings, whatever its name."""

import hashlib
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from driftgate_adapters.git.settings import TOP
from driftgate_core.digest import canonical
from driftgate_core.redaction import is_credential_name

_CREDENTIALS = re.compile(r"(?<=//)[^/@\s]*@")


def comparable(value: Any, written: Any = None) -> Any:
    """Normalise a setting, so that it is the same on every machine and with a new credential.

    A path counts as it was written, since where it leads depends on the checkout and the account.
    """
    if isinstance(value, Path):
        as_written = isinstance(written, str) and not value.is_relative_to(TOP)
        return posixpath.normpath(written.strip()) if as_written else str(value)
    if isinstance(value, BaseModel):
        value = {key: getattr(value, key) for key in value.model_fields_set}
    if isinstance(value, Mapping):
        inner = written if isinstance(written, Mapping) else {}
        return {
            str(key): comparable(item, inner.get(key))
            for key, item in value.items()
            if not is_credential_name(str(key))
        }
    if isinstance(value, (set, frozenset)):
        return sorted(map(str, value))
    if isinstance(value, (tuple, list)):
        items = written if isinstance(written, list) else [written]
        padded = items if len(items) == len(value) else [None] * len(value)
        return [comparable(*pair) for pair in zip(value, padded, strict=True)]
    return _CREDENTIALS.sub("", value) if isinstance(value, str) else value


def digest_of(kind: str, facts: Mapping[str, Any]) -> str:
    """Hash the facts. The result is empty if the settings name no real thing."""
    return hashlib.sha256(canonical([kind, facts])).hexdigest() if facts else ""
