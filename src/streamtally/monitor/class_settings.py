"""What can go with `class_scores` and with `multilabel`, and what cannot."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from streamtally._errors import InputError, show
from streamtally.events import containers, label_sets, labels, values
from streamtally.events.limits import MAX_SCORED_CLASSES, MAX_SET_LABELS
from streamtally.spec import Spec

_FOR_ONE_SCORE = ("score", "threshold", "reference")
_FOR_ONE_LABEL = (
    *("class_scores", *_FOR_ONE_SCORE, "pos_label", "alert", "baseline", "unit"),
    *("ignore", "cost_fp", "cost_fn"),
)


def resolved(spec: Spec) -> Spec:
    """The spec with its classes and its sets of labels read. Raises if it cannot work."""
    given = {name for name in _FOR_ONE_LABEL if getattr(spec, name) not in (None, "", ())}
    if spec.multilabel and (name := next((n for n in _FOR_ONE_LABEL if n in given), None)):
        raise InputError(
            f"`{name}` is for events that have one label, and with `multilabel` each has a set. "
            "Leave it out, or count one label's own column without `multilabel`."
        )
    if spec.class_scores and (name := next((n for n in _FOR_ONE_SCORE if n in given), None)):
        raise InputError(
            f"`{name}` is for one class against the rest, and `class_scores` for all together. "
            "Give one of them."
        )
    if spec.top_k and not spec.class_scores:
        raise InputError("`top_k` needs a score for each class. Name them with `class_scores`.")
    if spec.classes:
        spec = _with_classes(spec)
    return _with_sets(spec) if spec.multilabel else spec


def _with_classes(spec: Spec) -> Spec:
    if not (spec.class_scores or spec.multilabel):
        raise InputError("`classes` goes with `class_scores` or `multilabel`. Give one of them.")
    classes = tuple(labels.of_setting(label, "classes") for label in spec.classes)
    most = MAX_SET_LABELS if spec.multilabel else MAX_SCORED_CLASSES
    if None in classes or not 2 <= len(set(classes)) == len(classes) <= most:
        raise InputError(
            f"`classes` cannot be {show(spec.classes)}. Name 2 to {most:,} labels, each once."
        )
    return replace(spec, classes=classes)


def _with_sets(spec: Spec) -> Spec:
    sets: dict[str, Any] = {}
    for name in ("labelled_as", "unlabelled_as"):
        if (given := getattr(spec, name)) is not None:
            meaning = partial(values.label, keep_na=True)
            sets[name] = label_sets.of(containers.copied(given), meaning, spec.classes)
            if isinstance(sets[name], values.Fault):
                raise InputError(f"`{name}` {show(given)} is no set of labels. Write it as a;b.")
    return replace(spec, **sets)
