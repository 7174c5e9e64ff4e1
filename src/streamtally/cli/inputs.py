"""Counts the files of one call, logs and saved tallies alike, into one ledger."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from streamtally._errors import InputError
from streamtally.cli import logs, workers
from streamtally.cli.console import progress_bar, warn
from streamtally.codec.frame import HEAD, stated_size
from streamtally.monitor import databases, stored
from streamtally.monitor.counting import Counting
from streamtally.monitor.ledger import Ledger
from streamtally.monitor.rules import NO_RULES, Rules
from streamtally.monitor.snapshot import Snapshot
from streamtally.sources import files
from streamtally.sources.fields import Fields
from streamtally.sources.files import Source


class Choice(NamedTuple):
    """Which checkpoints to read, in a store that holds several streams."""

    group: str | None = None
    topic: str | None = None


def count(
    paths: Sequence[str],
    given: dict[str, Any],
    fields: Fields | None,
    strict: bool = False,
    choice: Choice = Choice(),  # noqa: B008
    rules: Rules = NO_RULES,
) -> Snapshot:
    """All the inputs in one ledger, with files read in order as one stream.

    `given` holds the fields of Counting that the user set. A saved tally supplies the rest, and
    must agree with those. Without `fields`, only saved tallies and stores are taken.
    """
    stores = [path for path in paths if databases.is_store(path)]
    if any("://" in path and path not in stores for path in paths):
        raise InputError(
            "An address can only be postgresql://. For a topic, use streamtally watch."
        )
    if not stores:
        if choice != Choice():
            raise InputError("--group and --topic choose among checkpoints. Leave them out.")
        return Snapshot(_count_files(paths, given, fields, strict, rules))
    if len(paths) > 1 or (fields is not None and replace(fields, carries="both") != Fields()):
        raise InputError(
            "A store of checkpoints is read alone, with no column options. To add it to other "
            "counts, save it with --save first."
        )
    ledger, gaps = stored.read(stores[0], *choice)
    if strict:
        logs.refuse_skips(ledger.skips)
    return Snapshot(rules.apply(_agreed(ledger, "The store", given)), gaps=gaps)


def _count_files(
    paths: Sequence[str], given: dict[str, Any], fields: Fields | None, strict: bool, rules: Rules
) -> Ledger:
    paths = files.expand(paths)
    _warn_of_repeats(paths)
    # A log must be counted as the saved tallies were, even if they come after it.
    ahead = _first_saved(paths, given)
    window = given.get("window")
    in_any_order = fields is not None and not ahead and not (window and window._ordered)
    runs = (
        workers.shares(paths)
        if in_any_order and not (rules.rules or rules.trend or rules.estimator)
        else [paths]
    )
    with progress_bar() as show_progress:
        if len(runs) > 1:
            count_run = partial(_count_in_turn, given=given, fields=fields, strict=strict)
            if ledger := workers.merged(count_run, runs, show_progress):
                return ledger
        return _count_in_turn(paths, given, fields, strict, rules, ahead, show_progress)


def _count_in_turn(
    paths: Sequence[str],
    given: dict[str, Any],
    fields: Fields | None,
    strict: bool,
    rules: Rules = NO_RULES,
    ahead: tuple[int, Ledger] | None = None,
    show_progress: Callable[[str, float | None], None] = lambda text, share: None,
) -> Ledger:
    ledger: Ledger | None = None
    any_log = False
    for index, path in enumerate(paths):
        with Source(path) as source:
            title = os.path.basename(source.name)
            title += f" ({index + 1} of {len(paths)})" if len(paths) > 1 else ""
            show_progress(title, None if source.size is None else 0)
            if source.is_tally:
                saved = ahead[1] if ahead and ahead[0] == index else _load(source, given)
                if ledger is None:
                    ledger = rules.apply(saved)
                else:
                    ledger = _merge(ledger, rules.narrow(saved), source)
            elif fields is None:
                raise InputError(
                    f"{source.name} is not a saved tally. Make one of a log with "
                    "streamtally report LOG --save OUT.tally"
                )
            else:
                any_log = True
                ledger = ledger or rules.apply(
                    Ledger(ahead[1].counting if ahead else Counting(**given))
                )
                logs.add(ledger, source, fields, strict, _reporter(show_progress, title, ledger))
        if strict:
            logs.refuse_skips(ledger.skips)
    assert ledger is not None
    if fields is not None and not any_log and replace(fields, carries="both") != Fields():
        raise InputError("Saved tallies have no columns to choose. Leave out the column options.")
    return ledger


def _warn_of_repeats(paths: Sequence[str]) -> None:
    seen = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen and os.path.isfile(path):
            warn(f"{path} is given more than once, and counts each time.")
        seen.add(real)


def _first_saved(paths: Sequence[str], given: dict[str, Any]) -> tuple[int, Ledger] | None:
    for index, path in enumerate(paths):
        # A pipe can be opened only once. A path that is missing is best named straight away.
        if path != "-" and (os.path.isfile(path) or not os.path.exists(path)):
            with Source(path) as source:
                if source.is_tally:
                    return index, _load(source, given)
    return None


def _load(source: Source, given: dict[str, Any]) -> Ledger:
    data = bytearray(source.read(HEAD.size))
    with logs.about(source):
        size = stated_size(bytes(data))
    while piece := source.read(min(size + 1 - len(data), 1 << 24)):
        data += piece
    with logs.about(source):
        saved = Ledger.from_bytes(bytes(data))
    return _agreed(saved, source.name, given)


def _agreed(saved: Ledger, source: str, given: dict[str, Any]) -> Ledger:
    if "threshold" in given and (saved.only_scores or saved.threshold == given["threshold"]):
        saved.choose_threshold(given["threshold"])
    if difference := saved.settings.difference(replace(saved.settings, **given)):
        name, its, asked = difference
        raise InputError(
            f"{source} was counted with {name} {its}, not {asked}. Leave out that option, "
            "or count the log again with it."
        )
    return saved


def _merge(ledger: Ledger, saved: Ledger, source: Source) -> Ledger:
    with logs.about(source):
        return ledger.merge(saved)


def _reporter(
    show_progress: Callable[[str, float | None], None], title: str, ledger: Ledger
) -> files.Progress:
    def progress(done: int, total: int | None) -> None:
        show_progress(f"{ledger.events:,} events  {title}", done / total if total else None)

    return progress
