"""The requirements of a gate, and what the errors cost."""

from __future__ import annotations

from dataclasses import field

from streamtally.report.record import OPTIONAL, GroupKey, Record


class Requirement(Record):
    """One rule of `require`. For a rule on groups, `value` is that of the worst group."""

    rule: str
    value: float | None  # None is undefined, which is never met
    met: bool
    group: GroupKey | None = field(default=None, metadata=OPTIONAL)  # the group with `value`
    why_undefined: str = field(default="", metadata=OPTIONAL)


class Cost(Record):
    """Without scores, only `total` is known.

    A `cheapest_total` with no `cheapest_threshold` is the cost of flagging nothing.
    """

    total: float | None = None  # of the predictions as they were made
    cheapest_threshold: float | None = None
    cheapest_total: float | None = None
    fp: float | str = field(default=1.0, metadata=OPTIONAL)  # a number, or the name of a column
    fn: float | str = field(default=1.0, metadata=OPTIONAL)
    of_champion: bool = field(default=False, metadata=OPTIONAL)  # of its rows alone
