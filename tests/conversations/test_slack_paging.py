"""Mentions, notification text, time zones and links in Slack."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from driftgate_core.messages import message as m
from driftgate_core.messages.outgoing import Delivery, Posted
from tests.support import block_kit
from tests.support.venues import join_slack
from tests.support.world import PROD

PUSH = "prod-db (prod): #6 failed, may be partly changed"
PING = ("slack:UANA", "discord:12", "slack-group:SSRE", "sink:pager", "slack:UANA")
PAGE = m.Message("#6 failed", (m.text("<@UEVE> broke it"),), ping=PING, push=PUSH)
DELIVERY = Delivery(1, PROD, PAGE, None, None, 1, "n1", False, None, None, None, datetime.now(UTC))


@pytest.fixture
async def chat(make_world, slack, stack):
    slack.may_ping = {"UANA", "SSRE"}
    return (await join_slack(await make_world(), slack, stack)).chat


async def test_accounts_and_groups_are_mentioned_under_the_title_and_stay_there(chat, slack):
    posted = await chat.post(DELIVERY)
    (post,) = slack.posts
    assert post.fallback == f"<@UANA> <!subteam^SSRE> {PUSH}"
    assert block_kit.mentioned(post.blocks[1:2]) == post.mentions == ["UANA", "SSRE"]
    await chat.edit(replace(DELIVERY, posted=posted, message=replace(PAGE, title="Taken")))
    assert "Taken" in post.text and post.mentions == ["UANA", "SSRE"]


async def test_a_page_that_goes_as_text_still_wakes_people(chat, slack):
    slack.faults["chat.postMessage"] = ["invalid_blocks"]
    await chat.post(DELIVERY)
    (post,) = slack.posts
    assert post.mentions == ["UANA", "SSRE"] and not post.blocks
    assert post.text.startswith(f"<@UANA> <!subteam^SSRE> {PUSH}\n#6 failed\n")


async def test_an_account_has_the_time_zone_of_its_profile(chat, slack):
    slack.users["UANA"] = {"tz": "Europe/Lisbon"}
    assert (await chat.identify("slack:UANA")).timezone == "Europe/Lisbon"
    assert (await chat.identify("slack:UBOB")).timezone == ""


async def test_a_link_is_the_permalink_or_empty(chat, slack):
    posted = await chat.post(DELIVERY)
    assert (await chat.link(PROD, posted)).endswith(f"/CPROD/p{posted.ref.replace('.', '')}")
    assert await chat.link(PROD, Posted("1.2", "1.2")) == ""
    slack.faults["chat.getPermalink"] = [("429", 30)]
    assert await chat.link(PROD, posted) == ""
