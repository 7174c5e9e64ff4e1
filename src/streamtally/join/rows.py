"""Predictions and labels, in the form in which they wait for each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints, native
from streamtally.join.texts import Texts
from streamtally.tallies.coded import Coded

WIDTH = 4
_TIME, _KEPT_FROM, _SCORE, _WEIGHT = range(WIDTH)


@dataclass(frozen=True, slots=True)
class Rows:
    """A value is in MessagePack: a label, or a list of a prediction and its group's values."""

    ids: Texts
    numbers: Ints  # WIDTH of them for each row
    values: Texts
    places: Ints | None = None  # where the rows are in the pages, if they have been written

    @classmethod
    def of(
        cls, ids: Texts, times: Any, values: Texts, score: Any = None, weight: Any = None
    ) -> Rows:
        numbers = np.empty((len(ids), WIDTH), np.int64)
        numbers[:, _TIME] = numbers[:, _KEPT_FROM] = times
        floats = numbers.view(np.float64)
        floats[:, _SCORE] = np.nan if score is None else decimals(score)
        floats[:, _WEIGHT] = np.nan if weight is None else weight
        return cls(ids, numbers, values)

    @classmethod
    def chain(cls, parts: Sequence[Rows]) -> Rows:
        """The rows of all the parts, without their places."""
        return cls(
            Texts.chain([part.ids for part in parts]),
            np.concatenate([part.numbers for part in parts]),
            Texts.chain([part.values for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def time(self) -> Ints:
        """In nanoseconds."""
        return self.numbers[:, _TIME]

    @property
    def kept_from(self) -> Ints:
        """A row is kept for the wait from this time: its own, or a later prediction's."""
        return self.numbers[:, _KEPT_FROM]

    @property
    def score(self) -> Floats | None:
        return self._floats(_SCORE)

    @property
    def weight(self) -> Floats | None:
        return self._floats(_WEIGHT)

    @property
    def sample_prob(self) -> Floats:
        """A label's chance, which is kept in the column of weights. NaN stands for none."""
        return self.numbers[:, _WEIGHT].copy().view(np.float64)

    def _floats(self, column: int) -> Floats | None:
        floats = self.numbers[:, column].copy().view(np.float64)
        return None if np.isnan(floats).any() else floats

    def differ(self, one: NDArray[Any], other: NDArray[Any]) -> NDArray[np.bool_]:
        """Whether each pair of these rows has another value or score."""
        unlike: NDArray[np.bool_] = self.numbers[one, _SCORE] != self.numbers[other, _SCORE]
        return unlike | ~self.values.take(one).equals(self.values, other)

    def take(self, rows: NDArray[Any]) -> Rows:
        """The rows that a mask or an array of indices picks."""
        if rows.dtype == np.bool_:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
        places = None if self.places is None else self.places[rows]
        return Rows(self.ids.take(rows), self.numbers.take(rows, 0), self.values.take(rows), places)

    def kept_from_later(self, times: Ints) -> Rows:
        """A copy that is kept from these times, and is yet to be written."""
        numbers = self.numbers.copy()
        numbers[:, _KEPT_FROM] = times
        return Rows(self.ids, numbers, self.values)


def decimals(scores: NDArray[Any]) -> NDArray[Any]:
    """Scores in 64 bits, a float32 as the decimal that it stands for, which keeps its bin."""
    if scores.dtype == np.float32:
        from streamtally.events import arrays

        return arrays.in_64_bits(scores)
    return (scores.astype(str) if scores.dtype == np.float16 else scores).astype(np.float64)


def label_values(labels: Coded) -> Texts:
    return Texts.encoding(labels.values).take(labels.codes)


def prediction_values(columns: Sequence[Coded], details: Mapping[str, Coded] = {}) -> Texts:
    """Each row as a list of its values. Each distinct list is encoded once.

    The `details` go last, in one map, so that other columns may be asked for while rows wait.
    """
    columns = [*columns, *details.values()]
    codes = np.zeros(len(columns[0]), np.int32)
    for column in columns:
        pairs = codes.astype(np.int64) * len(column.values) + column.codes.astype(np.int64)
        codes, firsts = native.factorize_bits(pairs.view(np.uint64))
    lists = [[column.values[code] for code in column.codes[firsts].tolist()] for column in columns]
    if details:
        rows = zip(*lists[-len(details) :], strict=True)
        lists[-len(details) :] = [[dict(zip(details, row, strict=True)) for row in rows]]
    return Texts.encoding(list(zip(*lists, strict=True))).take(codes)


def prediction_columns(values: Texts) -> list[Coded]:
    """The columns that `prediction_values` was given, but for the details."""
    lists = values.decoded()
    plain = [own[:-1] if len(own) > 1 and type(own[-1]) is dict else own for own in lists.values]
    columns = (native.factorize_objects(list(own)) for own in zip(*plain, strict=True))
    return [Coded(codes[lists.codes], distinct) for codes, distinct in columns]


def prediction_details(values: Texts, names: Sequence[str]) -> dict[str, Coded]:
    """A row that came before one of these columns was asked for has no value in it."""
    lists = values.decoded()
    maps = [own[-1] if isinstance(own[-1], dict) else {} for own in lists.values]
    return {name: Coded(lists.codes, [own.get(name) for own in maps]) for name in names}
