"""The end of a run: its report in the chosen format, and the warnings that go with it."""

from __future__ import annotations

import sys
from collections.abc import Callable

from streamtally.cli.console import draw, warn
from streamtally.cli.options import Format
from streamtally.monitor.snapshot import Snapshot
from streamtally.views import cautions, exports, terminal
from streamtally.views.summary import Summary, describe


def print_report(
    snapshot: Snapshot,
    output: Format,
    beta: float | None,
    *,
    running: bool = False,
    warn: Callable[[str], None] = warn,
) -> Summary:
    most = terminal.MAX_ROWS if output is Format.table else None
    summary = describe(snapshot, beta, most, running=running)
    try:
        if output is Format.json:
            exports.write_json(summary, sys.stdout)
        elif output is Format.csv:
            exports.write_csv(summary, sys.stdout)
        else:
            draw(terminal.Report(summary))
        sys.stdout.flush()
    finally:
        # Last, so that they don't scroll away; and also when `head` has closed the pipe.
        for caution in cautions.about(snapshot, summary):
            warn(caution)
    return summary
