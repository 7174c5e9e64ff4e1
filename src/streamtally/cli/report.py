"""`streamtally report`: the metrics of logs and saved tallies."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from streamtally.cli import options
from streamtally.cli.console import discard_output


def report(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...",
            help="CSV, TSV, JSON Lines, Parquet, saved tallies, folders of them, a store of "
            "checkpoints, or - for standard input.",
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
    alert: options.Alerts = None,
    false_alarm_rate: options.FalseAlarmRate = None,
    group: options.Group = None,
    topic: options.Topic = None,
    output: options.OutputFormat = options.Format.table,
    save: options.Save = None,
    strict: options.Strict = False,
) -> None:
    """Print precision, recall and F1 of logs and saved tallies, read as one stream."""
    from streamtally.cli import inputs, settings
    from streamtally.cli.output import print_report
    from streamtally.sources.fields import Fields

    window = settings.window(last, sliding, tumbling, half_life)
    given = settings.given(window, pos_label, threshold, scale, by)
    order: Any = None if date_order is None else date_order.value
    fields = Fields(true, pred, score, weight, time, keep_na=keep_na, date_order=order)
    if save is not None:
        inputs.check_output(save)

    rules = settings.rules(alert, false_alarm_rate, output is options.Format.html)
    snapshot = inputs.count(paths, given, fields, strict, inputs.Choice(group, topic), rules)
    if save is not None:
        inputs.save(snapshot.ledger, save)
    fired = bool(alert) and any(detector.fired for detector in snapshot.ledger.alerts)
    try:
        print_report(snapshot, output, beta)
    except BrokenPipeError:
        discard_output()  # The status must still tell of an alert.
    if fired:
        raise typer.Exit(1)
