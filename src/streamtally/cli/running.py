"""What a command that runs a monitor needs: its settings, its terminal, and signals."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from streamtally.cli import console
from streamtally.monitor.listener import Listener
from streamtally.monitor.monitor import Monitor
from streamtally.spec import Spec

_REPEAT_SECONDS = 1.0  # A launcher may pass on a signal that its child has had too.
_OPENING_SECONDS = 3.0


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
    """A signal only asks the loop to stop, so that it never lands in the middle of a step.

    Another, a while later, ends the process at once. That is as safe as a crash.
    """
    stop, first = threading.Event(), math.inf
    numbers = (signal.SIGINT, signal.SIGTERM)
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return

    def handle(number: int, _: object) -> None:
        nonlocal first
        if time.monotonic() - first > _REPEAT_SECONDS:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        first = min(first, time.monotonic())
        stop.set()

    before = [signal.signal(number, handle) for number in numbers]
    try:
        yield stop
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


@contextmanager
def ending_on(stop: threading.Event) -> Iterator[None]:
    """For work with nothing to save: if it goes on long after `stop` is set, the process ends."""
    done = threading.Event()

    def end_if_slow() -> None:
        while not done.wait(0.1):
            if stop.is_set() and not done.wait(_OPENING_SECONDS):
                signal.raise_signal(signal.SIGTERM)
                return

    threading.Thread(target=end_if_slow, name="streamtally-opening", daemon=True).start()
    try:
        yield
    finally:
        done.set()
