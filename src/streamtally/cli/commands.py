"""The commands, for Typer. Each imports what it needs when it runs, so that help is quick."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from streamtally._errors import InputError
from streamtally.cli import options
from streamtally.cli.console import guarded, say, warn
from streamtally.cli.flags import Format
from streamtally.cli.options import with_settings

_PATHS = (
    "CSV, TSV, JSON Lines, Parquet, saved tallies, folders of them, a store of checkpoints, "
    "or - for standard input."
)
_SOURCE = "kafka://HOST:PORT/TOPIC, a growing file or folder, or - for standard input."
_ADDRESS = "Where --serve listens. Default: a free port."


@with_settings
def report(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help=_PATHS)],
    output: options.Output = None,
    save: options.Save = None,
    **settings: Any,
) -> None:
    """Print precision, recall and F1 of logs and saved tallies, read as one stream."""
    from streamtally.cli.report import run

    run(paths, output, save, **settings)


@with_settings
def watch(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=_SOURCE)],
    serve: options.Serve = None,
    output: options.Output = None,
    save: options.Save = None,
    **settings: Any,
) -> None:
    """Follow a Kafka topic, a growing file or standard input, and show its metrics live."""
    from streamtally.cli import live

    live.run(source, serve, output, save, **settings)


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The monitors, in TOML.")],
    until_end: Annotated[
        bool, typer.Option("--until-end", help="Stop when all have caught up, and print them.")
    ] = False,
    output: Annotated[
        Format | None, typer.Option("--format", metavar="FORMAT", help="table or json.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Only check the file.")] = False,
) -> None:
    """Run all the monitors of a file in one process, behind one page and one /metrics."""
    from streamtally.cli import many

    if output in (Format.csv, Format.html):
        raise InputError("`format` is table or json here. For one monitor, report its store.")
    if status := many.run(file, until_end, output, check):
        raise typer.Exit(status)


def merge(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Saved tallies, or folders of them.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.tally", help="Where to save the sum.")
    ],
) -> None:
    """Add saved tallies into one, with the counts of a single pass."""
    from streamtally.cli.output import check_output, save_counts
    from streamtally.cli.running import monitor_of

    check_output(output)
    with monitor_of({}, only_saved=True, progress=True) as monitor:
        shard = monitor.read(*paths)._shard()
    save_counts(monitor, output)
    for caution in shard.left_out():
        warn(caution)
    say(f"Saved {shard.events:,} event{'s' * (shard.events != 1)} to {output}.")


def demo(
    serve: Annotated[
        bool, typer.Option("--serve", help="Play the stream into a live page, and keep it up.")
    ] = False,
    address: Annotated[str | None, typer.Argument(metavar="[[HOST:]PORT]", help=_ADDRESS)] = None,
) -> None:
    """See a simulated fault on a real stream: its alert, its slice, and a better model."""
    from streamtally.cli.demo import run

    if address is not None and not serve:
        raise InputError("An address is for --serve. Add that, or leave the address out.")
    run((address or "0") if serve else None)


def _print_version(wanted: bool) -> None:
    if wanted:
        from streamtally import __version__

        typer.echo(f"streamtally {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Precision, recall and F1 of prediction logs: exact, windowed and mergeable."""


app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.callback()(_root)
app.command()(guarded(report))
app.command()(guarded(watch))
app.command()(guarded(run))
app.command()(guarded(merge))
app.command()(guarded(demo))
