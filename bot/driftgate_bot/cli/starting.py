"""The commands for getting started."""

import json
from pathlib import Path
from typing import Annotated

import typer

from driftgate_bot.cli.shared import ChatOnly, Environments, WorkerOnly

manifest = typer.Typer(help="Print what Slack, Discord or an editor needs.")


def demo(
    keep: Annotated[
        Path | None, typer.Option("--dir", metavar="FOLDER", help="Build it here, and keep it.")
    ] = None,
) -> None:
    """Break and fix a small real site, with no tokens and no cloud."""
    import asyncio

    from driftgate_bot import logs
    from driftgate_bot.demo.run import demo

    logs.configure(())
    asyncio.run(demo(keep))


def init(context: typer.Context) -> None:
    """Write a first configuration for the code in this folder."""
    from driftgate_bot.config.load import locate
    from driftgate_bot.setup.init import init

    raise typer.Exit(context.obj.output.finish(init(locate(context.obj.config))))


def doctor(
    context: typer.Context,
    chat_only: ChatOnly = False,
    worker_only: WorkerOnly = False,
    environment: Environments = None,
) -> None:
    """Check the configuration, programs, database, tokens and channels."""
    import asyncio

    from driftgate_bot import logs
    from driftgate_bot.setup.doctor import doctor

    logs.configure(())
    checking = doctor(context.obj.config, chat_only, worker_only, environment or ())
    raise typer.Exit(context.obj.output.finish(asyncio.run(checking)))


def _print(context: typer.Context, content: object) -> None:
    as_json = context.obj.as_json
    print(json.dumps({"status": "ok", "manifest": content} if as_json else content, indent=2))


@manifest.command()
def slack(
    context: typer.Context,
    url: Annotated[
        str | None, typer.Option(help="The server's public address, to use HTTP and not a socket.")
    ] = None,
) -> None:
    """The Slack app's manifest."""
    from driftgate_adapters.chat.slack.manifest import manifest

    _print(context, manifest(url))


@manifest.command()
def discord(
    context: typer.Context,
    application: Annotated[
        int | None, typer.Option(metavar="ID", help="The application's ID, for the link.")
    ] = None,
) -> None:
    """The Discord bot's invite link, and its slash commands."""
    from driftgate_adapters.chat.discord.manifest import manifest

    _print(context, manifest(application))


@manifest.command()
def schema(context: typer.Context) -> None:
    """The JSON Schema of driftgate.toml."""
    from driftgate_bot.setup.json_schema import json_schema

    _print(context, json_schema())
