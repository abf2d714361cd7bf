"""The command line. Heavy imports wait until a command needs them."""

import atexit
import gc
import json
import signal
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperGroup

from driftgate_core.commands import verbs
from driftgate_core.commands.grammar import Verb
from driftgate_core.errors import Code, Refusal

if TYPE_CHECKING:
    from driftgate_bot.config.load import Config
    from driftgate_bot.output import Output
    from driftgate_core.commands.call import Reply

_ON_THIS_MACHINE = "On this machine"
_GETTING_STARTED = "Getting started"


class _Sections(TyperGroup):
    """Typer's own sections take longer to import than all the rest of `--help`."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            title = str(getattr(command, "rich_help_panel", ""))
            sections.setdefault(title, []).append((name, command.help or ""))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_Sections,
    rich_markup_mode=None,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"token_normalize_func": str.lower, "help_option_names": ["-h", "--help"]},
    epilog="Add --json after any command to get one JSON object.",
)
audit = typer.Typer(help="Check or export the audit log.")
app.add_typer(audit, name="audit", rich_help_panel=_ON_THIS_MACHINE)
database = typer.Typer(help="Back up the database, or move it to PostgreSQL.")
app.add_typer(database, name="database", rich_help_panel=_ON_THIS_MACHINE)

manifest = typer.Typer(help="Print what Slack, Discord or an editor needs.")
app.add_typer(manifest, name="manifest", rich_help_panel=_GETTING_STARTED)


@dataclass
class Options:
    as_json: bool
    config: Path | None = None

    @cached_property
    def output(self) -> "Output":
        from driftgate_bot.output import Output

        return Output(self.as_json)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"driftgate {version('driftgate')}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: $DRIFTGATE_CONFIG, or ./driftgate.toml."),
    ] = None,
    _: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Turns infrastructure drift into a reviewed, verified fix."""
    context.obj.config = config
    if context.invoked_subcommand is None:
        from driftgate_bot.output import Exit

        typer.echo(context.get_help())
        raise typer.Exit(Exit.USAGE)


def _run(
    context: typer.Context,
    work: Callable[["Config"], Awaitable["Reply | None"]],
    serving: bool = False,
) -> None:
    import asyncio

    from driftgate_bot import logs
    from driftgate_bot.config.load import load

    options: Options = context.obj
    config = load(options.config, fetch=serving)
    logs.configure(config.provisions.secrets, config.file.log_format, serving)

    async def go() -> "Reply | None":
        return await work(config)

    with options.output.working():
        reply = asyncio.run(go())
    if reply:
        raise typer.Exit(options.output.finish(reply))


def _add(verb: Verb) -> None:
    """The core parses the words, so that they mean here just what they mean in chat."""

    @app.command(
        verb.name,
        help=verb.summary,
        rich_help_panel="Act" if verb.acts else "Look",
        add_help_option=False,
        context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    )
    def command(context: typer.Context) -> None:
        from driftgate_core.commands import dispatch, helping

        options: Options = context.obj
        words = [verb.name, *("--help" if word == "-h" else word for word in context.args)]
        parsed, args = dispatch.parse(words)
        if parsed.name == "help":
            about = verbs.lookup(args["verb"][0]) if args else None
            raise typer.Exit(options.output.finish(helping.help_for(about)))
        from driftgate_bot import local

        _run(context, lambda config: local.command(config, words, options.output, acts=verb.acts))


for _verb in verbs.VERBS.values():
    _add(_verb)


_ChatOnly = Annotated[bool, typer.Option("--chat-only", help="Run no tools. Workers do.")]
_WorkerOnly = Annotated[
    bool, typer.Option("--worker-only", help="Use no chat token, and take no webhook.")
]
_Environments = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Run only this environment's tools. Repeat it for more."),
]


@app.command(rich_help_panel=_ON_THIS_MACHINE)
def serve(
    context: typer.Context,
    chat_only: _ChatOnly = False,
    worker_only: _WorkerOnly = False,
    environment: _Environments = None,
) -> None:
    """Scan on schedule, listen to chat, and run what is approved."""
    # A reload that is asked for during start-up then waits, and doesn't end the process.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    from driftgate_bot.duties import choose
    from driftgate_bot.serve import serve

    def work(config: "Config") -> Awaitable[None]:
        return serve(config, choose(config.estate, chat_only, worker_only, environment or ()))

    _run(context, work, serving=True)


@app.command(rich_help_panel=_ON_THIS_MACHINE)
def chat(context: typer.Context) -> None:
    """Chat with driftgate in this terminal."""
    from driftgate_bot.chat import chat

    _run(context, chat)


@app.command(rich_help_panel=_ON_THIS_MACHINE)
def mcp(
    context: typer.Context,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of the configuration's agents it is.")
    ] = None,
) -> None:
    """Serve an AI agent over MCP, on standard input and output."""
    from driftgate_bot.mcp import serve_agent

    _run(context, lambda config: serve_agent(config, agent))


@app.command(rich_help_panel=_GETTING_STARTED)
def demo(
    keep: Annotated[
        Path | None, typer.Option("--dir", metavar="FOLDER", help="Build it here, and keep it.")
    ] = None,
) -> None:
    """Break and mend a small real site, with no tokens and no cloud."""
    import asyncio

    from driftgate_bot import logs
    from driftgate_bot.demo.run import demo

    logs.configure(())
    asyncio.run(demo(keep))


@app.command(rich_help_panel=_GETTING_STARTED)
def init(context: typer.Context) -> None:
    """Write a first configuration from what this folder holds."""
    from driftgate_bot.config.load import locate
    from driftgate_bot.setup.init import init

    raise typer.Exit(context.obj.output.finish(init(locate(context.obj.config))))


@app.command(rich_help_panel=_GETTING_STARTED)
def doctor(
    context: typer.Context,
    chat_only: _ChatOnly = False,
    worker_only: _WorkerOnly = False,
    environment: _Environments = None,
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


@audit.command()
def verify(
    context: typer.Context,
    expect: Annotated[
        str | None,
        typer.Option(metavar="HASH", help="An earlier last hash, which it must still have."),
    ] = None,
) -> None:
    """Check that no event was edited, removed or reordered."""
    from driftgate_bot import upkeep

    _run(context, lambda config: upkeep.verify_audit(config, expect))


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

    _run(context, lambda config: upkeep.export_audit(config, form, context.obj.as_json))


@database.command()
def backup(context: typer.Context, file: Path) -> None:
    """Copy the SQLite database to a new file. The server can stay up."""
    from driftgate_bot import upkeep

    _run(context, lambda config: upkeep.back_up(config, file.expanduser()))


@database.command("import")
def move_in(context: typer.Context, file: Path) -> None:
    """Move a SQLite file into the configured PostgreSQL database."""
    from driftgate_bot import upkeep

    _run(context, lambda config: upkeep.move_in(config, file.expanduser()))


def _usage(error: typer.TyperException) -> Refusal:
    text = error.format_message() if hasattr(error, "format_message") else str(error)
    code = Code.UNKNOWN_VERB if text.startswith("No such command") else Code.USAGE
    return Refusal(code, f"{text} “driftgate --help” lists the commands.")


def main() -> None:
    # Collecting among the imports, and again on the way out, takes a quarter of a command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    words = [word for word in sys.argv[1:] if word.lower() != "--json"]
    options = Options(as_json=len(words) < len(sys.argv[1:]))
    try:
        code = app(words, prog_name="driftgate", standalone_mode=False, obj=options)
    except (Refusal, typer.TyperException, typer.Abort) as error:
        from driftgate_bot.output import Exit
        from driftgate_core.commands.dispatch import refused

        if isinstance(error, typer.Abort):
            sys.exit(Exit.FAILED)
        code = options.output.finish(
            refused(error if isinstance(error, Refusal) else _usage(error))
        )
    sys.exit(code)
