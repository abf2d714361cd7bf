"""From what Slack delivers back to what the person typed."""

import re

_LINK = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")


def _unwrap(found: re.Match[str]) -> str:
    target, label = found[1], found[2]
    if target.startswith(("@", "#", "!")):
        sigil = "#" if target[0] == "#" else "@"
        return sigil + (label or target[1:]).lstrip("@")
    # A label can differ from where it leads, and the label is what the person saw.
    return label or target.removeprefix("mailto:")


def as_typed(text: str) -> str:
    text = _LINK.sub(_unwrap, text).strip()
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
