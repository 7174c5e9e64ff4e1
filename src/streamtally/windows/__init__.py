"""Windows decide which events still count. Each is a value that makes its compiled store."""

from streamtally.windows.base import AllTime, Window
from streamtally.windows.decay import Decay
from streamtally.windows.last import Last
from streamtally.windows.periods import Sliding, Tumbling

KINDS: dict[str, type[Window]] = {
    kind._name: kind for kind in (AllTime, Last, Sliding, Tumbling, Decay)
}

__all__ = ["KINDS", "AllTime", "Decay", "Last", "Sliding", "Tumbling", "Window"]
