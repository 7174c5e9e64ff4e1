"""Alerts as plain data, and in words."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

from streamtally._errors import show
from streamtally.monitor.alert import state_of
from streamtally.monitor.ledger import Ledger
from streamtally.views.text import iso


def summarise_alerts(ledger: Ledger, quiet: bool) -> dict[str, Any]:
    """`alerts` has each firing, oldest first, and `rules` the state of each rule now."""
    detectors, dormant = ledger.alerts, ledger.dormant()
    firings = [
        {
            "rule": detector.rule,
            "event": firing.event,
            "key": None if firing.key is None else dict(zip(detector.by, firing.key, strict=True)),
            "value": firing.value,
            "time": None if firing.time is None else iso(datetime.fromtimestamp(firing.time, UTC)),
            "resolved_event": firing.resolved_event,
            "dormant": firing.resolved_event is None and firing.key in dormant,
        }
        for detector in detectors
        for firing in detector.firings
    ]
    return {
        "alerts": sorted(firings, key=lambda firing: firing["event"]),
        "rules": [
            {
                "rule": detector.rule,
                "state": state_of(detector, quiet, dormant),
                "fired": detector.fired,
                "false_alarm_rate": detector.rate,
            }
            for detector in detectors
        ],
    }


def in_words(alert: dict[str, Any]) -> str:
    where = ", ".join(f"{name}={show(value)}" for name, value in (alert["key"] or {}).items())
    text = f"{alert['rule']} fired at event {alert['event']:,}" + f" for {where}" * bool(where)
    text += f", at about {alert['value']:.2f}"
    if alert["resolved_event"] is not None:
        text += f"; resolved at event {alert['resolved_event']:,}"
    return text + "; the group has since fallen silent" * bool(alert["dormant"])


def is_over(alert: dict[str, Any]) -> bool:
    return alert["resolved_event"] is not None or alert["dormant"]
