"""The options of the commands, each declared once."""

from __future__ import annotations

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    html = "html"


class Scale(StrEnum):
    probability = "probability"
    real = "real"


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


def _finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter("must be a finite number.")
    return value


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("must be a finite number above 0.")
    return value


def _option(panel: str, flag: str, metavar: str | None, text: str, **settings: Any) -> Any:
    return typer.Option(
        flag, metavar=metavar, help=text, rich_help_panel=panel, show_default=False, **settings
    )


def _column(flag: str, text: str) -> Any:
    return _option("Columns", flag, "COL", text)


def _window(flag: str, text: str) -> Any:
    return _option("Window (at most one)", flag, "TIME", text)


TrueColumn = Annotated[str | None, _column("--true", "The true label. Default: y_true.")]
PredColumn = Annotated[str | None, _column("--pred", "The predicted label. Default: y_pred.")]
ScoreColumn = Annotated[
    str | None, _column("--score", "The positive label's score. Default: score or y_score.")
]
WeightColumn = Annotated[str | None, _column("--weight", "The weight of each row.")]
TimeColumn = Annotated[str | None, _column("--time", "The time of each row.")]
ByColumns = Annotated[list[str] | None, _column("--by", "Report each value apart. Repeats.")]
KeepNa = Annotated[
    bool, _option("Columns", "--keep-na", None, "Read NA and null as labels, not as missing.")
]
Dates = Annotated[
    DateOrder | None,
    _option("Columns", "--date-order", "dmy|mdy", "How to read a date like 01/02/2026."),
]

PosLabel = Annotated[
    str | None,
    _option("Metrics", "--pos-label", "LABEL", "Score this label against the rest."),
]
Threshold = Annotated[
    float | None,
    _option("Metrics", "--threshold", "X", "Predict positive where score >= X.", callback=_finite),
]
ScoreScale = Annotated[
    Scale | None,
    _option("Metrics", "--scale", "SCALE", "probability (default), or real for logits, margins."),
]
Beta = Annotated[
    float | None,
    _option("Metrics", "--beta", "B", "Add F-beta: 2 favours recall.", callback=_positive),
]

Alerts = Annotated[
    list[str] | None,
    _option("Alerts", "--alert", "RULE", "A floor, such as 'recall<0.75'. Repeats."),
]
FalseAlarmRate = Annotated[
    float | None,
    _option(
        "Alerts", "--false-alarm-rate", "RATE", "At most so many for each event. Default: 1e-5."
    ),
]
NoDataAfter = Annotated[
    str | None,
    _option("Alerts", "--no-data-after", "TIME", "How long a stream may be silent. Default: 1m."),
]

TruthFrom = Annotated[
    str | None, _option("Late labels", "--truth-from", "SOURCE", "Where the true labels come from.")
]
IdColumn = Annotated[str | None, _option("Late labels", "--id", "COL", "The id that both share.")]
Wait = Annotated[
    str | None, _option("Late labels", "--wait", "TIME", "How long a label may take, such as 48h.")
]
UnlabelledAs = Annotated[
    str | None,
    _option("Late labels", "--unlabelled-as", "LABEL", "The truth of those that get no label."),
]
TruthTime = Annotated[
    str | None, _option("Late labels", "--truth-time", "COL", "A label's time. Default: as --time.")
]
Reference = Annotated[
    str | None,
    _option("Late labels", "--reference", "PATH", "Saved labelled scores, to estimate from."),
]

LastRows = Annotated[int | None, _option("Window (at most one)", "--last", "N", "The last N rows.")]
SlidingSpan = Annotated[str | None, _window("--sliding", "The latest span, such as 15m or 1h.")]
TumblingSize = Annotated[str | None, _window("--tumbling", "Fixed periods, such as 1d.")]
HalfLife = Annotated[str | None, _window("--half-life", "Weights halve in this time.")]

OutputFormat = Annotated[
    Format, _option("Output", "--format", "FORMAT", "table (default), json, csv or html.")
]
Save = Annotated[
    Path | None, _option("Output", "--save", "OUT.tally", "Save the counts, to merge or report.")
]
Strict = Annotated[
    bool, _option("Output", "--strict", None, "Fail on a row that cannot be counted.")
]
FinalFormat = Annotated[
    Format | None, _option("Output", "--format", "FORMAT", "Of the final report, as in report.")
]
Interval = Annotated[
    float,
    _option("Output", "--interval", "SECONDS", "Between updates. Default: 1.", callback=_positive),
]
Serve = Annotated[
    str | None,
    _option("Output", "--serve", "[HOST:]PORT", "Serve the page and /metrics."),
]

State = Annotated[
    str | None,
    _option(
        "Checkpoints",
        "--state",
        "PATH|URL",
        "A SQLite file or a postgresql:// address. For Kafka the default is "
        "~/.local/state/streamtally/state.db.",
    ),
]
Group = Annotated[
    str | None,
    _option("Checkpoints", "--group", "NAME", "The consumer group whose checkpoints these are."),
]
Topic = Annotated[
    str | None, _option("Checkpoints", "--topic", "NAME", "Which topic, if a store holds several.")
]
UntilEnd = Annotated[
    bool, _option("Checkpoints", "--until-end", None, "Stop when caught up, and print the report.")
]
ClientSettings = Annotated[
    list[str] | None, _option("Kafka", "-X", "KEY=VALUE", "A librdkafka setting. Repeats.")
]
Properties = Annotated[
    Path | None,
    typer.Option(
        "--properties",
        "-F",
        metavar="FILE",
        help="A file of such settings, one a line.",
        rich_help_panel="Kafka",
        show_default=False,
    ),
]
