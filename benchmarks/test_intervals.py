"""How often 95% intervals hold the truth. All simulated; the tests run smaller forms of these."""

from functools import partial

import numpy as np
import pytest

from streamtally import Confusion, Monitor

RUNS, RATES = 1000, ("precision", "recall", "f1")


def true_rates(joint, macro=False):
    """Of a population's matrix: for class 1, or the mean over the classes."""
    tp, true, said = np.diag(joint), joint.sum(axis=1), joint.sum(axis=0)
    each = dict(zip(RATES, (tp / said, tp / true, 2 * tp / (true + said)), strict=True))
    return {name: own.mean() if macro else own[1] for name, own in each.items()}


def binary(positives, recall, false_positives):
    rows = [[1 - false_positives, false_positives], [1 - recall, recall]]
    return np.array(rows) * [[1 - positives], [positives]]


def draw(rng, joint, size):
    return np.divmod(rng.choice(joint.size, size, p=joint.ravel() / joint.sum()), len(joint))


def of_tally(y_true, y_pred, w=None, average="binary"):
    cm = Confusion()
    cm.update_many(y_true, y_pred, w=w)
    return {name: cm.interval(name, average=average) for name in RATES}


def of_monitor(y_true, y_pred, user):
    monitor = Monitor(unit="user")
    monitor.update_many({"y_true": y_true, "y_pred": y_pred, "user": user})
    found = monitor.report().overall.intervals
    return {name: ends or (np.nan, np.nan) for name, ends in found.items()}


def sampled(rng, size, recall=0.8, spread=0.0):
    """1% positives, and half of the labels on flagged events. `spread` varies the weights more."""
    joint = binary(0.01, recall, 0.005)
    y_true, y_pred = draw(rng, joint / joint.sum(axis=0), size)
    w = joint.sum(axis=0)[y_pred] * rng.lognormal(0, spread, size)
    return of_tally(y_true, y_pred, w), true_rates(joint)


def by_outcome(rng, size):
    """Misses are kept 1 in 10, and true negatives 1 in 100."""
    joint, w = binary(0.01, 0.65, 0.005), np.array([[100, 1], [10, 1]])
    y_true, y_pred = draw(rng, joint / w, size)
    return of_tally(y_true, y_pred, w[y_true, y_pred]), true_rates(joint)


def many_classes(classes, skew=0):
    """Class k has a share in proportion to 1 / k ** skew. Recall falls from 0.95 to 0.4."""
    shares, recall = 1 / np.arange(1, classes + 1) ** skew, np.linspace(0.95, 0.4, classes)
    errors = shares * (1 - np.eye(classes))
    errors *= ((1 - recall) / errors.sum(axis=1))[:, None]
    return (errors + np.diag(recall)) * shares[:, None]


def macro(rng, size, classes=100, skew=0):
    joint = many_classes(classes, skew)
    return of_tally(*draw(rng, joint, size), average="macro"), true_rates(joint, macro=True)


def sampled_macro(rng, size):
    """Of five classes, the common one's predictions are labelled 1 in 20."""
    joint, w = many_classes(5, 2), np.array([20, 1, 1, 1, 1])
    y_true, y_pred = draw(rng, joint / w, size)
    return of_tally(y_true, y_pred, w[y_pred], "macro"), true_rates(joint, macro=True)


def bursts(rng, size, share=0.1, recall=0.8, classes=2):
    """`share` of the events come 50 at a time, from one user and all alike."""
    joint = binary(0.5, recall, 0.1) if classes == 2 else many_classes(classes)
    repeats = np.repeat([1, 50], [round(size * (1 - share)), rng.poisson(size * share / 50)])
    columns = *draw(rng, joint, len(repeats)), rng.integers(2**62, size=len(repeats))
    found = of_monitor(*(np.repeat(column, repeats) for column in columns))
    return found, true_rates(joint, macro=classes > 2)


def coverage(case, size, runs):
    """The share of runs with an interval of F1, their median width, and each rate's coverage."""
    rng = np.random.default_rng(size)
    results = [case(rng, size) for _ in range(runs)]
    ends = {name: np.array([found[name] for found, _ in results]) for name in RATES}
    given = {name: own[~np.isnan(own[:, 0])] for name, own in ends.items()}
    truth = results[0][1]
    held = {
        name: np.mean((own[:, 0] <= truth[name]) & (truth[name] <= own[:, 1]))
        for name, own in given.items()
    }
    return len(given["f1"]) / runs, np.median(np.diff(given["f1"])), held


CASES = {
    "half of the labels on flagged events": (sampled, 500, 2000, 10_000),
    "the same, at recall 0.5": (partial(sampled, recall=0.5), 500, 2000),
    "the same, with log-normal weights": (partial(sampled, spread=1), 500, 2000),
    "misses sampled 1 in 10": (by_outcome, 500, 2000),
    "macro, 100 even classes": (macro, 300, 1000, 5000),
    "macro, 100 skewed classes": (partial(macro, skew=1), 1000),
    "macro, 10 skewed classes": (partial(macro, classes=10, skew=2), 300, 1000),
    "macro, sampled labels": (sampled_macro, 500, 5000),
    "a tenth in bursts": (bursts, 500, 2000, 10_000),
    "the same, at recall 0.97": (partial(bursts, recall=0.97), 10_000),
    "a hundredth in bursts": (partial(bursts, share=0.01), 10_000),
    "all in bursts": (partial(bursts, share=1), 5000),
    "macro, a tenth in bursts": (partial(bursts, classes=10), 2000, 10_000),
}


@pytest.mark.parametrize(
    ("name", "size"), [(name, size) for name, (_, *sizes) in CASES.items() for size in sizes]
)
def test_coverage(name, size, record_property):
    given, width, held = coverage(CASES[name][0], size, RUNS)
    row = {"95% intervals": name, "events": f"{size:,}", "given": f"{given:.0%}"}
    row |= {f"{rate} held": f"{share:.1%}" for rate, share in held.items()}
    holds = "yes" if min(held.values()) >= 0.92 else "NO"
    record_property("row", row | {"width of F1": f"{width:.3f}", "holds": holds})
