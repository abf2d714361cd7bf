"""A world with a ping list, escalation steps and a pager."""

import json

from tests.support.alerting import alert, alerting

ON_CALL = """
ping = ["slack-group:SSRE"]
escalate = [{ after = "10m", to = ["ana"] }, { after = "20m", to = ["sink:pager"] }]
"""
PAGER = '\n[sinks.pager]\nurl_from = "PAGER_URL"\n'


async def on_call(make_world, more="", prod=ON_CALL, **options):
    world = await alerting(make_world, more + PAGER, prod=prod, **options)
    world.first_posted, post = [], world.chat.post

    async def recording(delivery):
        world.first_posted.append(delivery)
        return await post(delivery)

    world.chat.post = recording
    return world


def critical(**more):
    return alert("PaymentsDown", severity="critical", **more)


def pings(world):
    """Return the push text and the mentions of each post that notified somebody."""
    pinging = [each for each in world.first_posted if each.message.ping]
    assert all(each.thread is None or each.broadcast for each in pinging)
    return [(each.message.push, each.message.ping) for each in pinging]


async def later(world, **span):
    world.clock.advance(**span)
    await world.work()


async def to_sink(world):
    rows = await world.sql("SELECT body FROM messages WHERE channel = 'sink:pager' ORDER BY id")
    return [json.loads(body) if isinstance(body, str) else body for (body,) in rows]
