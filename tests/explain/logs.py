"""Simulated logs with a planted bad slice."""

import numpy as np
import pandas as pd

from streamtally import Monitor

SIZES = dict(zip("abcdefgh", (2, 3, 4, 5, 5, 8, 10, 10), strict=True))
PAIR, TRIPLE = {"g": 3, "h": 7}, {"c": 1, "d": 2, "g": 5}  # 1% and 0.5% of the rows
WORSE = {"c": 2, "h": 4}  # 2.5%
HARD = {"d": 0}


def inside(rows, key):
    return np.all([rows[name] == value for name, value in key.items()], axis=0)


def log(rng, size, errors=lambda rows: 0.1, hard_share=0.2):
    """Eight independent columns. `errors` gives each row's chance of a wrong prediction."""
    rows = pd.DataFrame({name: rng.integers(0, count, size) for name, count in SIZES.items()})
    rows["d"] = np.where(rng.random(size) < hard_share, 0, rng.integers(1, 5, size))
    rows["amount"] = rng.lognormal(3, 1, size).round(2)
    rows["y_true"] = rng.integers(0, 2, size)
    rows["y_pred"] = rows.y_true ^ (rng.random(size) < errors(rows))
    return rows


def slices(seed, key=None, rate=0.1, size=200_000):
    rows = log(
        np.random.default_rng(seed), size, lambda r: np.where(inside(r, key or PAIR), rate, 0.1)
    )
    monitor = Monitor(explain=list(SIZES))
    monitor.update_many(rows)
    return monitor.report().slices


def two_days(seed, worse=0.0, size=50_000, key=WORSE):
    """A hard value's share goes from 20% to 40%, and a slice may gain errors."""
    rng = np.random.default_rng(seed)

    def usual(rows):
        return np.where(inside(rows, HARD), 0.25, 0.06)

    before = log(rng, size, usual).assign(ts=pd.Timestamp("2026-01-01 12:00"))
    after = log(rng, size, lambda rows: usual(rows) + worse * inside(rows, key), hard_share=0.4)
    return pd.concat([before, after.assign(ts=pd.Timestamp("2026-01-02 12:00"))], ignore_index=True)


SECOND_DAY = {"since": "2026-01-02", "until": "2026-01-03", "baseline": "1d"}


def change(rows, **settings):
    monitor = Monitor(explain=list(SIZES), time="ts", retention=0, **SECOND_DAY, **settings)
    monitor.update_many(rows)
    return monitor.report().change
