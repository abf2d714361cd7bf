"""People who change the fake network by hand, and the events that name them."""

import uuid
from dataclasses import replace
from datetime import timedelta

from driftgate_core.model.edit import Edit, Via
from driftgate_core.model.hint import Hint
from driftgate_core.model.patch import Patch, Sent
from driftgate_core.workflows.drift import events

DEV, DEV_AT_CLI = "slack:UDEV", "cli:dev"
# Neither has a role.
AUTHORS = """
[people.dev]
slack = "UDEV"
cli = "dev"
emails = ["dev@example.com"]
timezone = "Asia/Tokyo"

[people.eli]
slack = "UELI"
emails = ["eli@example.com"]
"""


async def event(world, person, *addresses, **ago):
    """Deliver the event of a write that was made just now, or that long ago."""
    now, email = world.clock.now(), f"{person}@example.com"
    edit = Edit(f"arn:{person}", now, "Modify", Via.CONSOLE, str(uuid.uuid4()), email, email=email)
    edit = replace(edit, at=now - timedelta(**ago))
    await events.add_hints(world.ctx, [Hint("network", each, now, edit) for each in addresses])
    await world.flush()


async def edits(world, person, **live):
    """Change the network by hand a minute from now, with its event, and scan it."""
    world.clock.advance(minutes=1)
    await event(world, person, *live)
    await world.drift(**live)


class PullRequests:
    """An editor whose every patch becomes a pull request that stays open."""

    def __init__(self):
        self.accepted, self.weakens = [], ()

    async def amend(self, _kind, addresses):
        self.accepted.append(list(addresses))
        patch = Patch("Accept", "diff", dict.fromkeys(addresses, "is set"), "It plans clean.")
        sent = Sent("pull request 7", "https://git.example/7", "7")
        return replace(patch, taken=dict.fromkeys(addresses, ()), weakens=self.weakens), sent

    async def is_open(self, _ticket):
        return True
