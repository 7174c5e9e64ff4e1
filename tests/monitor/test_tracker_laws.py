"""The merge laws, on every registered tracker. A new tracker needs a line in `CASES`."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pytest
from released.compare import without

from streamtally import Scores, Sliding
from streamtally.events.decisions import Decisions
from streamtally.events.fields import Fields
from streamtally.events.prepare import Doubt
from streamtally.events.selection import Selection
from streamtally.monitor.settings import resolved
from streamtally.report import Report
from streamtally.report.record import plain
from streamtally.sources import frames
from streamtally.spec import Spec
from streamtally.tallies import read
from streamtally.trackers.alerts.steps import Steps
from streamtally.trackers.history.cells import PAIRS
from streamtally.trackers.registry import TRACKERS
from streamtally.trackers.shard import Shard

from .logs import assert_equal, simulated

LOG = simulated(900).assign(user=lambda log: log.ts // 40)
LOG = LOG.assign(p0=1 - LOG.score, p1=LOG.score, tags=[["a", "b"][: n % 3] for n in LOG.ts])
LOG["other"] = (LOG.score >= 0.6).astype(int)
THIRDS = LOG[:300], LOG[300:600], LOG[600:]
WINDOWS = {
    "none": {},
    "last": {"last": 400},
    "sliding": {"sliding": "2h"},
    "tumbling": {"tumbling": "1h"},
    "half-life": {"half_life": "1h"},
}


@dataclass(frozen=True)
class Case:
    """How to get a shard that keeps the tracker, and how to read all that the tracker holds."""

    read: Callable  # takes the tracker and its shard, and gives plain data
    settings: dict = field(default_factory=dict)
    internal: dict = field(default_factory=dict)  # fields of the spec that are no settings
    needs_window: bool = False
    # One that follows the order of arrival cannot equal a single pass, and has its own test below.
    in_order: bool = False
    saved: bool = True
    windows: tuple = tuple(WINDOWS)


def section(*names):
    def read(tracker, shard):
        report = shard.report(Report())
        found = {name: plain(getattr(report, name)) for name in names}
        return without(found, "too_old")  # That depends on the split.

    return read


def by_cell(cells):
    keys = [None, *cells.keys]
    names = [
        (cells.labels[t], cells.labels[p]) if kind == PAIRS else (t, p)
        for kind, t, p in zip(cells.kind, cells.truth.tolist(), cells.other.tolist(), strict=True)
    ]
    places = zip(cells.start.tolist(), cells.kind.tolist(), cells.group, names, strict=True)
    found = [str((start, kind, keys[group], name)) for start, kind, group, name in places]
    return dict(sorted(zip(found, cells.sums.tolist(), strict=True)))


def by_hour(cells):
    names = (
        str((start, cells.sources[codes[0]].key, [cells.labels[code] for code in codes[2:]]))
        for start, codes in zip(cells.start.tolist(), cells.codes, strict=True)
    )
    return dict(sorted(zip(names, cells.sums.tolist(), strict=True)))


def by_bucket(tracker, shard):
    report = shard.report(Report())
    assert report.overall.intervals["f1"] is not None
    cells = [read.whole(tally).matrix().tolist() for tally in tracker.tallies]
    return [cells, section("overall", "groups", "history")(tracker, shard)]


def by_value(tables):
    found, codes = {}, [tables.codes(position) for position in range(3)]
    for at, (table, outcome) in enumerate(zip(tables.table, tables.outcome, strict=True)):
        columns = [tables.columns[place] for place in tables.sets[table]]
        values = [(c.name, c.values[codes[i][at] - 1]) for i, c in enumerate(columns)]
        found[str((values, outcome))] = tables.sums[at].tolist()
    return dict(sorted(found.items()))


def reference():
    scores = Scores()
    scores.update_many(LOG.y_true, LOG.score)
    return scores


CASES = {
    "CountTracker": Case(section("overall", "groups", "history")),
    "CountTracker of class scores": Case(
        section("overall", "groups"), {"class_scores": "p*", "top_k": 1}, windows=("none", "last")
    ),
    "CountTracker of sets": Case(
        section("overall", "groups"), {"multilabel": True, "pred": "tags"}, windows=("half-life",)
    ),
    "SpanTracker": Case(section("first_event", "last_event")),
    "UnitTracker": Case(by_bucket, {"unit": "user"}),
    "CostTracker": Case(section("cost"), {"cost_fp": 2, "cost_fn": "w"}),
    "CostHours": Case(
        lambda tracker, _: by_hour(tracker.hours.whole()),
        {"cost_fp": 2, "cost_fn": "w"},
        {"history": "memory"},
        windows=("none",),
    ),
    "WindowsTracker": Case(
        lambda tracker, _: {n: c.first.matrix().tolist() for n, c in tracker.counts.items()},
        internal={"other_windows": (Sliding("30m"), Sliding("5h"))},
    ),
    "HistoryTracker": Case(
        lambda tracker, _: by_cell(tracker.in_memory()[1]), internal={"history": "memory"}
    ),
    "SelectionTracker": Case(
        lambda tracker, _: [tracker.passed_over, by_cell(tracker.periods.cells())],
        internal={"selection": Selection(every="1h", where={"y_pred": (1,)})},
    ),
    "GrowthTracker": Case(
        lambda tracker, _: {key: part.matrix().tolist() for key, part in tracker.tally.items()},
        internal={"for_growth": True},
        needs_window=True,
    ),
    "StepTracker": Case(
        lambda tracker, _: {
            str(cell): list(sums) for cell, sums in Steps.joined(tracker.unsaved).sums().items()
        },
        internal={"for_steps": True},
        saved=False,
    ),
    "SliceTracker": Case(
        lambda tracker, shard: by_value(tracker.tables(shard)),
        {"explain": ["site", "score", "y_pred", "w"]},
        windows=("none", "sliding", "tumbling"),
    ),
    "ExampleTracker": Case(
        section("examples"), {"examples": 4}, windows=("none", "sliding", "tumbling")
    ),
    "ComparisonTracker": Case(section("comparison"), {"challenger": "other"}),
    "CoverageTracker": Case(section("estimate"), {"reference": reference()}),
    "AlertTracker": Case(section("alerts", "rules"), {"alert": "recall<0.95"}, in_order=True),
    "TrendTracker": Case(
        lambda _, shard: repr(shard.report(Report())._trend),
        internal={"for_page": True},
        in_order=True,
        saved=False,
    ),
}


class Subject:
    """One tracker under one window."""

    def __init__(self, name, window):
        [self.kind] = [kind for kind in TRACKERS if kind.__name__ == name.split()[0]]
        self.case = CASES[name]
        settings = {"by": "site", "weight": "w", "time": "ts"} | WINDOWS[window]
        self.spec = replace(resolved(Spec.of(settings | self.case.settings)), **self.case.internal)

    def count(self, rows, shard=None):
        shard = shard or Shard(self.spec)
        for batch in frames.read(rows, Fields.of(self.spec)):
            shard.update(batch, Doubt.STOP, Decisions())
        return shard

    def read(self, shard):
        tracker = shard.get(self.kind)
        assert tracker is not None
        found = self.case.read(tracker, shard)
        assert found
        return found

    def assert_same(self, first, second):
        assert_equal(self.read(first), self.read(second))


def subjects(wanted=lambda case: True):
    pairs = [
        (name, window)
        for name, case in CASES.items()
        for window in case.windows
        if wanted(case) and (WINDOWS[window] or not case.needs_window)
    ]
    return pytest.mark.parametrize("subject", pairs, ids="-".join, indirect=True)


@pytest.fixture
def subject(request):
    return Subject(*request.param)


def added(first, second):
    return copy.copy(first).merge(second)


def test_every_registered_tracker_has_a_case():
    """ChangeTracker counts no events. tests/history/test_changes.py merges and saves it."""
    assert {kind.__name__ for kind in TRACKERS} == {name.split()[0] for name in CASES} | {
        "ChangeTracker"
    }


@subjects()
def test_an_empty_shard_adds_nothing(subject):
    shard, empty = subject.count(LOG), Shard(subject.spec)
    subject.assert_same(added(shard, empty), shard)
    subject.assert_same(added(empty, shard), shard)


@subjects()
def test_a_sum_shares_nothing_with_its_parts(subject):
    first, second = map(subject.count, THIRDS[:2])
    subject.count(THIRDS[2], added(first, second))
    subject.count(THIRDS[2], added(Shard(subject.spec), second))
    subject.assert_same(first, subject.count(THIRDS[0]))
    subject.assert_same(second, subject.count(THIRDS[1]))


@subjects()
def test_merging_is_associative(subject):
    a, b, c = map(subject.count, THIRDS)
    subject.assert_same(added(added(a, b), c), added(a, added(b, c)))


@subjects(lambda case: not case.in_order)
def test_shards_in_any_order_equal_a_single_pass(subject):
    whole = subject.count(LOG)
    for parts in (
        THIRDS,
        [LOG[LOG.y_true == 1], LOG[LOG.y_true == 0][::2], LOG[LOG.y_true == 0][1::2]],
    ):
        a, b, c = map(subject.count, parts)
        subject.assert_same(added(added(a, b), c), whole)
        subject.assert_same(added(added(c, a), b), whole)


@subjects(lambda case: case.saved)
def test_a_saved_shard_goes_on_as_the_original(subject):
    shard = subject.count(LOG[:600])
    loaded = Shard.from_bytes(shard.to_bytes()).adopt(subject.spec)
    subject.assert_same(loaded, shard)
    subject.assert_same(subject.count(LOG[600:], loaded), subject.count(LOG[600:], shard))


def test_a_merge_keeps_the_later_shards_firing_and_renumbers_it():
    subject = Subject("AlertTracker", "none")
    good, bad = subject.count(LOG[:300].assign(y_pred=LOG.y_true)), subject.count(LOG[300:])
    assert subject.read(good)["alerts"] == []
    alone, merged = (subject.read(shard)["alerts"] for shard in (bad, added(good, bad)))
    assert [each["event"] for each in merged] == [each["event"] + 300 for each in alone] != []


def test_a_trend_starts_again_after_a_merge():
    subject = Subject("TrendTracker", "none")
    first, second = map(subject.count, THIRDS[:2])
    assert first.report(Report())._trend is not None
    assert added(first, second).report(Report())._trend is None
