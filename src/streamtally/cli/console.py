"""Where the commands write: results on standard output, all else on standard error."""

from __future__ import annotations

import functools
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, ParamSpec

from streamtally._errors import Error
from streamtally.cli.flags import as_flags
from streamtally.outputs.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

P = ParamSpec("P")

_PIPE_WIDTH = 160
_RED, _YELLOW = 31, 33  # as a terminal numbers them


def guarded(command: Callable[P, None]) -> Callable[P, None]:
    """Bad input ends in one message and status 2. A reader that has gone ends it quietly."""

    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        if sys.stdout is None:  # The shell closed it.
            sys.stdout = io.StringIO()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            command(*args, **kwargs)
            sys.stdout.flush()
        except BrokenPipeError:
            discard_output()
        except (Error, OSError) as error:
            say(f"error: {_explain(error)}", _RED)
            try:
                sys.stdout.flush()
            except OSError:
                discard_output()
            sys.exit(2)

    return run


def discard_output() -> None:
    # Python flushes once more on its way out, and would print the same failure then.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)


def say(message: str, colour: int | None = None) -> None:
    """Writes one line on standard error."""
    line = printable(as_flags(message))
    if sys.stderr is None:  # The shell closed it.
        return
    if colour and sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
        line = f"\x1b[{colour}m{line}\x1b[0m"
    sys.stderr.write(line + "\n")
    sys.stderr.flush()


def warn(message: str) -> None:
    """Writes one warning on standard error."""
    say(f"warning: {message}", _YELLOW)


def draw(*renderables: RenderableType) -> None:
    """Writes tables and text on standard output, in colour only on a terminal."""
    from rich.console import Console

    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH, highlight=False)
    # Left to write by itself, Rich would exit with status 1 on a closed pipe.
    with console.capture() as drawn:
        for renderable in renderables:
            console.print(renderable, crop=False)
    sys.stdout.writelines(line.rstrip() + "\n" for line in drawn.get().splitlines())


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float | None], None]]:
    """Gives a function of (what is going on, share done or None). It draws only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda text, share: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    with Progress(
        BarColumn(bar_width=24),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", total=None)

        def update(text: str, share: float | None) -> None:
            # Rich stops a task's clock for good once it has been full.
            done = None if share is None else min(share, 0.999)
            total = None if share is None else 1.0
            bar.update(task, description=printable(text), completed=done, total=total)

        yield update
