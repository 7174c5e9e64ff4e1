"""One event at a time, beside river. Both sides pay for the same Python loop."""

import itertools
from datetime import datetime, timedelta

from river import metrics, utils

from streamtally import Confusion, Last, Monitor, Sliding

from .data import T0, events, usual_blocks
from .harness import scaled, speed


def updating(metric, read, stream):
    def run():
        for y, p in stream:
            metric.update(y, p)
        return read()

    return run


@speed("`update`, binary, 200,000 events", against="river `F1.update`", target=10)
def test_update():
    cm, f1, stream = Confusion(), metrics.F1(), events(200_000)
    return updating(cm, cm.f1, stream), updating(f1, f1.get, stream)


@speed(
    "`Monitor.update`, 200,000 dicts with a time and a group",
    against="river `F1.update`",
    target=0.5,
)
def test_monitor_update():
    blocks = usual_blocks(scaled(200_000), days=1)
    stream = [row for block in blocks for row in block.drop_columns(["id", "score"]).to_pylist()]

    def ours():
        monitor = Monitor(time="ts", by="country")
        for event in stream:
            monitor.update(event)
        return monitor.report().overall.f1

    def peer():
        f1 = metrics.F1()
        for event in stream:
            f1.update(event["y_true"], event["y_pred"])
        return f1.get()

    return ours, peer


@speed("`update` under `Last(1000)`, 100,000 events", against="river `Rolling(F1)`", target=20)
def test_update_under_last():
    cm, f1 = Confusion(window=Last(1000)), utils.Rolling(metrics.F1, window_size=1000)
    stream = events(100_000)
    return updating(cm, cm.f1, stream), updating(f1, f1.get, stream)


@speed(
    "`update` under `Sliding`, 50,000 in view, 2,000 events",
    against="river `TimeRolling(F1)`",
    target=100,
    agree=False,  # Sliding drops a period at a time, and river an event at a time.
)
def test_update_under_sliding():
    def timed_updates(metric, time_of):
        stream = iter([(y, p, time_of(i * 0.072)) for i, (y, p) in enumerate(events(70_000))])
        for y, p, t in itertools.islice(stream, 50_000):
            metric.update(y, p, t=t)
        # Each round takes the next events, so the full window keeps moving.
        rounds = [list(itertools.islice(stream, 2000)) for _ in range(10)]

        def run():
            for y, p, t in rounds.pop(0):
                metric.update(y, p, t=t)

        return run

    rolling, start = utils.TimeRolling(metrics.F1, period=timedelta(hours=1)), datetime(2023, 1, 1)
    return (
        timed_updates(Confusion(window=Sliding("1h")), lambda s: T0 + s),
        timed_updates(rolling, lambda s: start + timedelta(seconds=s)),
    )


def updating_and_getting(metric, stream):
    def run():
        for y, p in stream:
            metric.update(y, p)
            value = metric.get()
        return value

    return run


@speed("`update` then `f1()`, 100,000 events", against="river `update` then `get`", target=3)
def test_update_and_read():
    cm, stream = Confusion(), events(100_000)

    def ours():
        for y, p in stream:
            cm.update(y, p)
            value = cm.f1()
        return value

    return ours, updating_and_getting(metrics.F1(), stream)


@speed("`update` then macro `f1()`, 20 classes, 10,000 events", against="river `MacroF1`", target=5)
def test_update_and_read_macro():
    cm, stream = Confusion(), events(10_000, classes=20)

    def ours():
        for y, p in stream:
            cm.update(y, p)
            value = cm.f1(average="macro")
        return value

    return ours, updating_and_getting(metrics.MacroF1(), stream)
