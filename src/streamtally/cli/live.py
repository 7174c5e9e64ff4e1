"""Runs a feed until it ends or a signal comes, and shows it on the way."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from streamtally._errors import InputError
from streamtally.cli import logs
from streamtally.cli.console import as_flags, say, warn
from streamtally.cli.options import Format
from streamtally.cli.output import print_report, report_of, save_tally
from streamtally.monitor.describe import left_out
from streamtally.monitor.feeds import Feed, follow
from streamtally.monitor.snapshot import Snapshot
from streamtally.outputs import exports
from streamtally.outputs.terminal import TerminalReport
from streamtally.outputs.text import printable
from streamtally.report import Caution, Report
from streamtally.report.charts import Reading
from streamtally.trackers.sections.warnings import no_shared_id

_READINGS = 900  # past headline figures that the page can draw
_SETTLED = 100  # the weight in view from which tentative warnings are told
_STALLED = 60.0  # seconds without a step, after which the health route fails


@dataclass(frozen=True)
class Showing:
    output: Format | None
    beta: float | None
    interval: float
    serve: str | None
    until_end: bool
    no_data_after: float

    @property
    def table(self) -> bool:
        return sys.stdout.isatty() and self.output in (None, Format.table)

    @property
    def lines(self) -> bool:
        """Whether each interval prints JSON, which must not get in front of another format."""
        return not (self.table or self.until_end) and self.output in (None, Format.json)


def run(feed: Feed, showing: Showing, save: Path | None, strict: bool) -> None:
    latest = report_of(feed.snapshot(live=True), showing.beta, running=True)
    stepped = time.monotonic()

    readings: deque[Reading] = deque(maxlen=_READINGS)
    events, heard = latest.events, time.monotonic()

    def timed(snapshot: Snapshot) -> Snapshot:
        nonlocal events, heard
        if snapshot.ledger.events != events:
            events, heard = snapshot.ledger.events, time.monotonic()
        return replace(snapshot, quiet=time.monotonic() - heard > showing.no_data_after)

    def check() -> None:
        nonlocal stepped
        stepped = time.monotonic()
        for skips in feed.skips() if strict else ():
            logs.refuse_skips(skips)

    with stop_on_signals() as stop, ExitStack() as stack:
        if showing.serve is not None:
            from streamtally.outputs.server import serve

            server = serve(
                showing.serve, lambda: latest, lambda: time.monotonic() - stepped < _STALLED
            )
            say(f"Serving on {stack.enter_context(server)}")
        show, tell = stack.enter_context(_live_table()) if showing.table else (None, warn)
        told = {"gaps"}  # The feed itself tells of those.
        for snapshot in map(timed, follow(feed, showing.interval, stop.is_set, check)):
            report = report_of(snapshot, showing.beta, running=True)
            if showing.serve is not None and report.events:
                readings.append(report.reading())
            latest = report.replace(readings=tuple(readings))
            if show is not None:
                show(report)
            elif showing.lines:
                exports.write_json(report, sys.stdout)
                sys.stdout.flush()
            cautions: Iterable[Caution] = left_out(snapshot.ledger)
            if show is not None or showing.lines:
                settled = report.overall.total >= _SETTLED
                cautions = (own for own in report.warnings if settled or not own.tentative)
            for warning in (*feed.warnings(), *_first_time(cautions, told)):
                tell(warning)
        # A source that has ended is reported as `report` would; one that was stopped, as of now.
        final = feed.snapshot(live=False) if feed.finished else timed(feed.snapshot(live=True))
    for warning in feed.warnings():
        warn(warning)
    if not final.ledger.rows and final.ledger.skips and feed.finished:
        skips = final.ledger.skips
        example = next(iter(skips.examples.values()), "")
        raise InputError(f"No row can be counted ({skips.total:,} skipped). {example}")
    coverage = final.ledger.coverage
    if feed.finished and (unshared := no_shared_id(coverage.join if coverage else None)):
        raise InputError(unshared)
    if save is not None:
        save_tally(feed.snapshot(live=False).ledger, save)
    output = showing.output or (Format.json if showing.lines else Format.table)
    print_report(final, output, showing.beta, running=not feed.finished or showing.lines)


def _first_time(cautions: Iterable[Caution], told: set[str]) -> Iterator[Caution]:
    """The warnings of a kind that has not been told yet."""
    for caution in cautions:
        if caution.kind not in told and len(told) < 100:
            told.add(caution.kind)
            yield caution


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """A signal only asks the loop to stop, so that it never lands in the middle of a step."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM)
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return
    before = [signal.signal(number, lambda *_: stop.set()) for number in numbers]
    try:
        yield stop
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


@contextmanager
def _live_table() -> Iterator[tuple[Callable[[Report], None], Callable[[str], None]]]:
    """Gives a function that redraws the table, and one that prints a warning above it."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console(highlight=False)
    waiting = Text("Starting...", "dim")
    with Live(waiting, console=console, auto_refresh=False, transient=True) as live:
        yield (
            lambda report: live.update(TerminalReport(report, as_flags), refresh=True),
            lambda message: console.print(
                Text(f"warning: {printable(as_flags(message))}", "yellow")
            ),
        )
        # Rich would end by drawing a tall table in full, and cannot erase what has scrolled away.
        live.update("", refresh=True)
