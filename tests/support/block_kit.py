"""Slack's rules for blocks, checked by slackblocks where it can parse them."""

import re

from slackblocks import Button, Text, TextType
from slackblocks.blocks import Block

_PING_OR_LINK = re.compile(r"<[!@#]|<https?:|<mailto:")
_MENTION = re.compile(r"<(?:@|!subteam\^)(\w+)>")


def walk(node):
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from walk(child)


def text_of(blocks):
    """What a reader sees, without the buttons and the line of mentions."""
    lines = []
    for node in walk([block for block in blocks if block["type"] != "actions"]):
        if node.get("type") in ("rich_text_section", "rich_text_preformatted"):
            if not mentioned(node):
                lines.append(
                    "".join(it.get("text") or it.get("fallback", "") for it in node["elements"])
                )
        elif node.get("type") == "plain_text":
            lines.append(node["text"])
    return "\n".join(lines)


def mentioned(blocks, text=""):
    """The IDs of the users and groups that Slack notifies. With blocks, only they count."""
    if not blocks:
        return _MENTION.findall(text)
    return [key for node in walk(blocks) if (key := node.get("user_id", node.get("usergroup_id")))]


def check(blocks, text="", most=50, may_ping=()):
    """Raises where Slack would refuse the message, or would ping or link from it."""
    assert (blocks or text) and len(blocks) <= most, f"{len(blocks)} blocks"
    assert len(text) <= 4000
    rest = _MENTION.sub(lambda found: "" if found[1] in may_ping else found[0], text)
    assert not _PING_OR_LINK.search(rest), text
    assert len(text_of(blocks)) <= 12_000, "msg_blocks_too_long"
    for block in blocks:
        if block["type"] == "actions":
            ids = [element["action_id"] for element in block["elements"]]
            assert len(set(ids)) == len(ids) and 0 < len(ids) <= 25
            for it in block["elements"]:
                assert len(it["value"]) <= 2000
                Button(
                    it["text"]["text"], it["action_id"], value=it["value"], style=it.get("style")
                )
        elif block["type"] == "input":
            assert len(block["label"]["text"]) <= 2000 and block["element"]["max_length"] <= 3000
        elif block["type"] != "rich_text":
            Block.from_dict(block)
    for node in walk(blocks):
        kind = node.get("type")
        if kind in ("user", "usergroup") and node[f"{kind}_id"] in may_ping:
            continue
        assert kind not in ("mrkdwn", "broadcast", "user", "usergroup"), node
        # Only commits, pull requests and the one host that tests allow for alerts are linked.
        assert kind != "link" or re.search(
            r"/commit/|/pull/|^http://prom\.test[:/]", node["url"]
        ), node
        if kind in ("text", "plain_text"):
            Text(node["text"], type_=TextType.PLAINTEXT)
        if "elements" in node:
            assert node["elements"], f"an empty {kind}"


def check_modal(view):
    for key in ("title", "submit", "close"):
        assert 0 < len(view[key]["text"]) <= 24
    assert len(view["private_metadata"]) <= 3000
    check(view["blocks"], most=100)
