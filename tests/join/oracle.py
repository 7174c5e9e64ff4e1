"""Simulated predictions with labels that come later, and their join as a pandas merge."""

from collections import Counter

import numpy as np
import pandas as pd
from hypothesis import strategies as st

START, WAIT = 1_700_006_400, 100
IDS = [
    lambda n: n,
    lambda n: 2**63 - 1 - n,  # All of these are one float.
    lambda n: f"order '{n}\" é",
]


def simulate(seed, size, spell=IDS[0], span=600):
    """Both sides, shuffled. Some labels are missing, early, late, repeated, or for no prediction.

    No id has two rows at one time on a side, so its first is beyond doubt.
    """
    rng = np.random.default_rng(seed)
    born = START + rng.integers(span, size=size + 3)
    number = np.append(np.arange(size), rng.integers(size, size=size // 8))
    score = rng.random(len(number)).round(3)
    predictions = pd.DataFrame(
        {
            "n": number,
            "t": born[number] + np.append(np.zeros(size, int), rng.integers(1, 9, size // 8)),
            "score": score,
            "y_pred": (score > 0.4).astype(int),
            "w": rng.integers(1, 4, len(number)) / 2,
            "site": rng.choice(["a", "b"], len(number)),
        }
    )
    number = np.append(0, rng.integers(size + 3, size=size + size // 4))
    delays = [-WAIT - 1, -WAIT, -5, 0, 3, 20, 50, 70, WAIT, WAIT + 1]
    labels = pd.DataFrame(
        {
            "n": number,
            "t": born[number] + rng.choice(delays, len(number)),
            "y_true": rng.integers(2, size=len(number)),
        }
    )
    return tuple(
        side.drop_duplicates(["n", "t"])
        .assign(id=lambda rows: [spell(n) for n in rows.n.tolist()])
        .drop(columns="n")
        .sample(frac=1, random_state=rng)
        for side in (predictions, labels)
    )


sides = st.builds(simulate, st.integers(0, 2**32), st.integers(1, 60), st.sampled_from(IDS))


def with_models(both, seed=0):
    """Models a, b and c each predict most of the ids, a few seconds apart and in their own way."""
    predictions, labels = both
    rng, parts = np.random.default_rng(seed), []
    for delay, model in enumerate("abc"):
        own = predictions.sample(frac=0.8 if delay else 1, random_state=rng)
        score = rng.random(len(own)).round(3)
        y_pred = (score > 0.4).astype(int)
        parts.append(own.assign(model=model, t=own.t + 3 * delay, score=score, y_pred=y_pred))
    return pd.concat(parts, ignore_index=True).sample(frac=1, random_state=rng), labels


def merged(predictions, labels, wait=WAIT, unlabelled_as=None, until=None):
    """The events to count, and the join's counts, when both sides are complete up to `until`."""
    until = max(predictions.t.max(), labels.t.max()) if until is None else until
    key = ["id", "model"] if "model" in predictions else ["id"]
    first = predictions.sort_values("t").drop_duplicates(key)
    truth = labels.sort_values("t").drop_duplicates("id")
    both = first.merge(truth, on="id", how="left", suffixes=("", "_label"))
    timely = (both.t_label - both.t).abs() <= wait
    expired = ~timely & (both.t + wait < until)
    against = labels.merge(truth, on="id", suffixes=("", "_first"))
    conflicts = (against.y_true != against.y_true_first).sum()
    matched = both.id[timely].nunique()
    counts = {
        "coverage": timely.mean(),
        "predictions": len(first),
        "labelled": timely.sum(),
        "expired": expired.sum(),
        "pending": (~timely & ~expired).sum(),
        "repeated_predictions": len(predictions) - len(first),
        "labels": len(labels),
        "matched_labels": matched,
        "late": truth.id.isin(first.id).sum() - matched,
        "duplicates": len(labels) - len(truth) - conflicts,
        "conflicts": conflicts,
        "unmatched": (~truth.id.isin(first.id)).sum(),
    }
    events = both[timely]
    if unlabelled_as is not None:
        events = pd.concat([events, both[expired].assign(y_true=unlabelled_as)])
    return events.astype({"y_true": int}), counts, both.assign(timely=timely)


def cells(events, weighted=False):
    found = Counter()
    for row in events.itertuples():
        found[row.y_true, row.y_pred] += row.w if weighted else 1
    return found


def cells_of(labels, matrix):
    return {
        (true, pred): count
        for true, row in zip(labels, matrix, strict=True)
        for pred, count in zip(labels, row, strict=True)
        if count
    }


def cells_by(report, column):
    """The cells of each group of a report that is grouped by one column."""
    return {g["key"][column]: cells_of(g["labels"], g["matrix"]) for g in report["groups"]}


def some(found, wanted):
    return {name: found[name] for name in wanted}
