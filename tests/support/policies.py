"""Policies for tests."""

import json
from dataclasses import replace

from driftgate_bot.config.load import load
from driftgate_bot.wiring import reconfigured

# It fails with the words in the file `objection`, if there is one, and keeps its input in `seen`.
OBJECTING = ("sh", "-c", "cat > seen; ! cat objection 2>/dev/null")


def policy(effect="deny", run=OBJECTING, name="rules", extra=""):
    return f'\n[policies.{name}]\nrun = {json.dumps(run)}\neffect = "{effect}"\n{extra}\n'


def reload(world, text):
    """Give a world with real backends another configuration."""
    world.path.write_text(text)
    world.app = reconfigured(world.app, load(world.path))
    world.ctx = replace(world.ctx, estate=world.app.ctx.estate, tools=world.app.ctx.tools)


def results(proposal):
    return [(each.name, each.result, *each.messages) for each in proposal.plan.policies]
