"""The commands that bring a setup over from another platform."""

from pathlib import Path
from typing import Annotated

import typer

platforms = typer.Typer(help="Write a configuration from another platform's.")


@platforms.command()
def render(
    context: typer.Context,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The server to move onto.")],
    repository: Annotated[
        str, typer.Option(metavar="URL", help="The git repository of services that name none.")
    ],
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE", help="A render.yaml. Without one, $RENDER_API_KEY reads a workspace."
        ),
    ] = None,
    workspace: Annotated[
        str | None, typer.Option(metavar="NAME", help="The workspace, if the key has several.")
    ] = None,
) -> None:
    """Import a Render blueprint or workspace, and report the gaps."""
    from driftgate_bot.config.load import locate
    from driftgate_bot.importing.command import import_render

    reply = import_render(locate(context.obj.config), file, host, repository, workspace)
    raise typer.Exit(context.obj.output.finish(reply))
