"""The compiled steps between a file and its counts, against plain Python."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from streamtally.events import arrays, columns, times
from streamtally.events.calendar import MINUTE_NANOS, calendar_of
from streamtally.sources import plain_cells
from streamtally.sources.text import count_lines
from streamtally.trackers.history.counting import sums_by


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_lines_are_counted(rng):
    for size in 0, 1, 191, 192, 1000:
        for text in b"\n" * size, rng.integers(9, 12, size, np.uint8).tobytes():
            assert count_lines(text) == text.count(b"\n")


def test_columns_are_encoded_and_taken_as_arrow_does(rng):
    texts = ["é" * size for size in rng.integers(12, size=200)]
    for column in map(pa.array, (texts, rng.integers(-9, 2000, 200), rng.random(200).round(1))):
        column, rows = column[3:], rng.integers(197, size=50)
        assert arrays.encoded(column).equals(column.dictionary_encode())
        assert arrays.take(column, rows).equals(column.take(rows))


@pytest.mark.parametrize("most_digits", [15, 19])
def test_amounts_are_rounded_as_float_does(rng, most_digits):
    digits = ["".join(rng.choice(list("0123456789"), n)) for n in [*range(2, most_digits + 1)] * 30]
    texts = [f"{own[: (at := rng.integers(1, len(own)))]}.{own[at:]}" for own in digits]
    for own in texts, digits, [*texts, *digits]:
        assert columns.numbers(pa.array(own))[0].tolist() == list(map(float, own))


def test_seconds_mean_the_same_beside_a_time_in_another_unit(rng):
    seconds = np.r_[rng.uniform(0, 9.2e9, 1000), rng.uniform(0, 2, 1000), 0, 0.9999999, 2.5e-6]
    for other in 1.7e12, -1, np.nan:
        beside = times.from_epoch(np.r_[seconds, other])[0]
        assert times.from_epoch(seconds)[0].tolist() == beside[:-1].tolist()
        assert beside[-1] == {1.7e12: 17 * 10**17, -1: -(10**9)}.get(other, 0)


@pytest.mark.parametrize("step", ["1m", "1h", "day", "month"])
def test_times_find_their_periods(rng, step):
    calendar = calendar_of("Europe/Berlin")
    hours = 475_000 + rng.integers(-500, 500, 3000)
    for nanos in (own := hours * 60 * MINUTE_NANOS - rng.integers(2, size=3000)), np.sort(own):
        found = calendar.periods_of(step, nanos)
        expected = calendar.floor(step, nanos // MINUTE_NANOS)
        assert np.array(found.values)[found.codes].tolist() == expected.tolist()


def test_combinations_are_counted(rng):
    fields = [(rng.integers(size, size=2500), size) for size in (3, 1, 50, 2)]
    found, sums = sums_by(fields, None)
    counts = dict(zip(zip(*found, strict=True), sums[:, 0], strict=True))
    assert counts == Counter(zip(*(codes for codes, _ in fields), strict=True))


@pytest.mark.parametrize("width", [1, 3, 20_000])
def test_plain_cells_are_found_all_through_a_long_block(rng, width):
    sizes = rng.integers(4, size=(40_000 // width, width)).tolist()
    rows = [[b"x" * size for size in row] for row in sizes]
    lines, places = [b";".join(row) + b"\n" for row in rows], {"last": width - 1, "first": 0}

    def cells():
        return plain_cells.columns(b"".join(lines), len(rows), ";", width, places, ["first"])

    for name, column in cells().items():
        assert column.to_pylist() == [row[places[name]] for row in rows]
    lines[-1] = b";" + lines[-1]
    assert cells() is None
    lines[0] = lines[0].replace(b";", b"", 1)  # The number of cells is right again.
    assert cells() is None
