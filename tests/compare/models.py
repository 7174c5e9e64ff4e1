"""Two simulated models that share most of their errors, and plain recounts of their figures."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from streamtally.metrics import paired

START = 1_767_225_600  # 2026-01-01
TRUTH, CHAMPION, CHALLENGER = np.array(list(itertools.product((0, 1), repeat=3))).T


def chances(gain=0.0):
    """Of each cell. At 10% positives the champion has precision and recall 0.8, and the challenger
    `gain` more. It repeats 70% of the champion's errors.
    """
    shared, first_only, second_only = 0.014, 0.006, 0.006 - gain / 10  # as FN, and again as FP
    errors = np.array([[0, second_only], [first_only, shared]])
    each = errors[CHAMPION ^ TRUTH, CHALLENGER ^ TRUTH]
    return np.where(each > 0, each, np.where(TRUTH, 0.1, 0.9) - errors.sum())


def looks(seed, gain, step, count):
    """The cells' counts after each `step` events."""
    return np.random.default_rng(seed).multinomial(step, chances(gain), count).cumsum(axis=0)


def first_winner(counts):
    """The first look that names a winner by F1, as (events, verdict), or None."""
    for own in counts.astype(float):
        cells = paired.Triples(TRUTH, CHAMPION, CHALLENGER, own, own)
        if (verdict := paired.verdict(paired.compare(cells, "f1", 1)[2])) != "undecided":
            return own.sum(), verdict
    return None


def mcnemar_names_one(counts):
    wins, losses = (
        counts[:, (one == TRUTH) & (other != TRUTH)].sum(axis=1)
        for one, other in ((CHALLENGER, CHAMPION), (CHAMPION, CHALLENGER))
    )
    return bool(((wins - losses) ** 2 > 3.841 * (wins + losses)).any())


def log(size=4000, seed=0):
    """Rows in time order, over two days. The challenger's scores are less noisy."""
    rng = np.random.default_rng(seed)
    y_true, noise = rng.integers(0, 2, size), rng.normal(0, 0.2, size)
    rows = pd.DataFrame({"id": np.arange(size), "y_true": y_true})
    for name, gap in (("a", 0.25), ("b", 0.4)):
        score = 0.5 + gap * (y_true - 0.5) + noise + rng.normal(0, 0.08, size)
        rows[f"score_{name}"] = score.clip(0, 1).round(3)
    return rows.assign(
        y_pred=(rows.score_a >= 0.5).astype(int),
        new=(rows.score_b >= 0.5).astype(int),
        site=rng.choice(["north", "south"], size),
        w=rng.choice([0.5, 1, 3], size),
        ts=START + np.sort(rng.choice(2 * 86_400, size, replace=False)),
    )


def by_model(rows, seed=0):
    """A row for each model, shuffled."""
    both = [rows.assign(model="a"), rows.assign(model="b", y_pred=rows.new)]
    return pd.concat(both).drop(columns="new").sample(frac=1, random_state=seed)


def scored(metric, y_true, y_pred, w=None, **options):
    if metric == "accuracy":
        return metrics.accuracy_score(y_true, y_pred, sample_weight=w)
    score = getattr(metrics, f"{metric}_score")
    return score(y_true, y_pred, sample_weight=w, zero_division=0, **options)


def assert_recounts(comparison, rows, w=None, **options):
    """`comparison` is the JSON's, and `rows` have the challenger's predictions in `new`."""
    assert comparison["events"] == len(rows)
    assert comparison["disagreements"] == (rows.y_pred != rows.new).sum()
    for metric in paired.METRICS:
        one, other = (scored(metric, rows.y_true, p, w, **options) for p in (rows.y_pred, rows.new))
        found = [comparison[metric][name] for name in ("champion", "challenger", "diff")]
        assert found == pytest.approx([one, other, other - one])


def half_width(variance, disagreements):
    r = disagreements / 100
    return math.sqrt(variance * (1 + 1 / r) * math.log((1 + r) / 0.05**2))
