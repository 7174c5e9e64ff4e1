"""Runs a feed until it ends or a signal comes, and shows it on the way."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from streamtally._errors import InputError
from streamtally.cli import logs
from streamtally.cli.console import say, warn
from streamtally.cli.options import Format
from streamtally.cli.output import print_report, save_tally
from streamtally.monitor.feeds import Feed, follow
from streamtally.monitor.snapshot import Snapshot
from streamtally.views import cautions, charts, exports, labelling, terminal
from streamtally.views.summary import Summary, describe
from streamtally.views.tables import MAX_ROWS
from streamtally.views.text import printable

_READINGS = 900  # past headline figures that the page can draw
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
    latest, stepped = feed.snapshot(live=True), time.monotonic()

    readings: deque[Summary] = deque(maxlen=_READINGS)
    events, heard = latest.ledger.events, time.monotonic()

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
            from streamtally.views import page
            from streamtally.views.server import serve

            server = serve(
                showing.serve,
                lambda: latest,
                lambda: time.monotonic() - stepped < _STALLED,
                lambda snapshot: page.data(snapshot, showing.beta, list(readings.copy())),
            )
            say(f"Serving on {stack.enter_context(server)}")
        show, tell = stack.enter_context(_live_table()) if showing.table else (None, warn)
        told: set[str] = set()
        for latest in map(timed, follow(feed, showing.interval, stop.is_set, check)):
            if showing.serve is not None and latest.ledger.events:
                readings.append(charts.reading(latest))
            summary = None
            if show is not None:
                show(summary := describe(latest, showing.beta, MAX_ROWS, running=True))
            elif showing.lines:
                exports.write_json(
                    summary := describe(latest, showing.beta, running=True), sys.stdout
                )
                sys.stdout.flush()
            for warning in (*feed.warnings(), *cautions.first_time(latest, summary, told)):
                tell(warning)
        # A source that has ended is reported as `report` would; one that was stopped, as of now.
        final = feed.snapshot(live=False) if feed.finished else timed(feed.snapshot(live=True))
    for warning in feed.warnings():
        warn(warning)
    if not final.ledger.rows and final.ledger.skips and feed.finished:
        skips = final.ledger.skips
        example = next(iter(skips.examples.values()), "")
        raise InputError(f"No row can be counted ({skips.total:,} skipped). {example}")
    if feed.finished and (unshared := labelling.no_shared_id(final.ledger)):
        raise InputError(unshared)
    if save is not None:
        save_tally(feed.snapshot(live=False).ledger, save)
    output = showing.output or (Format.json if showing.lines else Format.table)
    print_report(final, output, showing.beta, running=not feed.finished or showing.lines)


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
def _live_table() -> Iterator[tuple[Callable[[Summary], None], Callable[[str], None]]]:
    """Gives a function that redraws the table, and one that prints a warning above it."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console(highlight=False)
    waiting = Text("Starting...", "dim")
    with Live(waiting, console=console, auto_refresh=False, transient=True) as live:
        yield (
            lambda summary: live.update(terminal.Report(summary), refresh=True),
            lambda message: console.print(Text(f"warning: {printable(message)}", "yellow")),
        )
        # Rich would end by drawing a tall table in full, and cannot erase what has scrolled away.
        live.update("", refresh=True)
