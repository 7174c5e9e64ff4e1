"""How a classifier is doing right now: confusion counts that stream, window and merge."""

from streamtally._errors import Error, FormatError, InputError, MergeError
from streamtally.tallies import ClassScores, Confusion, Grouped, MultiLabel, Scores
from streamtally.tallies.bundle import from_bytes, load
from streamtally.windows import Decay, Last, Sliding, Tumbling

__version__ = "0.1.0"
__all__ = [
    "ClassScores",
    "Confusion",
    "Decay",
    "Error",
    "FormatError",
    "Grouped",
    "InputError",
    "Last",
    "MergeError",
    "MultiLabel",
    "Scores",
    "Sliding",
    "Tumbling",
    "from_bytes",
    "load",
]
