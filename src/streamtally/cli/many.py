"""`streamtally run`: keeps the monitors of a file going until a signal comes."""

from __future__ import annotations

import json
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from socket import socket
from typing import Any

from rich.text import Text

from streamtally._errors import Error
from streamtally.cli.console import draw, say, warn
from streamtally.cli.flags import Format
from streamtally.cli.running import stop_on_signals
from streamtally.monitor.many import plan
from streamtally.monitor.many.team import Team
from streamtally.outputs import decisions, server
from streamtally.outputs.terminal import TerminalReport
from streamtally.outputs.text import counted, printable


def run(path: Path, until_end: bool, output: Format | None, check: bool) -> int:
    """Gives the exit status."""
    wanted = plan.read(path)
    if check:
        if wanted.serve is not None:
            server.address_of(wanted.serve)
        say(f"{path} is sound: {counted(len(wanted.monitors), 'monitor')}.")
        return 0
    with ExitStack() as stack:
        stop, reload = stack.enter_context(stop_on_signals()), stack.enter_context(_on_hangup())
        more: dict[str, Any] = {"until_end": until_end}
        listener = (
            None if wanted.serve is None else stack.enter_context(server.listen(wanted.serve))
        )
        _check_examples(listener, wanted)
        if listener is not None:
            more["link"] = server.url_of(listener, for_others=True)
        team = stack.enter_context(closing(Team(more, _warn)))
        team.follow(wanted.monitors)
        if listener is not None:
            stack.enter_context(server.serving(listener, team.served))
            say(f"Serving on {server.url_of(listener)}")
        while not stop.wait(0.2) and (team.running or not until_end):
            if reload.is_set():
                reload.clear()
                _reload(path, wanted.serve, listener, team)
    _print(team, output or (Format.table if until_end or sys.stdout.isatty() else Format.json))
    return _status(team) if until_end else 0


def _status(team: Team) -> int:
    if any(member.failure for member in team.members.values()):
        return 2
    gated = (own.latest for own in team.members.values() if own.entry.settings.get("require"))
    # A report has a `status` if its monitor was stopped before the end.
    return int(not all(report and report.passed and not report.status for report in gated))


def _warn(text: str) -> None:
    warn(text.replace("`", "'"))  # Here a setting is a key, and no flag.


def _check_examples(listener: socket | None, wanted: plan.Plan) -> None:
    if listener is not None:
        entries = wanted.monitors.values()
        server.check_examples(listener, any(entry.settings.get("examples") for entry in entries))


def _reload(path: Path, serve: str | None, listener: socket | None, team: Team) -> None:
    try:
        _check_examples(listener, wanted := plan.read(path))
    except (Error, OSError) as error:
        _warn(f"{error} The monitors go on as they were.")
        return
    if wanted.serve != serve:
        _warn("A change of `serve` takes a restart.")
    team.follow(wanted.monitors)
    say(f"Reloaded {path}: {counted(len(wanted.monitors), 'monitor')}.")


@contextmanager
def _on_hangup() -> Iterator[threading.Event]:
    asked = threading.Event()
    if not hasattr(signal, "SIGHUP") or threading.current_thread() is not threading.main_thread():
        yield asked
        return
    before = signal.signal(signal.SIGHUP, lambda *_: asked.set())
    try:
        yield asked
    finally:
        signal.signal(signal.SIGHUP, before)


def _print(team: Team, output: Format) -> None:
    """A monitor that has failed has no report, since its last one would pass for its whole."""
    if output is Format.json:
        reports = {
            name: own.latest.to_dict() if own.latest and not own.failure else {"error": own.failure}
            for name, own in team.members.items()
        }
        print(json.dumps(reports, allow_nan=False))
        for name, own in team.members.items():
            for rule in own.latest.requirements if own.latest and not own.failure else ():
                if not rule.met:
                    _warn(f"{name}: {decisions.requirement(rule)}")
        return
    for name, own in team.members.items():
        heading = Text(f"\n{printable(name)}", "bold magenta")
        if own.failure or own.latest is None:
            draw(heading, Text(printable(f"Failed: {own.failure}"), "red"))
            continue
        draw(heading, TerminalReport(own.latest, lambda text: text.replace("`", "")))
        for caution in own.latest.warnings:
            _warn(f"{name}: {caution}")
