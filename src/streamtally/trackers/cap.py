"""The one cap on a monitor's cells. Past it, detail by group goes, and the whole stays exact."""

from __future__ import annotations

from collections.abc import Sequence

from streamtally.tallies import Grouped, convert, read
from streamtally.trackers.counts import CountTracker
from streamtally.trackers.history.cells import MAX_CELLS
from streamtally.windows.periods import Periods

# A cell of scores counts as this many others, so that the scores go long before any group does.
# A window's periods multiply them, and a running monitor holds several copies of each.
_SCORE_CELL, _SCORE_CELL_OF_A_PERIOD = 4, 12


def enforce(counts: Sequence[CountTracker], most: int = MAX_CELLS) -> None:
    """Brings the groups of all these together under the cap: first their scores go, then groups."""

    def cells(name: str) -> int:
        return sum(read.cell_count(own.tallies[name]) for own in counts if name in own.tallies)

    # What the library saved may have nothing but groups, and then they are the whole.
    counts = [own for own in counts if "confusion" in own.tallies]
    pairs = cells("groups")
    by_period = any(isinstance(own.spec.window, Periods) for own in counts)
    if (
        pairs + (_SCORE_CELL_OF_A_PERIOD if by_period else _SCORE_CELL) * cells("group_scores")
        > most
    ):
        for own in counts:
            own.capped |= own.tallies.pop("group_scores", None) is not None
    for own in counts if pairs > most else ():
        if isinstance(groups := own.tallies.get("groups"), Grouped):
            own.tallies.pop("group_top_k", None)  # Its groups would no longer be the same.
            allowed = read.cell_count(groups) * most // (2 * pairs)
            own.tallies["groups"] = convert.with_first_groups(groups, allowed)
