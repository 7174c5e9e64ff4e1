"""However events are cut into batches and shards, a monitor gives one report."""

import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamtally import InputError, MergeError, Monitor, from_bytes


def columns(rows):
    """Rows of (truth, prediction, score, group)."""
    names = ("y_true", "y_pred", "score", "g")
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}


def counted(settings, *parts):
    monitor = Monitor(**settings)
    for rows in parts:
        monitor.update_many(columns(rows))
    return monitor


labels = st.sampled_from([0, 1, 0, 1, 0, 1, -1, "x"])
rows = st.tuples(labels, labels, st.sampled_from([0.1, 0.5, 0.9]), st.sampled_from([1, "a", None]))
every_settings = st.sampled_from(
    [
        {},
        {"by": "g"},
        {"pos_label": 1, "by": "g"},
        {"pos_label": "x"},
        {"pos_label": 0, "threshold": 0.5},
    ]
)


@given(every_settings, st.lists(st.lists(rows, max_size=4), min_size=1, max_size=4))
def test_batches_and_shards_equal_one_pass(settings, parts):
    events = [row for part in parts for row in part]
    expected = counted(settings, events).report().to_dict()
    assert counted(settings, *parts).report().to_dict() == expected

    merged, resumed = Monitor(**settings), Monitor(**settings)
    for part in reversed(parts):
        merged.merge(from_bytes(counted(settings, part).to_bytes()))
        resumed = from_bytes(resumed.to_bytes())
        resumed.update_many(columns(part))
    assert merged.report().to_dict() == resumed.report().to_dict() == expected

    if "threshold" not in settings:
        cells = Counter((str(row[0]), str(row[1])) for row in events)
        names = list(map(str, expected["overall"]["labels"]))
        assert expected["overall"]["matrix"] == [[cells[a, b] for b in names] for a in names]


def test_a_refused_batch_changes_nothing():
    monitor = counted({"by": "g"}, [(1, 0, 0.2, "a")])
    before = monitor.to_bytes()
    with pytest.raises(InputError, match="over 10,000 classes"):
        monitor.update_many(columns([(f"id{i}", 0, 0.2, "a") for i in range(10_001)]))
    assert monitor.to_bytes() == before


def test_a_refused_merge_changes_neither_side():
    left, right = (counted({"last": 5}, [(label, 1, 0.2, "a")]) for label in (1, "x"))
    before = left.to_bytes(), right.to_bytes()
    with pytest.raises(MergeError, match="`time`"):
        left.merge(right)
    assert (left.to_bytes(), right.to_bytes()) == before


def test_a_row_of_no_weight_adds_no_label():
    monitor = Monitor(weight="w")
    events = [(0, -1, 0.2, "a"), ("x", "x", 0.2, "a"), (1, 1, 0.2, "a")]
    monitor.update_many(columns(events) | {"w": [0, 0, 1]})
    report = monitor.report().to_dict()
    assert (report["events"], report["overall"]["labels"]) == (3, [1])
    assert "roc_auc" in report["overall"]


def test_rows_without_times_happen_now_and_expire(monkeypatch):
    monitor = counted({"sliding": "1h", "by": "g"}, [(1, 1, 0.9, "a")])
    assert (monitor.report().overall.total, len(monitor.report().groups)) == (1, 1)
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    monkeypatch.setattr(time, "time_ns", lambda: int(later * 1e9))
    assert (monitor.report().overall.total, len(monitor.report().groups)) == (0, 0)
