"""`streamtally report`: the metrics of logs and saved tallies."""

from __future__ import annotations

import sys
from typing import Annotated, Any

import typer

from streamtally.cli import options
from streamtally.cli.console import draw, warn


def report(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...",
            help="CSV, TSV, JSON Lines, Parquet, saved tallies, folders of them, or - for "
            "standard input.",
        ),
    ],
    true: options.TrueColumn = None,
    pred: options.PredColumn = None,
    score: options.ScoreColumn = None,
    weight: options.WeightColumn = None,
    time: options.TimeColumn = None,
    by: options.ByColumns = None,
    keep_na: options.KeepNa = False,
    date_order: options.Dates = None,
    pos_label: options.PosLabel = None,
    threshold: options.Threshold = None,
    scale: options.ScoreScale = None,
    beta: options.Beta = None,
    last: options.LastRows = None,
    sliding: options.SlidingSpan = None,
    tumbling: options.TumblingSize = None,
    half_life: options.HalfLife = None,
    output: options.OutputFormat = options.Format.table,
    save: options.Save = None,
    strict: options.Strict = False,
) -> None:
    """Print precision, recall and F1 of logs and saved tallies, read as one stream."""
    from streamtally.cli import inputs, settings
    from streamtally.sources.fields import Fields
    from streamtally.views import cautions, exports, terminal
    from streamtally.views.summary import summarise

    window = settings.window(last, sliding, tumbling, half_life)
    given = settings.given(window, pos_label, threshold, scale, by)
    order: Any = None if date_order is None else date_order.value
    fields = Fields(true, pred, score, weight, time, keep_na=keep_na, date_order=order)
    if save is not None:
        inputs.check_output(save)

    ledger = inputs.count(paths, given, fields, strict)
    if save is not None:
        inputs.save(ledger, save)
    summary = summarise(ledger, beta, terminal.MAX_ROWS if output is options.Format.table else None)
    try:
        if output is options.Format.json:
            exports.write_json(summary, sys.stdout)
        elif output is options.Format.csv:
            exports.write_csv(summary, sys.stdout)
        else:
            draw(terminal.Report(summary))
        sys.stdout.flush()
    finally:
        # Last, so that they don't scroll away; and also when `head` has closed the pipe.
        for caution in (*cautions.about_counts(ledger), *cautions.about_labels(summary)):
            warn(caution)
