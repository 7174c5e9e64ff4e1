"""A new tracker needs its own class and a line in the registry, and no other change."""

import pickle

import pytest
from released.cases import report, run, watch_to_end

from streamtally import Monitor
from streamtally.trackers.registry import TRACKERS
from streamtally.trackers.tracker import Saved, Tracker

from .logs import simulated


class SureTracker(Tracker):
    """Counts the scores of 0.9 and more."""

    sure = 0

    def update(self, events):
        self.sure += int((events.score >= 0.9).sum())

    def merge(self, other):
        self.sure += other.sure

    def save(self):
        return Saved(notes={"sure": self.sure})

    @classmethod
    def load(cls, spec, saved):
        if "sure" not in saved.notes:
            return None
        tracker = cls(spec)
        tracker.sure = saved.note("sure", int, 0)
        return tracker

    def section(self, peers, report):
        return {"sure": self.sure}


LOG = simulated()
HALVES = LOG[:1000], LOG[1000:]
SURE = (LOG.score >= 0.9).sum()


@pytest.fixture
def registered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRACKERS.append(SureTracker)
    yield
    TRACKERS.remove(SureTracker)


def counted(rows, **settings):
    with Monitor(**settings) as monitor:
        monitor.update_many(rows)
    return monitor


def test_it_is_counted_and_reported(registered):
    LOG.to_csv("log.csv", index=False)
    assert counted(LOG).report().to_dict()["sure"] == report("log.csv")["sure"] == SURE > 0


def test_it_is_merged(registered):
    first, second = (pickle.loads(pickle.dumps(counted(half))) for half in HALVES)
    assert (first + second).report().to_dict()["sure"] == SURE
    first.save("first.tally")
    second.save("second.tally")
    run("merge", "first.tally", "second.tally", "-o", "both.tally")
    assert report("both.tally")["sure"] == SURE


def test_it_is_checkpointed_by_monitors(registered):
    for half in HALVES:
        counted(half, state="state.db")
    assert report("state.db")["sure"] == SURE


def test_it_is_checkpointed_by_watch(registered):
    for rows in (HALVES[0], LOG):
        rows.to_csv("log.csv", index=False)
        found = watch_to_end("log.csv", "--state", "state.db")
    assert found["sure"] == report("state.db")["sure"] == SURE


def test_it_is_left_out_where_it_has_not_seen_every_event(request):
    earlier = counted(HALVES[0]).to_bytes()
    request.getfixturevalue("registered")
    with open("earlier.tally", "wb") as file:
        file.write(earlier)
    found = counted(HALVES[1]).read("earlier.tally").report().to_dict()
    assert (found["events"], "sure" in found) == (len(LOG), False)
