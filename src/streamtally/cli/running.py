"""What a command that runs a monitor needs: its settings, its terminal, and signals."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from streamtally.cli import console
from streamtally.monitor.listener import Listener
from streamtally.monitor.monitor import Monitor
from streamtally.spec import Spec


@contextmanager
def monitor_of(
    settings: dict[str, Any],
    warn: Callable[[str], None] = console.warn,
    progress: bool = False,
    **purpose: Any,
) -> Iterator[Monitor]:
    """`purpose` has those fields of the spec that are no settings."""
    spec, listener = replace(Spec.of(settings), **purpose), Listener(warn)
    with ExitStack() as stack:
        if progress:
            listener = Listener(warn, stack.enter_context(console.progress_bar()))
        yield stack.enter_context(Monitor._for_command(spec, listener))


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """A signal only asks the loop to stop, so that it never lands in the middle of a step."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM)
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return
    before = [signal.signal(number, lambda *_: stop.set()) for number in numbers]
    try:
        yield stop
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
