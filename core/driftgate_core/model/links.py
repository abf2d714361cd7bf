"""Which of an alert's URLs may become links."""

import re
from collections.abc import Iterable
from enum import StrEnum
from urllib.parse import quote

# A longer one would take too much of a card's room.
LONGEST_URL = 1500
HOST = r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*"
# Only a plain host and port may come before the path. Browsers and chat clients disagree on where
# the host is in a URL with a user name, a backslash, an escape or other scripts' letters there.
_URL = re.compile(rf"(https?://({HOST})(?::\d{{1,5}})?)([/?#].*)?", re.A | re.I)
_UNESCAPED = "/?#&=+,;:%"


class LinkKind(StrEnum):
    # The alert's `runbook_url`, and its `generatorURL`.
    RUNBOOK = "runbook"
    SOURCE = "source"


def normal(url: str) -> str | None:
    """Return a web URL with all that could be markup escaped, or None if it isn't plainly one."""
    found = _URL.fullmatch(url.strip())
    if not found or not found[0].isprintable():
        return None
    rest = quote(re.sub(r"%(?![0-9a-fA-F]{2})", "%25", found[3] or ""), safe=_UNESCAPED)
    whole = f"{found[1].lower()}/{rest.removeprefix('/')}"
    return whole if len(whole) <= LONGEST_URL else None


def is_allowed(url: str, hosts: Iterable[str]) -> bool:
    """Whether the URL's host is listed. `*.example.com` stands for every host under that name."""
    found = _URL.fullmatch(url)
    host = found[2].lower() if found else ""
    return any(host.endswith(each[1:]) if each.startswith("*.") else host == each for each in hosts)
