"""The monitor's alerts: a detector for each rule."""

from __future__ import annotations

import copy
from typing import Any, Self

from streamtally.events.prepare import Events
from streamtally.report import Report
from streamtally.spec import Spec
from streamtally.tallies import read
from streamtally.tallies.state import Key
from streamtally.trackers.alerts import increments
from streamtally.trackers.alerts.detector import Detector
from streamtally.trackers.alerts.growth import growing_counts
from streamtally.trackers.alerts.records import SavedAlert
from streamtally.trackers.counts import CountTracker
from streamtally.trackers.tracker import Peers, Saved, Section, Tracker
from streamtally.windows import Tumbling
from streamtally.windows.times import SECOND


def detectors_for(spec: Spec, known: list[Detector]) -> list[Detector]:
    """One for each of the spec's rules: the known one, if there is one, and else a new one."""
    by_rule, chosen = {detector.rule: detector for detector in known}, {}
    for rule in spec.alert:
        new = Detector(rule, spec.false_alarm_rate, spec.by, spec.pos_label)
        chosen[new.rule] = by_rule.get(new.rule, new)
        chosen[new.rule].rate = spec.false_alarm_rate
        if spec.floors and new.rule in spec.floors:
            chosen[new.rule].floors = spec.floors[new.rule]
            if spec.baseline_labels and spec.pos_label is None and new.metric != "accuracy":
                chosen[new.rule].follow_average_of(spec.baseline_labels)
    return list(chosen.values())


class AlertTracker(Tracker):
    """Tests after every event, in order of arrival."""

    # The number of events that the detectors had tested before this shard's first.
    follows: int | None = None
    _dormant: frozenset[Key] | None = None

    def __init__(self, spec: Spec, detectors: list[Detector] | None = None) -> None:
        super().__init__(spec)
        self.detectors = detectors_for(spec, []) if detectors is None else detectors

    @classmethod
    def resumed(cls, peers: Peers) -> Self | None:
        """With no rules given, the saved ones go on. A new rule first tests all that is in view."""
        own = peers.get(cls)
        if not peers.spec.alert:
            return own
        known = own.detectors if own else []
        detectors = detectors_for(peers.spec, known)
        new = [each for each in detectors if each not in known]
        if peers.spec.unlabelled_as is not None:  # What is in view leans to the quickly labelled.
            for detector in new:
                detector.events = peers.events
        elif new and peers.events:
            counts = increments.counts_of([CountTracker.of(peers).predictions(peers)])
            increments.add_growth(new, {}, counts, peers.events, None)
        return cls(peers.spec, detectors)

    def update(self, events: Events) -> None:
        increments.add_rows(self.detectors, events)

    @classmethod
    def merged(cls, first: Peers, second: Peers) -> Self | None:
        """As if the second shard's events had come after the first's.

        Unless it has firings of its own to keep, the second is tested as the first one's growth,
        so that a fall which is too thin to show in any one shard adds up.
        """
        mine, theirs = first.get(cls), second.get(cls)
        if mine and mine.follows is not None:
            return None  # The sum will be tested as growth, when it is added to the stream.
        detectors = {d.rule: d.copy() for d in (mine.detectors if mine else ())}
        later = theirs.detectors if theirs else []
        if theirs and theirs.follows is not None:
            if theirs.follows == first.events:
                return cls(first.spec, copy.deepcopy(later))
            later = []  # They have not seen what the first has gained since.
        if first.spec.alert:
            later = [detector for detector in later if detector.rule in detectors]
        followed = {
            d.rule: d for d in later if d.fired or not first.events or d.rule not in detectors
        }
        events = first.events + second.events
        if (grown := [d for d in detectors.values() if d.rule not in followed]) and second.events:
            tally = growing_counts(second) or CountTracker.of(second).predictions(second)
            increments.add_growth(grown, {}, increments.counts_of([tally]), events, None)
        for rule, other in followed.items():
            own = detectors.setdefault(rule, Detector(rule, other.rate))
            own.events = first.events
            own.follow_with(other)
        for detector in detectors.values():
            detector.events = events
        return cls(first.spec, list(detectors.values())) if detectors else None

    def save(self) -> Saved:
        return Saved(notes={"alerts": [detector.save() for detector in self.detectors]})

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> Self | None:
        alerts = saved.note("alerts", list[SavedAlert], [])
        return cls(spec, list(map(Detector.restore, alerts))) if alerts else None

    def dormant(self, peers: Peers) -> frozenset[Key]:
        """The groups with an open firing that have fallen silent while the stream went on."""
        if self._dormant is not None:
            return self._dormant
        firing = {f.key for detector in self.detectors for f in detector.firing if f.key}
        groups: Any = CountTracker.of(peers).tallies.get("groups")
        if not firing or groups is None or not peers.spec.timed or groups.overflow.total:
            return frozenset()
        heard = set(groups.keys())
        if isinstance(window := peers.spec.window, Tumbling):  # Its period may just have begun.
            since = read.clock(groups) / SECOND - 2 * window.size
            heard.update(*(p.keys() for start, p in groups.history() if start.timestamp() > since))
        return frozenset(firing - heard if heard else ())

    def fix_dormant(self, peers: Peers) -> None:
        """Freezes `dormant`.

        Call it before moving the clock to now, or a stream that has stopped would make every group
        dormant.
        """
        self._dormant = self.dormant(peers)

    def section(self, peers: Peers, report: Report) -> Section:
        from streamtally.trackers.alerts import section

        return section.fields(report, self.detectors, peers.quiet, self.dormant(peers))


def detectors_of(peers: Peers) -> list[Detector]:
    return tracker.detectors if (tracker := peers.get(AlertTracker)) else []
