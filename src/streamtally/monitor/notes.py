"""What a saved ledger holds beside its tallies. docs/command.md describes the fields."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Annotated, Any, Self

import msgspec

from streamtally._errors import FormatError
from streamtally.monitor.counting import Counting
from streamtally.monitor.coverage import JoinCounts
from streamtally.monitor.detector import Saved
from streamtally.sources.batch import Example
from streamtally.tallies import Confusion, Grouped, Scores, Tally

NAMES = ("confusion", "scores", "groups", "group_scores")
_HEAVIEST_CELL = 1e200

_Count = Annotated[int, msgspec.Meta(ge=0)]


class SkipNotes(msgspec.Struct):
    """All that stands beside a lone tally."""

    skipped: dict[str, _Count] = {}
    examples: dict[str, Example] = {}

    @classmethod
    def read(cls, raw: dict[str, Any]) -> Self:
        try:
            return msgspec.convert(raw, cls)
        except msgspec.ValidationError as error:
            raise FormatError(f"Its notes are not a report's: {error}. Save it again.") from None


class Notes(SkipNotes, kw_only=True):
    """Fields may be added, with a default."""

    events: _Count
    threshold: float | None = None
    default_threshold: bool = False
    scale: Annotated[str, msgspec.Meta(pattern=r"\A(probability|real)\Z")] = "probability"
    text: bool = False
    had_scores: bool = False
    first_labels: list[int | str] = []
    alerts: list[Saved] = []
    join: JoinCounts | None = None
    arrived: _Count = 0
    unread: dict[str, str] = {}
    lookalikes: list[int | str] = []


def interpret(
    tallies: dict[str, Tally], raw: dict[str, Any]
) -> tuple[Counting, dict[str, Tally], Notes]:
    """The parts of a ledger, from a file that the command or a tally's own `save` wrote."""
    if list(tallies) == ["tally"]:
        tally = tallies["tally"]
        tallies = {_name(tally): tally}
        lone = SkipNotes.read(raw)
        notes = Notes(lone.skipped, lone.examples, events=tally._events() + tally.too_old)
        inner = _inner(tally)
        notes.text = str in map(type, [inner.pos_label, *tally._book.labels[:1]])
        if isinstance(inner, Scores):
            notes.scale, notes.had_scores, notes.default_threshold = inner.scale, True, True
    else:
        notes = Notes.read(raw)
    if not tallies or not math.isfinite(notes.threshold or 0):
        raise FormatError("It has no tally, or no usable threshold. Save it again.")

    first = _inner(next(iter(tallies.values())))
    by = next((tuple(tally.by) for tally in tallies.values() if isinstance(tally, Grouped)), ())
    counting = Counting(first.window, first.pos_label, notes.threshold, notes.scale, by)
    for name, tally in tallies.items():
        inner = _inner(tally)
        own = Counting(
            inner.window,
            inner.pos_label,
            notes.threshold,
            inner.scale if isinstance(inner, Scores) else notes.scale,
            tuple(tally.by) if isinstance(tally, Grouped) else by,
        )
        if name != _name(tally) or own != counting:
            raise FormatError("Its tallies do not belong to one report. Save it again.")
    return counting, {name: tallies[name] for name in NAMES if name in tallies}, notes


def check_weights(tallies: Iterable[Tally]) -> None:
    """Refuses sums that would overflow in a report. The command itself never counts so much."""
    for store in (store for tally in tallies for store in tally._stores()):
        if store.dump()["sums"][:, 0].max(initial=0) > _HEAVIEST_CELL:
            raise FormatError(
                f"It holds a weight above {_HEAVIEST_CELL:g}, which is too much to report. "
                "Count again with smaller weights."
            )


def _inner(tally: Tally) -> Confusion | Scores:
    inner = tally._pattern if isinstance(tally, Grouped) else tally
    if not isinstance(inner, Confusion | Scores):
        raise FormatError(
            f"It holds a {type(inner).__name__}, which the command does not report. "
            "Read it with streamtally.load."
        )
    return inner


def _name(tally: Tally) -> str:
    return NAMES[2 * isinstance(tally, Grouped) + isinstance(_inner(tally), Scores)]
