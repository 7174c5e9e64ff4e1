"""`streamtally watch`: the metrics of a stream, as it comes."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from streamtally.cli import options


def watch(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="kafka://HOST:PORT/TOPIC, a growing file, or - for standard input.",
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
    no_data_after: options.NoDataAfter = None,
    state: options.State = None,
    group: options.Group = None,
    setting: options.ClientSettings = None,
    properties: options.Properties = None,
    until_end: options.UntilEnd = False,
    interval: options.Interval = 1.0,
    serve: options.Serve = None,
    output: options.FinalFormat = None,
    save: options.Save = None,
    strict: options.Strict = False,
) -> None:
    """Follow a Kafka topic, a growing file or standard input, and show its metrics live."""
    from contextlib import ExitStack

    from streamtally.cli import joining, live, opening, settings
    from streamtally.cli.output import check_output
    from streamtally.monitor.counting import Counting
    from streamtally.sources.fields import Fields

    window = settings.window(last, sliding, tumbling, half_life)
    given = settings.given(window, pos_label, threshold, scale, by)
    order: Any = None if date_order is None else date_order.value
    join = joining.options(truth_from, id, wait, unlabelled_as, truth_time)
    estimator = joining.estimator(reference, given) if reference else None
    fields = Fields(true, pred, score, weight, time, id, keep_na=keep_na, date_order=order)
    fields = joining.prepare(fields, join, reference)
    counting = Counting(**given)
    if save is not None:
        check_output(save)
    rules = settings.rules(
        alert, false_alarm_rate, serve is not None or output == "html", estimator
    )
    quiet = settings.seconds(no_data_after or "1m", "--no-data-after")
    place = opening.Place(state, group, setting or [], properties, until_end)
    with ExitStack() as stack:
        feed = opening.feed(
            stack, source, counting, settings.fields_for(counting, fields), place, rules, join
        )
        live.run(feed, live.Showing(output, beta, interval, serve, until_end, quiet), save, strict)
