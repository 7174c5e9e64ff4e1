import time
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamtally import InputError, Last, MergeError, Sliding
from streamtally.monitor.counting import Counting
from streamtally.monitor.describe import describe
from streamtally.monitor.ledger import Ledger
from streamtally.monitor.snapshot import Snapshot
from streamtally.sources.batch import Batch
from streamtally.tallies.coded import Coded


def summarise(ledger):
    return describe(Snapshot(ledger)).to_dict()


def batch(rows, weight=None):
    """Rows of (truth, prediction, score, group)."""

    def coded(index):
        return Coded(np.arange(len(rows)), [row[index] for row in rows])

    score = np.array([row[2] for row in rows], float)
    return Batch(range(len(rows)), coded(0), coded(1), score, weight, by={"g": coded(3)})


def counted(counting, *parts):
    ledger = Ledger(counting)
    for rows in parts:
        ledger.add(batch(rows))
    return ledger


labels = st.sampled_from([0, 1, 0, 1, 0, 1, -1, "x"])
rows = st.tuples(labels, labels, st.sampled_from([0.1, 0.5, 0.9]), st.sampled_from([1, "a", None]))
countings = st.sampled_from(
    [
        Counting(),
        Counting(by=("g",)),
        Counting(pos_label=1, by=("g",)),
        Counting(pos_label="x"),
        Counting(pos_label=0, threshold=0.5),
    ]
)


@given(countings, st.lists(st.lists(rows, max_size=4), min_size=1, max_size=4))
def test_batches_and_shards_equal_one_pass(counting, parts):
    events = [row for part in parts for row in part]
    expected = summarise(counted(counting, events))
    assert summarise(counted(counting, *parts)) == expected

    merged, resumed = Ledger(counting), Ledger(counting)
    for part in reversed(parts):
        merged.merge(Ledger.from_bytes(counted(counting, part).to_bytes()))
        resumed = Ledger.from_bytes(resumed.to_bytes())
        resumed.add(batch(part))
    assert summarise(merged) == summarise(resumed) == expected

    if counting.threshold is None:
        cells = Counter((str(row[0]), str(row[1])) for row in events)
        names = list(map(str, expected["overall"]["labels"]))
        assert expected["overall"]["matrix"] == [[cells[a, b] for b in names] for a in names]


def test_a_refused_batch_changes_nothing():
    ledger = counted(Counting(by=("g",)), [(1, 0, 0.2, "a")])
    before = ledger.to_bytes()
    with pytest.raises(InputError, match="over 10,000 classes"):
        ledger.add(batch([(f"id{i}", 0, 0.2, "a") for i in range(10_001)]))
    assert ledger.to_bytes() == before


def test_a_refused_merge_changes_neither_side():
    left, right = (counted(Counting(Last(5)), [(label, 1, 0.2, "a")]) for label in (1, "x"))
    before = left.to_bytes(), right.to_bytes()
    with pytest.raises(MergeError):
        left.merge(right)
    assert (left.to_bytes(), right.to_bytes()) == before


def test_a_row_of_no_weight_adds_no_label():
    ledger = Ledger(Counting())
    ledger.add(batch([(0, -1, 0.2, "a"), ("x", "x", 0.2, "a"), (1, 1, 0.2, "a")], np.eye(3)[2]))
    assert (ledger.events, ledger.has_scores, summarise(ledger)["overall"]["labels"]) == (
        3,
        True,
        [1],
    )


def test_rows_without_times_happen_now_and_expire(monkeypatch):
    ledger = counted(Counting(Sliding("1h"), by=("g",)), [(1, 1, 0.9, "a")])
    ledger.advance()
    assert [tally.total for tally in ledger.tallies.values()] == [1] * 4
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    monkeypatch.setattr(time, "time_ns", lambda: int(later * 1e9))
    ledger.advance()
    assert [tally.total for tally in ledger.tallies.values()] == [0] * 4
