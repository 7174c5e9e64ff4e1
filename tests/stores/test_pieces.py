"""A large checkpoint is kept in pieces, and always comes back as it was written."""

import numpy as np
import pytest

from streamtally import FormatError, Grouped, Scores
from streamtally.store.checkpoints import PLAIN, UNSAVED, WITH_HISTORY, Checkpoint, Store, Stream

STREAM = Stream("group", "topic")
LARGE, OTHER = (np.random.default_rng(seed).bytes(400_000) for seed in (0, 1))


@pytest.fixture
def store(state):
    with Store(state) as opened:
        yield opened


def commit(store, offset, data, on_top_of=None, partition=0, version=WITH_HISTORY):
    return store.commit(STREAM, Checkpoint(partition, offset, data, version=version), on_top_of)


def loaded(store):
    return [(each.offset, each.data) for each in store.load(STREAM)]


def pieces(store):
    rows = store.database.run("SELECT data FROM streamtally_pieces", (), "test")
    return {bytes(data) for (data,) in rows}


def test_each_checkpoint_comes_back_and_leaves_no_piece_behind(store):
    assert commit(store, 1, LARGE, partition=1)
    of_the_other = pieces(store)
    for offset, data in enumerate([LARGE, b"x" + LARGE, OTHER, bytes(300_000), b"small"], 1):
        assert commit(store, offset, data)
        assert loaded(store) == [(offset, data), (1, LARGE)]
    assert pieces(store) == of_the_other


def test_one_event_rewrites_few_pieces(store):
    rng, tally = np.random.default_rng(0), Grouped(Scores(), "site")
    tally.update_many(
        rng.integers(30, size=50_000), rng.integers(2, size=50_000), rng.random(50_000)
    )
    commit(store, 1, tally.to_bytes())
    before = pieces(store)
    tally.update(0, 1, 1.234e-7)  # a new cell, which moves nearly all the bytes
    commit(store, 2, data := tally.to_bytes())
    assert loaded(store) == [(2, data)]
    assert 0 < sum(map(len, pieces(store) - before)) < len(data) / 10


def test_a_commit_that_is_refused_or_fails_changes_nothing(store, monkeypatch):
    assert commit(store, 1, LARGE, UNSAVED)
    assert not commit(store, 2, OTHER, UNSAVED)
    execute_many = store.database.execute_many

    def crash_before_inserting(query, rows):
        if query.startswith("INSERT"):
            raise KeyboardInterrupt
        execute_many(query, rows)

    monkeypatch.setattr(store.database, "execute_many", crash_before_inserting)
    with pytest.raises(KeyboardInterrupt):
        commit(store, 2, OTHER, 1)
    assert loaded(store) == [(1, LARGE)]


def test_a_plain_checkpoint_stays_whole_until_it_gets_a_history(store):
    commit(store, 1, LARGE, version=PLAIN)
    assert not pieces(store)
    rewritten = [Checkpoint(0, 1, OTHER, version=WITH_HISTORY)]
    store.database.transaction(lambda: store.replace_all(STREAM, rewritten), "test")
    assert pieces(store) and loaded(store) == [(1, OTHER)]


def test_a_missing_piece_is_damage(store):
    commit(store, 1, LARGE)
    query = "DELETE FROM streamtally_pieces WHERE data = ?"
    store.database.run(query, (min(pieces(store)),), "test")
    with pytest.raises(FormatError, match="damaged"):
        store.load(STREAM)
