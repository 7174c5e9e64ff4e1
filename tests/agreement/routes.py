"""The ways from events to a report.

A route takes a case and gives the JSON report. It runs in an empty current folder.
"""

import csv
import json
import math
import pickle
import re
from pathlib import Path

from released.cases import report, run, watch_to_end

from streamtally import Confusion, Grouped, Monitor, Scores

from .cases import PARTITIONS, WINDOWS


def write(case, rows, name="log.csv"):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(case.rows()[0]))
        writer.writeheader()
        writer.writerows(rows)
    return name


def report_on_a_file(case):
    return report(write(case, case.rows()), *case.options())


def watch_on_a_file(case):
    return watch_to_end(write(case, case.rows()), *case.options())


def store_of_a_file(case):
    """`watch` stops half way and starts again, and `report` reads its checkpoints."""
    rows = case.rows()
    for stop in ((len(rows) + 1) // 2, len(rows)):
        watch_to_end(write(case, rows[:stop]), *case.options(), "--state", "state.db")
    return report("state.db")


def monitor_of(case, **more):
    """A Monitor with the command's options, each as its text."""
    settings = {"by": case.by}
    for name, value in re.findall(r"--([a-z-]+)[= ](\S+)", " ".join(map(str, case.options()))):
        settings.setdefault(name.replace("-", "_"), value)
    return Monitor(**settings, **more)


def monitor_on_a_file(case):
    return monitor_of(case).read(write(case, case.rows())).report().to_dict()


def monitor_by_event(case):
    monitor = monitor_of(case)
    for row in case.rows():
        monitor.update(row)
    return monitor.report().to_dict()


def monitors_pickled_and_added(case):
    monitors = []
    for rows in case.partitions():
        monitors.append(monitor := monitor_of(case))
        monitor.update_many({name: [row[name] for row in rows] for name in case.rows()[0]})
    return sum(map(pickle.loads, map(pickle.dumps, monitors))).report().to_dict()


def monitors_on_one_state(case):
    for rows in case.partitions():
        with monitor_of(case, state="state.db") as monitor:
            monitor.update_many(rows)
    return monitor.report().to_dict()


def merged_shards(case):
    shards = []
    for number, rows in enumerate(case.partitions()):
        shards.append(f"shard-{number}.tally")
        run("report", write(case, rows), *case.options(), "--save", shards[-1])
    run("merge", *shards, "-o", "merged.tally")
    return report("merged.tally")


def watch_on_a_topic(case, kafka):
    topic, producer = kafka.create_topic(PARTITIONS), kafka.producer()
    for number, rows in enumerate(case.partitions()):
        for row in rows:
            producer.produce(topic, json.dumps(row).encode(), partition=number)
    assert producer.flush(120) == 0
    return watch_to_end(kafka.url(topic), *case.options(), "--state", "state.db", "--group", topic)


def _count(case, by):
    """A library tally of the events. The library takes labels of one type, so text wins."""
    rows, window = case.rows(), WINDOWS[case.window][1]
    given = "score" if case.predicts_from_scores else "y_pred"
    named = [row[name] for row in rows for name in ("y_true", given) if name != "score"]
    label = str if any(isinstance(each, str) for each in [*named, case.pos_label]) else int
    pos_label = None if case.pos_label is None else label(case.pos_label)
    if case.predicts_from_scores:
        tally, outputs = Scores(window, pos_label, case.scale), [row["score"] for row in rows]
    else:
        tally, outputs = Confusion(window, pos_label), [label(row["y_pred"]) for row in rows]
    truths, times = [label(row["y_true"]) for row in rows], [row["ts"] for row in rows]
    weights = [row["w"] for row in rows] if case.weighted else None
    if not by:
        tally.update_many(truths, outputs, weights, times)
        return tally
    grouped = Grouped(tally, list(by))
    keys = {name: [row[name] for row in rows] for name in by}
    grouped.update_many(keys, truths, outputs, weights, times)
    return grouped


def saved_library_tally(case):
    def saved(by):
        _count(case, by).save("library.tally")
        options = [] if case.threshold is None else [f"--threshold={case.threshold}"]
        return report("library.tally", *options)

    found = saved(case.by)
    if case.by and case.window == "last":
        # A Grouped keeps the last events of each group, and not those of the whole stream.
        found["overall"] = saved(())["overall"]
    return found


def library(case):
    """The figures that the tallies give themselves, under the names that the JSON has for them."""
    whole = _count(case, ())
    average = "binary" if case.predicts_from_scores else _average(case)
    found = {
        "overall": _figures(case, whole, average),
        "history": [
            {"start": f"{start:%Y-%m-%dT%H:%M:%SZ}"} | _figures(case, period, average)
            for start, period in whole.history()
        ],
    }
    if case.by:
        found["groups"] = [
            {"key": dict(zip(case.by, key, strict=True))} | _figures(case, group, average)
            for key, group in _count(case, case.by).items()
        ]
    return found


def _average(case):
    rows = [row for row in case.rows() if row["w"] or not case.weighted]
    seen = {row[name] for row in rows for name in ("y_true", "y_pred")}
    return "binary" if case.pos_label is not None or seen <= {0, 1} or seen <= {-1, 1} else "macro"


def _figures(case, tally, average):
    if case.predicts_from_scores:
        figures = {"roc_auc": tally.roc_auc(), "average_precision": tally.average_precision()}
        tally = tally.at(0.5 if case.threshold is None else case.threshold)
    else:
        figures = {"labels": tally.labels, "matrix": tally.matrix().tolist()}
    figures |= {"total": tally.total, "average": average, "accuracy": tally.accuracy()}
    for name in ("precision", "recall", "f1"):
        figures[name] = getattr(tally, name)(average=average)
    return {
        name: None if isinstance(value, float) and math.isnan(value) else value
        for name, value in figures.items()
    }


# Each is held against `report_on_a_file`. So is `watch_on_a_topic`, which also takes a broker.
ROUTES = {
    "library": library,
    "saved library tally": saved_library_tally,
    "merged shards": merged_shards,
    "watch on a file": watch_on_a_file,
    "store of a file": store_of_a_file,
    "Monitor on a file": monitor_on_a_file,
    "Monitor by event": monitor_by_event,
    "Monitors pickled and added": monitors_pickled_and_added,
    "Monitors on one state": monitors_on_one_state,
}
