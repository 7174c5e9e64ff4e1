"""Joins whole files of predictions and of labels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from streamtally._errors import InputError, show
from streamtally.events.batch import Batch
from streamtally.events.decisions import Decisions
from streamtally.events.fields import Fields
from streamtally.events.numbering import Numbering
from streamtally.events.prepare import Doubt
from streamtally.monitor.join_alerts import tester
from streamtally.monitor.listener import Listener
from streamtally.monitor.policy import Policy, refuse_unusable
from streamtally.monitor.pump import pump
from streamtally.sources import files, folders
from streamtally.trackers.shard import Shard
from streamtally.windows.times import SECOND, duration_text


def join_logs(shard: Shard, paths: Sequence[str], listener: Listener) -> Shard:
    """Joins whole files, in any row order, by way of a temporary file."""
    from streamtally.join.state import JoinState
    from streamtally.join.whole import WholeJoiner

    spec, counts = shard.spec, shard.join_counts
    assert spec.truth_from is not None and counts is not None
    if spec.time is None and (spec.wait is not None or spec.timed):
        raise InputError("`wait` and time windows need the time of each row. Name it with `time`.")
    if spec.time is None and spec.truth_time:
        raise InputError("`truth_time` needs the predictions' times too. Name them with `time`.")
    if spec.truth_from == "-" and "-" in paths:
        raise InputError("Only one of the two sources can be standard input.")
    if not shard.blank:
        raise InputError(
            "This monitor has joined `truth_from` already. Read all files in one call."
        )

    has_chances = False

    def read_side(side: Sequence[str], fields: Fields, add: Callable[[Batch], None]) -> int | None:
        """Gives the side's latest time."""
        rows, skipped, latest = 0, shard.skips.total, []

        def take(batch: Batch) -> None:
            nonlocal rows, has_chances
            batch = shard.screen_for_join(batch, fields.carries == "truth", live=False)
            if len(batch):
                rows += len(batch)
                add(batch)
                has_chances |= batch.sample_prob is not None and bool((batch.sample_prob > 0).any())
                if batch.time is not None:
                    latest.append(int(batch.time.view("i8").max()))

        fields = replace(fields, numbering=Numbering())  # It goes on from file to file.
        for path in files.expand(side):
            with folders.open_input(path) as file:
                for _ in pump(shard, file, fields, take):
                    listener.progress(f"{rows:,} rows  {path}", None)
        if not rows and shard.skips.total > skipped:
            example = list(shard.skips.examples.values())[-1]
            raise InputError(f"No row of {side[0]} can be used. {example}")
        return max(latest, default=None)

    of_predictions, of_labels = Fields.of_join(spec)
    with closing(JoinState(None, "report", "join", {})) as state:
        policy = Policy(Doubt.STOP, Decisions())
        test = tester(shard, Doubt.STOP, policy.decisions)
        joiner = WholeJoiner(spec, counts, state, partial(policy.count, shard), test)
        labels_end = read_side([spec.truth_from], of_labels, joiner.add_labels)
        joiner.pair_labels()
        predictions_end = read_side(paths, of_predictions, joiner.add_predictions)
        if spec.sample_prob and not has_chances:
            raise InputError(
                f"Neither source has chances in a column {show(spec.sample_prob)}. "
                "Check `sample_prob`."
            )
        listener.progress("joining", None)
        joiner.pair_predictions()
    refuse_unusable(shard)
    if counts.wait and labels_end and (behind := (predictions_end or 0) - labels_end) > counts.wait:
        listener.warn(
            f"The labels end {duration_text(round(behind / SECOND))} before the predictions. "
            "Check that their file is complete."
        )
    return shard
