"""The top of the page: what it is of, and the state of the input."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from streamtally.outputs.page import alerts, words
from streamtally.outputs.text import amount, counted
from streamtally.report import Report

# A lag in this range may be local times read as UTC: zones differ by 30 minutes to 14 hours.
_ZONE_SECONDS = (25 * 60, 14.5 * 3600)


class State(NamedTuple):
    text: str
    tone: str  # "bad", "warn", "calm" or "good"
    reason: str = ""


def of(report: Report, live: bool) -> dict[str, Any]:
    about, status, state = words.about(report), report.status, state_of(report, live)
    cautions = dict.fromkeys([*_clock_hint(report), *map(str, report.warnings), *about.said])
    problem = status and status.problem and words.without_folders(status.problem, about.folders)
    made = words.moment(_now(report), report.zone)
    return {
        "title": about.title or _sources(about.sources) or "streamtally",
        "source": " · ".join(
            filter(None, (_sources(about.sources), f"{'As of' if live else 'Made'} {made}"))
        )
        + f" ({report.zone})",
        "state": state and state._asdict(),
        "problem": problem,
        "facts": [
            {"name": name, "value": value, "tone": "warn" if warn else ""}
            for name, value, warn in _facts(report)
        ],
        "cautions": [words.without_folders(text, about.folders) for text in cautions],
        "rules": alerts.rules(report),
    }


def _sources(names: tuple[str, ...]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def _now(report: Report) -> datetime:
    return report.status.time if report.status else report._made


def state_of(report: Report, live: bool) -> State | None:
    """The most serious state that applies. None for a file that has no alert or requirement."""
    status = report.status
    if firing := alerts.open_ones(report):
        more = f" and {len(firing) - 1:,} more" * (len(firing) > 1)
        reasons = alerts.in_brief(firing[0]) + more, _silence(report)
        return State("Firing", "bad", "; ".join(filter(None, reasons)))
    if status and not status.source_up:
        folders = words.about(report).folders
        return State("Outage", "bad", words.without_folders(status.problem or "", folders))
    if silent := _silence(report):
        return State("Silent", "warn", silent.capitalize())
    if failed := [own.rule for own in report.requirements if not own.met]:
        return State("Fails", "bad", ", ".join(failed))
    if not (live or report.rules):
        return State("Passes", "good") if report.requirements else None
    if status and not status.caught_up:
        return State("Catching up", "calm")
    if not report.overall.total:
        hint = "Times are behind the clock" if any(_clock_hint(report)) else "No event is in view"
        return State("No data", "warn", hint)
    if not report.rules:
        return State("Counting", "calm")
    if all(rule.state == "no_data" for rule in report.rules):
        return State("No data", "warn", "No rule has anything to test")
    if not live and report.alerts:
        return State("Fired earlier", "warn")
    return State("OK", "good")


def _silence(report: Report) -> str | None:
    if (status := report.status) is None or status.silent_since is None:
        return None
    since = datetime.fromtimestamp(status.silent_since, UTC)
    return f"no events since {words.recent(since, status.time, report.zone)[:-3]}"


def last_event(report: Report) -> str | None:
    if (last := report.last_event) is None:
        return None
    if (status := report.status) is None:
        return words.moment(last, report.zone)
    age = (status.time - last).total_seconds()
    ago = "just now" if age < 5 else f"{words.roughly(age)} ago"
    return f"{words.recent(last, status.time, report.zone)}, {ago}"


def _facts(report: Report) -> Iterator[tuple[str, str, bool]]:
    """The facts at the top of the page: a name, a value, and whether to highlight it."""
    status, join, silent = report.status, report.join, _silence(report)
    yield "Labelled events" if join or report.estimate else "Events", amount(report.events), False
    if report.window:
        yield "Window", report.window, False
    if report.window or report.overall.total != report.events:
        yield "In view" if report.window else "Total weight", amount(report.overall.total), False
    if report.first_event:
        yield "First event", words.moment(report.first_event, report.zone), False
    if last := last_event(report):
        yield "Last event", last, any(_clock_hint(report))
    elif report.events and not status:
        yield "Times", "not known", False
    if status:
        reading = "caught up" if status.caught_up else "catching up"
        if not status.source_up:
            reading = "out of reach" + f"; {silent}" * bool(silent)
        fine = status.source_up and not silent
        yield "Input", silent if silent and status.source_up else reading, not fine
        if status.lag is not None:
            yield "Lag", counted(status.lag, status.lag_unit.removesuffix("s")), False
    skipped = sum(report.skipped.values())
    yield "Skipped rows", amount(skipped), skipped > 0
    lost = {"Too late for the window": report.too_old, "Offsets lost": report.gaps}
    yield from ((name, amount(count), True) for name, count in lost.items() if count)
    if report.ignored:
        yield "Ignored rows", amount(report.ignored), False
    if join:
        yield "Labels still to come", amount(join.pending), False
    if report.threshold is not None:
        yield "Threshold", f"{report.threshold}", False
    elif "roc_auc" in report.overall.measured:
        yield "Threshold", "the model's own", False


def _clock_hint(report: Report) -> Iterator[str]:
    status, last = report.status, report.last_event
    if status and status.caught_up and last and words.about(report).own_times:
        behind = (status.silent_since or status.taken_at) - last.timestamp()
        # In a join, the latest labelled event is always old.
        if _ZONE_SECONDS[0] < behind < _ZONE_SECONDS[1] and not report.join:
            yield (
                f"The latest event is from {words.moment(last, report.zone)} ({report.zone}), "
                f"{words.roughly(behind)} behind the clock. If the times are local ones, name "
                "their zone with --zone."
            )
