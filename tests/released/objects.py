"""The library's objects whose pickles, metrics and state are frozen, and how to read each."""

import math

from prometheus_client import CollectorRegistry, generate_latest

import streamtally
from streamtally import (
    Alert,
    ClassScores,
    Confusion,
    Decay,
    Estimator,
    Grouped,
    Join,
    Last,
    MultiLabel,
    Scores,
    Sliding,
    Tumbling,
)
from streamtally.prometheus import Collector

from .logs import LOGS, START, columns, first_half

ANIMALS = ["cat", "dog", "émeu"]
WINDOWS = {
    "last": Last(40),
    "sliding": Sliding("1h", step="30m"),
    "tumbling": Tumbling("1h", keep=3, max_future=math.inf),
    "decay": Decay("30m"),
    "decay-events": Decay(events=50),
}
ERRORS = ["Error", "FormatError", "InputError", "MergeError"]


def _labels(rows):
    return columns(rows, "y_true", "y_pred", "w", "ts")


def _scores(rows):
    return columns(rows, "y_true", "score", "w", "ts")


def _class_scores(rows):
    y_true, y_pred, w, t = _labels(rows)
    return y_true, [[0.8 if label == p else 0.1 for label in ANIMALS] for p in y_pred], w, t


def _label_sets(rows):
    y_true, y_pred = (
        [{row[name], row["site"]} - {"south"} for row in rows] for name in ("y_true", "y_pred")
    )
    return y_true, y_pred, *columns(rows, "w", "ts")


def _keyed(arguments, *by):
    return lambda rows: (dict(zip(by, columns(rows, *by), strict=True)), *arguments(rows))


# For each: an empty tally, its log, and the arguments of `update_many` for rows of that log.
TALLIES = {
    "confusion": (Confusion(), "binary.csv", _labels),
    "confusion-text": (Confusion(WINDOWS["last"]), "animals.csv", _labels),
    "scores": (Scores(WINDOWS["sliding"], pos_label="spam"), "spam.csv", _scores),
    "class-scores": (ClassScores(ANIMALS, WINDOWS["decay"]), "animals.csv", _class_scores),
    "multilabel": (MultiLabel(WINDOWS["tumbling"]), "animals.csv", _label_sets),
    "grouped": (
        Grouped(Confusion(), ["site", "version"], max_groups=3),
        "binary.csv",
        _keyed(_labels, "site", "version"),
    ),
    "grouped-scores": (Grouped(Scores(), "site"), "binary.csv", _keyed(_scores, "site")),
}


def feed(name, tally, rows):
    _, log, arguments = TALLIES[name]
    tally.update_many(*arguments(rows(log)))
    return tally


def counted(name, rows=first_half):
    return feed(name, TALLIES[name][0].clone(), rows)


def scrape(tally, **options):
    registry = CollectorRegistry()
    registry.register(Collector(tally, **options))
    return generate_latest(registry).decode()


def check_each(alert, rows):
    """Checks the alert every ten rows from where it stands, and gives the running total."""
    tally = Grouped(Confusion(), "site")
    done = 0 if alert.state == "no_data" else len(first_half("binary.csv"))
    for start in range(0, len(rows), 10):
        tally.update_many(*columns(rows[start : start + 10], "site", "y_true", "y_pred"))
        if start >= done:
            alert.check(tally)
    return tally


def alert_in_mid_alarm():
    alert = Alert("recall<0.75", false_alarm_rate=1e-3, no_data_after=math.inf)
    return alert, check_each(alert, first_half("binary.csv"))


def scrapes():
    """The /metrics of a Collector of each kind of tally, and of one with every option."""
    alert, tally = alert_in_mid_alarm()
    options = {"prefix": "fraud", "labels": {"model": "v3"}, "alerts": [alert]}
    return {name: scrape(counted(name)) for name in TALLIES} | {
        "options": scrape(tally, **options),
        "threshold": scrape(counted("scores"), threshold=0.75),
    }


def river_metrics():
    from streamtally import river

    metrics = {
        "river-f1": river.F1(window=Last(40)),
        "river-macro-fbeta": river.MacroFBeta(2),
        "river-roc-auc": river.ROCAUC(),
    }
    return {name: feed_metric(name, metric, first_half) for name, metric in metrics.items()}


def feed_metric(name, metric, rows):
    for row in rows("binary.csv"):
        metric.update(row["y_true"], row["score" if name == "river-roc-auc" else "y_pred"])
    return metric


def estimate(estimator):
    return estimator.estimate(counted("grouped-scores", LOGS.get).overall(), threshold=0.6)


def to_pickle():
    alert, _ = alert_in_mid_alarm()
    estimator = Estimator(counted("grouped-scores").overall())
    return {
        **{name: counted(name) for name in TALLIES},
        **river_metrics(),
        "windows": WINDOWS,
        "errors": [getattr(streamtally, name)("What went wrong.") for name in ERRORS],
        "alert": alert,
        "firings": alert.firings,
        "report": counted("confusion-text").report(),
        "estimator": estimator,
        "estimate": estimate(estimator),
    }


def read_firings(firings):
    fields = ("key", "event", "value", "time", "resolved_event")
    return [{name: getattr(firing, name) for name in fields} for firing in firings]


def read_estimate(found):
    counts = {name: getattr(found.counts, name) for name in ("tp", "fp", "fn", "tn")}
    return counts | {name: getattr(found, name) for name in ("precision", "recall", "f1", "bands")}


def readings(objects):
    """What the objects of `to_pickle` say, beyond the tallies, whose scrapes are frozen."""
    return {
        **{name: objects[name].get() for name in objects if name.startswith("river")},
        "firings": read_firings(objects["firings"]),
        "report": objects["report"].to_dict(),
        "report-text": repr(objects["report"]),
        "estimate": read_estimate(objects["estimate"]),
    }


def open_join(state=None):
    pattern = Grouped(Scores(Tumbling("2h")), "site")
    return Join(pattern, "1h", unlabelled_as=0, grace=math.inf, state=state)


def feed_join(join, rows):
    ids, scores, w, t, sites = columns(rows("predictions.csv"), "id", "score", "w", "ts", "site")
    join.add_predictions(ids, scores, w, t, keys=sites)
    join.add_labels(*columns(rows("truth.csv"), "id", "y_true", "ts"))


def start_join(join):
    """Leaves some predictions joined, some expired and some pending."""
    feed_join(join, first_half)
    join.advance(START + 5400)


def read_join(join):
    coverage = join.coverage()
    del coverage["groups"]  # The release left these out by mistake.
    periods = [period | {"start": str(period["start"])} for period in coverage["history"]]
    groups = [
        [key, scores.at(0.5).matrix().tolist(), scores.roc_auc_bounds()]
        for key, scores in join.tally().items()
    ]
    return {"coverage": coverage | {"history": periods}, "groups": groups}
