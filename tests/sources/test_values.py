"""What values mean. Saved tallies depend on every line of these tables."""

import json
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamtally.events import columns, times, values
from streamtally.events.times import TimeStyle
from streamtally.events.values import Fault

NOON = int(datetime(2024, 3, 15, 12, tzinfo=UTC).timestamp()) * 10**9
HOUR = 3600 * 10**9


def same(a, b):
    return a == b and type(a) is type(b)


@pytest.mark.parametrize(
    ("raws", "expected"),
    [
        ([1, 1.0, True, "1", b" 1 ", "1.0", "+1", "true", "TRUE", "True", Decimal("1.00")], 1),
        (["1.000000000000000000e+00", "1e+00"], 1),
        ([0, -0.0, False, "FALSE", "-0.0"], 0),
        ([2**63 - 1, "9223372036854775807", "9223372036854775807.0"], 2**63 - 1),
        ([2**63, "9223372036854775808"], "9223372036854775808"),
        ([0.5, "0.5"], "0.5"),
        (["007"], "007"),
        (["2E3"], "2E3"),
        (["1_000"], "1_000"),
        (["None"], "None"),
        (["caf\xe9", "cafe\u0301", b"caf\xc3\xa9", "\xa0caf\xe9\0"], "caf\xe9"),
        (["a b", "a\xa0b"], "a b"),
        ([None, "", " ", "NA", "null", "NULL", "NaN", float("nan"), "#N/A", "\\N"], Fault.MISSING),
        (["x" * 4096], "x" * 4096),
        (["x" * 4097, "9" * 5000], Fault.TOO_LARGE),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_labels(raws, expected):
    assert all(same(values.label(raw), expected) for raw in raws)


def test_lookalikes_share_a_key():
    alike = [["dog", "DOG", "dog.", "\uff44og"], ["it's", "it\u2019s"], [7, "007"], [0, "00"], [70]]
    keys = [set(map(values.likeness, labels)) for labels in alike]
    assert [len(key) for key in keys] == [1] * 5
    assert len(set().union(*keys)) == 5


def test_keep_na_keeps_the_words_but_not_the_gaps():
    found = [values.label(raw, keep_na=True) for raw in ("NA", "null", "", None)]
    assert found == ["NA", "null", Fault.MISSING, Fault.MISSING]


@pytest.mark.parametrize(
    ("raws", "expected"),
    [
        ([2015, "2015", b" 2015"], 2015),
        ([-3, "-3"], -3),
        (["007"], "007"),
        (["NA"], "NA"),
        (["1.10"], "1.10"),
        ([1.0, "1.0"], 1),
        ([True, "True", "TRUE"], "true"),
        ([datetime(2024, 1, 2), np.datetime64("2024-01-02", "ns"), "2024-01-02"], "2024-01-02"),
        ([None, "", float("nan")], None),
    ],
)
def test_group_values(raws, expected):
    assert all(same(values.group(raw), expected) for raw in raws)


@pytest.mark.parametrize(
    ("raws", "expected"),
    [
        (["0.07", "0,07", "7%", "7 %", "7e-2", ".07", " 0.07 "], 0.07),
        (["1234.5", "1,234.5", "1.234,5", "1 234,5", "1'234.5", "1\u202f234,5"], 1234.5),
        (["1,234,567", "1.234.567"], 1234567),
        (["\u22122"], -2),
        (["inf", "1e999", "high", "1_0", "1,2,3", "0x10"], Fault.BAD),
        (["", "NA", "nan", None], Fault.MISSING),
    ],
)
def test_numbers(raws, expected):
    assert [values.number(raw) for raw in raws] == [expected] * len(raws)


@pytest.mark.parametrize(
    ("raws", "expected"),
    [
        (["2024-03-15T12:00:00Z", "2024-03-15 12:00", "2024-03-15 12:00:00 UTC"], NOON),
        (["2024-03-15T17:30:00+05:30", "2024-03-15 08:00:00-04", "20240315T130000+0100"], NOON),
        (["15/03/2024 12:00", "3/15/2024 12:00 PM", "15.03.24 12:00", "2024/03/15 12:00"], NOON),
        (["Fri, 15 Mar 2024 12:00:00 GMT", "March 15, 2024 12:00", "15-Mar-24 12:00"], NOON),
        ([NOON, NOON // 10**3, NOON // 10**6, NOON // 10**9, NOON / 10**9, str(NOON)], NOON),
        (["2024-03-15", "3/15/2024 12:00 AM"], NOON - 12 * HOUR),
        (["2024-03-15T12:00:00.123456789", NOON + 123456789], NOON + 123456789),
        (["1710504000.1", 1710504000.1, 1710504000100.0], NOON + 10**8),
        (["01/02/2024", "1-2-2024"], Fault.AMBIGUOUS),
        (["2024-02-30", "9999-12-31", "2024-03-15 12:00 EST", "soon", True, 1e30], Fault.BAD),
        (["", None, "NaT", "NA"], Fault.MISSING),
    ],
)
def test_times(raws, expected):
    assert [times.time(raw, TimeStyle()) for raw in raws] == [expected] * len(raws)


@given(st.datetimes(datetime(1700, 1, 1), datetime(2250, 1, 1)), st.integers(-720, 840))
def test_iso_times_agree_with_datetime(naive, minutes):
    moment = naive.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    micros = (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)
    assert times.time(moment.isoformat(), TimeStyle()) == micros * 1000


def outcomes(converted):
    column, faults = converted
    column = column.to_pylist() if isinstance(column, pa.Array) else column.tolist()
    faults = [0] * len(column) if faults is None else faults
    return [Fault(fault) if fault else value for value, fault in zip(column, faults, strict=True)]


NUMERIC = st.one_of(
    st.floats(),
    st.integers(-(2**64), 2**64),
    st.integers(0, 2 * 10**9),
    st.floats(0, 2e9),
    st.sampled_from(
        [None, True, "NA", "", "1,234", "1.234", "0,123", "12,5", "7.0", "nan", "-nan"]
    ),
    st.text("0123456789.,e-+ ", max_size=6),
)
MOMENTS = st.datetimes().flatmap(
    lambda t: st.sampled_from(
        [t.isoformat(), f"{t}Z", f"{t} UTC", f"{t}+0530", f"{t}-99", str(t.date())]
    )
)


def raw_forms(raws):
    """The values as JSON would bring them, and as a CSV would."""
    texts = ["" if raw is None else json.dumps(raw).strip('"') for raw in raws]
    return (raws, raws), (pa.array([text.encode() for text in texts], pa.binary()), texts)


@settings(max_examples=200)
@given(st.lists(NUMERIC | MOMENTS, max_size=4), st.sampled_from(["", ",", ".", ".,"]))
def test_a_column_means_what_its_values_mean_alone(raws, doubtful):
    for column, each in raw_forms(raws):
        numbers = outcomes(columns.numbers(column, doubtful))
        assert numbers == [values.number(raw, doubtful) for raw in each]
        instants = outcomes(columns.instants(column, TimeStyle()))
        assert instants == [times.time(raw, TimeStyle()) for raw in each]
        assert outcomes(columns.identifiers(column)) == [values.identifier(raw) for raw in each]


@settings(max_examples=200)
@given(
    st.lists(st.text("0123456789./", max_size=21), min_size=1, max_size=3)
    | st.lists(st.text("01.+eNA x", max_size=6), min_size=1, max_size=3),
    st.sampled_from([pa.binary(), pa.string(), pa.large_string()]),
)
def test_plain_times_and_ids_mean_the_same_without_a_pattern(texts, kind):
    column = pa.array(["left out", *texts]).cast(kind)[1:]
    instants = outcomes(columns.instants(column, TimeStyle()))
    assert instants == [times.time(text, TimeStyle()) for text in texts]
    assert outcomes(columns.identifiers(column)) == [values.identifier(text) for text in texts]
