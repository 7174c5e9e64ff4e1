"""The tallies: each maps an event to cells, and reads metrics from the cells in view."""

from streamtally.tallies.class_scores import ClassScores
from streamtally.tallies.confusion import Confusion
from streamtally.tallies.grouped import Grouped
from streamtally.tallies.multilabel import MultiLabel
from streamtally.tallies.paired import Paired
from streamtally.tallies.scores import Scores
from streamtally.tallies.tally import Tally

__all__ = ["ClassScores", "Confusion", "Grouped", "MultiLabel", "Paired", "Scores", "Tally"]
