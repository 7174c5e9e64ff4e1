"""What is particular to Grouped: keys, roll-ups, the shared clock and overflow."""

from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamtally import Confusion, Grouped, Last, MergeError, Sliding

from .checks import cells, refused
from .streams import T0

KEYS = {"model": ["v1", "v1", "v2", "v2", "v2"], "country": ["DE", None, "DE", "DE", "FR"]}


def totals(grouped):
    return {key: group.total for key, group in grouped.items()}


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_groups_rollups_and_the_whole(frame):
    g = Grouped(Confusion(), by=["model", "country"])
    g.update_many(frame(KEYS), [1, 1, 0, 1, 1], [1, 0, 0, 1, 1])
    g.update(("v1", None), 1, 1)
    assert totals(g) == {("v1", "DE"): 1, ("v1", None): 2, ("v2", "DE"): 2, ("v2", "FR"): 1}
    assert cells(g["v1", None]) == {(1, 0): 1, (1, 1): 1}
    assert totals(g.rollup("country")) == {("DE",): 3, (None,): 2, ("FR",): 1}
    assert cells(g.overall()) == {(1, 1): 4, (1, 0): 1, (0, 0): 1}


def test_a_group_that_is_read_is_an_independent_copy():
    g = Grouped(Confusion(), by=["model"])
    g.update("v1", 1, 1)
    before = g.to_bytes()
    for group in (g["v1"], g[("v1",)], *dict(g.items()).values(), g.overall()):
        group.update(0, 0)
    assert g.to_bytes() == before


def test_a_quiet_group_expires_and_frees_its_slot():
    g = Grouped(Confusion(window=Sliding(60)), by=["user"], max_groups=2)
    g.update("quiet", 1, 1, t=T0)
    g.update("busy", 1, 1, t=T0 + 600)
    assert totals(g) == {("busy",): 1}
    g.update("new", 1, 1, t=T0 + 600)
    assert (totals(g), g.overflow.total) == ({("busy",): 1, ("new",): 1}, 0)


@pytest.mark.parametrize("batched", [False, True])
def test_keys_past_the_limit_overflow_and_the_whole_stays_exact(batched):
    g, users = Grouped(Confusion(), by=["user"], max_groups=2), [9, 5, 1, 9, 2, 1]
    if batched:
        g.update_many({"user": users}, [1] * 6, [1] * 6)
    else:
        for user in users:
            g.update(user, 1, 1)
    assert (totals(g), g.overflow.total, g.overall().total) == ({(9,): 2, (5,): 1}, 3, 6)

    other = g.clone()
    other.update(7, 1, 1)
    assert ((g + other).overflow.total, (g + other).overall().total) == (4, 7)


def test_a_key_that_does_not_fit_changes_nothing():
    g = Grouped(Confusion(), by=["model", "country"])
    g.update(("v1", "DE"), 1, 1)
    for key in ("v1", "DE", ("v1",), ("v1", "DE", "x"), ("v1", ["DE"])):
        with refused(g):
            g.update(key, 1, 1)
    for keys in ({"model": ["v1"]}, {"model": ["v1"], "country": ["DE", "FR"]}):
        with refused(g):
            g.update_many(keys, [1], [1])
    with refused(g, error=MergeError):
        g.merge(Grouped(Confusion(), by=["model", "city"]))


def test_an_event_of_no_weight_keeps_its_place_in_last_through_a_merge():
    single, a, b = (Grouped(Confusion(window=Last(1)), by=["user"]) for _ in range(3))
    for shard, w, t in ((a, 1, T0), (b, 0, T0 + 1)):
        shard.update("ann", 1, 1, w=w, t=t)
        single.update("ann", 1, 1, w=w, t=t)
    assert (a + b).total == single.total == 0


@pytest.mark.parametrize(
    "column", [list, pd.Series, pl.Series, pa.array, partial(np.array, dtype="M8[D]")]
)
def test_a_date_is_a_key_as_iso_text(column):
    days, grouped = [date(2026, 1, 31), None, date(2026, 1, 31)], Grouped(Confusion(), "day")
    grouped.update_many({"day": column(days)}, [1, 1, 1], [1, 1, 1])
    grouped.update(days[0], 1, 1)
    assert totals(grouped) == {("2026-01-31",): 3, (None,): 1}
    assert grouped[days[0]].total == 3
