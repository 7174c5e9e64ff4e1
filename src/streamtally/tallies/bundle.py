"""Tallies to the saved format and back. Stored bytes are checked before the core sees them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamtally import codec
from streamtally._core import Dump, native, packed
from streamtally._errors import FormatError, InputError, show
from streamtally.codec.frame import damaged
from streamtally.tallies import bins
from streamtally.tallies.class_scores import ClassScores
from streamtally.tallies.confusion import Confusion
from streamtally.tallies.grouped import Grouped
from streamtally.tallies.labels import as_labels
from streamtally.tallies.multilabel import MultiLabel
from streamtally.tallies.scores import Scores
from streamtally.tallies.state import State
from streamtally.tallies.tally import Tally
from streamtally.windows import KINDS, Last

_TALLIES: dict[str, Any] = {k._kind: k for k in (Confusion, Scores, ClassScores, MultiLabel)}


def from_bytes(data: bytes | bytearray | memoryview, part: str | None = None) -> Any:
    """The tally that `to_bytes` saved. Raises FormatError if the bytes are cut off or altered.

    What the command saves holds several tallies: this gives the first, or the one named `part`.
    """
    tallies = {saved.name: saved for saved in codec.decode(data).tallies}
    if part is None and not tallies:
        raise FormatError("This saved file holds no tally. Count some events, and save it again.")
    if part is not None and part not in tallies:
        raise InputError(f"There is no part {show(part)}. Choose from {show(list(tallies))}.")
    return _restore(next(iter(tallies.values())) if part is None else tallies[part])


def load(path: str | os.PathLike[str], part: str | None = None) -> Any:
    """The tally in a file that `save` or `--save` wrote; `part` is as in `from_bytes`."""
    try:
        return from_bytes(codec.read_saved(path), part)
    except FormatError as error:
        raise FormatError(f"Cannot load {os.fspath(path)!r}. {error}") from None


def pack(tallies: Mapping[str, Tally], notes: dict[str, Any]) -> bytes:
    return codec.encode(codec.SavedFile([_save(*entry) for entry in tallies.items()], notes))


def unpack(data: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    saved = codec.decode(data)
    return {tally.name: _restore(tally) for tally in saved.tallies}, saved.notes


def _save(name: str, tally: Tally) -> codec.SavedTally:
    with tally._guard:
        state = tally._export()
    grouped = tally if isinstance(tally, Grouped) else None
    pattern = tally if grouped is None else grouped._pattern
    settings, window = pattern._settings(), tally._window
    if "scale" in settings:
        settings["bins"] = bins.NAMES[settings["scale"]]
    stored = native.record_type(tally._store.width).newbyteorder("<")
    return codec.SavedTally(
        name=name,
        kind=pattern._kind,
        settings=settings,
        window=codec.SavedWindow(window._name, window._shape(), window._max_future),
        by=None if grouped is None else grouped.by,
        max_groups=None if grouped is None else grouped._max_groups,
        labels=state.labels,
        stores=[
            codec.SavedStore(
                key, dump.clock, dump.mark, dump.too_old, dump.records.astype(stored).tobytes()
            )
            for key, dump in [(None, state.main), *state.groups.items()]
        ],
    )


def _restore(saved: codec.SavedTally) -> Tally:
    try:
        tally = _empty(saved)
        labels = as_labels(saved.labels, [])
        if not tally._shifts and labels != tally._book.labels:
            raise damaged("its labels are not those of its settings")
        tally._book.reset(labels)
        tally._check_labels(dict.fromkeys(labels, ""))
        keys = [store.group for store in saved.stores]
        groups = [tally._key(key) for key in keys[1:]] if isinstance(tally, Grouped) else []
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


def _empty(saved: codec.SavedTally) -> Tally:
    settings = dict(saved.settings)
    scheme = settings.pop("bins", None)
    if saved.kind not in _TALLIES or scheme != bins.NAMES.get(str(settings.get("scale"))):
        raise FormatError(
            f"This release does not know the saved tally's kind ({show(saved.kind)}) or bins "
            f"({show(scheme)}). Upgrade streamtally."
        )
    try:
        window = KINDS[saved.window.kind]._from_shape(saved.window.shape, saved.window.max_future)
        tally: Tally = _TALLIES[saved.kind](window=window, **settings)
    except (KeyError, TypeError):
        raise damaged("its settings are not those of its kind") from None
    if window._shape() != saved.window.shape or tally._settings() != settings:
        raise damaged("its settings are incomplete")
    return tally if saved.by is None else Grouped(tally, saved.by, saved.max_groups or 0)


def _checked(tally: Tally, store: codec.SavedStore) -> Dump:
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
