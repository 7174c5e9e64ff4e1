"""`streamtally merge`: saved tallies, added into one."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from streamtally.cli.console import say, warn


def merge(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Saved tallies, or folders of them.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.tally", help="Where to save the sum.")
    ],
) -> None:
    """Add saved tallies into one, with the counts of a single pass."""
    from streamtally.cli import inputs
    from streamtally.cli.output import check_output, save_tally
    from streamtally.monitor.describe import left_out

    check_output(output)
    ledger = inputs.count(paths, {}, None).ledger
    save_tally(ledger, output)
    for caution in left_out(ledger):
        warn(caution)
    say(f"Saved {ledger.events:,} event{'s' * (ledger.events != 1)} to {output}.")
