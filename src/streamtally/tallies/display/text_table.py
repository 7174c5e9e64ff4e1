"""A table of formatted cells, drawn as aligned text or as HTML."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape

import numpy as np
from numpy.typing import ArrayLike

Line = list[str]
WIDE_AUC_BOUNDS = 0.05


@dataclass(frozen=True)
class TextTable:
    """A heading, a line for each class, threshold or group, and lines that sum them up."""

    heading: Line
    body: list[Line]
    footer: Sequence[Line] = ()
    names: int = 1  # how many leading columns name the line; text aligns them to the left
    sizes: Sequence[float] | None = None  # the weight behind each line of the body
    quality: Sequence[float] | None = None  # of each line; of equal sizes, the worst are shown
    caption: str = ""

    def shortened(self, most: int) -> TextTable:
        """The table with long cells cut, and only its `most` heaviest lines if it has `sizes`."""
        body, caption = self.body, self.caption
        if self.sizes is not None and len(body) > most:
            body = [body[place] for place in largest(self.sizes, most, self.quality)]
            shown = share_shown(most, len(self.body), by_quality=self.quality is not None)
            caption = f"{caption} {shown}".strip()
        heading, *body = ([cut(cell) for cell in line] for line in [self.heading, *body])
        return replace(self, heading=heading, body=body, sizes=None, caption=caption)

    def as_text(self) -> str:
        parts = [[self.heading, *self.body], self.footer]
        widths = [max(map(len, column)) for column in zip(*parts[0], *parts[1], strict=True)]

        def aligned(line: Line) -> str:
            return "  ".join(
                cell.ljust(width) if place < self.names else cell.rjust(width)
                for place, (cell, width) in enumerate(zip(line, widths, strict=True))
            )

        text = "\n\n".join("\n".join(map(aligned, part)) for part in parts if part)
        return f"{self.caption}\n{text}" if self.caption else text

    def as_html(self) -> str:
        def rows(lines: Sequence[Line], tag: str) -> str:
            cells = ("".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in line) for line in lines)
            return "".join(f"<tr>{line}</tr>" for line in cells)

        caption = f"<p>{escape(self.caption)}</p>" if self.caption else ""
        return (
            f"{caption}<table><thead>{rows([self.heading], 'th')}</thead>"
            f"<tbody>{rows(self.body, 'td')}</tbody>"
            f"<tfoot>{rows(self.footer, 'td')}</tfoot></table>"
        )


def largest(sizes: ArrayLike, most: int, quality: ArrayLike | None = None) -> list[int]:
    """The places of the `most` largest sizes, in their original order.

    The lowest `quality` wins a tie, so that a balanced test set shows its worst classes.
    """
    ranks = -np.asarray(sizes, float)
    order = np.lexsort([ranks] if quality is None else [np.asarray(quality, float), ranks])
    return sorted(order[:most].tolist())


def share_shown(shown: int, count: int, *, by_quality: bool = False) -> str:
    """Says that only some classes or groups are shown; empty if all are."""
    ties = " Ties go to the worst." if by_quality else ""
    return f"The {shown} largest of {count:,}.{ties}" if shown < count else ""


def average_text(positive: object) -> str:
    """Says what a precision or recall refers to, given the positive label or None."""
    return "Macro averages." if positive is None else f"Positive label: {cut(name_text(positive))}."


def rate_text(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.4f}"


def auc_text(low: float, high: float) -> str:
    """An AUC from its bounds: their middle or, where that could mislead, both."""
    wide = high - low > WIDE_AUC_BOUNDS
    return f"{rate_text(low)} to {rate_text(high)}" if wide else rate_text((low + high) / 2)


def weight_text(value: float) -> str:
    return f"{value:,.0f}" if value % 1 == 0 else f"{value:,.2f}"


def name_text(value: object) -> str:
    """A label or a group's value; quoted and escaped if it is empty or has control characters."""
    text = str(value)
    return text if text and text.isprintable() else repr(text)


def cut(text: str, most: int = 40) -> str:
    """The text, with its middle left out if it is long: names often differ only at the end."""
    return text if len(text) <= most else f"{text[: most - 11]}…{text[-10:]}"
