"""What `report()` returns for each kind of tally. A report never changes once it is made."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from streamtally._core import Floats, Label
from streamtally.metrics import rates
from streamtally.tallies.display.text_table import (
    Line,
    TextTable,
    auc_text,
    average_text,
    name_text,
    rate_text,
    share_shown,
    weight_text,
)

RATES = ("precision", "recall", "f1")
AREAS = ("roc_auc", "average_precision")
_LOSSES = ("log_loss", "brier", "calibration_error")
_WEIGHTS = ("total", "support", "flagged")


class TallyReport:
    """Figures that print as a table, show as one in a notebook, and convert with `to_dict()`."""

    def __init__(self, figures: dict[str, Any]) -> None:
        self._figures = figures

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain values. An undefined one is NaN."""
        return copy.deepcopy(self._figures)

    def _tables(self) -> list[TextTable]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(table.as_text() for table in self._tables())

    def _repr_html_(self) -> str:
        return "".join(table.as_html() for table in self._tables())


class PairedReport(TallyReport):
    """For each metric, two models' figures, their difference with its interval, and a verdict."""

    def _tables(self) -> list[TextTable]:
        whole, numbers = self._figures, ("champion", "challenger", "diff", "low", "high")
        body = [
            [name, *(rate_text(whole[name][n]) for n in numbers), whole[name]["verdict"]]
            for name in (*RATES, "accuracy")
        ]
        caption = (
            f"Total {weight_text(whole['total'])}, disagreements {whole['disagreements']:,}. "
            f"{average_text(whole['pos_label'])}"
        )
        return [TextTable(["", *numbers, "verdict"], body, caption=caption)]


class ConfusionReport(TallyReport):
    """Precision, recall, F1 and support for each class."""

    def __init__(self, labels: list[Label], counts: Floats, factor: float, accuracy: float) -> None:
        # Pickles of release 0.1.0 hold these four attributes, and no others.
        self._labels, self._counts, self._factor, self._accuracy = labels, counts, factor, accuracy

    def to_dict(self) -> dict[str, Any]:
        """`{total, accuracy, classes: [{label, precision, recall, f1, support}], macro, weighted}`.

        An undefined rate is NaN.
        """
        empty = not self._labels
        return {
            "total": float((self._counts[:, rates.SUPPORT] * self._factor).sum()),
            "accuracy": self._accuracy,
            "classes": as_rows(class_columns(self._labels, self._counts, self._factor)),
            "macro": averaged_rates(self._counts, "macro", empty=empty),
            "weighted": averaged_rates(self._counts, "weighted", empty=empty),
        }

    def _tables(self) -> list[TextTable]:
        whole = self.to_dict()
        footer = {"accuracy": {"f1": whole["accuracy"]}}
        footer |= {f"{average} avg": whole[average] for average in ("macro", "weighted")}
        return [_class_table(whole["classes"], RATES, footer, whole["total"])]


class MultiLabelReport(TallyReport):
    """`{total, exact_match, hamming_loss, classes, micro, macro, weighted, samples}`."""

    def _tables(self) -> list[TextTable]:
        whole = self._figures
        footer = {f"{name} avg": whole[name] for name in ("micro", "macro", "weighted", "samples")}
        support = sum(row["support"] for row in whole["classes"])
        return [
            _class_table(whole["classes"], RATES, footer, support),
            _figure_table(whole, ("total", "exact_match", "hamming_loss")),
        ]


class ScoresReport(TallyReport):
    """The tally's `metrics()`, with `roc_auc_bounds`, `best_threshold` and `thresholds`."""

    def _tables(self) -> list[TextTable]:
        whole, columns = self._figures, (*RATES, "flagged")

        def line(row: dict[str, float]) -> Line:
            best = " (best f1)" if row["threshold"] == whole["best_threshold"] else ""
            return [f"{row['threshold']:.12g}{best}", *_cells(row, columns)]

        return [
            TextTable(["threshold", *columns], [line(row) for row in whole["thresholds"]]),
            _figure_table(whole, ("total", "support", *AREAS, *_LOSSES)),
        ]


class ClassScoresReport(TallyReport):
    """`{total, classes: [{label, roc_auc, average_precision, support}], macro, weighted}`."""

    def _tables(self) -> list[TextTable]:
        whole = self._figures
        footer = {f"{average} avg": whole[average] for average in ("macro", "weighted")}
        return [_class_table(whole["classes"], AREAS, footer, whole["total"])]


class GroupedReport(TallyReport):
    """`{total, pos_label, overall, groups: [{key, ...}], ungrouped}`."""

    def __init__(
        self, figures: dict[str, Any], by: list[str], headline: tuple[str, ...], count: int
    ) -> None:
        """`count` is the number of groups in view, of which `figures` may list only some."""
        super().__init__(figures)
        self._by, self._headline, self._count = by, headline, count

    def _tables(self) -> list[TextTable]:
        whole, columns = self._figures, (*self._headline, "total")
        blanks = [""] * (len(self._by) - 1)
        body = [
            [*map(name_text, group["key"].values()), *_cells(group, columns)]
            for group in whole["groups"]
        ]
        footer = [["overall", *blanks, *_cells(whole["overall"], columns)]]
        if whole["ungrouped"]:
            footer.insert(0, ["overflow", *blanks, *_cells({"total": whole["ungrouped"]}, columns)])
        heading = [*map(name_text, self._by), *columns]
        return [TextTable(heading, body, footer, len(self._by), caption=self._caption())]

    def _caption(self) -> str:
        shown = share_shown(len(self._figures["groups"]), self._count)
        return f"{average_text(self._figures['pos_label'])} {shown}".strip()


def ranked_by(metrics: Sequence[str]) -> str:
    """Which of these metrics tells the worse of two classes or groups."""
    return "f1" if "f1" in metrics else metrics[0]


def averaged_rates(counts: Floats, average: str | None, *, empty: bool) -> dict[str, Any]:
    """Precision, recall and F1 of rows of (tp, fp, fn, tn, support): each row's if no average."""
    return {
        name: rates.averaged(rates.BY_NAME[name], counts, average, None, empty=empty)
        for name in RATES
    }


def class_columns(labels: list[Label], counts: Floats, factor: float) -> dict[str, Any]:
    """Each class's label, rates and support. `factor` turns `counts` into weights."""
    each = averaged_rates(counts, None, empty=not labels)
    return {"label": labels, **each, "support": counts[:, rates.SUPPORT] * factor}


def count_columns(counts: Floats, factor: float) -> dict[str, Floats]:
    """The columns tp, fp, fn and tn, as weights."""
    return {name: counts[:, place] * factor for place, name in enumerate(rates.Counts._fields)}


def as_rows(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Columns, each a list or an array, as a dict of plain values for each row."""
    lists = (each if isinstance(each, list) else each.tolist() for each in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def _cells(row: Mapping[str, float], columns: Iterable[str]) -> Line:
    return [
        (weight_text if name in _WEIGHTS else rate_text)(row[name]) if name in row else ""
        for name in columns
    ]


def _class_table(
    classes: list[dict[str, Any]],
    metrics: tuple[str, ...],
    footer: dict[str, dict[str, float]],
    support: float,
) -> TextTable:
    columns = (*metrics, "support")
    return TextTable(
        ["label", *columns],
        [[name_text(row["label"]), *_cells(row, columns)] for row in classes],
        [[name, *_cells({**row, "support": support}, columns)] for name, row in footer.items()],
        sizes=[row["support"] for row in classes],
        quality=[row[ranked_by(metrics)] for row in classes],
    )


def _figure_table(figures: dict[str, Any], names: tuple[str, ...]) -> TextTable:
    def cells(name: str) -> Line:
        bounded = name == "roc_auc"
        return [auc_text(*figures["roc_auc_bounds"])] if bounded else _cells(figures, [name])

    return TextTable(["metric", "value"], [[n, *cells(n)] for n in names if n in figures])
