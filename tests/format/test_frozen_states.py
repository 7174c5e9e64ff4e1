"""A saved join, a join's state and a store of checkpoints, as the first release wrote them."""

import sqlite3
from contextlib import closing
from pathlib import Path

from command.conftest import run  # noqa: F401

from streamtally import Confusion, Join

HERE, START = Path(__file__).parent, 1_700_006_400
# Of predictions a to e: a and b are labelled, c has expired, and d and e wait, as does f's label.
COUNTS = {
    "labelled": 2,
    "expired": 1,
    "pending": 2,
    "duplicates": 1,
    "conflicts": 1,
    "unmatched": 1,
}


def restore(name, path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript((HERE / name).read_text("utf-8"))
    return path


def check(report):
    assert COUNTS.items() <= report["join"].items()
    assert [(p["coverage"], p["open"]) for p in report["join"]["history"]] == [
        (2 / 3, False),
        (0, True),
    ]
    assert report["history"][0]["matrix"] == [[0, 1], [0, 1]]


def test_a_saved_join_opens(run):  # noqa: F811
    check(run.json(HERE / "join-1.tally"))


def test_the_state_of_a_watched_join_opens(run):  # noqa: F811
    check(run.json(restore("join-state-1.sql", "join.db")))


def test_the_state_of_a_join_goes_on(tmp_path, run):  # noqa: F811
    state = restore("join-library-1.sql", tmp_path / "join.db")
    assert "streamtally.Join" in run.error("report", state)
    with Join(Confusion(), 100, state=state) as join:
        assert COUNTS.items() <= join.coverage().items()
        join.add_label("d", 0, t=START + 330)
        join.add_prediction("f", 0, t=START + 330)
        join.advance(START + 1000)
    assert join.tally().matrix().tolist() == [[1, 1], [1, 1]]
    assert {"pending": 0, "expired": 2, "unmatched": 0}.items() <= join.coverage().items()


def test_a_store_of_checkpoints_opens(run):  # noqa: F811
    report = run.json(restore("checkpoints-1.sql", "state.db"))
    assert (report["overall"]["labels"], report["events"]) == (["cat", "dog"], 3)
    assert report["overall"]["matrix"] == [[1, 1], [0, 1]]
