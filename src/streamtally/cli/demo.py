"""`streamtally demo`: an online model on a real stream, a simulated fault, and the alert."""

from __future__ import annotations

from typing import Annotated

import typer


def demo(
    serve: Annotated[
        bool, typer.Option("--serve", help="Play the stream into a live page, and keep it up.")
    ] = False,
    address: Annotated[
        str | None,
        typer.Argument(
            metavar="[[HOST:]PORT]", help="Where --serve listens. Default: a free port."
        ),
    ] = None,
) -> None:
    """Monitor an online model on a real stream, through a simulated sensor fault."""
    from streamtally._errors import InputError
    from streamtally.cli import shuttle

    if address is not None and not serve:
        raise InputError("An address is for --serve. Add that, or leave the address out.")
    shuttle.run((address or "0") if serve else None)
