"""How an alert's rule is written."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from streamtally._errors import InputError, show
from streamtally.tallies.state import Key

METRICS = ("precision", "recall", "f1", "accuracy", "specificity")
Floors: TypeAlias = Mapping[Key | None, float]  # for each group, and under None for the whole

_NUMBER = r"(?P<number>\d+\.?\d*|\.\d+)\s*(?P<percent>%?)"
_FIXED = re.compile(rf"\s*(?P<metric>\w+)\s*<\s*{_NUMBER}\s*", re.ASCII)
_BASELINE = re.compile(rf"\s*(?P<metric>\w+)\s*<\s*baseline\s*(-\s*{_NUMBER}\s*)?", re.ASCII)


class Rule(NamedTuple):
    metric: str
    floor: float | None  # None where a baseline sets it
    margin: float = 0.0  # below the baseline

    def __str__(self) -> str:
        below = f"-{self.margin}" if self.margin else ""
        return f"{self.metric}<{self.floor or 'baseline'}{below}"


def parse(rule: object) -> Rule:
    text = rule.lower() if isinstance(rule, str) else ""
    if (match := _FIXED.fullmatch(text) or _BASELINE.fullmatch(text)) and match[1] in METRICS:
        number = float((match["number"] or "0") + "e-2" * bool(match["percent"]))
        if match.re is _BASELINE and number < 1:
            return Rule(match[1], None, number)
        if 0 < number < 1:
            return Rule(match[1], number)
    raise InputError(
        f"The alert {show(rule)} cannot be read. Write one like 'recall<0.75', in quotes: "
        f"{', '.join(METRICS[:-1])} or {METRICS[-1]}, then <, then a floor between 0 and 1, "
        "or baseline, or baseline-0.02."
    )
