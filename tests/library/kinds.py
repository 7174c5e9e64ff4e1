"""Each kind of tally behind one face, so that a law is written once. A new tally joins KINDS."""

import numpy as np

import streamtally as tally

from .streams import CLASSES


class Kind:
    def __repr__(self):
        return type(self).__name__

    def make(self, window):
        raise NotImplementedError

    def row(self, e):
        """The arguments of `update` for an event, without weight and time."""
        raise NotImplementedError

    def read(self, counted):
        """All that a caller can see of what is in view, as nested plain values."""
        raise NotImplementedError

    def columns(self, events):
        return [[self.row(e)[i] for e in events] for i in range(2)]

    def streams_within(self, events):
        """The runs of events over which a window that counts events applies."""
        return [events]

    def feed(self, counted, events):
        for e in events:
            counted.update(*self.row(e), w=e.w, t=e.t)
        return counted

    def feed_batch(self, counted, events):
        w, t = np.array([e.w for e in events]), np.array([e.t for e in events])
        counted.update_many(*self.columns(events), w=w, t=t)
        return counted

    def of(self, window, events):
        return self.feed(self.make(window), events)


class IntegerLabels(Kind):
    def make(self, window):
        return tally.Confusion(window=window)

    def row(self, e):
        return e.true, e.pred

    def columns(self, events):
        return [np.array(column, dtype=np.int64) for column in super().columns(events)]

    def read(self, cm):
        return {
            "total": cm.total,
            "labels": cm.labels,
            "matrix": cm.matrix(),
            "f1": cm.f1(average="macro"),
            "recall": cm.recall(average=None),
            "accuracy": cm.accuracy(),
        }


class StringLabels(IntegerLabels):
    NAMES = ("dog", "cat", "émeu", "ant")

    def row(self, e):
        return self.NAMES[e.true], self.NAMES[e.pred]

    columns = Kind.columns


class Probabilities(Kind):
    def make(self, window):
        return tally.Scores(window=window)

    def row(self, e):
        return e.true % 2, e.scores[0]

    def read(self, sc):
        return {
            "total": sc.total,
            "at": [sc.at(threshold).matrix([0, 1]) for threshold in (0.3, 0.7)],
            # Plus 1, since a bound of 0 may be reached by subtraction.
            "auc": [1 + bound for bound in sc.roc_auc_bounds()],
            "average_precision": sc.average_precision(),
            "log_loss": sc.log_loss(),
            "brier": sc.brier(),
        }


class ScoresPerClass(Kind):
    def make(self, window):
        return tally.ClassScores(CLASSES, window=window)

    def row(self, e):
        return e.true, e.scores

    def columns(self, events):
        true, scores = super().columns(events)
        return true, np.array(scores).reshape(-1, len(CLASSES))

    def read(self, cs):
        each = [cs[label] for label in CLASSES]
        return {"total": cs.total, "classes": [(sc.at(0.3).counts(1), sc.brier()) for sc in each]}


class LabelSets(Kind):
    def make(self, window):
        return tally.MultiLabel(window=window)

    def row(self, e):
        return set(e.true_tags), set(e.pred_tags)

    def read(self, ml):
        return {
            "total": ml.total,
            "labels": ml.labels,
            "f1": [ml.f1(average=average) for average in ("micro", "samples", None)],
            "hamming_loss": ml.hamming_loss(),
            "exact_match": ml.exact_match(),
        }


class TwoModels(Kind):
    def make(self, window):
        return tally.Paired(window=window)

    def row(self, e):
        return e.true, e.pred, e.true if e.scores[0] > 0.5 else len(e.pred_tags)

    def columns(self, events):
        return [[self.row(e)[i] for e in events] for i in range(3)]

    def read(self, ab):
        return {
            "total": ab.total,
            "labels": ab.labels,
            "matrices": [ab.champion.matrix(), ab.challenger.matrix()],
            # Plus 2, since a difference of 0 is reached by subtraction.
            "f1": [2 + x for x in ab.difference("f1", average="macro")],
        }


class Groups(Kind):
    def __init__(self, inner):
        self.inner = inner

    def __repr__(self):
        return f"Grouped{self.inner}"

    def make(self, window):
        return tally.Grouped(self.inner.make(window), by=["site"])

    def row(self, e):
        return (e.key,), *self.inner.row(e)

    def columns(self, events):
        return {"site": [e.key for e in events]}, *self.inner.columns(events)

    def streams_within(self, events):
        return [[e for e in events if e.key == key] for key in dict.fromkeys(e.key for e in events)]

    def read(self, g):
        return {
            "total": g.total,
            "overall": self.inner.read(g.overall()),
            "groups": {key: self.inner.read(group) for key, group in g.items() if group.total},
        }


PLAIN = [IntegerLabels(), Probabilities(), ScoresPerClass(), LabelSets()]
KINDS = [StringLabels(), TwoModels(), *PLAIN, *map(Groups, PLAIN)]
