"""What a monitor has found, as frozen, typed values. Every output is drawn from these alone."""

from streamtally.report.lazy import Deferred, LazySequence
from streamtally.report.report import Caution, Report, Status

__all__ = ["Caution", "Deferred", "LazySequence", "Report", "Status"]
