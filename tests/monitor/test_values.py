"""A program's own values and frames count as the same rows of a log would."""

import datetime
import enum
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamtally import InputError, Monitor, from_bytes

from .logs import assert_equal, simulated


class Verdict(enum.Enum):
    HAM = "ham"
    SPAM = "spam"


class Flag(enum.Enum):
    ON = 1


class Unprintable:
    def __str__(self):
        raise RuntimeError


def counted(*events, **settings):
    monitor = Monitor(**settings)
    for event in events:
        monitor.update(event)
    return monitor.report()


ONES = [True, np.True_, np.uint8(1), 1.0, np.float32(1), "1", b"1", Decimal(1), Flag.ON]
ONES += [np.array(1), np.array([[1]]), pd.Series([1], index=[5]), pl.Series([1]), pa.scalar(1)]


@pytest.mark.parametrize("one", ONES, ids=lambda one: type(one).__name__)
def test_every_form_of_one_is_the_label_1(one):
    overall = counted({"y_true": 1, "y_pred": one}, {"y_true": one, "y_pred": 1}).overall.to_dict()
    assert (overall["labels"], overall["matrix"]) == ([1], [[2]])


def test_an_enum_is_its_value():
    events = [{"y_true": "spam", "y_pred": each} for each in Verdict]
    report = counted(*events, pos_label=Verdict.SPAM)
    assert (report.pos_label, report.overall.recall) == ("spam", 0.5)


def test_false_can_be_the_positive_label():
    assert counted({"y_true": False, "y_pred": False}, pos_label=False).overall.recall == 1


@pytest.mark.parametrize(
    ("value", "reason"),
    [(each, "missing_true") for each in (None, np.nan, pd.NA, pd.NaT)]
    + [(each, "wrong_type") for each in ([1, 0], np.ones(2), {"a": 1}, object(), Unprintable())],
    ids=lambda each: each if isinstance(each, str) else type(each).__name__,
)
def test_an_odd_value_costs_only_its_own_event(value, reason):
    good, odd = {"y_true": 1, "y_pred": 1}, {"y_true": value, "y_pred": 1}
    with pytest.warns(UserWarning, match=reason):
        report = counted(good, good, odd, good)
    assert (report.events, report.skipped) == (3, {reason: 1})
    with pytest.raises(InputError, match=reason):
        counted(good, odd, strict=True)


@pytest.mark.parametrize(
    "time",
    [
        datetime.datetime(2026, 1, 1),
        datetime.date(2026, 1, 1),
        pd.Timestamp("2026-01-01 01:00", tz="Europe/Berlin"),
        np.datetime64("2026-01-01", "ns"),
        1_767_225_600,
        "2026-01-01T00:00:00Z",
    ],
    ids=lambda time: type(time).__name__,
)
def test_every_form_of_a_time(time):
    report = counted({"y_true": 1, "y_pred": 1, "t": time}, time="t", tumbling="1m").to_dict()
    assert [period["start"] for period in report["history"]] == ["2026-01-01T00:00:00Z"]


def test_a_float32_score_at_the_threshold_is_positive():
    assert counted({"y_true": 1, "score": np.float32(0.7)}, threshold=0.7).overall.recall == 1


def test_an_event_may_be_changed_once_it_is_handed_over():
    monitor, event = Monitor(pred="out.label"), {"y_true": 1, "out": {"label": np.zeros(1, int)}}
    for label in (1, 1, 0, 0):
        event["out"]["label"][0] = label
        monitor.update(event)
    assert monitor.report().overall.recall == 0.5


def test_text_that_is_no_unicode_can_still_be_saved():
    monitor = Monitor(by="site")
    monitor.update({"y_true": 1, "y_pred": 1, "site": "a\udc80"})
    assert [group.key for group in from_bytes(monitor.to_bytes()).report().groups] == [
        {"site": "a?"}
    ]


@pytest.mark.parametrize("settings", [{"true": "y_ture"}, {"by": "stie"}], ids=["true", "by"])
def test_a_mistyped_column_is_named_at_the_first_event(settings):
    with pytest.warns(UserWarning, match="no column .* Try `"):
        Monitor(**settings).update({"y_true": 1, "y_pred": 1, "site": "a"})


def test_rows_that_a_log_loses_are_warned_of(tmp_path):
    (log := tmp_path / "log.csv").write_text("y_true,y_pred\n1,1\n,1\n")
    with pytest.warns(UserWarning, match="missing_true"):
        monitor = Monitor().read(log)
    with warnings.catch_warnings(action="error"):  # A sum has nothing new to tell.
        assert (Monitor() + monitor).report().skipped == {"missing_true": 1}


def test_scores_that_a_stray_label_costs_are_warned_of():
    events = [{"y_true": label, "y_pred": 1, "score": 0.9} for label in (0, 1, "unknown")]
    with pytest.warns(UserWarning, match="Scores are left out"):
        assert counted(*events).overall.roc_auc is None


def test_a_number_is_no_lookalike_of_its_own_text(tmp_path):
    (log := tmp_path / "log.csv").write_text("y_true,score\n2,0.9\n3,0.1\n")
    Monitor(pos_label=2).read(log).save(saved := tmp_path / "saved.tally")
    report = Monitor().read(saved, log).report()
    assert (report.overall.support, report.warnings) == (2, ())


def test_a_printed_report_points_to_methods_for_the_rest():
    events = [{"y_true": 1, "y_pred": 0, "site": i % 30} for i in range(1500)]
    report = counted(*events, by="site", alert="recall<0.9")
    assert "to_frame() lists all" in str(report)
    assert "more; see to_dict()" in str(report)
    assert "for site=29" in report._repr_html_()


FORMS = {
    "pandas": lambda log: log,
    "nullable": lambda log: log.convert_dtypes(),
    "backed by Arrow": lambda log: log.convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda log: log.astype("category"),
    "named index": lambda log: log.set_index(["ts", "site"]),
    "Polars": pl.from_pandas,
    "Arrow": pa.table,
    "record array": lambda log: log.to_records(),
    "dict of lists": lambda log: log.to_dict("list"),
    "list of dicts": lambda log: log.to_dict("records"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_frame_counts_as_its_file(tmp_path, form):
    log, monitor = simulated(300), Monitor(by="site", weight="w", time="ts", tumbling="1h")
    log.to_parquet(path := tmp_path / "log.parquet")
    expected = monitor.clone().read(path).report().to_dict()
    monitor.update_many(form(log))
    assert_equal(monitor.report().to_dict(), expected)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_dots_reach_into_the_structs_of_a_frame(form):
    monitor = Monitor(score="out.p")
    monitor.update_many(form({"y_true": [1, 1], "out": [{"p": 0.9}, {"p": 0.2}]}))
    assert monitor.report().overall.recall == 0.5


@pytest.mark.parametrize(
    ("method", "given", "mend"),
    [
        ("update", pd.DataFrame({"y_true": [1], "y_pred": [1]}), r"update_many\(\)"),
        ("update_many", {"y_true": 1, "y_pred": 1}, r"update\(\)"),
        ("update_many", "log.csv", r"read\(\)"),
        ("update_many", pl.LazyFrame({"y_true": [1], "y_pred": [1]}), r"collect\(\)"),
        ("update_many", {"y_true": [1, 0], "y_pred": [1]}, "differ in length"),
        ("update_many", {"y_true": [1, 0], "y_pred": [0.9, 0.2]}, "`score`"),
        ("update_many", {"y_true": ["ham", "spam"], "score": [0.1, 0.9]}, "`pos_label`"),
    ],
)
def test_a_wrong_call_names_its_mend_and_counts_nothing(method, given, mend):
    monitor = Monitor()
    with pytest.raises(InputError, match=mend):
        getattr(monitor, method)(given)
    assert (monitor.report().events, monitor.report().skipped) == (0, {})
