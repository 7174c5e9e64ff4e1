import numpy as np
import pytest

from streamtally._errors import InputError
from streamtally.events.fields import Columns, Fields
from streamtally.events.skips import Skips
from streamtally.sources.messages import JsonDecoder

from .gather import gather


@pytest.mark.parametrize(
    ("fields", "available", "expected"),
    [
        (Fields(), ["y_true", "y_pred"], Columns("y_true", "y_pred")),
        (Fields(), ["Y_TRUE", "y_score"], Columns("Y_TRUE", None, "y_score")),
        (Fields(), ["Y_TRUE", "y_true", "y_score", "score"], Columns("y_true", None, "score")),
        (Fields(score="y_pred"), ["y_true", "y_pred"], Columns("y_true", None, "y_pred")),
        (Fields(score=""), ["y_true", "y_pred", "score"], Columns("y_true", "y_pred")),
        (
            Fields(carries="truth", id=("k",)),
            ["k", "y_true", "y_pred"],
            Columns("y_true", id=("k",)),
        ),
        (Fields(carries="predictions", true="t"), ["y_pred"], Columns(None, "y_pred")),
    ],
)
def test_columns_are_found(fields, available, expected):
    assert fields.find(available, "log") == expected


@pytest.mark.parametrize(
    ("fields", "available", "message"),
    [
        (Fields(), ["predicted_label", "label"], "Try `true='label'` `pred='predicted_label'`"),
        (Fields(), ["y_true", "churn prob"], "Try `score='churn prob'`"),
        (Fields(), ["y_true", "x"], "columns are 'y_true', 'x'. Name one with `pred` or `score`"),
        (Fields(pred="p"), ["y_true", "y_pred", "score"], "no column 'p' for `pred`"),
        (Fields(by=("contry",)), ["y_true", "y_pred", "country"], "Try `by='country'`"),
        (Fields(time="t"), ["y_true", "y_pred", "meta.t"], "Try `time='meta.t'`"),
        (Fields(), ["y_true", "y_true", "y_pred"], "2 columns named 'y_true'"),
    ],
)
def test_a_miss_names_the_mend(fields, available, message):
    with pytest.raises(InputError, match=message):
        fields.find(available, "log")


@pytest.mark.parametrize("rows", [slice(1, None), np.array([False, True, True]), np.array([1, 2])])
def test_take_keeps_the_columns_in_step(rows):
    messages = [b'{"y_true": 1, "score": %d, "k": %d}' % (i, i) for i in range(3)]
    batch = JsonDecoder(Fields(id=("k",), weight="k", time="k")).decode([None, *messages])
    part = batch.take(rows)
    found = gather([part])
    assert (found.score, found.weight, found.id) == ([1, 2], [1, 2], ["1", "2"])
    assert (found.time, part.where(0), found.skipped) == ([10**9, 2 * 10**9], "message 2", {})


def test_skips_add_up_and_keep_the_first_example():
    first, second = Skips(), Skips()
    first.add("bad_score", 2, "line 1", "'x'")
    second.add("bad_score", 3, "line 9", "'y'")
    second.add("cut_off", 1, "line 10", "'1,'")
    assert first.merge(second).counts == {"bad_score": 5, "cut_off": 1}
    assert (first.examples["bad_score"].where, first.total, second.total) == ("line 1", 6, 4)
