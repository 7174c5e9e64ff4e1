"""Counts one log into a ledger, and refuses one whose report could only mislead."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from streamtally._errors import Error, InputError
from streamtally.cli import settings
from streamtally.monitor.ledger import Ledger
from streamtally.sources import files
from streamtally.sources.batch import Batch, Skips
from streamtally.sources.fields import Fields
from streamtally.sources.files import Source
from streamtally.sources.ids import scores_as_labels
from streamtally.tallies.coded import Coded


def add(
    ledger: Ledger, source: Source, fields: Fields, strict: bool, progress: files.Progress
) -> None:
    counting = ledger.counting
    if counting.timed and fields.time is None:
        raise InputError(
            f"The window ({counting.window}) needs the time of each row. Name its column with "
            "--time, or use --last N to go by rows."
        )
    fields = settings.fields_for(counting, fields)
    rows, events, skipped = ledger.rows, ledger.events, ledger.skips.total
    example = None
    for batch in _batches(source, fields, progress):
        with about(source):
            if ledger.events == events:
                refuse_scores_as_labels(batch.y_true, batch.y_pred)
            ledger.add(batch)
            if ledger.events > events:
                refuse_unused_scores(ledger, fields)
        example = example or next(iter(batch.skipped.examples.values()), None)
        if strict:
            refuse_skips(ledger.skips)
    if ledger.rows == rows and (lost := ledger.skips.total - skipped):
        example = example or list(ledger.skips.examples.values())[-1]
        raise InputError(f"No row of {source.name} can be counted ({lost:,} skipped). {example}")


def _batches(source: Source, fields: Fields, progress: files.Progress) -> Iterator[Batch]:
    try:
        yield from files.read(source, fields, progress=progress)
    except InputError as error:
        if fields.pred != "" or "predictions or scores" not in str(error):
            raise
        raise InputError(
            f"{source.name} has no column 'score' or 'y_score' to make predictions from. "
            "Name one with --score."
        ) from None


def refuse_unused_scores(ledger: Ledger, fields: Fields) -> None:
    """Scores that were named with --score are not left out with a mere warning."""
    if not fields.score or ledger.has_scores:
        return
    if ledger.counting.pos_label is None and not ledger.binary:
        raise InputError(
            "The labels are not 0 and 1. Say which one the scores are for with --pos-label."
        )
    raise InputError("An earlier input has no scores. Leave out --score, or that input.")


def refuse_skips(skips: Skips) -> None:
    for reason in skips.counts:
        example = skips.examples.get(reason, "")
        raise InputError(f"--strict allows no skipped row ({reason}). {example}")


def refuse_scores_as_labels(y_true: Coded | None, y_pred: Coded | None) -> None:
    if y_true and y_pred and (message := scores_as_labels(y_true.values, y_pred.values)):
        raise InputError(message)


@contextmanager
def about(source: Source) -> Iterator[None]:
    """Puts the name of the file in front of an error from a layer that does not know it."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{source.name}: {error}") from None
