"""streamtally.Join, with every kind of tally."""

import math
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamtally import (
    ClassScores,
    Confusion,
    Decay,
    Grouped,
    InputError,
    Join,
    Last,
    MultiLabel,
    Scores,
    Sliding,
    Tumbling,
)

from .oracle import START, WAIT, cells, cells_of, merged, sides, simulate, some

NAMES = np.array(["no", "yes"])


def label_sets(flags):
    return [{"any", "yes"} if flag else {"any"} for flag in flags]


# For each kind: its maker, its predictions, its labels, and what is compared.
KINDS = {
    "confusion": (
        Confusion,
        lambda rows: NAMES[rows.y_pred],
        lambda flags: NAMES[flags],
        lambda tally: tally.matrix(["no", "yes"]),
    ),
    "scores": (
        Scores,
        lambda rows: rows.score.to_numpy(np.float32),
        np.asarray,
        lambda tally: [tally.at(edge).matrix([0, 1]) for edge in np.arange(0, 1, 0.07)],
    ),
    "class scores": (
        lambda window: ClassScores(["no", "yes"], window),
        lambda rows: np.column_stack([1 - rows.score, rows.score]),
        lambda flags: NAMES[flags],
        lambda tally: [tally[name].at(0.3).matrix([0, 1]) for name in tally.labels],
    ),
    "multilabel": (
        MultiLabel,
        lambda rows: label_sets(rows.y_pred),
        label_sets,
        lambda tally: [tally.total, tally.f1(average="micro"), tally.exact_match()],
    ),
}
WINDOWS = [None, Sliding("5m"), Tumbling("2m"), Decay("10m")]


def arrivals(both, rng):
    """Small batches of either side in any order, but an id's rows in the order of their times."""
    rows = []
    for side, frame in enumerate(both):
        frame = frame.sort_values("t").reset_index(drop=True)
        turns = pd.Series(rng.integers(4, size=len(frame))).groupby(frame.id).cummax()
        rows += [(turn + rng.random(), side, part) for turn, part in frame.groupby(turns)]
    return [row[1:] for row in sorted(rows, key=lambda row: row[0])]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=settings().max_examples // 2)
@given(sides, st.sampled_from(WINDOWS), st.booleans(), st.booleans(), st.integers(0, 9))
def test_the_join_equals_a_pandas_merge(kind, both, window, grouped, assume, seed):
    make, said, truth, read = KINDS[kind]
    wanted = Grouped(make(window), by=["site"]) if grouped else make(window)
    assumed = truth([0])[0] if assume else None
    with Join(wanted, WAIT, unlabelled_as=assumed, grace=math.inf) as join:
        for side, rows in arrivals(both, np.random.default_rng(seed)):
            if side:
                join.add_labels(rows.id, truth(rows.y_true), rows.t)
            else:
                keys = rows[["site"]] if grouped else None
                join.add_predictions(rows.id, said(rows), rows.w, rows.t, keys=keys)
        join.advance(max(side.t.max() for side in both))
    events, counts, every = merged(*both, unlabelled_as=0 if assume else None)
    assert some(join.coverage(), counts) == counts
    if len(events):
        keys = [events[["site"]]] * grouped
        wanted.update_many(*keys, truth(events.y_true), said(events), w=events.w, t=events.t)
    wanted.advance(every.t.max())
    ours, theirs = (dict(t.items()) if grouped else {(): t} for t in (join.tally(), wanted))
    assert ours.keys() == theirs.keys()
    for key, tally in ours.items():
        np.testing.assert_allclose(read(tally), read(theirs[key]))


@pytest.mark.parametrize("kind", KINDS)
def test_single_events_in_time_order_expire_by_the_slower_side(kind):
    make, said, truth, read = KINDS[kind]
    predictions, labels = simulate(3, 40)
    # Once an id is forgotten, another label for it is no longer known to be a repeat.
    labels = labels.sort_values("t").drop_duplicates("id")
    rows = [
        (row.t, row.id, value, row.site)
        for row, value in zip(predictions.itertuples(), said(predictions), strict=True)
    ] + [(row.t, row.id, truth([row.y_true])[0], None) for row in labels.itertuples()]
    with Join(Grouped(make(None), by=["site"]), WAIT) as join:
        for t, id_, value, site in sorted(rows, key=lambda row: row[0]):
            if site:
                join.add_prediction(id_, value, t=t, key=site)
            else:
                join.add_label(id_, value, t=t)
    events, counts, _ = merged(predictions, labels, until=min(predictions.t.max(), labels.t.max()))
    for name in ("labelled", "expired", "pending"):
        assert join.coverage()[name] == counts[name] > 0
    wanted = make(None)
    wanted.update_many(truth(events.y_true), said(events))
    np.testing.assert_allclose(read(join.tally().overall()), read(wanted))


def test_a_backlog_of_labels_holds_expiry_back():
    with Join(Confusion(), WAIT, unlabelled_as=0) as join:
        join.add_predictions(range(50), [1] * 50, t=START + 1000 * np.arange(50))
        for n in range(50):
            join.add_label(n, 1, t=START + 1000 * n + WAIT)
    assert (join.tally().total, join.tally().accuracy()) == (50, 1)


BIG = [2**62 + 1, None, 2**62]


@pytest.mark.parametrize(
    "ids",
    [
        BIG,
        pa.array(BIG),
        pl.Series(BIG),
        pd.Series(BIG, dtype="Int64"),
        pd.Series(BIG, dtype=object),
    ],
    ids=["list", "arrow", "polars", "nullable", "object"],
)
def test_ids_keep_their_digits_and_a_missing_one_is_counted(ids):
    with Join(Confusion(), WAIT) as join:
        join.add_predictions(ids, [1, 1, 0], t=START)
        join.add_labels([str(2**62), str(2**62 + 1), ""], [0, 1, 1], t=START)
    assert (join.tally().total, join.tally().accuracy(), join.coverage()["missing_id"]) == (2, 1, 2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda join: join.add_predictions(np.array([2.0, 1e17]), [1, 1]), "float may have lost"),
        (lambda join: join.add_predictions([2, 3], [1, 0.5]), "Scores"),
        (lambda join: join.add_predictions([2, 3], [1]), "length|other rows"),
        (lambda join: join.add_predictions([2, 3], [1, 1], w=[1, -1]), "weight"),
        (lambda join: join.add_prediction(2, "yes"), "one type"),
        (lambda join: join.add_prediction(2, 1, key="a"), "Grouped"),
        (lambda join: join.add_labels([1, 9], [1, None]), "row 1"),
        (lambda join: join.add_label(9, "yes"), "one type"),
        (lambda join: join.add_label(1, 1, t=START * 1000), "milliseconds"),
    ],
)
def test_a_call_that_raises_changes_nothing(call, words):
    with Join(Confusion(), WAIT) as join:
        join.add_prediction(1, 1, t=START)
        before = join.coverage()
        with pytest.raises(InputError, match=words):
            call(join)
        assert join.coverage() == before
        join.add_labels([1, 2], [1, 1], t=START)
        assert (join.tally().total, join.coverage()["unmatched"]) == (1, 1)


def test_unlabelled_as_of_another_type_is_refused_before_anything_waits():
    with Join(Confusion(), WAIT, unlabelled_as="ok") as join:
        with pytest.raises(InputError, match="one type"):
            join.add_prediction(1, 1)
        assert join.coverage()["predictions"] == 0


@pytest.mark.parametrize("window", [Sliding("1m"), Tumbling(10, keep=5), Decay("1m"), Last(10)])
def test_a_window_that_would_drop_slow_labels_is_refused(window):
    with pytest.raises(InputError, match="wait"):
        Join(Confusion(window), WAIT)


CRASH = f"""
import os, sys, streamtally
join = streamtally.Join(streamtally.Confusion(), {WAIT}, state=sys.argv[1])
join.add_predictions(["a", "b", "c"], [1, 1, 0], t={START})
join.add_label("a", 1, t={START})
join.commit()
join.add_label("b", 0, t={START})
print(flush=True)
sys.stdin.read()
"""


def test_a_second_process_is_refused_and_a_kill_goes_back_to_the_last_commit(tmp_path):
    state = tmp_path / "join.db"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", CRASH, state], **pipes) as first:
        try:
            assert first.stdout.readline()
            with pytest.raises(InputError, match="Another process"):
                Join(Confusion(), WAIT, state=state)
        finally:
            first.kill()
    with pytest.raises(InputError, match="other options"):
        Join(Confusion(), 2 * WAIT, state=state)
    with Join(Confusion(), WAIT, state=state) as join:
        join.add_labels(["a", "b"], [1, 0], t=START)
    tally, counts = join.tally(), {"pending": 1, "duplicates": 1}
    assert cells_of(tally.labels, tally.matrix()) == cells(
        pd.DataFrame({"y_true": [1, 0], "y_pred": 1})
    )
    assert some(join.coverage(), counts) == counts
    for call in (join.commit, join.advance):
        with pytest.raises(InputError, match="closed"):
            call()
