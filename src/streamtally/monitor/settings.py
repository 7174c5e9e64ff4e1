"""Reads and checks the settings that the spec cannot check alone."""

from __future__ import annotations

import os
from dataclasses import replace

from streamtally import codec
from streamtally._errors import Error, InputError, show
from streamtally.events import labels
from streamtally.events.fields import Fields
from streamtally.events.question import Question
from streamtally.join.window_check import check_window
from streamtally.monitor import class_settings
from streamtally.spec import Spec
from streamtally.tallies import Scores, read
from streamtally.trackers.shard import Shard


def resolved(spec: Spec) -> Spec:
    """The spec with its labels read and its reference loaded. Raises if it cannot work."""
    spec = class_settings.resolved(spec)
    spec = replace(
        spec,
        pos_label=labels.of_setting(spec.pos_label, "pos_label"),
        unlabelled_as=labels.of_setting(spec.unlabelled_as, "unlabelled_as"),
        labelled_as=labels.of_setting(spec.labelled_as, "labelled_as"),
        ignore=labels.ignored(spec.ignore),
    )
    _check_labels(spec)
    if spec.reference is not None:
        spec = _with_reference(spec)
    if spec.truth_from is not None:
        check_window(spec.window, spec.wait_nanos, spec.unlabelled_as is not None)
    Fields.of(spec)
    Question.of(spec)
    if spec.schema_registry is not None:
        from streamtally.sources.registry.client import Client

        Client(spec.schema_registry)
        if spec.decode is not None:
            raise InputError("`decode` gets the messages as they are. Leave out `schema_registry`.")
    if spec.notify:
        from streamtally.outputs.receivers import receiver

        for number, address in enumerate(spec.notify, 1):
            receiver(address, number)
    return spec


def _check_labels(spec: Spec) -> None:
    for name in ("pos_label", "labelled_as", "unlabelled_as"):
        if (label := getattr(spec, name)) in spec.ignore:
            raise InputError(f"`ignore` leaves out {show(label)}, which is `{name}`. Change one.")
    if spec.labelled_as is not None and spec.labelled_as == spec.unlabelled_as:
        raise InputError("`labelled_as` and `unlabelled_as` are the same label. Change one.")


def _with_reference(spec: Spec) -> Spec:
    """Loads the reference. Its scale and positive label apply unless others were given."""
    from streamtally.trackers.estimator import Estimator, Reference

    scores = spec.reference
    try:
        if isinstance(scores, str | os.PathLike):
            saved = Shard.from_bytes(codec.read_saved(scores))
            found = saved.counts.tallies.get("scores") or saved.counts.tallies.get("group_scores")
            if found is None or not saved.seen.has_scores:
                raise InputError("It holds no scores.")
            scores = read.whole(found)
        estimator = Estimator(scores)
    except Error as error:
        raise InputError(
            f"`reference` {show(spec.reference)}: {error} Make one of a labelled log with scores, "
            "by saving its report."
        ) from None
    assert isinstance(scores, Scores)
    scale = spec.scale if "scale" in spec.given else scores.scale
    estimator._check_scale(scale)
    pos_label = scores.pos_label if spec.pos_label is None else spec.pos_label
    if str(labels.positive(pos_label)) != str(its := labels.positive(scores.pos_label)):
        raise InputError(
            f"The reference's scores are for the label {show(its)}, not for {show(pos_label)}. "
            "Count both with the same `pos_label`."
        )
    given = spec.given | {"scale"} | (set() if pos_label is None else {"pos_label"})
    reference = Reference(scores.snapshot(), estimator)
    return replace(spec, reference=reference, scale=scale, pos_label=pos_label, given=given)
