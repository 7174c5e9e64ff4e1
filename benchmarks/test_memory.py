"""The peak memory of a whole process that uses the library, interpreter and NumPy included."""

import pytest

from .data import T0
from .harness import memory, script_peak_mb

CALLS = {
    "int64": "Confusion().update_many(y, p)",
    "strided int32 with weights": "Confusion().update_many(*halves, w=t)",
    "int64 with times": "Confusion(window=Sliding('1h')).update_many(y, p, t=t)",
}


@pytest.mark.parametrize("columns", CALLS)
@memory(
    "`update_many` on NumPy, {columns}", target="no copy; no growth with the batch, within 2 MB"
)
def test_update_many_copies_nothing(columns):
    def extra(rows):
        arrays = f"""
            y, p = rng.integers(20, size=(2, {rows}))
            halves = y.view(np.int32)[::2], p.view(np.int32)[::2]
            t = np.full({rows}, {T0}.0)
            """
        return script_peak_mb(arrays + CALLS[columns]) - script_peak_mb(arrays)

    short, long = extra(10_000_000), extra(40_000_000)
    # Even one byte a row would be 10 MB.
    holds = short < 10 and long <= short + 2
    return f"{short:+.1f} MB at 10M rows, {long:+.1f} MB at 40M", holds


@memory('1,000 classes under `Sliding("1h")`, 1M events, 90% right', target="under 100 MB")
def test_many_classes():
    peak = script_peak_mb(f"""
        cm = Confusion(window=Sliding("1h"))
        for i in range(100):
            y, other = rng.integers(1000, size=(2, 10_000))
            p = np.where(rng.random(10_000) < 0.9, y, other)
            cm.update_many(y, p, t={T0} + 36 * i + np.arange(10_000) * 0.0036)
        assert cm.total == 1_000_000 and 0.89 < cm.f1(average="macro") < 0.91
        """)
    return f"{peak:.0f} MB", peak < 100


@memory('10,000 binary groups under `Sliding("1h")`, every cell used', target="under 300 MB")
def test_many_groups():
    peak = script_peak_mb(f"""
        g = Grouped(Confusion(window=Sliding("1h")), by=["user"])
        users, y, p = np.indices((10_000, 2, 2)).reshape(3, -1)
        for minute in range(60):
            g.update_many(dict(user=users), y, p, t={T0} + 60 * minute)
        assert g.overall().total == 2_400_000 and g[9999].total == 240
        """)
    return f"{peak:.0f} MB", peak < 300
