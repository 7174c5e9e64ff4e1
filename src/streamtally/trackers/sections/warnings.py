"""Signs that a report's numbers may not mean what its reader takes them to."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtally._core import Label
from streamtally._errors import show
from streamtally.events.ids import scores_as_labels
from streamtally.events.values import likeness
from streamtally.report import Caution, Deferred, Report
from streamtally.report.figures import Figures
from streamtally.tallies import Confusion, Scores
from streamtally.tallies.state import Key
from streamtally.trackers.sections.parts import Parts

if TYPE_CHECKING:
    from streamtally.events.join_counts import JoinCounts
    from streamtally.events.skips import Skips
    from streamtally.report.coverage import JoinSummary

_FEW_EVENTS = 20  # So few in a window may all be wrong by chance.
_STRAY_BYTE = re.compile(r"\\x[89a-f][0-9a-f]|\ufffd")
_LIKE_A_SET = re.compile(r"""[\[{(]['"].*[\]})]|\[[^,]*,.*\]|\{.+\}|\[\]|[^;]+;[^;\s].*""")

NO_ESTIMATE = Caution(
    "There is no estimate, since some of the predictions were counted without a score.",
    "no_estimate",
)
ONE_TRUTH = Caution(
    "Only predictions that have a label count, and every label is `labelled_as`, so no figure but "
    "recall means anything. Give the truth of the others with `unlabelled_as`.",
    "one_truth",
)
# What data sets write where the truth is unknown. -1 is left out: it is often the negative class.
_NO_TRUTH = frozenset({"-100", "-99", "-999", "-9999", "255", "?", "??", "-", "--", "."})
_NO_TRUTH |= {"unknown", "unlabeled", "unlabelled", "ignore", "pending", "tbd"}
CAPPED = Caution(
    "The groups' scores are left out, since they passed the cap on cells. All other figures are "
    "exact. To keep them, use fewer groups.",
    "capped",
)


def added(report: Report, more: Callable[[], Iterable[Caution]]) -> Deferred[tuple[Caution, ...]]:
    """The report's warnings, followed by a section's own."""
    return Deferred(lambda: (*report.warnings, *more()))


def about_gaps(gaps: int, compacted: int = 0) -> Iterator[Caution]:
    if gaps:
        yield Caution(f"Gaps: {gaps:,} offsets were removed before they were read.", "gaps")
    if compacted:
        yield Caution(
            f"The topic is compacted, and {compacted:,} of its offsets held no record when they "
            "were read. Up to that many events are missing: Kafka does not tell them from the "
            "markers and aborted records of transactions. Raise its min.compaction.lag.ms.",
            "compacted",
        )


def about_skips(skips: Skips) -> Iterator[Caution]:
    for reason, rows in skips.counts.items():
        example = skips.examples.get(reason, "")
        text = f"Skipped {rows:,} row{'s' * (rows != 1)} ({reason}). {example}"
        yield Caution(text, f"skipped:{reason}")
    for name, where in skips.unread.items():
        yield Caution(
            f"The field {show(name)} is not read, since the first events lacked it. It turns up at "
            f"{where}. To use it, count the events from there on in a run of their own.",
            f"unread:{name}",
        )
    yield from (Caution(text, kind) for kind, text in skips.cautions.items())


def about_lookalikes(labels: Iterable[Label]) -> Iterator[Caution]:
    """`labels` equal the positive one except for case, and a threshold has made them negative."""
    for label in sorted(labels, key=str):
        yield Caution(
            f"{show(label)} differs from the positive label only in case, and counts as negative.",
            f"like_pos_label:{label}",
        )


def scores_left_out(binary: bool) -> Caution:
    """Why scores were dropped. If the labels are `binary`, it was for want of some scores."""
    if binary:
        text = "Scores are left out, since only some of the inputs have them."
        return Caution(text, "scores_partial")
    return Caution(
        "Scores are left out, since the labels are not 0 and 1. Say which label they are for "
        "with `pos_label`, or pass `score=''` to leave the column unread.",
        "scores_without_pos_label",
    )


def about_labels(
    parts: Parts, overall: Figures, keys: Sequence[Key], events: int
) -> Iterator[Caution]:
    """What looks wrong with the labels and the groups in view."""
    earlier = (label for period in parts.periods.values() for label in period.labels)
    if alike := _lookalikes([*overall.labels, *earlier]):
        text = f"Labels that differ only in case or form count as different classes: {alike}."
        yield Caution(text, "labels_alike", tentative=True)
    texts = (*overall.labels, *(value for key in keys for value in key))
    if garbled := [text for text in texts if isinstance(text, str) and _STRAY_BYTE.search(text)]:
        yield Caution(
            f"Some values are garbled, and count apart: {_some(garbled, 3)}. Name a file's "
            "encoding with `encoding`, or write all of it as UTF-8.",
            "garbled",
        )
    for kind, text in (
        *_about_groups(parts, keys, events),
        *_about_classes(parts, overall, events),
        *_about_scores(parts, overall),
    ):
        yield Caution(text, kind, tentative=True)


def _about_groups(parts: Parts, keys: Sequence[Key], events: int) -> Iterator[tuple[str, str]]:
    for place, name in enumerate(parts.by):
        if alike := _lookalikes(key[place] for key in keys if key[place] is not None):
            text = f"Values of {show(name)} that differ only in case or form count apart: {alike}."
            yield f"groups_alike:{name}", text
    mend = "Check that `by` names no column of ids."
    if parts.ungrouped:
        text = f"past {len(keys):,} of them, the rows of new ones count only overall"
        yield "groups_partial", f"The groups are partial: {text}. {mend}"
    elif len(keys) >= max(100, 0.99 * events):
        yield "groups_of_one", f"Nearly every row is a group of its own. {mend}"


def _about_sets(overall: Figures) -> Iterator[tuple[str, str]]:
    texts = [label for label in overall.labels if isinstance(label, str)]
    if overall.task == "multilabel" and (odd := [t for t in texts if re.search(r"[,|]", t)]):
        text = f"{show(odd[0])} counts as one label. Write several as a list, or as a;b."
        yield "sets_not_split", text
    if overall.task == "single_label" and (sets := list(filter(_LIKE_A_SET.fullmatch, texts))):
        text = f"Labels such as {show(sets[0])} look like sets, and each counts as one class."
        yield "labels_like_sets", f"{text} To count their members, pass `multilabel`."


def _about_classes(parts: Parts, overall: Figures, events: int) -> Iterator[tuple[str, str]]:
    yield from _about_sets(overall)
    if parts.threshold is None and overall.task == "single_label":
        true = [row.label for row in overall.classes if row.support]
        predicted = [row.label for row in overall.classes if row.precision is not None]
        if text := scores_as_labels(true, predicted):
            yield "scores_as_labels", text
        elif true and set(true).isdisjoint(predicted) and _never_right(parts, overall, events):
            text = (
                f"Truth ({_some(true)}) and prediction ({_some(predicted)}) share no label, so "
                "every row counts as wrong. Check that both columns name the classes alike."
            )
            yield "no_shared_label", text
        elif _coded_apart(set(true), set(predicted)):
            text = (
                f"Truth ({_some(true)}) and prediction ({_some(predicted)}) each have a label "
                "that the other lacks. Check that both columns name the classes alike."
            )
            yield "labels_differ", text
    if odd := _placeholders(overall):
        text = (
            f"The truth {_some(odd)} is never predicted, yet counts as a class. If it stands for "
            f"no label, leave its rows out with `ignore={show(odd[0])}`."
        )
        yield "placeholder_truth", text
    if parts.pos_label is not None and overall.labels:
        positive = f"positive label {show(parts.pos_label)}"
        if parts.pos_label not in overall.labels:
            text = f"The {positive} is not among the labels: {_some(overall.labels)}."
            yield "pos_label_absent", text
        elif parts.threshold is not None and not overall.support:
            yield "no_positives", f"No row in view has the {positive} as its truth."


def _never_right(parts: Parts, overall: Figures, events: int) -> bool:
    """Whether a view in which every row is wrong stands for the whole stream."""
    if parts.window is None or overall.total >= events:
        return True
    periods = [part.predictions for part in parts.periods.values()]
    right = any(isinstance(own, Confusion) and own.total and own.accuracy() for own in periods)
    seen = max(overall.total, sum(part.total for part in parts.periods.values()))
    return not right and seen >= min(events, _FEW_EVENTS)


def _coded_apart(true: set[Label], predicted: set[Label]) -> bool:
    """Whether the sides number their classes differently: 0/1 and -1/1, or from 0 and from 1."""
    if len(true) != len(predicted) or len(true - predicted) != 1 or len(true) < 2:
        return False
    numbers = sorted(label for label in true | predicted if isinstance(label, int))
    return len(true) == 2 or (
        len(numbers) > len(true) and true ^ predicted == {*numbers[:: len(true)]}
    )


def _about_scores(parts: Parts, overall: Figures) -> Iterator[tuple[str, str]]:
    """Warns of scores that are the predicted class's confidence.

    With k classes, none of those is below 1/k, and no threshold on them gives the predictions.
    """
    counts, scores, label = parts.whole.predictions, parts.whole.scores, parts.pos_label
    if parts.threshold is not None or label is None or not isinstance(counts, Confusion):
        return
    if not isinstance(scores, Scores) or scores.scale != "probability" or overall.roc_auc is None:
        return
    fpr, tpr, cuts = scores.roc_curve()
    if cuts[-1] < 1 / max(len(overall.labels), 2) - 0.001 or overall.precision is None:
        return
    hits, false_alarms = (own := counts.counts(label)).tp, own.fp
    curve = np.array([tpr * overall.support, fpr * (overall.total - overall.support)])
    slack = 0.01 * (hits + false_alarms)
    at = min(int(curve.sum(axis=0).searchsorted(hits + false_alarms)), len(cuts) - 1)
    if hits > curve[0, at] + slack or false_alarms > curve[1, at] + slack:
        text = (
            f"No score is below {cuts[-1]:.2f}, and no threshold gives the predictions: this looks "
            "like the predicted class's confidence. The score metrics need the probability of "
            f"{show(label)}. Name that column with `score`, or pass `score=''`."
        )
        yield "scores_are_confidence", text


def _placeholders(overall: Figures) -> list[Any]:
    """The true labels that look like marks for an unknown truth."""
    names = {str(label).casefold() for label in overall.labels}
    # Beside 0 and 1, -1 is such a mark too. Beside 254, 255 is a class like any other.
    marks = (_NO_TRUTH | ({"-1"} if {"0", "1"} <= names else set())) & names
    marks -= {"255"} if len(names) > 200 else set()
    if not marks or overall.task != "single_label":
        return []
    unpredicted = (row.label for row in overall.classes if row.support and row.precision is None)
    return [label for label in unpredicted if str(label).casefold() in marks]


def about_rules(report: Report, macro_rules: Sequence[str]) -> Iterator[Caution]:
    """Warns of a rule that tests a macro average, for labels that have left the report's window."""
    for rule in macro_rules if report.pos_label is not None else ():
        yield Caution(
            f"{rule} is tested on the macro average, not on the binary one shown, since earlier "
            "rows had other labels. To test class 1, count with `pos_label=1`.",
            f"macro_rule:{rule}",
            tentative=True,
        )


def about_join_rows(counts: JoinCounts, assuming: bool) -> Iterator[Caution]:
    """What a join has left out or may have missed. If `assuming`, it has used `unlabelled_as`."""
    if text := counts.no_usable_label():
        yield Caution(text, "no_usable_label")
    elif counts.skipped_labels and assuming:
        yield Caution(
            f"Rows of the labels were skipped ({counts.skipped_labels:,}). If they were labels, "
            "their predictions have wrongly counted as `unlabelled_as`.",
            "labels_skipped",
        )
    if counts.overdue:
        yield Caution(
            "Rows came so far out of time order that their other half may have been forgotten "
            f"({counts.overdue:,}), as when a feed stalls. Predictions that have a label may then "
            "count as having none. Lengthen `wait`, or join whole files with report.",
            "overdue",
        )
    if counts.differing_predictions:
        yield Caution(
            f"Predictions were left out as repeats of an id ({counts.differing_predictions:,}), "
            "though their value or group differs from its first. If several models predict each "
            "id, name their column with `model`. If an id takes several columns, repeat `id`.",
            "predictions_differ",
        )


def about_join(
    report: Report, counts: JoinCounts, join: JoinSummary, sampled: bool, ignored: float
) -> Iterator[Caution]:
    """If labels are `sampled`, their weights make up for uneven coverage.

    `ignored` is the weight in view whose labels are left out.
    """
    # Two backlogs may not have reached their common ids yet.
    if (report.status is None or report.status.caught_up) and (text := counts.no_shared_id(100)):
        yield Caution(text, "no_shared_id")
    if bare := [group for group in join.groups if not group.counted]:
        key = ", ".join(f"{name}={show(value)}" for name, value in bare[0].key.items())
        more = f" and {len(bare) - 1:,} more" * (len(bare) > 1)
        text = f"Groups with predictions but no label yet have no figures: {key}{more}."
        yield Caution(text, "groups_unlabelled")
    total, counted = (sum(getattr(c, n) for c in join.classes) for n in ("predictions", "counted"))
    counted += ignored  # These wait for nothing.
    if any(row.assumed for row in join.classes) and (waiting := 1 - counted / total) >= 0.01:
        yield Caution(
            f"The figures lean toward the reported labels: {waiting:.0%} of the predictions in "
            "view wait for a label, and count as `unlabelled_as` only once their wait is over. "
            "Go by the closed periods of `tumbling` or `sliding`.",
            "labels_waiting",
        )
    known = {
        row.label: min(row.counted / row.predictions, 1.0)
        for row in join.classes
        if row.predictions >= 100
    }
    if known and not sampled and max(known.values()) - min(known.values()) > 0.2:
        low, high = (pick(known, key=known.__getitem__) for pick in (min, max))
        mend = "the estimate" if report.estimate else "estimate with `reference`"
        yield Caution(
            "Labels have come unevenly, so the realised figures are biased: "
            f"{known[high]:.0%} of the events predicted as {show(high)} have a label, but only "
            f"{known[low]:.0%} of those predicted as {show(low)}. "
            f"Go by closed periods, or {mend}.",
            "labels_uneven",
        )


def _lookalikes(values: Iterable[Any]) -> str:
    spellings = defaultdict(list)
    for value in dict.fromkeys(values):
        spellings[likeness(value)].append(value)
    return _some([value for same in spellings.values() if len(same) > 1 for value in same])


def _some(labels: Sequence[Any], most: int = 8) -> str:
    rest = f" and {len(labels) - most:,} more" if len(labels) > most else ""
    return ", ".join(map(show, labels[:most])) + rest
