"""The per-class table of a Confusion."""

from __future__ import annotations

import math
from typing import Any

from streamtally._core import Floats, Label
from streamtally.metrics import rates

_RATES = ("precision", "recall", "f1")


class ConfusionReport:
    """Precision, recall, F1 and support for each class, as they were when it was made."""

    def __init__(self, labels: list[Label], counts: Floats, factor: float, accuracy: float) -> None:
        self._labels, self._counts, self._factor, self._accuracy = labels, counts, factor, accuracy

    def _rates(self, average: str | None) -> dict[str, Any]:
        empty = not self._labels
        return {
            name: rates.averaged(rates.BY_NAME[name], self._counts, average, None, empty=empty)
            for name in _RATES
        }

    def to_dict(self) -> dict[str, Any]:
        """`{total, accuracy, classes: [{label, precision, recall, f1, support}], macro, weighted}`.

        An undefined rate is NaN.
        """
        support = self._counts[:, rates.SUPPORT] * self._factor
        columns = {name: values.tolist() for name, values in self._rates(None).items()}
        columns = {"label": self._labels, **columns, "support": support.tolist()}
        rows = zip(*columns.values(), strict=True)
        return {
            "total": float(support.sum()),
            "accuracy": self._accuracy,
            "classes": [dict(zip(columns, row, strict=True)) for row in rows],
            "macro": self._rates("macro"),
            "weighted": self._rates("weighted"),
        }

    def _lines(self) -> tuple[list[list[str]], list[list[str]]]:
        """The cells of the classes' lines, with the heading, and of the summary's."""
        whole = self.to_dict()

        def line(name: str, values: dict[str, float], support: float) -> list[str]:
            shown = (_number(values[rate]) if rate in values else "" for rate in _RATES)
            return [name, *shown, f"{support:,.0f}" if support % 1 == 0 else f"{support:,.2f}"]

        classes = [line(_name(row["label"]), row, row["support"]) for row in whole["classes"]]
        summary = [line("accuracy", {"f1": whole["accuracy"]}, whole["total"])]
        summary += [line(f"{a} avg", whole[a], whole["total"]) for a in ("macro", "weighted")]
        return [["label", *_RATES, "support"], *classes], summary

    def __repr__(self) -> str:
        parts = self._lines()
        widths = [max(map(len, column)) for column in zip(*parts[0], *parts[1], strict=True)]

        def text(line: list[str]) -> str:
            cells = (cell.rjust(width) for cell, width in zip(line[1:], widths[1:], strict=True))
            return "  ".join([line[0].ljust(widths[0]), *cells])

        return "\n\n".join("\n".join(map(text, part)) for part in parts)

    def _repr_html_(self) -> str:
        from html import escape

        def rows(lines: list[list[str]], tag: str) -> str:
            cells = ("".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in line) for line in lines)
            return "".join(f"<tr>{line}</tr>" for line in cells)

        (heading, *classes), summary = self._lines()
        return (
            f"<table><thead>{rows([heading], 'th')}</thead><tbody>{rows(classes, 'td')}</tbody>"
            f"<tfoot>{rows(summary, 'td')}</tfoot></table>"
        )


Report = ConfusionReport  # the name that pickles of release 0.1.0 refer to


def _number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.4f}"


def _name(label: Label) -> str:
    text = str(label)
    return text if text and text.isprintable() else repr(text)
