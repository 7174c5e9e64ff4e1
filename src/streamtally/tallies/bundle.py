"""Tallies to the saved format and back. Stored bytes are checked before the core sees them.

Pickles refer to `from_bytes` by this module's name, so neither may be renamed.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from streamtally import codec
from streamtally._core import Dump, Ints, native, packed
from streamtally._errors import FormatError, InputError, show
from streamtally.codec.frame import damaged
from streamtally.tallies import bins
from streamtally.tallies.accumulator import Accumulator
from streamtally.tallies.labels import as_labels
from streamtally.tallies.state import Key, State
from streamtally.windows import KINDS, Last

GROUPED = "grouped"  # never a saved kind: a Grouped is saved as its pattern's kind, plus `by`
_CLASSES: dict[str, Any] = {}  # by `_kind`; filled as each kind of tally is defined


class Grouping(NamedTuple):
    """The arguments that a Grouped was made with."""

    pattern: Saveable
    by: list[str]
    max_groups: int


class Saveable(Accumulator):
    """Saving and pickling. A subclass that sets `_kind` is registered, so that it can be loaded."""

    _kind: ClassVar[str]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "_kind" in vars(cls):
            _CLASSES[cls._kind] = cls

    def _settings(self) -> dict[str, Any]:
        """The constructor's arguments, except the window."""
        raise NotImplementedError

    def _valid_keys(self, keys: Ints) -> bool:
        """Whether these cell keys, read from a file, are all ones that this tally could make."""
        raise NotImplementedError

    def _grouping(self) -> Grouping | None:
        """None, except in a Grouped."""
        return None

    def _key(self, key: Any) -> Key:
        """A group's key, checked and normalised. Only a Grouped has keys."""
        raise NotImplementedError

    def to_bytes(self) -> bytes:
        """The saved format. `streamtally.from_bytes` gives a tally that goes on as this one."""
        return pack({"tally": self}, {})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the saved format to a file, atomically. `streamtally.load` reads it."""
        codec.write_atomic(path, self.to_bytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (self.to_bytes(),)


def from_bytes(data: bytes) -> Any:
    return tally_in(codec.decode(data))


def tally_in(saved: codec.SavedFile, part: str | None = None) -> Any:
    """The file's first tally, or the one named `part`."""
    tallies = {tally.name: tally for tally in saved.tallies}
    if part is None and not tallies:
        raise FormatError("This saved file holds no tally. Count some events, and save it again.")
    if part is not None and part not in tallies:
        raise InputError(f"There is no part {show(part)}. Choose from {show(list(tallies))}.")
    return _restore(next(iter(tallies.values())) if part is None else tallies[part])


def pack(tallies: Mapping[str, Saveable], notes: dict[str, Any]) -> bytes:
    """One saved file that holds several named tallies, and notes of plain values."""
    return codec.encode(codec.SavedFile([_save(*entry) for entry in tallies.items()], notes))


def unpack(data: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    """The tallies by name, and the notes, that `pack` was given."""
    saved = codec.decode(data)
    return {tally.name: _restore(tally) for tally in saved.tallies}, saved.notes


def _save(name: str, tally: Saveable) -> codec.SavedTally:
    stored = native.record_type(tally._store.width).newbyteorder("<")
    with tally._guard:
        labels, dumps = tally._book.labels[:], map(Dump.of, tally._stores())
        stores = [  # One dump at a time, so that the cells are not held twice.
            codec.SavedStore(
                key, dump.clock, dump.mark, dump.too_old, dump.records.astype(stored).tobytes()
            )
            for key, dump in zip([None, *tally._groups], dumps, strict=True)
        ]
    grouped = tally._grouping()
    pattern = tally if grouped is None else grouped.pattern
    settings, window = pattern._settings(), tally._window
    if "scale" in settings:
        settings["bins"] = bins.NAMES[settings["scale"]]
    return codec.SavedTally(
        name=name,
        kind=pattern._kind,
        settings=settings,
        window=codec.SavedWindow(window._name, window._shape(), window._max_future),
        by=None if grouped is None else grouped.by,
        max_groups=None if grouped is None else grouped.max_groups,
        labels=labels,
        stores=stores,
    )


def _restore(saved: codec.SavedTally) -> Saveable:
    try:
        tally = _empty(saved)
        labels = as_labels(saved.labels, [])
        if not tally._shifts and labels != tally._book.labels:
            raise damaged("its labels are not those of its settings")
        tally._book.reset(labels)
        tally._check_labels(dict.fromkeys(labels, ""))
        keys = [store.group for store in saved.stores]
        groups = [tally._key(key) for key in keys[1:]] if saved.by is not None else []
    except InputError as error:
        raise damaged(f"it has a setting or label that cannot be ({error})") from None
    if keys != [None, *groups] or len(set(groups)) < len(groups):
        raise damaged("its groups do not match its settings")
    if len(labels) > tally._max_classes or len(groups) > (saved.max_groups or 0):
        raise damaged("it holds more than its own limits allow")
    main, *rest = dumps = [_checked(tally, store) for store in saved.stores]
    if tally._window._timed and any(dump.clock != main.clock for dump in rest):
        raise damaged("its groups have different clocks")
    tally._install(State(labels, main, dict(zip(groups, rest, strict=True))))
    if [store.size() for store in tally._stores()] != [len(dump.records) for dump in dumps]:
        raise damaged("it has cells that repeat or lie outside the window")
    return tally


def _empty(saved: codec.SavedTally) -> Saveable:
    """An empty tally with the saved kind, window, settings and grouping."""
    settings = dict(saved.settings)
    scheme = settings.pop("bins", None)
    known = saved.kind in _CLASSES and saved.kind != GROUPED
    if not known or scheme != bins.NAMES.get(str(settings.get("scale"))):
        raise FormatError(
            f"This release does not know the saved tally's kind ({show(saved.kind)}) or bins "
            f"({show(scheme)}). Upgrade streamtally."
        )
    try:
        window = KINDS[saved.window.kind]._from_shape(saved.window.shape, saved.window.max_future)
        tally: Saveable = _CLASSES[saved.kind](window=window, **settings)
    except (KeyError, TypeError):
        raise damaged("its settings are not those of its kind") from None
    if window._shape() != saved.window.shape or tally._settings() != settings:
        raise damaged("its settings are incomplete")
    if saved.by is not None:
        tally = _CLASSES[GROUPED](tally, saved.by, saved.max_groups or 0)
    return tally


def _checked(tally: Saveable, store: codec.SavedStore) -> Dump:
    """The saved store's contents. Raises FormatError for any that counting could not produce."""
    layout = native.record_type(tally._store.width)
    if len(store.records) % layout.itemsize:
        raise damaged("a cell is cut off")
    records = np.frombuffer(store.records, layout.newbyteorder("<"))
    dump = Dump(packed(records, layout), store.clock, store.mark, store.too_old)
    keys, n = dump.records["key"], dump.records["n"]
    if isinstance(tally._window, Last):
        counts_fit = ((n == 1) | ((n == 0) & (keys != native.NO_KEY))).all() and n[:1].all()
        keys = keys[keys != native.NO_KEY]
    else:
        counts_fit = (n > 0).all() and n.sum(dtype=np.float64) < 2**56
    if not (counts_fit and (dump.records["sums"] >= 0).all() and tally._valid_keys(keys)):
        raise damaged("it has a cell that cannot be")
    if not tally._window._accepts(dump):
        raise damaged("its clock cannot be")
    return dump
