"""Exports any tally through prometheus_client. docs/prometheus.md lists the metrics."""

from __future__ import annotations

import copy
import math
import numbers
import re
from collections.abc import Callable, Mapping, Sequence

from prometheus_client import registry
from prometheus_client.metrics_core import Metric

from streamtally._errors import InputError, show
from streamtally.monitor.alert import Alert
from streamtally.monitor.monitor import Monitor
from streamtally.outputs.prometheus import add_report, layout
from streamtally.outputs.prometheus.families import every_family
from streamtally.outputs.prometheus.labels import OWN_LABELS, label_value
from streamtally.outputs.prometheus.series import MAX_SERIES, Series
from streamtally.tallies import Scores, Tally, read
from streamtally.tallies.paired import refuse_paired
from streamtally.trackers.alerts.section import firings, rule_state
from streamtally.trackers.sections.measures import measures_of
from streamtally.trackers.sections.parts import Parts
from streamtally.windows.base import whole_number

__all__ = ["Collector"]

_NAME = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*")


class Collector(registry.Collector):
    """Reads a tally at each scrape, as one consistent state, and never changes it or its clock.

    `tally` may be a `Monitor`, which gives the series of `streamtally watch`, or a function that
    returns either. Names start with `prefix`, every series carries `labels`, and there are at most
    `max_series`. `Scores` are cut at `threshold` for their counts and rates: by default at 0.5 for
    probabilities, and not at all for real scores. `alerts` are exported as they stand: checking
    them is up to you.

    >>> from prometheus_client import CollectorRegistry
    >>> from streamtally import Confusion
    >>> cm, mine = Confusion(), CollectorRegistry()
    >>> mine.register(Collector(cm, labels={"model": "v3"}))
    >>> cm.update_many([1, 1, 0], [1, 0, 0])
    >>> mine.get_sample_value("streamtally_recall", {"model": "v3", "average": "binary"})
    0.5
    """

    def __init__(
        self,
        tally: Tally | Monitor | Callable[[], Tally | Monitor],
        *,
        prefix: str = "streamtally",
        labels: Mapping[str, object] | None = None,
        max_series: int = MAX_SERIES,
        threshold: float | None = None,
        alerts: Sequence[Alert] = (),
    ) -> None:
        if isinstance(tally, type) or not (isinstance(tally, Tally | Monitor) or callable(tally)):
            raise _not_a_tally(tally)
        if isinstance(tally, Tally):
            refuse_paired(tally, "Collector")
        _check_name(prefix, "The prefix")
        for name in labels or {}:
            _check_name(name, "The label name")
            if name in OWN_LABELS:
                raise InputError(f"The label name {show(name)} is reserved. Choose another.")
        if threshold is not None and (
            not isinstance(threshold, numbers.Real) or math.isnan(threshold)
        ):
            raise InputError(f"threshold={show(threshold)} is not a number. Give one, or None.")
        self._alerts = list(alerts) if isinstance(alerts, Sequence) else [alerts]
        rules = {alert.rule for alert in self._alerts if isinstance(alert, Alert)}
        if len(rules) < len(self._alerts):
            raise InputError(f"alerts={show(alerts)} must be Alerts, each with its own rule.")
        self._tally, self._prefix, self._threshold = tally, prefix, threshold
        self._labels = {name: label_value(value) for name, value in (labels or {}).items()}
        self._max_series = whole_number(max_series, "max_series", 10**9)

    def describe(self) -> list[Metric]:
        """Every name that may be used, so that a registry can refuse a prefix that it has."""
        return every_family(self._prefix)

    def collect(self) -> list[Metric]:
        """The metrics as they are now."""
        live = self._tally if isinstance(self._tally, Tally | Monitor) else self._tally()
        out = Series(self._prefix, self._labels, self._max_series)
        if isinstance(live, Monitor):
            if self._threshold is not None or self._alerts:
                raise InputError("A Monitor has its own `threshold` and `alert`. Give them to it.")
            add_report(out, live.report())
            return out.families()
        if not isinstance(live, Tally):
            raise _not_a_tally(live)
        refuse_paired(live, "Collector")
        tally = copy.copy(live)
        pattern, threshold = read.pattern(tally), self._threshold
        if threshold is None and isinstance(pattern, Scores) and pattern.scale == "probability":
            threshold = 0.5
        parts = Parts.of(tally, threshold=threshold)
        readings = [alert._reading() for alert in self._alerts]
        rules = [rule_state(detector, quiet) for detector, quiet in readings]
        out.add([("too_old_events", {}, tally.too_old)])
        layout.add_alerts(out, rules, firings([detector for detector, _ in readings]))
        layout.add_measures(out, measures_of(parts, parts.pos_label), parts.pos_label, parts.by)
        return out.families()


def _check_name(name: object, role: str) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InputError(
            f"{role} {show(name)} is not one that Prometheus takes. Start with a letter, and "
            "use only ASCII letters, digits and underscores."
        )


def _not_a_tally(value: object) -> InputError:
    return InputError(
        f"Collector takes a tally such as Confusion(), a Monitor, or a function that returns one, "
        f"not {show(value)}."
    )
