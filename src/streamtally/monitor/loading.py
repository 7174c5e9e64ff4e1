"""Opens what a tally or a monitor saved."""

from __future__ import annotations

import os
from typing import Any

from streamtally import codec
from streamtally._errors import FormatError, importing_for
from streamtally.tallies import bundle

MONITOR = "monitor"  # the note that marks a saved file as a Monitor's, and holds its settings


def from_bytes(data: bytes | bytearray | memoryview, part: str | None = None) -> Any:
    """The tally or monitor that `to_bytes` saved. Raises FormatError for damaged bytes.

    What the command saves holds several tallies: this gives the first, or the one named `part`.
    """
    saved = codec.decode(data)
    if part is None and MONITOR in saved.notes:
        with importing_for("A saved Monitor, unless you load one `part` of it,"):
            from streamtally.monitor.monitor import Monitor

        return Monitor._from_bytes(bytes(data), saved.notes[MONITOR])
    return bundle.tally_in(saved, part)


def load(path: str | os.PathLike[str], part: str | None = None) -> Any:
    """What a file of `save` or of the command holds; `part` is as in `from_bytes`."""
    try:
        return from_bytes(codec.read_saved(path), part)
    except FormatError as error:
        raise FormatError(f"Cannot load {os.fspath(path)!r}. {error}") from None
