"""The commands. Each imports what it needs when it runs, so that help is quick."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from streamtally._errors import InputError
from streamtally.cli import options
from streamtally.cli.console import discard_output, say, warn
from streamtally.cli.options import Format, with_settings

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
    from streamtally.cli.output import check_output, print_report, save_counts, with_past
    from streamtally.cli.running import monitor_of
    from streamtally.report.report import NO_MATCH

    check_output(save)
    with monitor_of(settings, for_page=output is Format.html, progress=True) as monitor:
        found = with_past(monitor, monitor.read(*paths).report(), output)
    if found.where and (unmatched := [w for w in found.warnings if w.kind == NO_MATCH]):
        raise InputError(unmatched[0])
    if save is not None and found._live is not None:
        raise InputError(
            "`save` would write all of these counts, and not only those asked about. Leave it "
            "out, or leave out the range and `where`."
        )
    save_counts(monitor, save)
    try:
        print_report(found, output or Format.table)
    except BrokenPipeError:
        discard_output()  # The status must still tell of an alert.
    if settings["alert"]:
        from streamtally.monitor import gate

        for sentence in gate.disagreements(found):
            warn(sentence)
    if not found.passed or (settings["alert"] and any(rule.fired for rule in found.rules)):
        raise typer.Exit(1)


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
    from streamtally.cli.output import check_output

    check_output(save)
    live.run(source, settings, serve, output, save)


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
