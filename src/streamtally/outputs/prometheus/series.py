"""Samples gathered into metrics, under a cap on their number."""

from __future__ import annotations

from collections.abc import Iterable

from prometheus_client.metrics_core import Metric

from streamtally.outputs.prometheus.families import family
from streamtally.outputs.prometheus.labels import Labels

MAX_SERIES = 10_000

Sample = tuple[str, Labels, float]


class Series:
    """Collects samples in order of importance, until the cap is reached."""

    def __init__(
        self, prefix: str = "streamtally", labels: Labels | None = None, most: int = MAX_SERIES
    ) -> None:
        self._prefix, self.labels = prefix, labels or {}
        self._room = most - 1  # One is kept for saying how many were dropped.
        self._dropped = 0
        self._families: dict[str, Metric] = {}

    def add(self, samples: Iterable[Sample]) -> None:
        """Adds all of these samples or none, since half of a class's counts would mislead."""
        samples = list(samples)
        if self.full or len(samples) > self._room:
            self._dropped += len(samples)
            return
        self._room -= len(samples)
        for sample in samples:
            self._put(*sample)

    @property
    def full(self) -> bool:
        return self._dropped > 0

    def drop(self, count: int) -> None:
        """Counts series that were not worked out, because it is `full`."""
        self._dropped += count

    def _put(self, name: str, labels: Labels, value: float) -> None:
        if name not in self._families:
            self._families[name] = family(self._prefix, name)
        metric = self._families[name]
        suffix = "_total" if metric.type == "counter" else ""
        metric.add_sample(metric.name + suffix, {**self.labels, **labels}, float(value))

    def families(self) -> list[Metric]:
        """All that was added, and the number dropped. Call it once."""
        self._put("dropped_series", {}, self._dropped)
        return list(self._families.values())


def within(samples: Iterable[Sample], labels: Labels, prefix: str = "") -> list[Sample]:
    return [(prefix + name, {**labels, **own}, value) for name, own, value in samples]
