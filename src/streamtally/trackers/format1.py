"""A shard in version 1 of the saved format. docs/format.md describes the notes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec

from streamtally._errors import FormatError
from streamtally.events.prepare import Seen
from streamtally.events.selection import Selection
from streamtally.events.skips import Example, Skips
from streamtally.spec import Spec
from streamtally.tallies import ClassScores, MultiLabel, Scores, Tally, bundle, read
from streamtally.tallies.paired import refuse_paired
from streamtally.trackers.counts import NAMES, OF_SCORES, name_of
from streamtally.trackers.tracker import Peers, Saved

LONE = "tally"  # the name of the one tally in a file that the library saved
_HEAVIEST_CELL = 1e200

_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Notes(msgspec.Struct):
    """The notes that belong to no tracker. Fields may be added, with a default."""

    events: _Count
    skipped: dict[str, _Count] = {}
    examples: dict[str, Example] = {}
    unread: dict[str, str] = {}
    cautions: dict[str, str] = {}
    ignored: _Count = 0
    threshold: float | None = None
    default_threshold: bool = False
    scale: Literal["probability", "real"] = "probability"
    had_scores: bool = False
    first_labels: list[int | str] = []
    lookalikes: list[int | str] = []


class _ClassScores(msgspec.Struct):
    """The note "class_scores"."""

    columns: str
    classes: tuple[int | str, ...]
    top_k: Annotated[int, msgspec.Meta(ge=1)] | None


def write(shard: Peers, parts: Iterable[Saved], more_notes: dict[str, Any]) -> bytes:
    skips, seen = shard.skips, shard.seen
    own = _Notes(
        events=shard.events,
        skipped=skips.counts,
        examples=skips.examples,
        unread=skips.unread,
        cautions=skips.cautions,
        ignored=skips.ignored,
        threshold=shard.spec.threshold,
        default_threshold=seen.default_threshold,
        scale="real" if shard.spec.scale == "real" else "probability",
        had_scores=seen.had_scores,
        first_labels=sorted(seen.first_labels, key=repr),
        lookalikes=sorted(seen.lookalikes, key=repr),
    )
    whole = Saved({}, msgspec.structs.asdict(own) | more_notes)
    if (spec := shard.spec).class_scores:
        whole.notes["class_scores"] = _ClassScores(spec.class_scores, spec.classes, spec.top_k)
    for part in parts:
        whole.tallies |= part.tallies
        whole.notes |= part.notes
    return bundle.pack(whole.tallies, msgspec.to_builtins(whole.notes, builtin_types=[bytes]))


def read_file(data: bytes) -> tuple[Spec, int, Skips, Seen, Saved]:
    """How it was counted, its events, skipped rows and scores, and what the trackers saved."""
    saved = Saved(*bundle.unpack(data))
    if any(read.heaviest_cell(tally) > _HEAVIEST_CELL for tally in saved.tallies.values()):
        raise FormatError(
            f"It holds a weight above {_HEAVIEST_CELL:g}, which is too much to report. "
            "Count again with smaller weights."
        )
    if list(saved.tallies) == [LONE]:
        saved = _from_lone_tally(saved.tallies[LONE], saved.notes)
    try:
        notes = msgspec.convert(saved.notes, _Notes)
    except msgspec.ValidationError as error:
        raise FormatError(f"Its notes are not a report's: {error}. Save it again.") from None
    counts = {name: saved.tallies[name] for name in NAMES if name in saved.tallies}
    if not counts or not math.isfinite(notes.threshold or 0):
        raise FormatError("It has no tally, or no usable threshold. Save it again.")
    seen = Seen(
        had_scores=notes.had_scores,
        scores_whole=not OF_SCORES.isdisjoint(counts),
        default_threshold=notes.default_threshold,
        first_labels=frozenset(notes.first_labels),
        lookalikes=frozenset(notes.lookalikes),
    )
    skips = Skips(notes.skipped, notes.examples, notes.unread, notes.cautions, notes.ignored)
    if "class_scores" in saved.notes:
        own = saved.note("class_scores", _ClassScores, _ClassScores("", (), None))
        spec = _spec_of({n: tally for n, tally in counts.items() if n not in OF_SCORES}, notes)
        spec = replace(spec, class_scores=own.columns, classes=own.classes)
        spec, seen = replace(spec, top_k=own.top_k), replace(seen, scores_whole=True)
    else:
        spec = _spec_of(counts, notes)
    if "selection" in saved.notes:
        spec = replace(spec, selection=saved.note("selection", Selection, Selection()))
        if not spec.selection.is_sound():
            raise FormatError("Its note 'selection' is damaged. Save it again.")
    return spec, notes.events, skips, seen, saved


def _from_lone_tally(tally: Tally, notes: dict[str, Any]) -> Saved:
    """A library's tally in the form of a report. Events that left its window are not known."""
    refuse_paired(tally, "A report")
    inner = read.pattern(tally)
    labels = [getattr(inner, "pos_label", None), *read.known_labels(tally)[:1]]
    notes = {name: notes[name] for name in ("skipped", "examples") if name in notes}
    notes.update(events=read.events_in_view(tally) + tally.too_old, text=str in map(type, labels))
    if isinstance(inner, Scores | ClassScores):
        notes.update(scale=inner.scale, had_scores=True)
        notes.update(default_threshold=isinstance(inner, Scores))
    return Saved({name_of(tally): tally}, notes)


def _spec_of(counts: dict[str, Tally], notes: _Notes) -> Spec:
    by = max(map(read.group_columns, counts.values()), default=())
    specs = [
        Spec(
            pos_label=getattr(read.pattern(tally), "pos_label", None),
            threshold=notes.threshold,
            scale=getattr(read.pattern(tally), "scale", notes.scale),
            by=read.group_columns(tally) or by,
            multilabel=isinstance(read.pattern(tally), MultiLabel),
        ).with_window(tally.window)
        for tally in counts.values()
    ]
    named = all(name == name_of(tally) for name, tally in counts.items())
    if not named or len(set(specs)) != 1 or specs[0].scale != notes.scale:
        raise FormatError("Its tallies do not belong to one report. Save it again.")
    return specs[0]
