"""The HTML that a notebook shows for a tally. Its size does not grow with classes or groups."""

from __future__ import annotations

from html import escape

from streamtally._core import Floats, Label
from streamtally.tallies.display.text_table import TextTable, name_text, weight_text

MOST_LINES = 20
MOST_MATRIX_CLASSES = 10


def html(title: str, tables: list[TextTable], problem: str = "") -> str:
    """A heading and the tables, cut to `MOST_LINES` each, or the problem that prevents them."""
    parts = [f"<p><b>{escape(title)}</b></p>", f"<p>{escape(problem)}</p>" if problem else ""]
    parts += [table.shortened(MOST_LINES).as_html() for table in tables]
    # These classes stop Jupyter's MathJax from reading the text between two $ as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def matrix_table(labels: list[Label], matrix: Floats) -> TextTable:
    names = [name_text(label) for label in labels]
    body = [[name, *map(weight_text, row)] for name, row in zip(names, matrix, strict=True)]
    return TextTable(["true \\ predicted", *names], body)
