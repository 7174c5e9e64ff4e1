"""What a running monitor shows: copies that nothing changes, so that any thread may read them."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from streamtally.monitor.ledger import Ledger


@dataclass(frozen=True, slots=True)
class Share:
    """One partition that this process counts. Its ledger is at the clock of the whole."""

    topic: str
    partition: int
    ledger: Ledger
    lag: int | None  # offsets not yet read, if known
    gaps: int  # offsets that were removed before they were read


@dataclass(frozen=True, slots=True)
class Snapshot:
    """`ledger` covers the whole source: for a topic, other consumers' checkpoints too."""

    ledger: Ledger
    shares: list[Share] | None = None  # None unless the source has partitions
    lag: int | None = None  # offsets of this process's partitions, or bytes of a file
    gaps: int = 0  # of the whole source
    caught_up: bool = False
    saved_at: float | None = None  # when all that had been read was last known to be checkpointed
    problem: str | None = None  # an outage that is being waited out
    quiet: bool = False  # no event has come for so long that alerts read "no data"
    taken_at: float = field(default_factory=time.time)
    lag_unit: str = "bytes"  # or "messages"; where there are shares, always that
