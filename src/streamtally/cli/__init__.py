"""The `streamtally` command."""

from __future__ import annotations

from typing import Annotated

import typer

from streamtally.cli import commands
from streamtally.cli.console import guarded

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(guarded(commands.report))
app.command()(guarded(commands.watch))
app.command()(guarded(commands.run))
app.command()(guarded(commands.merge))
app.command()(guarded(commands.demo))


def _print_version(wanted: bool) -> None:
    if wanted:
        from streamtally import __version__

        typer.echo(f"streamtally {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Precision, recall and F1 of prediction logs: exact, windowed and mergeable."""


def main() -> None:
    """Runs the command line, and exits with its status."""
    app(prog_name="streamtally")
