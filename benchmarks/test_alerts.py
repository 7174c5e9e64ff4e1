"""Alerts beside river's drift detectors, and their false alarms at the floor. All simulated."""

import time
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
from river import drift

from tests.alerts import hard_cases, keyed, streams
from tests.kafka.actors import Watcher
from tests.services.fixtures import started
from tests.services.kafka import Kafka
from tests.services.process import wait_for
from tests.services.webhook import Webhook

STREAMS, EVENTS, FALL = 200, 200_000, 50_000


def stream(seed, later_recall):
    """1% positives and 0.5% false positives. Recall is 0.8 until the fall."""
    rng = np.random.default_rng(seed)
    y_true = rng.random(EVENTS) < 0.01
    recall = np.where(np.arange(EVENTS) < FALL, 0.8, later_recall)
    return y_true.astype(int), (rng.random(EVENTS) < np.where(y_true, recall, 0.005)).astype(int)


def each_event(y_true, y_pred, rule="recall<0.75", w=None, groups=1):
    by = np.arange(len(y_true)) % groups if groups > 1 else None
    return [firing.event for firing in streams.each_event(y_true, y_pred, rule, w, by).firings]


def of_river(kind, only_positives):
    def alarms(y_true, y_pred):
        detector = kind()
        rows = np.flatnonzero(y_true) if only_positives else np.arange(EVENTS)
        for row, wrong in zip(rows.tolist(), (y_true != y_pred)[rows].tolist(), strict=True):
            detector.update(wrong)
            if detector.drift_detected:
                yield row + 1

    return alarms


DETECTORS = {
    "recall<0.75": each_event,
    "ADWIN on all errors": of_river(drift.ADWIN, False),
    "DDM on all errors": of_river(drift.binary.DDM, False),
    "ADWIN on positives": of_river(drift.ADWIN, True),
    "DDM on positives": of_river(drift.binary.DDM, True),
}


@pytest.mark.parametrize("name", DETECTORS)
def test_a_fall_in_recall(name, record_property):
    alarms = DETECTORS[name]
    steady = sum(any(alarms(*stream(seed, 0.8))) for seed in range(STREAMS))
    delays = [
        next((event - FALL for event in alarms(*stream(seed, 0.5)) if event > FALL), np.inf)
        for seed in range(STREAMS, 2 * STREAMS)
    ]
    found, median = np.isfinite(delays).sum(), np.median(delays)
    row = {
        "detector": name,
        "steady streams that alert": f"{steady} of {STREAMS}",
        "falls found": f"{found} of {STREAMS}",
        "median delay, events": f"{median:,.0f}" if np.isfinite(median) else "never",
        "holds": "yes" if steady <= 2 and found == STREAMS and median <= 7_000 else "no",
    }
    record_property("row", row)


def record_false_alarms(record_property, name, alarms):
    """`alarms` takes a generator, and gives the firings on 20,000 trials."""
    fired = sum(bool(alarms(np.random.default_rng(seed))) for seed in range(STREAMS))
    row = {"at the floor": name, "streams that alert": f"{fired} of {STREAMS}"}
    record_property("row", row | {"bound": "40", "holds": "yes" if fired <= 40 else "NO"})


@pytest.mark.parametrize("case", ["unit weights", "1,000 groups", "log-normal weights"])
def test_recall_at_the_floor(case, record_property):
    def alarms(rng):
        y_pred = (rng.random(20_000) < 0.75).astype(int)
        w = rng.lognormal(0, 1, 20_000) if case.startswith("log") else None
        return each_event(np.ones_like(y_pred), y_pred, w=w, groups=1000 if "groups" in case else 1)

    record_false_alarms(record_property, f"recall, {case}", alarms)


@pytest.mark.parametrize(
    ("metric", "classes", "skew"),
    [
        *(
            (metric, *shape)
            for metric in ("precision", "recall", "f1", "specificity")
            for shape in [(10, 2), (1000, 0)]
        ),
    ],
)
def test_a_macro_average_at_the_floor(metric, classes, skew, record_property):
    """Class k has a share in proportion to 1 / k ** skew. Errors go evenly to the others."""
    shares = 1 / np.arange(1, classes + 1) ** skew
    shares /= shares.sum()
    tp, fp = 0.8 * shares, 0.2 * (1 - shares) / (classes - 1)
    value = {
        "precision": tp / (tp + fp),
        "recall": tp / shares,
        "f1": 2 * tp / (shares + tp + fp),
        "specificity": 1 - fp / (1 - shares),
    }[metric].mean()

    def alarms(rng):
        y_true = rng.choice(classes, 20_000, p=shares)
        shift = rng.integers(1, classes, 20_000) * (rng.random(20_000) < 0.2)
        return each_event(y_true, (y_true + shift) % classes, f"{metric}<{value:.12f}")

    name = f"macro {metric}, {classes:,} {'skewed' if skew else 'even'} classes"
    record_false_alarms(record_property, name, alarms)


# Each with the most runs of 200 that may fire.
STEADY = {
    "macro recall 0.81, a hard class from 10% to 40%": (hard_cases.shifting_mix, 40),
    "recall 0.80, 1% of trials in bursts, with `unit`": (hard_cases.bursts, 40),
    "recall 0.75, 10% of trials in bursts, with `unit`": (
        partial(hard_cases.bursts, recall=0.75, share=0.1),
        40,
    ),
    "recall 0.75, misses sampled 1 in 10": (partial(hard_cases.sampled_misses, recall=0.75), 40),
    "recall 0.80 against a baseline of 1,000": (hard_cases.against_baseline, 6),
}


@pytest.mark.parametrize("name", STEADY)
def test_an_uneven_stream(name, record_property):
    firings, bound = STEADY[name]
    fired = sum(bool(firings(seed)) for seed in range(STREAMS))
    row = {"steady": name, "streams that alert": f"{fired} of {STREAMS}", "bound": str(bound)}
    record_property("row", row | {"holds": "yes" if fired <= bound else "NO"})


# Each with the longest median delay in trials, and the most firings if there is a limit on those.
FALLEN = {
    "recall 0.70 against a baseline of 0.80": (
        partial(hard_cases.against_baseline, recall=0.7),
        800,
        np.inf,
    ),
    "recall 0.65, misses sampled 1 in 10": (hard_cases.sampled_misses, hard_cases.TRIALS, 204),
}


@pytest.mark.parametrize("name", FALLEN)
def test_a_lasting_fall(name, record_property):
    firings, longest, most = FALLEN[name]
    runs = [firings(seed) for seed in range(STREAMS)]
    median = np.median([run[0].event if run else np.inf for run in runs])
    holds = all(runs) and median <= longest and sum(map(len, runs)) <= most
    row = {"fallen": name, "firings": f"{sum(map(len, runs))} in {STREAMS} streams"}
    row |= {"median delay, trials": f"{median:,.0f}", "holds": "yes" if holds else "NO"}
    record_property("row", row)


def test_the_delay_of_a_notice(tmp_path, record_property):
    """Two consumers read keyed partitions, one of them idle. The stream stops with the fall."""
    with ExitStack() as stack:
        stack.callback((kafka := started(Kafka, tmp_path)).kill)
        stack.callback((webhook := Webhook()).close)
        stream = keyed.Keyed(kafka)
        stream.group = f"{stream.topic}-live"
        options = [*stream.options(tmp_path / "state.db", "live"), "--notify", webhook.url]
        for name in "ab":
            stack.callback(Watcher(tmp_path / name, options).kill)
        wait_for(lambda: stream.shared_by(2), "both consumers to hold a partition")
        stream.flow(keyed.HEALTHY, 5)
        stream.write(keyed.FALLEN, 2000)
        stream.flush()
        sent = time.monotonic()
        webhook.wait(1)
        delay = time.monotonic() - sent
    row = {"notice, after the evidence": f"{delay:.1f} s", "holds": "yes" if delay <= 15 else "NO"}
    record_property("row", row)
