"""The section on alerts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from datetime import UTC, datetime
from typing import Any

from streamtally._errors import show
from streamtally.report import Caution, Deferred, Report
from streamtally.report.alerts import BaselineRuleState, FiredAlert, RuleState
from streamtally.tallies.state import Key
from streamtally.trackers.alerts.detector import Detector
from streamtally.trackers.sections import warnings


def fields(
    report: Report, detectors: Sequence[Detector], quiet: bool, dormant: Set[Key] = frozenset()
) -> dict[str, Any]:
    """`quiet` tells that the stream has fallen silent, and `dormant` which groups have."""
    macro_rules = [detector.rule for detector in detectors if detector.macro]
    return {
        "alerts": Deferred(lambda: firings(detectors, dormant)),
        "rules": tuple(rule_state(detector, quiet, dormant) for detector in detectors),
        "warnings": warnings.added(
            report, lambda: (*warnings.about_rules(report, macro_rules), *_about_floors(detectors))
        ),
    }


def _about_floors(detectors: Sequence[Detector]) -> Iterator[Caution]:
    for detector in detectors:
        if keys := detector.without_floor:
            first = ", ".join(f"{n}={show(v)}" for n, v in zip(detector.by, keys[0], strict=True))
            more = f" and {len(keys) - 1:,} more" * (len(keys) > 1)
            yield Caution(
                f"{detector.rule} does not test the group {first}{more}: the baseline has too few "
                "of their events. They count in the whole.",
                f"no_floor:{detector.rule}",
            )


def firings(
    detectors: Sequence[Detector], dormant: Set[Key] = frozenset()
) -> tuple[FiredAlert, ...]:
    """Each time that a rule fired, oldest first."""
    fired = (
        FiredAlert(
            rule=detector.rule,
            event=firing.event,
            key=None if firing.key is None else dict(zip(detector.by, firing.key, strict=True)),
            value=firing.value,
            time=_moment(firing.time),
            resolved_time=_moment(firing.resolved_time),
            resolved_event=firing.resolved_event,
            dormant=firing.resolved_event is None and firing.key in dormant,
        )
        for detector in detectors
        for firing in detector.firings
    )
    return tuple(sorted(fired, key=lambda alert: alert.event))


def _moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def rule_state(detector: Detector, quiet: bool, dormant: Set[Key] = frozenset()) -> RuleState:
    state = RuleState(
        rule=detector.rule,
        state=detector.state(quiet, dormant),
        fired=detector.fired,
        false_alarm_rate=detector.rate,
    )
    if detector.floor is None:
        return BaselineRuleState(**vars(state), floor=detector.floor_of(None))
    return state
