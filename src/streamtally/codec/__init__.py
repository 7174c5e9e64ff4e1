"""The saved format, from bytes to plain values and back. docs/format.md describes it."""

from streamtally.codec.files import read_saved, write_atomic
from streamtally.codec.frame import MAGIC, MAX_BYTES, decode, encode
from streamtally.codec.schema import SavedFile, SavedStore, SavedTally, SavedWindow

__all__ = [
    "MAGIC",
    "MAX_BYTES",
    "SavedFile",
    "SavedStore",
    "SavedTally",
    "SavedWindow",
    "decode",
    "encode",
    "read_saved",
    "write_atomic",
]
