"""The end of a run: its report in the chosen format with its warnings, and its saved tally."""

from __future__ import annotations

import sys
from pathlib import Path

from streamtally import codec
from streamtally._errors import InputError
from streamtally.cli.console import draw, warn
from streamtally.cli.options import Format
from streamtally.monitor.ledger import Ledger
from streamtally.monitor.snapshot import Snapshot
from streamtally.views import alerts, cautions, exports, terminal
from streamtally.views.summary import Summary, describe
from streamtally.views.tables import MAX_ROWS

_MAX_ALERTS = 20


def print_report(
    snapshot: Snapshot,
    output: Format,
    beta: float | None,
    *,
    running: bool = False,
) -> Summary:
    most = {Format.table: MAX_ROWS, Format.html: 0}.get(output)
    summary = describe(snapshot, beta, most, running=running)
    try:
        if output is Format.json:
            exports.write_json(summary, sys.stdout)
        elif output is Format.html:
            from streamtally.views import page

            sys.stdout.buffer.write(page.render(page.data(snapshot, beta)))
        elif output is Format.csv:
            exports.write_csv(summary, sys.stdout)
        else:
            draw(terminal.Report(summary))
        sys.stdout.flush()
    finally:
        # Last, so that they don't scroll away; and also when `head` has closed the pipe.
        for caution in cautions.about(snapshot, summary):
            warn(caution)
        for alert in summary["alerts"][:_MAX_ALERTS] if output in (Format.csv, Format.html) else ():
            warn(alerts.in_words(alert))
    return summary


def check_output(path: Path) -> None:
    """Refuses, before any work, a place where saving would fail or would destroy other data."""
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


def save_tally(ledger: Ledger, path: Path) -> None:
    """Writes the whole ledger, or leaves the file as it was."""
    try:
        codec.write_atomic(path, ledger.to_bytes())
    except OSError as error:
        raise InputError(f"Cannot save to {path}: {error.strerror}.") from None
