"""`driftgate mcp`: chooses the agent's identity, and serves it."""

from dataclasses import replace
from importlib.util import find_spec

from driftgate_bot.config.load import Config
from driftgate_bot.config.names import find_name
from driftgate_bot.local import local_actor
from driftgate_bot.wiring import open_app
from driftgate_core.commands.agent_service import AgentService
from driftgate_core.errors import Code, Refusal
from driftgate_core.model.actor import AGENT, Actor, Origin
from driftgate_core.model.agent import Agent
from driftgate_core.policy import access
from driftgate_core.text import clip, some

_UNNAMED = Actor(f"{AGENT}:default")


def _with_default_agent(config: Config) -> Config:
    """With no [agents], let the default agent read what the local account can read."""
    estate, user = config.estate, local_actor()
    if not (visible := access.visible(user, Origin(), estate)):
        raise access.nothing_visible(user, Origin(), estate)
    opened = {
        name: replace(environment, agents={_UNNAMED.account: Agent()})
        for name, environment in visible.items()
    }
    return replace(config, estate=replace(estate, environments={**estate.environments, **opened}))


async def serve_agent(config: Config, name: str | None) -> None:
    if find_spec("mcp") is None:
        raise Refusal(Code.CONFIG, "The MCP SDK isn't installed. Install driftgate's [mcp] extra.")
    from driftgate_adapters.mcp.server import serve

    agents = list(config.file.agents)
    if name is None and not agents:
        config, actor = _with_default_agent(config), _UNNAMED
    elif name is None:
        raise Refusal(Code.USAGE, f"Say which agent this is, with --agent: {some(agents)}.")
    elif found := find_name(name.strip().removeprefix(f"{AGENT}:"), agents):
        actor = Actor(f"{AGENT}:{found}")
    else:
        others = f" It has {some(agents)}." if agents else ""
        raise Refusal(
            Code.NOT_FOUND, f"The configuration has no [agents.{clip(name, 50)}].{others}"
        )
    async with open_app(config, chat=False) as app:
        commands = AgentService(app.ctx)
        try:
            await serve(commands, actor, proposes=app.ctx.estate.agent(actor.account).proposes)
        finally:
            await commands.close()
