"""Simulated streams, the ways to put one through an alert, and the test written out plainly."""

import math

import numpy as np

from streamtally import Alert, Confusion, Grouped
from streamtally.trackers.alerts.detector import Detector
from streamtally.trackers.alerts.trials import Increments

RULE = "recall<0.75"


def stream(seed, *stretches, positives=0.01):
    """Truth and prediction for stretches of `(events, recall)`."""
    rng = np.random.default_rng(seed)
    recall = np.repeat([r for _, r in stretches], [n for n, _ in stretches])
    y_true = rng.random(len(recall)) < positives
    y_pred = rng.random(len(recall)) < np.where(y_true, recall, 0.005)
    return y_true.astype(np.int8), y_pred.astype(np.int8)


def checked(y_true, y_pred, every, rule=RULE, w=None, by=None, until_firing=False, **settings):
    """The library's alert, checked after every so many events."""
    alert = Alert(rule, **settings)
    tally = Confusion() if by is None else Grouped(Confusion(), by="site")
    for start in range(0, len(y_true), every):
        rows = slice(start, start + every)
        keys = [] if by is None else [{"site": by[rows]}]
        tally.update_many(*keys, y_true[rows], y_pred[rows], w=None if w is None else w[rows])
        if alert.check(tally) == "firing" and until_firing:
            break
    return alert


def each_event(
    y_true, y_pred, rule=RULE, w=None, by=None, rate=1e-5, chunk=4096, unit=None, floors=None
):
    """The command's detector without the files, for labels and groups that count from 0."""
    detector = Detector(rule, rate, [] if by is None else ["site"])
    detector.label_codes(range(max(y_true.max(), y_pred.max()) + 1))
    series, detector.floors = np.zeros(len(y_true), np.int64), floors or {}
    if by is not None:
        series = detector.series_of((key,) for key in range(by.max() + 1))[by]
    w = np.ones(len(y_true)) if w is None else w
    cells = Increments(series, y_true.astype(np.int64), y_pred.astype(np.int64), w, w * w, unit)
    for start in range(0, len(w), chunk):
        detector.add_each(cells.part(slice(start, start + chunk)), lambda row: None)
    return detector


def plain(trials, floor, rate=1e-5):
    """The events at which an alert fires and resolves in turn, for trials of `(event, hit)`."""
    turns, odds, wealth, age = [], [1.1, 1.3, 1.8, 3, 6, 20], [1.0] * 6, 0
    for event, hit in trials:
        firing, age = len(turns) % 2, age + 1
        bets = [floor / (floor + (1 - floor) * (1 / r if firing else r)) for r in odds]
        ratios = [p / floor if hit else (1 - p) / (1 - floor) for p in bets]
        wealth = [max(1, v * ratio) for v, ratio in zip(wealth, ratios, strict=True)]
        mean = math.fsum((v - 1) / abs(p - floor) for v, p in zip(wealth, bets, strict=True)) / 6
        if mean >= (5 * (age + 100) if firing else 1 / rate):
            turns.append(event)
            wealth, age = [1.0] * 6, 0
    return turns


def recall_trials(y_true, y_pred, among=True):
    return [(row + 1, y_pred[row] == 1) for row in np.flatnonzero((y_true == 1) & among).tolist()]


def turns(firings, key=None):
    """The same of firings, be they objects or JSON."""
    names = ("key", "event", "resolved_event")
    rows = [[f[n] if isinstance(f, dict) else getattr(f, n) for n in names] for f in firings]
    return [event for own, *events in rows if own == key for event in events if event]
