"""How a classifier is doing right now: confusion counts that stream, window and merge."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from streamtally._errors import Error, FormatError, InputError, MergeError
from streamtally._errors import importing_for as _importing_for

if TYPE_CHECKING:
    from streamtally.monitor.alert import Alert
    from streamtally.monitor.loading import from_bytes, load
    from streamtally.monitor.monitor import Monitor
    from streamtally.monitor.tally_join import Join
    from streamtally.tallies import ClassScores, Confusion, Grouped, MultiLabel, Paired, Scores
    from streamtally.trackers.estimator import Estimator
    from streamtally.windows import Decay, Last, Sliding, Tumbling

__version__ = "0.1.0"
__all__ = [
    "Alert",
    "ClassScores",
    "Confusion",
    "Decay",
    "Error",
    "Estimator",
    "FormatError",
    "Grouped",
    "InputError",
    "Join",
    "Last",
    "MergeError",
    "Monitor",
    "MultiLabel",
    "Paired",
    "Scores",
    "Sliding",
    "Tumbling",
    "from_bytes",
    "load",
]

# Names load on first use, so that `streamtally --help` does not wait for NumPy.
_HOMES = {
    "Alert": "monitor.alert",
    "Estimator": "trackers.estimator",
    "Join": "monitor.tally_join",
    "Monitor": "monitor.monitor",
    "Paired": "tallies",
    **dict.fromkeys(("ClassScores", "Confusion", "Grouped", "MultiLabel", "Scores"), "tallies"),
    **dict.fromkeys(("Decay", "Last", "Sliding", "Tumbling"), "windows"),
    **dict.fromkeys(("from_bytes", "load"), "monitor.loading"),
}
_ADAPTERS = ("dask", "kafka", "prometheus", "river", "spark", "torch")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES and name not in _ADAPTERS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with _importing_for(f"{__name__}.{name}"):
            module = _import_module(f"{__name__}.{_HOMES.get(name, name)}")
        value = globals()[name] = module if name in _ADAPTERS else getattr(module, name)
        return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
