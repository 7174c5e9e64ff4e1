"""The `streamtally` command. Each subcommand imports what it needs, so that help is quick."""

from __future__ import annotations

from typing import Annotated

import typer

from streamtally.cli.console import guarded
from streamtally.cli.demo import demo
from streamtally.cli.merge import merge
from streamtally.cli.report import report
from streamtally.cli.watch import watch

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(guarded(report))
app.command()(guarded(watch))
app.command()(guarded(merge))
app.command()(guarded(demo))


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
