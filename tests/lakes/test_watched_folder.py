"""A watched folder counts each row once, through restarts, renames and half-written files."""

import gzip
import os
import time
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamtally import InputError, Monitor
from streamtally.sources import growing_folder, parquet

HEADER = "y_true,y_pred\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def to_the_end(folder):
    with Monitor(state=folder.parent / "state.db", until_end=True) as monitor:
        list(monitor.watch(folder))
        return monitor.report().events


def until(reports, events):
    assert any(report.events == events for report in islice(reports, 500))


def test_each_row_counts_once_through_restarts(folder):
    assert to_the_end(folder) == 0
    (folder / "log.csv").write_text(HEADER + "1,1\n0,1\n")
    (folder / ".hidden.csv").write_text(HEADER + "1,1\n")
    pq.write_table(pa.table({"y_true": [1] * 10, "y_pred": [0] * 10}), folder / "z.parquet")
    assert to_the_end(folder) == to_the_end(folder) == 12
    (folder / "day=1").mkdir()
    (folder / "day=1/a.jsonl.gz").write_bytes(gzip.compress(b'{"y_true":1,"y_pred":1}\n' * 100))
    os.utime(folder / "day=1/a.jsonl.gz", (1, 1))
    assert to_the_end(folder) == 112
    with (folder / "log.csv").open("a") as file:
        file.write("1,0\n")
    (folder / "log.csv").rename(folder / "log.csv.1")
    (folder / "log.csv").write_text(HEADER + "1,1\n0,1\n")
    assert to_the_end(folder) == 115
    (folder / "z.parquet").rename(folder.parent / "away")
    assert to_the_end(folder) == 115
    (folder / "z.parquet").write_bytes((folder.parent / "away").read_bytes())
    assert to_the_end(folder) == 115
    (folder / "log.csv").write_text(HEADER + "0,0\n")
    with pytest.warns(match="was replaced"):
        assert to_the_end(folder) == 116
    (folder / "other.csv").write_text("a,b\n1,1\n")
    with pytest.raises(InputError, match=r"other\.csv has no column"):
        to_the_end(folder)


def test_a_new_file_with_an_old_inode_and_the_same_first_rows_is_new(folder):
    (folder / "a.csv").write_text(HEADER + "1,1\n")
    assert to_the_end(folder) == 1
    (folder / "a.csv").rename(folder / "b.csv")  # as if it were deleted, and its inode used again
    (folder / "b.csv").write_text(HEADER + "1,1\n0,1\n")
    assert to_the_end(folder) == 3


def test_it_goes_on_from_the_middle_of_a_file(folder, monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 7)
    pq.write_table(pa.table({"y_true": [1, None] * 500, "y_pred": [0] * 1000}), folder / "a")
    os.utime(folder / "a", (1, 1))
    with Monitor(state=folder.parent / "state.db", interval=0.001) as monitor:
        stopped_at = next(report.events for report in monitor.watch(folder) if report.events)
    assert stopped_at < 500
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 64)
    assert to_the_end(folder) == 500


def test_half_written_files_wait(folder, monkeypatch):
    monkeypatch.setattr(growing_folder, "_LISTING_SECONDS", 0.01)
    monkeypatch.setattr(growing_folder, "_COPYING_SECONDS", 0)
    pq.write_table(pa.table({"y_true": [1] * 10, "y_pred": [0] * 10}), folder / ".b")
    whole = (folder / ".b").read_bytes()
    with Monitor(interval=0.01) as monitor:
        reports = monitor.watch(folder)
        (folder / "b.parquet").write_bytes(whole[:100])
        (folder / "a.csv").write_text(HEADER + "cat,cat\n" * 3 + "cat,c")
        with pytest.warns(match="tried again"):
            until(reports, 3)
            list(islice(reports, 5))
        with (folder / "a.csv").open("a") as file:
            file.write("at\ncat,cat")
        until(reports, 4)
        os.utime(folder / "a.csv", (0, time.time() - 100))
        until(reports, 5)
        assert monitor.report().overall.accuracy == 1
        (folder / "b.parquet").write_bytes(whole)
        until(reports, 15)
