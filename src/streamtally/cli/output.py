"""The end of a run: its report in the chosen format, and the warnings that go with it."""

from __future__ import annotations

import sys

from streamtally.cli.console import draw, warn
from streamtally.cli.options import Format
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
