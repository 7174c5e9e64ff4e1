"""The errors that streamtally raises."""


class Error(ValueError):
    """Base of every streamtally error. The call that raised it has changed nothing."""

    __module__ = "streamtally"


class InputError(Error):
    """A value that cannot be counted, or a setting that makes no sense."""

    __module__ = "streamtally"


class MergeError(Error):
    """Two tallies whose sum would not be the count of their events."""

    __module__ = "streamtally"


class FormatError(Error):
    """Bytes that are not a whole saved tally of a version that this release reads."""

    __module__ = "streamtally"


def show(value: object) -> str:
    """A user's value as it goes into a message: escaped, and cut if long."""
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    if type(value).__module__ == "numpy" and isinstance(value, (float, str)):
        value = value.item()  # type: ignore[union-attr]
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
