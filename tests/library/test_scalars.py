"""Single values take compiled paths of their own, which must count as a batch does."""

from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from streamtally import Confusion, Decay, InputError, Last, from_bytes

NANOS = 1_700_000_000_123_456_789
TIMES = [
    *(np.datetime64(NANOS, "ns").astype(f"M8[{unit}]") for unit in ("ns", "us", "ms", "s", "D")),
    np.datetime64(5, "10s"),
    pd.Timestamp(NANOS),
    pd.Timestamp(NANOS, tz="Asia/Kolkata"),
    np.int32(1_700_000_000),
    np.uint64(1_700_000_000),
    datetime(1969, 2, 28, 23, 59, 59, 5, timezone(timedelta(hours=-7))),
]


@pytest.mark.parametrize("t", TIMES, ids=repr)
def test_a_time_is_kept_to_the_nanosecond(t):
    cm = Confusion(Last(1))
    for _ in range(2):
        cm.update(1, 1, t=t)
    wanted = pd.Timestamp(int(t), unit="s") if isinstance(t, np.integer) else None
    exact = t.astype("M8[ns]") if isinstance(t, np.datetime64) else t
    assert cm._store.dump()["tag"].tolist() == [(wanted or pd.Timestamp(exact)).value]


@pytest.mark.parametrize(
    "t",
    [
        pd.NaT,
        np.datetime64("NaT", "ns"),
        np.datetime64(2**62, "s"),
        np.uint64(2**64 - 1),
        pd.Timestamp(np.datetime64("12000-01-01", "s")),
        np.timedelta64(5, "s"),
    ],
    ids=range(6),
)
def test_what_is_no_time_is_refused(t):
    cm = Confusion(Last(2))
    cm.update(1, 1, t=0)
    with pytest.raises(InputError):
        cm.update(1, 1, t=t)
    assert cm.total == 1


def test_a_weight_that_decay_could_not_hold_is_refused():
    cm = Confusion(Decay(1))
    cm.update(1, 1, t=0)
    with pytest.raises(InputError, match=r"1e\+140"):
        cm.update(1, 1, w=1e300, t=31)
    cm.update(1, 1, w=1e140, t=31)
    cm.update(1, 0, t=5000)
    assert (cm.total, cm.recall()) == (1, 0)


def test_a_revert_of_overflowed_squares_still_saves():
    cm = Confusion()
    cm.update_many([1, 1], [1, 1], w=1e200)
    cm.revert(1, 1, w=1e200)
    assert from_bytes(cm.to_bytes()).total == 1e200
