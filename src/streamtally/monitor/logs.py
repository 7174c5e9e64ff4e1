"""Counts whole files, logs and saved tallies alike, in order and as one stream."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from streamtally._errors import InputError
from streamtally.events.batch import Batch
from streamtally.events.decisions import Decisions
from streamtally.events.fields import Fields
from streamtally.events.prepare import Doubt
from streamtally.events.question import Question
from streamtally.events.selection import Selection
from streamtally.monitor import modes, saved_files, workers
from streamtally.monitor.listener import Listener
from streamtally.monitor.policy import Policy
from streamtally.monitor.pump import pump
from streamtally.sources import files, folders, s3
from streamtally.sources.opening import InputFile, printable
from streamtally.spec import Spec
from streamtally.spec.settings import COLUMN_SETTINGS
from streamtally.trackers.selection import NEEDS_TIMES
from streamtally.trackers.shard import Shard
from streamtally.trackers.span import SpanTracker


def count(shard: Shard, paths: Sequence[str], listener: Listener, in_parallel: bool) -> Shard:
    """The shard with these files added. It may have changed even if this raises.

    A blank shard takes the settings that were not given from the first saved tally.
    """
    spec = shard.spec
    if any("://" in path and not s3.is_address(path) for path in (*paths, spec.truth_from or "")):
        raise InputError(
            "An address can only be s3://, or postgresql:// alone. For a topic, use watch."
        )
    if spec.truth_from is not None:
        from streamtally.monitor.join_logs import join_logs

        return join_logs(shard, paths, listener)
    _warn_of_table_files(paths, listener)
    paths = files.expand(paths)
    _warn_of_repeats(paths, listener)
    # A log must be counted as the saved tallies were, even if they come after it.
    ahead = saved_files.first(paths, spec) if shard.blank and spec.state is None else None
    if ahead is not None:
        history: Any = "memory" if spec.time and Question.of(spec).needs_times else spec.history
        shard = Shard(replace(spec.counting_like(ahead[1].spec), history=history))
    elif shard.blank and spec.state is None and (latest := _latest(spec, paths)) is not None:
        shard = Shard(spec := modes.in_memory(spec, latest))
    in_order = spec.alert or spec.for_page or (spec.window is not None and spec.window._ordered)
    if in_parallel and not (ahead or in_order or spec.reference or spec.only_saved):
        runs = workers.shares(paths)
        if len(runs) > 1 and (whole := workers.merged(partial(_in_worker, spec), runs, listener)):
            return shard.merge(whole)
    return _in_turn(shard, paths, listener, ahead)


def _latest(spec: Spec, paths: Sequence[str]) -> int | None:
    """The time of the latest event, if a duration counts back from it and no log is a pipe."""
    if not (spec.time and Question.of(spec).counts_back and all(map(_can_be_read_twice, paths))):
        return None
    nothing = Selection(since=0, until=0)
    probe = replace(spec, by=(), alert=(), history="none", selection=nothing)
    return SpanTracker.of(_in_turn(Shard(probe), paths, Listener(), None)).last


def is_no_stream(path: str) -> bool:
    """Whether it is a file or a folder. A missing path passes, so that reading it says so."""
    is_pipe = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return not (is_pipe or path == "-" or ("://" in path and not s3.is_address(path)))


def _can_be_read_twice(path: str) -> bool:
    return os.path.isfile(path) or s3.is_address(path) or isinstance(path, folders.DeltaPath)


def _in_worker(spec: Spec, paths: Sequence[str]) -> Shard:
    return _in_turn(Shard(spec), paths, Listener(), None)


def _in_turn(
    shard: Shard, paths: Sequence[str], listener: Listener, ahead: tuple[int, Shard] | None
) -> Shard:
    spec, policy, any_log = shard.spec, Policy(Doubt.STOP, Decisions()), False
    numbered: set[str] = set()
    for index, path in enumerate(paths):
        with folders.open_input(path) as file:
            title = os.path.basename(file.name)
            title += f" ({index + 1} of {len(paths)})" if len(paths) > 1 else ""
            if not file.is_tally and spec.only_saved:
                raise InputError(
                    f"{file.name} is not a saved tally. Make one of a log with "
                    "streamtally report LOG `save='OUT.tally'`"
                )
            if not file.is_tally:
                any_log = True
                _add_log(shard, file, policy, listener, title)
                continue
            saved = ahead[1] if ahead and ahead[0] == index else saved_files.load(file, spec)
            numbered |= saved_files.numbered_columns(saved)
            if index == 0 and shard.blank and spec.state is None:
                shard = saved.adopt(spec.counting_like(saved.spec))
            else:
                with file.named_in_errors():
                    shard.merge(saved)
    if not any_log and spec.given.intersection(COLUMN_SETTINGS):
        raise InputError("Saved tallies have no columns to choose. Leave out the column options.")
    saved_files.match_booleans(shard, numbered)
    return shard


def _add_log(shard: Shard, file: InputFile, policy: Policy, listener: Listener, title: str) -> None:
    spec, rows, skipped = shard.spec, shard.rows, shard.skips.total
    if spec.timed and spec.time is None:
        raise InputError(
            f"The window ({spec.window}) needs the time of each row. Name its column with "
            "`time`, or use `last` to go by rows."
        )
    if spec.time is None and Question.of(spec).needs_times:
        raise InputError(NEEDS_TIMES)
    example = None

    def take(batch: Batch) -> None:
        nonlocal example
        example = example or next(iter(batch.skipped.examples.values()), None)
        with file.named_in_errors():
            policy.count(shard, batch)

    for share in pump(shard, file, Fields.of(spec), take):
        listener.progress(f"{shard.events:,} events  {title}", share)
    if shard.rows == rows and (lost := shard.skips.total - skipped):
        example = example or list(shard.skips.examples.values())[-1]
        raise InputError(f"No row of {file.name} can be counted ({lost:,} skipped). {example}")


def _warn_of_repeats(paths: Sequence[str], listener: Listener) -> None:
    seen = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen and os.path.isfile(path):
            listener.warn(f"{path} is given more than once, and counts each time.")
        seen.add(real)


def _warn_of_table_files(paths: Sequence[str], listener: Listener) -> None:
    for folder in {os.path.dirname(path) for path in paths if os.path.isfile(path)}:
        if table := folders.table_of(folder or "."):
            listener.warn(
                f"Files of the Delta table {printable(table.root)} may hold deleted rows. "
                "Give its folder instead."
            )
            return
