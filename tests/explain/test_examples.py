"""The sample of wrong events."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from streamtally import Monitor

rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"y_true": rng.integers(0, 2, 300), "score": rng.random(300).round(3)})
ROWS = ROWS.assign(id=ROWS.index.astype(str), site=rng.choice(["a", "b"], 300), ts=ROWS.index * 600)


def examples(*parts, **settings):
    monitors = [Monitor(examples=4, by="site", **settings) for _ in parts]
    for monitor, rows in zip(monitors, parts, strict=True):
        monitor.update_many(rows)
    return sum(monitors).report().examples


def test_they_are_wrong_rows_of_each_kind_as_they_came():
    found = examples(ROWS, id="id", time="ts")
    assert [(each.true, each.pred) for each in found] == [(1, 0)] * 4 + [(0, 1)] * 4
    for each in found:
        row = ROWS.loc[int(each.id)]
        assert (each.true, each.score, each.key) == (row.y_true, row.score, {"site": row.site})
        assert each.time.timestamp() == row.ts


@given(st.integers(0, 2**32), st.sampled_from(["id", None]))
def test_any_split_gives_the_same_sample(seed, name):
    shuffled, cut = ROWS.sample(frac=1, random_state=seed % 2**32), 1 + seed % 298
    assert examples(shuffled[:cut], shuffled[cut:], id=name) == examples(ROWS, id=name)


def test_a_row_without_an_id_still_counts_and_several_classes_are_one_kind():
    monitor = Monitor(examples=2, id="id")
    monitor.update_many([{"y_true": t, "y_pred": p} for t, p in ["ab", "bc", "ca", "aa"]])
    report = monitor.report()
    assert (report.events, [each.id for each in report.examples]) == (4, [None, None])


def test_a_code_that_reads_as_too_large_a_number_stays_text():
    monitor = Monitor(explain="build", examples=1)
    monitor.update_many({"y_true": [1], "y_pred": [0], "build": ["7e91234"]})
    assert monitor.report().to_dict()["examples"][0]["key"] == {"build": "7e91234"}
