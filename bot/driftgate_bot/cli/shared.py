"""The options that commands share, and the code that runs a command."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from driftgate_bot.config.load import Config
    from driftgate_bot.output import Output
    from driftgate_core.messages.reply import Reply


@dataclass
class Options:
    as_json: bool
    config: Path | None = None

    @cached_property
    def output(self) -> "Output":
        from driftgate_bot.output import Output

        return Output(self.as_json)


def run(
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


ChatOnly = Annotated[bool, typer.Option("--chat-only", help="Run no tools. Workers do.")]
WorkerOnly = Annotated[
    bool, typer.Option("--worker-only", help="Use no chat token, and take no webhook.")
]
Environments = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Run only this environment's tools. Repeat it for more."),
]
