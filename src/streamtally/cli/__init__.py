"""The `streamtally` command."""

from __future__ import annotations

import gc
import os
import sys
from importlib import import_module
from typing import Any

from streamtally._garbage import gc_paused
from streamtally.cli import plain_line
from streamtally.cli.console import guarded

_INTERRUPTED = 130
_LARGE_BLOCK = 8 << 20


def main() -> None:
    """Runs the command line, and exits with its status."""
    # No step multiplies large matrices, and OpenBLAS's idle threads would spin on the other cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Once a large block has been made and freed, glibc keeps up to twice as much free memory.
    # Otherwise it gives each batch's memory back to the system, and faults it in for the next.
    bytes(_LARGE_BLOCK)
    if (line := plain_line.read(sys.argv[1:])) is None:
        return __getattr__("app")(prog_name="streamtally")  # type: ignore[no-any-return]
    try:
        with gc_paused():
            module = import_module(f"{__name__}.{plain_line.MODULES[line.command]}")
            gc.freeze()  # What the imports made stays, so it is never searched for cycles.
        guarded(module.run)(*line.arguments, **plain_line.last_values(line.options))
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:  # of standard error
        os._exit(1)


def __getattr__(name: str) -> Any:
    """Typer's `app` is made on first use."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from streamtally.cli.commands import app

    return app
