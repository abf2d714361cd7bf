"""The command tree, and the program's entry point."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from driftgate_bot.cli import importing, machine, starting
from driftgate_bot.cli.shared import Options, run
from driftgate_core.commands import synonyms, verbs
from driftgate_core.commands.verbs import Verb
from driftgate_core.errors import Code, Refusal


class _Sections(TyperGroup):
    """Accepts synonyms, and groups the commands in `--help`. Typer's grouping is slow to import."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        # Every verb's command hands its words to the core, so any of them can carry a synonym.
        if synonyms.starts_a_command(args):
            return args[0], self.commands["help"], args[1:]
        return super().resolve_command(ctx, args)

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


def _say(context: typer.Context) -> None:
    """Carry out a verb. The core parses its words, so they mean the same as in chat."""
    from driftgate_core.commands import dispatch, usage

    options: Options = context.obj
    words = [str(context.info_name), *("--help" if word == "-h" else word for word in context.args)]
    try:
        verb, args = dispatch.parse(words)
    except synonyms.Unclear:
        # The core's answer depends on what is in the database.
        acts = False
    else:
        if verb.name == "help":
            about = verbs.to_explain(args["verb"][0]) if args else None
            raise typer.Exit(options.output.finish(usage.help_for(about)))
        acts = verb.acts
    from driftgate_bot import local

    run(context, lambda config: local.command(config, words, options.output, acts=acts))


def _add(verb: Verb) -> None:
    app.command(
        verb.name,
        help=verb.summary,
        rich_help_panel="Act" if verb.acts else "Look",
        add_help_option=False,
        context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    )(_say)


def _section(title: str, *commands: Callable[..., None], **groups: typer.Typer) -> None:
    for command in commands:
        app.command(rich_help_panel=title)(command)
    for name, group in groups.items():
        app.add_typer(group, name=name, rich_help_panel=title)


for _verb in verbs.VERBS.values():
    _add(_verb)
_section(
    "On this machine",
    machine.serve,
    machine.chat,
    machine.mcp,
    audit=machine.audit,
    database=machine.database,
)
_section(
    "Getting started",
    starting.demo,
    starting.init,
    starting.doctor,
    manifest=starting.manifest,
    **{"import": importing.platforms},
)


def _usage(error: typer.TyperException) -> Refusal:
    text = error.format_message()
    code = Code.UNKNOWN_VERB if text.startswith("No such command") else Code.USAGE
    return Refusal(code, f"{text} “driftgate --help” lists the commands.")


def main() -> None:
    if os.getpid() == 1:
        from driftgate_adapters.process.container_init import run_as_init

        run_as_init()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that can't show a character must not hide the result of a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Garbage collection during imports and at exit would take a quarter of a command's time.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    words = [word for word in sys.argv[1:] if word.lower() != "--json"]
    options = Options(as_json=len(words) < len(sys.argv[1:]))
    try:
        code = app(words, prog_name="driftgate", standalone_mode=False, obj=options)
    except (Refusal, typer.TyperException, typer.Abort) as error:
        from driftgate_bot.output import Exit
        from driftgate_core.messages.reply import refused

        if isinstance(error, typer.Abort):
            sys.exit(Exit.FAILED)
        code = options.output.finish(
            refused(error if isinstance(error, Refusal) else _usage(error))
        )
    sys.exit(code)
