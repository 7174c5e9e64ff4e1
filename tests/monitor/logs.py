"""A simulated log, and a comparison of whole reports."""

import numpy as np
import pandas as pd
from released.compare import assert_holds

START = 1_700_006_400


def simulated(size=2000, seed=0):
    """Rows in time order, over four hours. No two have the same time."""
    rng = np.random.default_rng(seed)
    y_true = rng.integers(0, 2, size)
    score = np.clip(rng.normal(0.35 + 0.3 * y_true, 0.2), 0, 1)
    columns = {
        "y_true": y_true,
        "y_pred": (score >= 0.45).astype(int),
        "score": score,
        "site": rng.choice(np.array(["north", "south", None]), size),
        "w": rng.choice([0.5, 1, 3], size),
        "ts": START + np.sort(rng.choice(4 * 3600, size, replace=False)),
    }
    return pd.DataFrame(columns)


def assert_equal(found, expected):
    """The same fields with the same values, but for the rounding of sums."""
    assert_holds(found, expected)
    assert_holds(expected, found)
