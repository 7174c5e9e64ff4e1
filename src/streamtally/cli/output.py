"""The end of a run: its report in the chosen format with its warnings, and its saved tally."""

from __future__ import annotations

import sys
from pathlib import Path

from streamtally import codec
from streamtally._errors import InputError
from streamtally.cli.console import draw, say, warn
from streamtally.cli.flags import Format, as_flags
from streamtally.monitor.monitor import Monitor
from streamtally.outputs import exports
from streamtally.outputs.text import in_words
from streamtally.report import Caution, Deferred, Report

_MAX_ALERTS = 20


def with_flags(report: Report) -> Report:
    """The report, with the settings in its warnings spelled as flags."""

    def warnings() -> tuple[Caution, ...]:
        return tuple(Caution(as_flags(own), own.kind, own.tentative) for own in report.warnings)

    about = report._about and report._about._replace(said=tuple(map(as_flags, report._about.said)))
    return report._replace(warnings=Deferred(warnings), _about=about)


def with_past(monitor: Monitor, report: Report, output: Format | None) -> Report:
    """For a page, the report with the periods of the history, if it has no chart of its own."""
    if output is not Format.html:
        return report
    from streamtally.outputs.page.ranges import for_one_file

    every = for_one_file(report)
    try:
        return report._replace(_past=monitor.report(every=every)) if every else report
    except InputError:  # A store may have been written without a history.
        return report


def print_report(report: Report, output: Format) -> None:
    try:
        if output is Format.json:
            exports.write_json(report, sys.stdout)
        elif output is Format.html:
            from streamtally.outputs import page

            sys.stdout.buffer.write(page.to_html(with_flags(report)))
        elif output is Format.csv:
            exports.write_csv(report, sys.stdout)
        else:
            from streamtally.outputs.terminal import TerminalReport

            draw(TerminalReport(report, as_flags))
        sys.stdout.flush()
    finally:
        # Last, so that they don't scroll away; and also when `head` has closed the pipe.
        for caution in report.warnings:
            warn(caution)
        if output is Format.csv:
            from streamtally.outputs import scope

            for line in scope.about_tumbling(report):
                say(as_flags(line))
        for own in report.requirements if output is not Format.table else ():
            if not own.met:
                from streamtally.outputs import decisions

                warn(decisions.requirement(own))
        for alert in report.alerts[:_MAX_ALERTS] if output in (Format.csv, Format.html) else ():
            warn(in_words(alert))


def check_output(path: Path | None) -> None:
    """Refuses, before any work, a place where saving would fail or would destroy other data."""
    if path is None:
        return
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise InputError(f"Cannot save to {path}: give the path of a file, such as out.tally.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot save to {path}: the folder {path.parent} does not exist.")
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(codec.MAGIC)) not in (b"", codec.MAGIC):
                raise InputError(
                    f"{path} exists and is not a saved tally. Save elsewhere, or delete it first."
                )


def save_counts(monitor: Monitor, path: Path | None) -> None:
    """Writes the tallies without the monitor's settings, so that `load` gives the first tally."""
    try:
        if path is not None:
            codec.write_atomic(path, monitor._shard().to_bytes())
    except OSError as error:
        raise InputError(f"Cannot save to {path}: {error.strerror}.") from None
