"""A report's rows as pandas data frames."""

from __future__ import annotations

from typing import Any

from streamtally._errors import InputError, show
from streamtally.outputs.exports import key_columns, row_of
from streamtally.report import Report
from streamtally.report.figures import RATES

CHOICES = ("groups", "classes", "history", "slices", "examples")


def to_frame(report: Report, what: str = "groups") -> Any:
    """A row for each of `what`, with the CSV's column names. NaN means undefined."""
    if what not in CHOICES:
        choices = ", ".join(map(repr, CHOICES))
        raise InputError(f"There is no frame of {show(what)}. Choose from {choices}.")
    try:
        import pandas as pd
    except ImportError as error:
        raise ImportError(
            "to_frame() needs pandas. Run `pip install pandas`, or use to_dict().", name="pandas"
        ) from error

    if what in ("slices", "examples"):
        rows, columns = _slices_or_examples(report, what)
        return pd.DataFrame(rows, columns=columns)
    numbers = list(report.overall.numbers())
    if what == "classes":
        classes = report.overall.classes
        numbers = [*RATES, "support", *(classes[0].measured if classes else ())]
        columns, rows = ["label", *numbers], [row.to_dict() for row in classes]
    elif what == "groups":
        columns = [*key_columns(report), "average", *numbers]
        rows = list(map(row_of, report.groups))
    else:
        columns = ["start", "average", *numbers, *(["open"] if report.join else [])]
        columns += ["end", "partial"] if report.range else []
        rows = list(map(row_of, report.history))
    frame = pd.DataFrame(rows, columns=columns, dtype=object).astype(dict.fromkeys(numbers, float))
    # Inferring types would make floats of integer keys where one is missing, and round large ones.
    complete = [name for name in columns if frame[name].notna().all()]
    return frame.assign(**{name: frame[name].infer_objects() for name in complete})


def _slices_or_examples(report: Report, what: str) -> tuple[list[dict[str, Any]], list[str]]:
    """The rows and the column names. A key's column `x` becomes `by_x` if that name is taken."""
    own = ["text", "total", "value", "rest", "p"]
    own = own if what == "slices" else ["id", "time", "true", "pred", "score"]
    rows = [
        {name: getattr(row, name) for name in own}
        | {f"by_{name}" if name in own else name: value for name, value in row.key.items()}
        for row in getattr(report, what)
    ]
    return rows, list(dict.fromkeys([*own, *(name for row in rows for name in row)]))
