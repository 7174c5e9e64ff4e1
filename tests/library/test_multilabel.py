"""MultiLabel against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from streamtally import MultiLabel

from .checks import assert_close, quietly, refused

TAGS = ["art", "news", "sport", "war"]
tags = st.sets(st.sampled_from(TAGS))
# The last row brings every label, so that the tally knows as many as the arrays have columns.
logs = st.lists(st.tuples(tags, tags, st.floats(0.01, 100)), max_size=20).map(
    lambda rows: [*rows, (set(TAGS[:3]), set(TAGS[2:]), 1.0)]
)


def tallies_and_arrays(rows):
    """The same rows counted in each form that MultiLabel takes, and as indicator arrays."""
    true, pred, w = zip(*rows, strict=True)
    arrays = [np.array([[tag in row for tag in TAGS] for row in side]) for side in (true, pred)]
    tallies = sets, dicts, batched_sets, batched_arrays = [MultiLabel() for _ in range(4)]
    for *sides, weight in rows:
        sets.update(*sides, w=weight)
        dicts.update(*({tag: tag in side for tag in TAGS} for side in sides), w=weight)
    batched_sets.update_many(true, pred, w=w)
    batched_arrays.update_many(*arrays, w=w)
    return tallies, arrays, w


@pytest.mark.parametrize("average", ["micro", "macro", "weighted", "samples", None])
@given(rows=logs, zero_division=st.sampled_from([0, 1, np.nan]))
def test_rates(average, rows, zero_division):
    tallies, arrays, w = tallies_and_arrays(rows)
    options = {"average": average, "zero_division": zero_division}
    want = quietly(sk.precision_recall_fscore_support, *arrays, sample_weight=w, **options)[:3]
    for ml in tallies:
        assert_close([ml.precision(**options), ml.recall(**options), ml.f1(**options)], want)


@given(rows=logs)
def test_hamming_loss_and_exact_match(rows):
    tallies, arrays, w = tallies_and_arrays(rows)
    for ml in tallies:
        assert_close(ml.hamming_loss(), sk.hamming_loss(*arrays, sample_weight=w))
        assert_close(ml.exact_match(), sk.accuracy_score(*arrays, sample_weight=w))
        assert_close(ml.total, sum(w))


@pytest.mark.parametrize("bad", ["news", None, {None}, {1}, {"a", "b", "c"}, {"art": 0.7}])
def test_a_bad_set_changes_nothing(bad):
    ml = MultiLabel(max_classes=3)
    ml.update({"art"}, {"art"})
    with refused(ml):
        ml.update({"war"}, bad)
    with refused(ml):
        ml.update_many([{"war"}, {"war"}], [{"war"}, bad])
