"""The options for labels that come later, and `report`'s join of two files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from streamtally import codec
from streamtally._errors import Error, InputError, show
from streamtally.cli import logs, settings
from streamtally.cli.console import progress_bar, warn
from streamtally.monitor.counting import Counting
from streamtally.monitor.estimator import Estimator
from streamtally.monitor.join.joiner import Joining, Span
from streamtally.monitor.join.state import JoinState
from streamtally.monitor.join.whole import WholeJoiner
from streamtally.monitor.ledger import Ledger
from streamtally.monitor.rules import Rules
from streamtally.monitor.snapshot import Snapshot
from streamtally.sources import files
from streamtally.sources.batch import Batch
from streamtally.sources.fields import Fields
from streamtally.tallies import Grouped
from streamtally.trackers.sections.warnings import no_shared_id
from streamtally.windows.times import SECOND, duration_text


def options(
    truth_from: str | None,
    id: str | None,
    wait: str | None,
    unlabelled_as: str | None,
    truth_time: str | None,
) -> Joining | None:
    given = {
        "--id": id,
        "--wait": wait,
        "--unlabelled-as": unlabelled_as,
        "--truth-time": truth_time,
    }
    if truth_from is None:
        for flag in (flag for flag, value in given.items() if value is not None):
            raise InputError(f"{flag} is for a join. Name the labels' source with --truth-from.")
        return None
    if not id:
        raise InputError("A join needs --id, the column that both sources share.")
    return Joining(
        truth_from,
        None if wait is None else round(settings.seconds(wait, "--wait") * 1e6) * 1000,
        settings.label(unlabelled_as, "--unlabelled-as"),
        truth_time,
    )


def estimator(path: str, given: dict[str, Any]) -> Estimator:
    """The estimator of a saved reference, whose scale and positive label `given` takes over."""
    try:
        saved = Ledger.from_bytes(codec.read_saved(path))
        scores = saved.tallies.get("scores") or saved.tallies.get("group_scores")
        if not saved.has_scores or scores is None:
            raise InputError("It holds no scores.")
        found = Estimator(scores.overall() if isinstance(scores, Grouped) else scores)  # type: ignore[arg-type]
    except Error as error:
        raise InputError(
            f"--reference {path}: {error} Make one of a labelled log with scores: "
            "streamtally report LOG --save REFERENCE.tally"
        ) from None
    found._check_scale(given.setdefault("scale", saved.counting.scale))
    if saved.counting.pos_label is not None:
        given.setdefault("pos_label", saved.counting.pos_label)
    if str(given.get("pos_label", 1)) != str(found._pos_label):
        raise InputError(
            f"The reference's scores are for the label {show(found._pos_label)}, not for "
            f"{show(given['pos_label'])}. Count both with the same --pos-label."
        )
    return found


def count(
    paths: Sequence[str],
    joining: Joining,
    counting: Counting,
    fields: Fields,
    strict: bool,
    rules: Rules,
) -> Snapshot:
    """Joins whole files, in any row order, by way of a temporary file."""
    if fields.time is None and (joining.wait is not None or counting.timed):
        raise InputError("--wait and time windows need the time of each row. Name it with --time.")
    if fields.time is None and joining.truth_time:
        raise InputError("--truth-time needs the predictions' times too. Name them with --time.")
    if any("://" in path for path in (*paths, joining.source)):
        raise InputError("report joins files. For topics, use streamtally watch.")
    if joining.source == "-" and "-" in paths:
        raise InputError("Only one of the two sources can be standard input.")
    predictions, truth = joining.sides(settings.fields_for(counting, fields))
    ledger = rules.apply(Ledger(counting))
    state = JoinState(None, "report", "join", {})
    try:
        with progress_bar() as show_progress:
            joiner = WholeJoiner(ledger, joining, state)
            firsts = {"truth": Batch(range(0))}

            def read(
                sources: Sequence[str], side: Fields, take: Callable[[Batch], Span | None]
            ) -> int | None:
                times, rows, skipped = [], 0, ledger.skips.total
                for path in files.expand(sources):
                    for batch in files.read(path, side):
                        if not rows:
                            firsts[side.carries] = batch
                            logs.refuse_scores_as_labels(firsts["truth"].y_true, batch.y_pred)
                        times.append(take(batch))
                        rows += len(batch)
                        show_progress(f"{rows:,} rows  {path}", None)
                        if strict:
                            logs.refuse_skips(ledger.skips)
                if not rows and ledger.skips.total > skipped:
                    example = list(ledger.skips.examples.values())[-1]
                    raise InputError(f"No row of {sources[0]} can be used. {example}")
                return max((span.latest for span in times if span is not None), default=None)

            labels_end = read([joining.source], truth, joiner.add_labels)
            predictions_end = read(paths, predictions, joiner.add_predictions)
            show_progress("joining", None)
            joiner.finish()
            if unshared := no_shared_id(ledger.coverage.join if ledger.coverage else None):
                raise InputError(unshared)
            if ledger.events:
                logs.refuse_unused_scores(ledger, fields)
    finally:
        state.close()
    if (
        joining.wait
        and labels_end
        and predictions_end
        and predictions_end - labels_end > joining.wait
    ):
        behind = duration_text(round((predictions_end - labels_end) / SECOND))
        warn(f"The labels end {behind} before the predictions. Check that their file is complete.")
    return Snapshot(ledger)


def prepare(fields: Fields, joining: Joining | None, reference: str | None) -> Fields:
    """With a reference and no join, a row need not have a label."""
    return replace(fields, carries="any") if reference and joining is None else fields
