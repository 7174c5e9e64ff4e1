"""`streamtally report`: reads its paths, prints the report, and sets the exit status."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from streamtally._errors import InputError
from streamtally.cli.console import discard_output, warn
from streamtally.cli.flags import Format
from streamtally.cli.output import check_output, print_report, save_counts, with_past
from streamtally.cli.running import monitor_of
from streamtally.report.report import NO_MATCH


def run(paths: list[str], output: Format | None, save: Path | None, **settings: Any) -> None:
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
        sys.exit(1)
