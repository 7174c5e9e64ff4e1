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
    truth_from: options.TruthFrom = None,
    id: options.IdColumn = None,
    wait: options.Wait = None,
    unlabelled_as: options.UnlabelledAs = None,
    truth_time: options.TruthTime = None,
    reference: options.Reference = None,
    alert: options.Alerts = None,
    false_alarm_rate: options.FalseAlarmRate = None,
    group: options.Group = None,
    topic: options.Topic = None,
    output: options.OutputFormat = options.Format.table,
    save: options.Save = None,
    strict: options.Strict = False,
) -> None:
    """Print precision, recall and F1 of logs and saved tallies, read as one stream."""
    from streamtally.cli import inputs, joining, settings
    from streamtally.cli.output import check_output, print_report, save_tally
    from streamtally.monitor.counting import Counting
    from streamtally.sources.fields import Fields

    window = settings.window(last, sliding, tumbling, half_life)
    given = settings.given(window, pos_label, threshold, scale, by)
    order: Any = None if date_order is None else date_order.value
    join = joining.options(truth_from, id, wait, unlabelled_as, truth_time)
    estimator = joining.estimator(reference, given) if reference else None
    fields = Fields(true, pred, score, weight, time, id, keep_na=keep_na, date_order=order)
    fields = joining.prepare(fields, join, reference)
    if save is not None:
        check_output(save)

    rules = settings.rules(alert, false_alarm_rate, output is options.Format.html, estimator)
    if join is not None:
        snapshot = joining.count(paths, join, Counting(**given), fields, strict, rules)
    else:
        snapshot = inputs.count(paths, given, fields, strict, inputs.Choice(group, topic), rules)
    if save is not None:
        save_tally(snapshot.ledger, save)
    fired = bool(alert) and any(detector.fired for detector in snapshot.ledger.alerts)
    try:
        print_report(snapshot, output, beta)
    except BrokenPipeError:
        discard_output()  # The status must still tell of an alert.
    if fired:
        raise typer.Exit(1)
