"""The compiled steps between a file and its counts, against plain Python."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

from streamtally._core import native
from streamtally.events import arrays, columns, times
from streamtally.events.calendar import MINUTE_NANOS, calendar_of
from streamtally.sources import plain_cells
from streamtally.sources.kafka.cluster import by_partition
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


@pytest.mark.parametrize("topic", ["a", None])
def test_messages_are_split_by_partition_in_their_order(topic):
    rng, topics = np.random.default_rng(0), ["a"] if topic else ["a", "b"]
    messages = [
        SimpleMessage(str(rng.choice(topics)), int(rng.integers(3)), offset, rng.random() < 0.1)
        for offset in range(200)
    ]
    partitions, notices = by_partition(tuple(messages), topic)
    assert sorted(notices) == sorted(own for own in messages if own.is_notice) != []
    assert len(partitions) == 3 * len(topics)
    for own in partitions:
        expected = [m for m in messages if m[:2] == (own.topic, own.partition) and not m.is_notice]
        assert own.messages == expected
        assert own.offsets.tolist() == [m.at for m in expected]
        assert own.times().tolist() == [1000 + m.at for m in expected]
    assert by_partition([], topic) == ([], [])


class SimpleMessage(NamedTuple):
    of_topic: str
    of_partition: int
    at: int
    is_notice: bool

    def topic(self):
        return self.of_topic

    def partition(self):
        return self.of_partition

    def offset(self):
        return self.at

    def timestamp(self):
        return 1, 1000 + self.at

    def error(self):
        return "an error" if self.is_notice else None


def test_values_are_joined_as_lines_unless_one_is_missing_or_too_long():
    assert native.join_lines([b"ab", b"", b"c"] * 20, 2) == b"ab\n\nc\n" * 20
    assert native.join_lines([b"ab", None], 2) is native.join_lines([b"abc"], 2) is None


def test_varints_come_back_and_a_broken_one_is_refused():
    numbers = np.array([0, 127, 128, 300, 2**63 - 1, -1, -(2**63)])
    data = native.pack_varints(numbers.view(np.uint64))
    assert data.startswith(b"\x00\x7f\x80\x01\xac\x02")
    assert native.unpack_varints(data).tolist() == numbers.tolist()
    for broken in data[:-1], b"\x80" * 10 + b"\x01":
        with pytest.raises(ValueError, match="no end"):
            native.unpack_varints(broken)
