"""A score for each class, for `class_scores`: from columns, lists or maps to one table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamtally._core import Label
from streamtally.events import arrays, columns, containers, values
from streamtally.events.arrays import Raw
from streamtally.events.columns import Faults
from streamtally.events.limits import MAX_SCORED_CLASSES
from streamtally.events.objects import PLAIN, plain
from streamtally.events.values import Fault
from streamtally.tallies.coded import Coded

MENDS = {
    "missing_score": "Fill it in, or leave out `class_scores`.",
    "bad_score": "Give one finite number for each class, and for no other. Check `classes`.",
}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


@dataclass(frozen=True, slots=True)
class ScoreTable:
    """A row for each event and a column for each class. NaN is a score that was not given."""

    classes: tuple[Label, ...]  # as `in_order` puts them
    scores: NDArray[np.floating[Any]]
    from_maps: bool = False  # then a probability that is left out is 0

    def __getitem__(self, rows: slice | NDArray[Any]) -> ScoreTable:
        return replace(self, scores=self.scores[rows])

    def highest(self) -> Coded:
        """Each row's class with the highest score: in a tie the first, as by argmax."""
        given = np.where(np.isnan(self.scores), -np.inf, self.scores)
        return Coded(given.argmax(axis=1), self.classes)

    def places_of(self, labels: Coded) -> NDArray[np.int64]:
        """The column of each row's label, or -1."""
        place = {str(label): at for at, label in enumerate(self.classes)}
        places = np.array([place.get(str(each), -1) for each in labels.values], np.int64)
        return places.take(labels.codes)

    def among_highest(self, labels: Coded, k: int) -> NDArray[np.bool_]:
        """Whether each label has one of the `k` highest scores. Ties go as in scikit-learn."""
        place = self.places_of(labels)[:, None]
        own, later = np.take_along_axis(self.scores, place, 1), np.arange(len(self.classes)) > place
        return np.asarray(((self.scores > own) | (self.scores == own) & later).sum(axis=1) < k)

    def with_classes(self, classes: Sequence[Label]) -> ScoreTable:
        """These columns, of which those that it lacks are NaN."""
        if tuple(classes) == self.classes:
            return self
        places = self.places_of(Coded(np.arange(len(classes)), classes))
        scores = self.scores[:, places]
        scores[:, places < 0] = np.nan
        return replace(self, classes=tuple(classes), scores=scores)


def in_order(classes: Iterable[Label]) -> tuple[Label, ...]:
    """One order for every source, so that their counts add up."""
    distinct = set(classes)
    return tuple(sorted(distinct, key=str if str in set(map(type, distinct)) else None))


def of_columns(by_class: Mapping[Label, NDArray[Any]]) -> ScoreTable:
    classes = in_order(by_class)
    parts = [by_class[label] for label in classes]
    if len({part.dtype for part in parts}) > 1:
        parts = list(map(arrays.in_64_bits, parts))
    return ScoreTable(classes, np.column_stack(parts))


def packed(table: ScoreTable) -> list[Coded]:
    """Two columns of bytes, for a join to hold: what the scores are for, and each row's scores."""
    size, heading = len(table.scores), msgspec.msgpack.encode((table.classes, table.from_maps))
    rows = [row.tobytes() for row in arrays.in_64_bits(table.scores).astype("<f8")]
    return [Coded(np.zeros(size, np.int32), [heading]), Coded(np.arange(size), rows)]


def unpacked(headings: Coded, rows: Coded) -> ScoreTable:
    """The rows that `packed` gave, perhaps of several tables."""
    known = [msgspec.msgpack.decode(heading) for heading in headings.values]
    classes = in_order(chain.from_iterable(own for own, _ in known))
    scores = np.empty((len(rows), len(classes)))
    for code, (own, _) in enumerate(known):
        chosen = headings.codes == code
        data = b"".join([rows.values[at] for at in rows.codes[chosen].tolist()])
        table = ScoreTable(tuple(own), np.frombuffer(data, "<f8").reshape(-1, len(own)))
        scores[chosen] = table.with_classes(classes).scores
    return ScoreTable(classes, scores, any(from_maps for _, from_maps in known))


def read(column: Raw, classes: Sequence[Label]) -> tuple[ScoreTable, Faults]:
    """One column of lists or maps. Without `classes`, a list's are 0, 1, 2 and so on."""
    kind: Any = None if isinstance(column, list) else column.type
    if isinstance(kind, _LISTS) and not pa.types.is_nested(kind.value_type):
        assert not isinstance(column, list)
        import pyarrow.compute as pc

        missing = arrays.nulls(column)
        lengths = np.where(missing, 0, arrays.to_numpy(pc.list_value_length(column)))
        faults = (missing * Fault.MISSING.value).astype(np.uint8)
        return _of_lists(column.flatten(), lengths, faults, classes)
    found = [_container(cell) for cell in containers.cells(column)]
    kinds = Counter(map(type, found))
    kind = dict if kinds[dict] > kinds[list] else list
    codes = (
        0 if type(c) is kind else c.value if type(c) is Fault else Fault.BAD.value for c in found
    )
    faults = np.fromiter(codes, np.uint8, len(found))
    usable: list[Any] = [cell if type(cell) is kind else kind() for cell in found]
    lengths = np.fromiter(map(len, usable), np.int64, len(usable))
    if kind is list:
        return _of_lists(_scalars(chain.from_iterable(usable)), lengths, faults, classes)
    return _of_maps(usable, lengths, faults, classes)


def _container(cell: Any) -> Any:
    found = containers.read(cell)
    if isinstance(found, str):
        return Fault.MISSING if not found or found in values.NA_WORDS else Fault.BAD
    if isinstance(found, list) and len(found) == 1 and isinstance(found[0], list):
        found = found[0]  # a batch of one
    if isinstance(found, list) and found and isinstance(found[0], dict):  # as a pipeline gives
        try:
            return {each["label"]: each["score"] for each in found}
        except (KeyError, TypeError):
            return Fault.BAD
    if isinstance(found, dict) and None in found.values():  # A struct has nulls for absent keys.
        return {key: score for key, score in found.items() if score is not None}
    return found


def _scalars(items: Iterable[Any]) -> list[Any]:
    flat = list(items)
    if set(map(type, flat)) <= {float, int}:
        return flat
    return [item if type(item) in PLAIN else "?" for item in map(plain, flat)]


def _numbers(flat: Raw, rows: NDArray[Any], faults: NDArray[np.uint8]) -> NDArray[Any]:
    """The items as floats. If one is not a number, its row is marked in `faults`."""
    scores, own = columns.numbers(flat) if len(flat) else (np.zeros(0), None)
    if own is not None:
        faults[rows[own > 0]] = own[own > 0]
    return scores


def _of_lists(
    flat: Raw, lengths: NDArray[Any], faults: NDArray[np.uint8], classes: Sequence[Label]
) -> tuple[ScoreTable, Faults]:
    if not classes:
        usual = np.bincount(lengths[(lengths >= 2) & (lengths <= MAX_SCORED_CLASSES)], minlength=3)
        classes = range(max(int(usual.argmax()), 2))
        faults[lengths > MAX_SCORED_CLASSES] = Fault.TOO_LARGE.value
    fits, rows = lengths == len(classes), np.repeat(np.arange(len(lengths)), lengths)
    faults[~fits & (faults == 0)] = Fault.BAD.value
    scores = _numbers(flat, rows, faults)
    table = np.zeros((len(lengths), len(classes)), scores.dtype)
    table[fits] = scores[fits[rows]].reshape(-1, len(classes))
    return ScoreTable(tuple(classes), table).with_classes(in_order(classes)), faults


def _of_maps(
    maps: list[dict[Any, Any]],
    lengths: NDArray[Any],
    faults: NDArray[np.uint8],
    classes: Sequence[Label],
) -> tuple[ScoreTable, Faults]:
    meaning = partial(values.label, keep_na=True)
    keys = columns.coded(list(chain.from_iterable(maps)), meaning)[0]
    rows = np.repeat(np.arange(len(maps)), lengths)
    if not classes:
        uses: Counter[Any] = Counter()
        for label, count in zip(keys.values, np.bincount(keys.codes).tolist(), strict=True):
            uses[label] += count
        common = (label for label, _ in uses.most_common(MAX_SCORED_CLASSES))
        classes = [label for label in common if not isinstance(label, Fault)] or [0]
    scores = _numbers(_scalars(chain.from_iterable(map(dict.values, maps))), rows, faults)
    table = ScoreTable(in_order(classes), np.full((len(maps), len(classes)), np.nan), True)
    places = table.places_of(keys)
    table.scores[rows, places] = scores
    faults[rows[places < 0]] = Fault.BAD.value
    faults[(lengths == 0) & (faults == 0)] = Fault.MISSING.value
    return table, faults
