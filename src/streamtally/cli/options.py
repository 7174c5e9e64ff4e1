"""The commands' options: a monitor's settings as flags, and the few that are the command's own."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from streamtally.cli.flags import SHORT, Format, as_flags, flag
from streamtally.cli.plain_line import last_values
from streamtally.spec import SETTINGS


def _option(name: str, placeholder: str | None, text: str, panel: str = "Output") -> Any:
    flags = [flag(name), *SHORT.get(name, ())]
    return typer.Option(
        *flags, metavar=placeholder, help=text, rich_help_panel=panel, show_default=False
    )


Output = Annotated[Format | None, _option("format", "FORMAT", "table, json, csv or html.")]
Save = Annotated[Path | None, _option("save", "OUT.tally", "Save the counts, to merge or report.")]
Serve = Annotated[str | None, _option("serve", "[HOST:]PORT", "Serve the page and /metrics.")]


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command, in place of its `**settings`, an option for each setting that it takes.

    Values come as they were typed. The spec reads and checks them.
    """
    first, *own, _ = inspect.signature(command, eval_str=True).parameters.values()
    options = []
    for name, setting in SETTINGS.items():
        if command.__name__ in setting.commands:
            kind: Any = list[str] | None  # also where one is wanted, to notice a repeat
            kind, default = (bool, False) if setting.placeholder is None else (kind, None)
            option = _option(name, setting.placeholder, as_flags(setting.help), setting.panel)
            annotation = Annotated[kind, option]
            options.append(first.replace(name=name, default=default, annotation=annotation))
    parameters = [first, *options, *own]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}

    @functools.wraps(command)
    def with_last_values(**given: Any) -> None:
        command(**last_values(given))

    return with_last_values
