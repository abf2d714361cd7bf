"""The commands that start a server or a chat, and those that maintain the database."""

import signal
from collections.abc import Awaitable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from driftgate_bot.cli.shared import ChatOnly, Environments, WorkerOnly, run

if TYPE_CHECKING:
    from driftgate_bot.config.load import Config


audit = typer.Typer(help="Check or export the audit log.")
database = typer.Typer(help="Back up the database, or move it to PostgreSQL.")


def serve(
    context: typer.Context,
    chat_only: ChatOnly = False,
    worker_only: WorkerOnly = False,
    environment: Environments = None,
) -> None:
    """Scan on schedule, listen to chat, and run what is approved."""
    # A reload that is asked for during start-up then waits, and doesn't end the process.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    from driftgate_bot.server.serve import serve
    from driftgate_bot.server.server_role import choose

    def work(config: "Config") -> Awaitable[None]:
        return serve(config, choose(config.estate, chat_only, worker_only, environment or ()))

    run(context, work, serving=True)


def chat(context: typer.Context) -> None:
    """Chat with driftgate in this terminal."""
    from driftgate_bot.chat import chat

    run(context, chat)


def mcp(
    context: typer.Context,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="The agent's name in the configuration.")
    ] = None,
) -> None:
    """Serve an AI agent over MCP, on standard input and output."""
    from driftgate_bot.mcp import serve_agent

    run(context, lambda config: serve_agent(config, agent))


@audit.command()
def verify(
    context: typer.Context,
    expect: Annotated[
        str | None,
        typer.Option(metavar="HASH", help="An earlier hash that the log must still contain."),
    ] = None,
) -> None:
    """Check that no event was edited, removed or reordered."""
    from driftgate_bot import upkeep

    run(context, lambda config: upkeep.verify_audit(config, expect))


@audit.command()
def export(
    context: typer.Context,
    form: Annotated[
        Literal["jsonl", "csv"],
        typer.Option(
            "--format", case_sensitive=False, help="JSON Lines, or CSV for a spreadsheet."
        ),
    ] = "jsonl",
) -> None:
    """Print every event, oldest first."""
    from driftgate_bot import upkeep

    run(context, lambda config: upkeep.export_audit(config, form, context.obj.as_json))


@database.command()
def backup(context: typer.Context, file: Path) -> None:
    """Copy the SQLite database to a new file. The server can stay up."""
    from driftgate_bot import upkeep

    run(context, lambda config: upkeep.back_up(config, file.expanduser()))


@database.command("import")
def import_sqlite(context: typer.Context, file: Path) -> None:
    """Move a SQLite file into the configured PostgreSQL database."""
    from driftgate_bot import upkeep

    run(context, lambda config: upkeep.import_sqlite(config, file.expanduser()))


@database.command("new-key")
def new_key(context: typer.Context) -> None:
    """Replace a lost digest key. Terraform's baselines and waiting approvals are lost."""
    from driftgate_bot import upkeep

    run(context, upkeep.new_key)
