"""Naming the roots of a pattern. Any folder gets a name, however it is spelled."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path

from driftgate_adapters.settings import LONGEST_NAME

_MARK_LENGTH = 4


def _plain(name: str) -> str:
    """Return the name without accents, and with a dash for whatever else a name can't have."""
    letters = (
        char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char)
    )
    return re.sub(r"[^A-Za-z0-9._/-]+", "-", "".join(letters))


def _marked(name: str) -> str:
    """Return a name that fits, and that a short hash tells from similar ones."""
    mark = hashlib.sha256(os.fsencode(name)).hexdigest()[:_MARK_LENGTH]
    plain, room = _plain(name).rstrip("-"), LONGEST_NAME - _MARK_LENGTH - 1
    if len(plain) > room:
        # The table says whose it is, and the last folders say what it is.
        start = plain.partition("/")[0][: room // 2]
        end = plain[len(start) + 1 - room :]
        plain = f"{start}/{end.partition('/')[2] or end.strip('/')}"
    return f"{plain}{'' if plain.endswith('/') else '-'}{mark}"


def root_names(written: Mapping[Path, str], taken: Collection[str]) -> dict[Path, str]:
    """Return each root's name. `written` has its table's name, followed by its folders'."""
    names, used = {}, {name.casefold() for name in taken}
    # A folder whose own name will do comes first, so that an odd one never takes it.
    for root in sorted(written, key=lambda root: _plain(written[root]) != written[root]):
        name = _plain(written[root])
        is_lost = name != written[root] and name.endswith("-")
        if is_lost or len(name) > LONGEST_NAME or name.casefold() in used:
            name = _marked(written[root])
        names[root] = name
        used.add(name.casefold())
    return {root: names[root] for root in written}
