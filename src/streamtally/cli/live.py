"""`streamtally watch`: shows a monitor until its source ends or a signal comes."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamtally.cli.console import discard_output, say, warn
from streamtally.cli.flags import Format, as_flags
from streamtally.cli.output import check_output, print_report, save_counts, with_flags, with_past
from streamtally.cli.running import ending_on, monitor_of, stop_on_signals
from streamtally.outputs import exports
from streamtally.outputs.text import printable
from streamtally.report import Caution, Report
from streamtally.spec import Spec

if TYPE_CHECKING:
    from streamtally.report.charts import Reading

_READINGS = 900  # past headline figures that the page can draw
_UNSEEN_INTERVAL = 5.0  # seconds between updates, where they only bring warnings
_SETTLED = 100  # the weight in view from which tentative warnings are told


def run(
    source: str, serve: str | None, output: Format | None, save: Path | None, **settings: Any
) -> None:
    check_output(save)
    table = sys.stdout.isatty() and output in (None, Format.table)
    # JSON at each interval must not get in front of another format.
    lines = not (table or settings["until_end"]) and output in (None, Format.json)
    if not (table or lines or serve) and settings["interval"] is None:
        settings["interval"] = _UNSEEN_INTERVAL
    for_page = serve is not None or output is Format.html
    tell: Callable[[str], None] = warn
    readings: deque[Reading] = deque(maxlen=_READINGS)
    told = {"gaps"}  # The source itself tells of those.

    with ExitStack() as stack:
        if serve is not None:
            from streamtally.outputs import server
            from streamtally.outputs.served import Served

            listener = stack.enter_context(server.listen(serve))
            server.check_examples(listener, bool(Spec.of(settings).examples))
            settings["link"] = settings["link"] or server.url_of(listener, for_others=True)
        monitor = stack.enter_context(monitor_of(settings, lambda t: tell(t), for_page=for_page))
        stop = stack.enter_context(stop_on_signals())
        with ending_on(stop):
            reports, latest = monitor.watch(source, stop), with_flags(monitor.report())
        if serve is not None:
            watch = monitor._source

            def ask(**question: Any) -> Report:
                return with_flags(monitor._answer_reader(**question))

            served = Served("", lambda: latest, lambda: watch.alive, lambda: watch.status, ask=ask)
            only = [replace(served, step_age=lambda: watch.step_age)]
            stack.enter_context(server.serving(listener, lambda: only))
            say(f"Serving on {server.url_of(listener)}")
        if table:
            show, tell = stack.enter_context(_live_table())
        for report in reports:
            if serve is not None and report.events:
                readings.append(report._reading())
            latest = with_flags(report)._replace(_readings=tuple(readings))
            if table:
                show(report)
            elif lines:
                exports.write_json(report, sys.stdout)
                sys.stdout.flush()
            cautions: Iterable[Caution] = report._left_out
            if table or lines:
                settled = report.overall.total >= _SETTLED
                cautions = (own for own in report.warnings if settled or not own.tentative)
            for caution in _first_time(cautions, told):
                tell(caution)
    save_counts(monitor, save)
    final = with_past(monitor, monitor.report(), output)
    if monitor._source.ended and not lines:  # It is then reported as `report` would.
        final = final._replace(status=None)
    try:
        print_report(final, output or (Format.json if lines else Format.table))
    except BrokenPipeError:
        discard_output()  # The status must still tell of a requirement.
    if monitor._source.ended and not final.passed:
        sys.exit(1)
    if final.requirements and settings["until_end"] and not monitor._source.ended:
        warn("The run was stopped before the end, so `require` fails whatever the figures.")
        sys.exit(1)


def _first_time(cautions: Iterable[Caution], told: set[str]) -> Iterator[Caution]:
    """The warnings of a kind that has not been told yet."""
    for caution in cautions:
        if caution.kind not in told and len(told) < 100:
            told.add(caution.kind)
            yield caution


@contextmanager
def _live_table() -> Iterator[tuple[Callable[[Report], None], Callable[[str], None]]]:
    """Gives a function that redraws the table, and one that prints a warning above it."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from streamtally.outputs.terminal import TerminalReport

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
