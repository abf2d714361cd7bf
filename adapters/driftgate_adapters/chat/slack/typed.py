"""Converts Slack's markup back to what the person typed."""

import re

_LINK = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_LABELLED_MENTION = re.compile(r"<@(\w+)\|[^<>]*>")
_START = re.compile(r"^(https?://)?(www\.)?", re.I)
_ELLIPSIS = re.compile(r"…|\.\.\.")


def _is_shortened(target: str, label: str) -> bool:
    """Whether the label is Slack's short form of the URL: with no scheme, or with parts cut out."""
    # This is how it links a name that was typed with no scheme.
    if target == f"http://{label}":
        return False
    whole = _START.sub("", target).lower()
    start, *after_cuts = _ELLIPSIS.split(_START.sub("", label).lower())
    return bool(start) and whole.startswith(start) and bool(after_cuts or "/" in start)


def _unwrap(found: re.Match[str]) -> str:
    target, label = found[1], found[2]
    if target.startswith(("@", "#", "!")):
        sigil = "#" if target[0] == "#" else "@"
        return sigil + (label or target[1:]).lstrip("@")
    if label and _is_shortened(target, label):
        return target
    # Any other label can differ from where it leads, and the label is what the person saw.
    return label or target.removeprefix("mailto:")


def as_typed(text: str) -> str:
    # Names can change and be shared, so a command that picks a person gets the ID.
    if text.lstrip().lower().startswith("assign"):
        text = _LABELLED_MENTION.sub(r"<@\1>", text)
    text = _LINK.sub(_unwrap, text).strip()
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
