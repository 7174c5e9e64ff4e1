"""What each window holds, worked out the slow way from the whole list of events."""

from collections import defaultdict
from datetime import UTC, datetime

from streamtally import Decay, Last, Sliding, Tumbling


class Everything:
    window = None
    timed = False  # has a clock
    any_order = True  # gives the same counts for any order and split
    merges = True
    decays = False

    def __repr__(self):
        return type(self).__name__

    def in_view(self, events, clock):
        """The events that count, each with the weight that it has now."""
        return events

    def history(self, events, clock):
        return []

    def too_old(self, events):
        return 0


class Periods(Everything):
    timed = True

    def __init__(self, step, shown, kept):
        self.step, self.shown, self.kept = step, shown, kept

    def within(self, periods, e, clock):
        return e.t // self.step > clock // self.step - periods

    def in_view(self, events, clock):
        return [e for e in events if self.within(self.shown, e, clock)]

    def history(self, events, clock):
        periods = defaultdict(list)
        for e in events:
            if e.w and self.within(self.kept, e, clock):
                periods[datetime.fromtimestamp(e.t // self.step * self.step, UTC)].append(e)
        return sorted(periods.items())

    def too_old(self, events):
        return sum(
            not self.within(self.kept, e, max(seen.t for seen in events[: i + 1]))
            for i, e in enumerate(events)
        )


class SlidingPeriods(Periods):
    def __init__(self, span, step):
        super().__init__(step, shown=span // step, kept=span // step)
        self.window = Sliding(span, step=step)


class TumblingPeriods(Periods):
    def __init__(self, size, keep):
        super().__init__(size, shown=1, kept=keep)
        self.window = Tumbling(size, keep=keep)


class DecayByTime(Everything):
    timed = decays = True

    def __init__(self, half_life):
        self.half_life, self.window = half_life, Decay(half_life)

    def in_view(self, events, clock):
        return [e._replace(w=e.w * 2 ** ((e.t - clock) / self.half_life)) for e in events]


class LastEvents(Everything):
    any_order = False

    def __init__(self, n):
        self.n, self.window = n, Last(n)

    def in_view(self, events, clock):
        return events[-self.n :]


class DecayByEvents(Everything):
    any_order = merges = False
    decays = True

    def __init__(self, n):
        self.n, self.window = n, Decay(events=n)

    def in_view(self, events, clock):
        last = len(events) - 1
        return [e._replace(w=e.w * 2 ** ((i - last) / self.n)) for i, e in enumerate(events)]


# The streams span at most ten half-lives, so no class fades below the share at which it is hidden.
WINDOWS = [
    Everything(),
    SlidingPeriods(40, step=5),
    TumblingPeriods(20, keep=3),
    DecayByTime(11),
    LastEvents(7),
    DecayByEvents(5),
]


def count(events):
    """{(true, predicted): weight} of the events that weigh anything."""
    cells = defaultdict(float)
    for e in events:
        if e.w:
            cells[e.true, e.pred] += e.w
    return dict(cells)
