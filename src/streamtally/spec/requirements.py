"""How a requirement is written."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple

from streamtally._errors import InputError, show
from streamtally.spec import parse

_COMPARED = ("precision", "recall", "f1", "accuracy")
_SHARES = (
    *_COMPARED,
    *(f"{rate}_{end}" for rate in ("precision", "recall", "f1") for end in ("low", "high")),
    *("fbeta", "roc_auc", "average_precision", "top_k_accuracy", "hamming_loss", "coverage"),
)
_OF_A_GROUP = dict.fromkeys(_SHARES, (0, 1)) | dict.fromkeys(("total", "support"), (0, math.inf))
_DIFFS = [f"{metric}_diff{end}" for metric in _COMPARED for end in ("", "_low", "_high")]
# Each figure that can be required, with the values that it can take.
_FIGURES: dict[str, tuple[float, float]] = {
    **_OF_A_GROUP,
    **{f"group_{name}": span for name, span in _OF_A_GROUP.items()},
    **dict.fromkeys(_DIFFS, (-1, 1)),
    **dict.fromkeys(("events", "cost"), (0, math.inf)),
    **dict.fromkeys(("skipped_share", "compared_share"), (0, 1)),
}
_RULE = re.compile(
    r"\s*(?P<figure>\w+)\s*(?P<sign>[<>]=?)\s*"
    r"(?P<number>[+-]?(\d{1,30}(\.\d*)?|\.\d+))((?P<power>e[+-]?\d\d?)|\s*(?P<percent>%))?\s*",
    re.ASCII,
)
# A figure this close to the bound counts as equal to it, so that rounding never decides.
_ROUNDING = 1e-12


class Rule(NamedTuple):
    figure: str
    sign: str
    bound: float

    def __str__(self) -> str:
        return f"{self.figure}{self.sign}{str(self.bound).removesuffix('.0')}"

    @property
    def is_floor(self) -> bool:
        return self.sign.startswith(">")

    def holds(self, value: float | None) -> bool:
        if value is None:
            return False
        if math.isclose(value, self.bound, rel_tol=_ROUNDING, abs_tol=_ROUNDING):
            return self.sign.endswith("=")
        return value > self.bound if self.is_floor else value < self.bound


def rule_of(text: str) -> Rule:
    if not (match := _RULE.fullmatch(text.lower())):
        raise InputError(
            f"The requirement {show(text)} cannot be read. Write one like 'f1>=0.85', in quotes: "
            "a figure, then >=, >, <= or <, then a number."
        )
    if (figure := match["figure"]) not in _FIGURES:
        import difflib

        near = difflib.get_close_matches(figure[:100], _FIGURES, n=1)
        mend = f"Try {near[0]}." if near else "Name one such as f1, f1_low, group_f1 or f1_diff."
        raise InputError(f"The requirement {show(text)} names no figure. {mend}")
    bound = float(match["number"] + ("e-2" if match["percent"] else match["power"] or ""))
    low, high = _FIGURES[figure]
    if not low <= bound <= high:
        span = f"between {low} and 1. Write 85% as 0.85" if high == 1 else "at 0 or above"
        raise InputError(f"The requirement {show(text)} is out of range: {figure} lies {span}.")
    return Rule(figure, match["sign"], bound)


def rules(value: Any, name: str) -> tuple[str, ...]:
    """One requirement, or a list of them, each once and in its one spelling."""
    return tuple(dict.fromkeys(str(rule_of(text)) for text in parse.texts(value, name)))
