"""Adds events to a tally's stores. A call counts all of its events or, if it raises, none."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from streamtally._core import Dump, Label, Records, native
from streamtally._errors import ClassLimitError, Error, InputError, show
from streamtally.tallies import state as states
from streamtally.tallies.chunks import Chunk, UpdateInput
from streamtally.tallies.state import Key, State
from streamtally.windows import AllTime, Window
from streamtally.windows.base import whole_number

CHUNK_CELLS = 131_072  # cells encoded at a time, so that memory does not grow with a batch
MOST_CLASSES = 2**20


class Accumulator(native.Counter):
    """Holds a tally's counts: a codebook of labels, a main store, and a store for each group."""

    _window: Window
    _second: ClassVar[str] = "y_pred"  # the name of `update`'s argument after y_true
    _shifts: tuple[int, ...]  # the halves of a cell's key (HIGH, LOW) that hold a label's code

    def _setup(self, window: Window | None, width: int, max_classes: int = 10_000) -> None:
        if window is not None and not isinstance(window, Window):
            raise InputError(
                f"window={show(window)} is not a window. "
                "Give Last(1000), Sliding('1h'), Tumbling('1d'), Decay('10m') or None."
            )
        self._window = window or AllTime()
        self._max_classes = whole_number(max_classes, "max_classes", MOST_CLASSES)
        self._store = self._window._new_store(width)
        self._groups: dict[Key, native.Store] = {}

    # What each kind of tally supplies.

    def _columns(self, y_true: Any, other: Any) -> dict[str, Any]:
        """The two arguments of `update_many` by name, in a form that can be sliced."""
        raise NotImplementedError

    def _encode(self, chunk: Chunk, columns: list[Any]) -> None:
        """Check the columns, and fill in the chunk's cell keys."""
        raise NotImplementedError

    def _check_labels(self, found: dict[Label, str]) -> None:
        """Raise InputError if the labels are unfit. `found` maps each new one to its row's text."""

    def _cells_per_row(self, batch: UpdateInput) -> int:
        """About how many cells one event adds to, which decides the length of a chunk."""
        return 1

    def _add_plain_rows(self, batch: UpdateInput, start: int) -> int:
        """Count the rows of a long batch, from `start` on, that need no encoding; say how many."""
        return 0

    def _once_per_event(self, records: Records) -> Records:
        """A subset of the records that counts each event once, though it adds to many cells."""
        return records

    # Counting.

    def _update(self, y_true: Any, other: Any, w: Any, t: Any) -> None:
        self._count(UpdateInput(self._window, self._columns([y_true], [other]), w, t, single=True))

    def _count(self, batch: UpdateInput) -> None:
        step = max(CHUNK_CELLS // self._cells_per_row(batch), 64)
        with self._guard, Undo(self) as undo:
            # A short batch is checked whole before it is added. A long one is added in chunks, with
            # a backup of the tally to restore on error, unless the backup would take more memory
            # than encoding the whole batch at once.
            if batch.count > step:
                size = sum(store.size() for store in self._stores())
                if batch.count * self._cells_per_row(batch) > size:
                    undo.keep_copy()
                else:
                    step = batch.count
            start = 0
            while start < batch.count:
                if batch.count > step:
                    start += self._add_plain_rows(batch, start)
                if start < (stop := min(start + step, batch.count)):
                    chunk, columns = batch.slice(start, stop, self._book)
                    self._add(chunk, columns, undo)
                    self._hold_class_limit(ClassLimitError, chunk.admission.found)
                start = stop

    def _add(self, chunk: Chunk, columns: list[Any], undo: Undo) -> None:
        self._prepare(chunk, columns, undo)
        chunk.add_to(self._store)

    def _prepare(self, chunk: Chunk, columns: list[Any], undo: Undo) -> None:
        self._encode(chunk, columns)
        if chunk.admission.found:
            self._check_labels(chunk.admission.found)
        # These rows may expire old labels, so max_classes can only be checked after counting them.
        if len(self._book) > self._max_classes:
            undo.keep_copy()

    def _hold_class_limit(self, error: type[Error], found: dict[Label, str]) -> None:
        """Past max_classes, forget the labels that no cell uses; raise if too many remain."""
        if len(self._book) <= self._max_classes:
            return
        state = states.compacted(self._export().with_records(self._unfaded), self._shifts)
        if len(state.labels) > self._max_classes:
            label = state.labels[self._max_classes]
            raise error(
                f"The label {show(label)}{found.get(label, '')} is one more than max_classes "
                f"({self._max_classes:,}) allows. Check that these are labels, not ids or scores, "
                "or raise max_classes."
            )
        self._install(state)

    # The contents, as plain values. The caller holds `_guard`, the tally's lock.

    def _stores(self) -> list[native.Store]:
        """The main store, then each group's, all at the same clock."""
        if self._window._timed:
            clock = self._store.clock
            for store in self._groups.values():
                store.advance(clock)
        return [self._store, *self._groups.values()]

    def _export(self) -> State:
        main, *rest = map(Dump.of, self._stores())
        return State(self._book.labels[:], main, dict(zip(self._groups, rest, strict=True)))

    def _install(self, state: State) -> Self:
        """Replace the labels and all counts with those of `state`."""
        main, *rest = (self._window._restore(self._store.width, dump) for dump in state.dumps())
        self._book.reset(state.labels)
        self._store, self._groups = main, dict(zip(state.groups, rest, strict=True))
        return self

    def _copy_into(self, twin: Self) -> None:
        """Fills an empty clone a store at a time, so that no third copy is ever held."""
        width = self._store.width
        main, *rest = (self._window._restore(width, Dump.of(store)) for store in self._stores())
        twin._book.reset(self._book.labels[:])
        twin._store, twin._groups = main, dict(zip(self._groups, rest, strict=True))

    def _weight(self, records: Records) -> float:
        return float(self._once_per_event(records)["sums"][:, 0].sum())

    def _unfaded(self, records: Records) -> Records:
        """The records without the labels whose share has decayed below the store's floor."""
        floor = self._store.floor
        return states.without_faded(records, self._shifts, floor and floor * self._weight(records))


class Undo:
    """If the block raises, restores a tally's labels, and its counts if `keep_copy` was called."""

    def __init__(self, tally: Accumulator) -> None:
        self._tally, self._known = tally, len(tally._book)
        self._copy: State | None = None

    def keep_copy(self) -> None:
        """Call this before any change to the counts that a later step may have to take back."""
        if self._copy is None:
            state = self._tally._export()
            self._copy = state._replace(labels=state.labels[: self._known])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            return
        if self._copy is not None:
            self._tally._install(self._copy)
        elif issubclass(kind, Exception) and not issubclass(kind, MemoryError):
            # After KeyboardInterrupt or MemoryError, cells may already use the new codes, so the
            # new labels are dropped only after other errors.
            self._tally._book.reset(self._tally._book.labels[: self._known])
