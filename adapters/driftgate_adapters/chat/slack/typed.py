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


def as_typed(text: str, bot: str | None = None) -> str:
    """With `bot`, the words after its mention, or before it where none follow."""
    if bot and (mention := re.search(rf"<@{re.escape(bot)}(\|[^>]*)?>[:,]?", text)):
        text = text[mention.end() :].strip() or text[: mention.start()]
    text = _LINK.sub(_unwrap, text).strip()
    # A whole command pasted from a card arrives still wrapped as code.
    if re.fullmatch(r"`+[^`]+`+", text):
        text = text.strip("`")
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
