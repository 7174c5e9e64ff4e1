"""The rows that a join remembers, against a dict, with a cache and an index that are too small."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from streamtally import Confusion, FormatError, Join
from streamtally._core import native
from streamtally.join import index, pages, pending
from streamtally.join.pending import JOINED, WAITING, Pending
from streamtally.join.rows import Rows
from streamtally.join.texts import Texts


def as_dict(held):
    columns = held.rows.time.tolist(), held.rows.values.to_list(), held.states.tolist()
    return dict(zip(held.rows.ids.to_list(), zip(*columns, strict=True), strict=True))


@pytest.mark.parametrize("colliding", [False, True])
def test_rows_are_found_and_fall_due_as_in_a_dict(monkeypatch, colliding):
    monkeypatch.setattr(pages, "_CACHE_BYTES", 30_000)
    monkeypatch.setattr(pages, "_PAGES_AT_ONCE", 5)
    monkeypatch.setattr(index, "_MOVED_AT_ONCE", 300)
    monkeypatch.setattr(pending, "CHUNK", 200)
    if colliding:
        hashes = index.Index._hashes
        monkeypatch.setattr(index.Index, "_hashes", lambda *of: hashes(*of) | np.uint32(0x00FFFFFF))
    rng, wanted, given = np.random.default_rng(0), {}, []
    with closing(sqlite3.connect(":memory:")) as db:
        rows = Pending(db)
        for step in range(60):
            ids = [b"%d" % (len(given) + n) + b"x" * (n % 40) for n in range(rng.integers(500))]
            times = 10 * step + rng.integers(100, size=len(ids))
            values = [rng.bytes(rng.integers(9)) for _ in ids]
            rows.add(Rows.of(Texts.of(ids), times, Texts.of(values)), WAITING)
            wanted |= {i: (t, v, WAITING) for i, t, v in zip(ids, times, values, strict=True)}
            given += ids

            asked = [given[n] for n in rng.permutation(len(given))[:300]]
            which, held = rows.find(Texts.of(asked))
            assert as_dict(held) == {id_: wanted[id_] for id_ in asked if id_ in wanted}
            assert [asked[n] for n in which] == held.rows.ids.to_list()
            rows.mark(held.places, JOINED)
            wanted |= {id_: (*row[:2], JOINED) for id_, row in as_dict(held).items()}

            before, due = 10 * step - 100, {}
            for held in rows.due(before):
                due |= as_dict(held)
                rows.remove(held)
            assert due == {id_: wanted.pop(id_) for id_ in list(wanted) if wanted[id_][0] < before}
            assert len(rows) == len(wanted)
            if step % 17 == 16:
                rows.flush()
                rows = Pending(db)
    assert rows.pages.count * pages.PAGE_ROWS < len(given) / 2  # Pages are used again.


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM streamtally_pages",
        "UPDATE streamtally_pages SET rows = substr(rows, 1, 40)",
        "UPDATE streamtally_pages SET rows = 'text'",
        "UPDATE streamtally_pages SET rows = 7",
        "UPDATE streamtally_page_states SET states = x'01'",
        "UPDATE streamtally_page_states SET number = -1",
    ],
)
def test_damaged_rows_are_refused(tmp_path, damage):
    with Join(Confusion(), 100, state=tmp_path / "join.db") as join:
        join.add_predictions(range(9), [1] * 9)
    with closing(sqlite3.connect(tmp_path / "join.db")) as db, db:
        db.execute(damage)
    with pytest.raises(FormatError, match="Restore a copy"):
        Join(Confusion(), 100, state=tmp_path / "join.db")


@pytest.mark.parametrize("repeats", [0, 1, 100])
def test_ids_that_share_a_hash_are_told_from_repeats(repeats):
    ids = [b"%d" % n for n in range(300_000)]
    many = Texts.of(ids)
    hashes = pd.Series(native.hash_texts(many.data, many.offsets, 0))
    alike = hashes[hashes.duplicated(keep=False)].sort_values().index[:4]
    assert len(alike) == 4
    ids = [ids[n] for n in alike] + [b"x%d" % (n % 100) for n in range(100 + repeats)]
    codes, distinct = Texts.of(ids).distinct_ids()
    assert distinct.to_list() == list(dict.fromkeys(ids))
    assert distinct.take(codes).to_list() == ids
