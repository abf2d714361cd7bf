"""The question to the author of a change, on both chat platforms."""

import pytest

from tests.conversations.test_every_platform import meet  # noqa: F401
from tests.support import block_kit, discord
from tests.support.questions import edits

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize("meet", ["slack", "discord"], indirect=True),
]


def in_slack(venue):
    """Return the open question, and whether it mentions its author."""
    (post,) = (it for it in venue.slack.posts if "Keep it" in it.buttons)
    return post, block_kit.mentioned(post.blocks) == ["UEVE"]


def in_discord(venue):
    server = venue.server
    in_thread = server.thread().history(viewer=server.eve)
    (message,) = (it for it in in_thread if "Keep it" in discord.labels(it))
    return message, f"<@{server.eve.id}>" in message.content


async def test_an_author_with_no_role_keeps_a_change_and_then_gives_it_up(meet, slack, request):  # noqa: F811
    account, find = 'slack = "UEVE"', in_slack
    slack.may_ping = {"UEVE"}
    if request.node.callspec.params["meet"] == "discord":
        find = in_discord
        account = f'discord = "{request.getfixturevalue("server").eve.id}"'
    venue = await meet(top=f'[people.eve]\n{account}\nemails = ["eve@example.com"]')
    world = venue.world
    await edits(world, "eve", a="2")
    question, mentions = find(venue)
    assert mentions
    assert "eve has been asked" in await venue.shown()

    assert "isn't a time" in await venue.press_on("eve", question, "Keep it until…", when="soon")
    await venue.press_on("eve", question, "Keep it until…", when="5am")
    assert "eve says to keep it until" in await venue.shown()
    assert await world.states() == ["noop"]

    assert "not an approval" in await venue.type("eve", "answer F1 undo it")
    await world.scan()
    assert "Author: eve says to undo it" in await venue.shown()
    assert world.network.applies == []
    await venue.press("ana", 2, "Approve")
    assert "its finding is closed" in await venue.shown()
