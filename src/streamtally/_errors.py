"""The errors that streamtally raises.

A message names a monitor's setting in backticks, as `pos_label` or `scale='real'`. Only the command
spells these as flags.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

SETTING = re.compile(r"`([a-z_]+)(?:=([^`]*))?`")
# For the packages that a full install does not bring.
_MENDS = {
    "dask": "Install streamtally with its extra 'dask'.",
    "pyspark": "Install streamtally with its extra 'spark'.",
    "torch": "Run: pip install torch",
}


class Error(ValueError):
    """Base of every streamtally error. The call that raised it has changed nothing.

    `setting` is the monitor's setting to look at, or None: by default, the first that it names.
    """

    __module__ = "streamtally"

    def __init__(self, *arguments: object, setting: str | None = None) -> None:
        super().__init__(*arguments)
        named = SETTING.search(str(self))
        self.setting = setting or (named[1] if named else None)


class InputError(Error):
    """A value that cannot be counted, or a setting that makes no sense."""

    __module__ = "streamtally"


class MergeError(Error):
    """Two tallies whose sum would not be the count of their events."""

    __module__ = "streamtally"


class FormatError(Error):
    """Bytes that are not a whole saved tally of a version that this release reads."""

    __module__ = "streamtally"


class ClassLimitError(InputError):
    """Rows would bring a tally more classes than it may hold."""


class UnorderedError(MergeError):
    """Two windows over the last events, without the times that would put them in order."""


class OutageError(Error):
    """A source or a store gave no answer this time. A running monitor waits for it."""


class UnreachableError(OutageError, InputError):
    """The outage of a source."""


@contextmanager
def importing_for(what: str) -> Iterator[None]:
    """An import in the block that finds no package says which, and that `what` needs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = error.name or ""
        if "." in package or package in ("", "streamtally"):
            raise  # The package is there, but broken.
        mend = _MENDS.get(package, "Install streamtally again, without --no-deps.")
        message = f"{what} needs the package {package}, which is not installed. {mend}"
        raise ModuleNotFoundError(message, name=package) from None


def show(value: object) -> str:
    """A user's value as it goes into a message: escaped, and cut if long."""
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    if type(value).__module__ == "numpy" and isinstance(value, (float, str)):
        value = value.item()  # type: ignore[union-attr]
    text = repr(value).replace("`", r"\x60")  # so that it cannot pass for a setting
    return text if len(text) <= 80 else text[:77] + "..."
