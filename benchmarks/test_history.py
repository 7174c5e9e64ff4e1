"""What a history costs: a store's size, the time to answer from it, and a monitor's memory."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from .data import T0, labels, write_usual_csv
from .harness import COMMAND, memory, peak_mb, run, speed

DAY = 86_400
# The last has minutes, hours and days at its start, and minutes at its end.
RANGES = {
    "all 90 days, by day": ["--every", "day"],
    "the last hour": ["--since", "1h"],
    "one country's week against the last": ["--since=7d", "--baseline=7d", "--where=country=C07"],
    "89 days with ragged ends": ["--since", "2023-11-15T03:00", "--until", "2024-02-12T11:53"],
}


def watch(log, *options):
    state = ["--state", log.with_suffix(".db"), "--time", "ts", "--by", "country", *options]
    return [*COMMAND, "watch", log, *state, "--until-end", "--format", "json"]


@pytest.fixture(scope="module", params=[2_000_000, 20_000_000], ids=["2M", "20M"])
def store(request, tmp_path_factory):
    log = write_usual_csv(tmp_path_factory.mktemp("history") / "log.csv", request.param)
    assert json.loads(run(*watch(log)))["events"] == request.param
    log.unlink()
    yield log.with_suffix(".db"), f"{request.param // 10**6}M"
    shutil.rmtree(log.parent)


@pytest.mark.parametrize("asked", RANGES)
@speed(
    "`report STORE` of {store[1]} events: {asked}",
    against="`report` on three rows",
    target=0.33,
    rounds=5,
    agree=False,
)
def test_report_store(store, asked, tmp_path):
    small = write_usual_csv(tmp_path / "small.csv", 3)
    return (
        lambda: run(*COMMAND, "report", store[0], *RANGES[asked]),
        lambda: run(*COMMAND, "report", small),
    )


@memory("the store after {store[1]} rows of the usual log, by country", target="under 200 MB")
def test_store_size(store):
    size = sum(path.stat().st_size for path in store[0].parent.iterdir()) / 1e6
    return f"{size:.0f} MB", size < 200


@memory(
    "bytes that a checkpoint writes after one event", target="at 90 days, at most twice 1 day's"
)
def test_checkpoint_bytes(tmp_path):
    """Counts the rows that change. The size of SQLite's log would be a matter of luck, since it
    skips unchanged pages whenever a row happens to keep its length.
    """

    def rows(log):
        with closing(sqlite3.connect(log.with_suffix(".db"))) as store:
            checkpoints, pieces, periods = (
                set(store.execute(f"SELECT * FROM streamtally_{table}"))
                for table in ("checkpoints", "pieces", "periods")
            )
            return checkpoints | pieces, periods

    def written(days):
        log = write_usual_csv(tmp_path / f"{days}.csv", 200_000 * days, days=days)
        run(*watch(log))
        before = rows(log)
        write_usual_csv(log, 1, start=T0 + days * DAY - 1)
        assert json.loads(run(*watch(log)))["events"] == 200_000 * days + 1
        log.unlink()
        counts, periods = (
            sum(len(value) for row in new - old for value in row if isinstance(value, bytes | str))
            for old, new in zip(before, rows(log), strict=True)
        )
        return (
            counts + periods,
            f"{counts / 1e3:.0f} kB of counts and {periods / 1e3:.0f} kB of periods",
        )

    (short, at_1), (long, at_90) = written(1), written(90)
    return f"{at_1} at 1 day; {at_90} at 90", 0 < long <= 2 * short


# In one hour the groups' scores pass the cap on cells. Over 6.5 they stay just under it, which
# takes the most memory.
@pytest.mark.parametrize("hours", [1, 6.5])
@memory(
    "`watch`, 1,000 groups with scores, `--sliding 1h`, 2M rows in {hours} h", target="under 500 MB"
)
def test_many_groups_with_scores(hours, tmp_path):
    log = write_usual_csv(tmp_path / "log.csv", 2_000_000, days=hours / 24, groups=1000)
    peak = peak_mb(*watch(log, "--sliding", "1h"))
    return f"{peak:.0f} MB", peak < 500


@memory("JSON for 10,000 groups of 100 classes, 2M rows", target="under 400 MB")
def test_json_of_many_groups(tmp_path):
    true, pred = labels(2_000_000, classes=100)
    table = pa.table({"y_true": true, "y_pred": pred, "group": np.arange(len(true)) % 10_000})
    pq.write_table(table, log := tmp_path / "log.parquet")
    peak = peak_mb(*COMMAND, "report", log, "--by", "group", "--format", "json")
    return f"{peak:.0f} MB", peak < 400
