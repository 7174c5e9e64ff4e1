"""Which columns of a source to read, and how to find them by name."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from streamtally._core import Label
from streamtally._errors import InputError
from streamtally.events import class_columns, missing_column
from streamtally.events.matching import match, path_into
from streamtally.events.numbering import Numbering
from streamtally.events.paths import ROW, Path, fold, outer_names
from streamtally.spec import Spec
from streamtally.spec.settings import COLUMN_SETTINGS

DEFAULT_NAMES = {"true": ("y_true",), "pred": ("y_pred",), "score": ("score", "y_score")}

_NO_NUMBERS = (
    "`@row` numbers the rows of whole files, which a stream may repeat or lose. "
    "Use report, or give each row an id."
)


@dataclass(frozen=True, slots=True)
class Columns:
    """The source's own name for each column to read. None is not read."""

    true: str | None = None
    pred: str | None = None
    score: str | None = None
    weight: str | None = None
    time: str | None = None
    id: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    sample_prob: str | None = None
    unit: str | None = None
    explain: tuple[str, ...] = ()
    costs: tuple[str, ...] = ()
    challenger: str | None = None
    paths: tuple[Path, ...] = ()  # for the names that reach inside a column
    numbered: bool = False  # whether one of the names is `@row`, which the source lacks
    whole: tuple[str, ...] = ()  # those whose lists and objects are kept as they are
    class_scores: tuple[str, ...] = ()  # one of lists or maps, or one for each of `classes`
    classes: tuple[Label, ...] = ()

    @property
    def outer(self) -> list[str]:
        """The source's own columns that hold all of `names`, once each."""
        inside = {path.name: path.column for path in self.paths}
        names = (name for name in self.names if not (self.numbered and name == ROW))
        return list(dict.fromkeys(inside.get(name, name) for name in names))

    @property
    def names(self) -> list[str]:
        """Every column to read, once."""
        named = (self.true, self.pred, self.score, self.weight, self.time, *self.id, *self.by)
        named += self.costs
        named += (self.sample_prob, self.unit, self.challenger, *self.class_scores, *self.explain)
        return list(dict.fromkeys(name for name in named if name is not None))

    @property
    def roles(self) -> dict[str, str]:
        """The columns that have a default name, as a stream records them. "" is not read."""
        roles = {role: getattr(self, role) or "" for role in DEFAULT_NAMES}
        return roles | ({"class_scores": json.dumps(self.class_scores)} if self.classes else {})


@dataclass(frozen=True, slots=True)
class Fields:
    """The columns that a user asked for. A name may be a path into a column: see `paths`.

    None for `true`, `pred` or `score` stands for the default names, and "" for `pred` or `score`
    leaves that column unread. `carries` marks one side of a join, whose other columns are not read;
    with "any", the true label may be missing from a row (it is then None) or from the source.
    """

    true: str | None = None
    pred: str | None = None
    score: str | None = None
    weight: str | None = None
    time: str | None = None
    id: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    keep_na: bool = False
    date_order: Literal["dmy", "mdy"] | None = None
    carries: Literal["both", "truth", "predictions", "any"] = "both"
    zone: str = "UTC"  # of the times that name none
    filtered: tuple[str, ...] = ()  # those of `by` that are read only for `where`
    time_optional: bool = False  # the source, or a row, counts without a time too
    sample_prob: str | None = None
    unit: str | None = None
    encoding: str | None = None  # of a text file; None leaves it to be detected
    real_scores: bool = False  # scores are no probabilities, so 1,234 may be thousands
    spare_score: bool = False  # a row that has a prediction is kept whatever its score
    class_scores: str | None = None
    classes: tuple[Label, ...] = ()
    class_columns: tuple[str, ...] = ()  # those that a pattern has been found to fit
    multilabel: bool = False

    ignore: tuple[Any, ...] = ()  # true labels whose rows are left out
    id_setting: str = "id"  # the one that named `id`, for messages
    labelled_as: Any = None  # the true label of every row, which then needs no column
    decode: Any = None  # the user's own decoder, or its name
    numbering: Numbering | None = None  # for `@row`, where whole files are read
    explain: tuple[str, ...] = ()
    examples: int = 0
    costs: tuple[tuple[str, str], ...] = ()  # the setting, and its column
    challenger: str | None = None  # Its scores become predictions as they are read.
    challenger_threshold: float | None = None
    threshold: float | None = None
    pos_label: Label | None = None
    pairs_by_id: bool = False

    @classmethod
    def of(cls, spec: Spec) -> Fields:
        """The columns that a monitor reads of a source that holds labels and predictions."""
        same = (*COLUMN_SETTINGS, "by", "explain", "examples")
        fields = cls(**{name: getattr(spec, name) for name in same}, zone=spec.zone)
        fields = replace(
            fields, real_scores=spec.scale == "real", spare_score=has_spare_score(spec)
        )
        fields = replace(fields, costs=tuple(spec.cost_columns.items()))
        if spec.champion is not None:
            fields = replace(fields, pairs_by_id=True)
        elif spec.challenger is not None:
            own = ("challenger", "challenger_threshold", "threshold", "pos_label")
            fields = replace(fields, **{name: getattr(spec, name) for name in own})
        if spec.class_scores or spec.multilabel:
            how = {name: getattr(spec, name) for name in ("class_scores", "classes", "multilabel")}
            fields = replace(fields, score="", **how)
        if spec.selection is not None:
            filtered = tuple(name for name in spec.selection.where if name not in spec.by)
            fields = replace(fields, by=spec.by + filtered, filtered=filtered)
        if spec.reference is not None and spec.truth_from is None:
            fields = replace(fields, carries="any")
        if spec.threshold is None:
            return fields
        if spec.pred or spec.score == "":
            raise InputError(
                "With a threshold, predictions are made from the scores. "
                "Leave out `pred`, and name the scores with `score`."
            )
        return replace(fields, pred="")

    @classmethod
    def of_join(cls, spec: Spec) -> tuple[Fields, Fields]:
        """The columns that a join reads of the predictions, and of the labels."""
        fields = cls.of(spec)
        truth = replace(
            fields, carries="truth", weight=None, unit=None, by=(), class_scores=None, explain=()
        )
        truth = replace(truth, labelled_as=spec.labelled_as, costs=(), challenger=None)
        if spec.truth_id:
            truth = replace(truth, id=spec.truth_id, id_setting="truth_id")
        if spec.truth_time:
            truth = replace(truth, time=spec.truth_time)
        elif spec.wait is None:  # Their times then only tell which of an id's labels is first.
            truth = replace(truth, time_optional=True)
        return replace(fields, carries="predictions"), truth

    @property
    def optional(self) -> tuple[str, ...]:
        """The column that one source of a join may lack, since the other may have it."""
        in_join = self.carries in ("truth", "predictions")
        return (self.sample_prob,) if in_join and self.sample_prob else ()

    @property
    def whole(self) -> tuple[str, ...]:
        """The names whose lists and objects are wanted as they are, not as one value."""
        if self.multilabel:
            return (*self.candidates("true"), *self.candidates("pred"))
        return (self.class_scores,) if self.class_scores else ()

    @property
    def other_names(self) -> list[str]:
        """Every column that the user named, beside the labels, predictions and scores."""
        names = [self.weight, self.sample_prob, self.unit, self.time, *self.id, *self.by]
        names += [self.challenger, *self.explain, *(name for _, name in self.costs)]
        return [name for name in names if name is not None]

    def outer_names(self) -> list[str]:
        """Every column that `find` may look for, or reach into."""
        return list(dict.fromkeys(outer for name in self.wanted() for outer in outer_names(name)))

    def fixed_to(self, roles: Mapping[str, str]) -> Fields:
        """These fields, with the `Columns.roles` that an earlier look at the stream found."""
        fixed: Any = {role: roles.get(role, "") for role in DEFAULT_NAMES}
        if self.carries == "any":  # Its first events may just have had no label.
            fixed["true"] = fixed["true"] or self.true
        fixed["class_columns"] = tuple(json.loads(roles.get("class_scores", "[]")))
        return replace(self, **fixed)

    def is_class_column(self, name: str) -> bool:
        """Whether it fits the pattern of `class_scores`."""
        return bool(class_columns.varying_part(self.class_scores or "", name))

    def _class_names(self) -> Sequence[str]:
        name = self.class_scores
        if name and self.classes and class_columns.is_pattern(name):
            return self.class_columns or class_columns.spelled_out(name, self.classes)
        return self.class_columns or ([name] if name else [])

    def _with_class_scores(self, found: Columns, available: Sequence[str], source: str) -> Columns:
        if not (name := self.class_scores):
            return found
        one = None if self.class_columns else match(name, available, source)
        # A pattern such as probs.* would also pass for a path into probs.
        if one and (one in available or not class_columns.is_pattern(name)):
            return replace(found, class_scores=(one,))
        free = self.class_columns or [each for each in available if each not in found.names]
        if not self.class_columns:
            others = replace(found, explain=()).names
            sliced = [each for each in available if each in found.explain and each not in others]
            free = [*free, *class_columns.also_classes(name, self.classes, sliced, free)]
        if not (several := class_columns.find(name, self.classes, free, source)):
            raise missing_column.error(self, "class_scores", name, available, source)
        return replace(found, class_scores=tuple(several), classes=tuple(several.values()))

    def wanted(self) -> list[str]:
        """Every name that `find` may look for."""
        names = [name for role in DEFAULT_NAMES for name in self.candidates(role)]
        return [*names, *self._class_names(), *self.other_names]

    def find(self, available: Sequence[str], source: str) -> Columns:
        """The columns to read among `available`, or an InputError that lists those.

        An exact name wins; otherwise case and the spaces round a name don't count.
        """

        def named(role: str, name: str | None) -> str | None:
            if name is None:
                return None
            found = match(name, available, source)
            if found is None and name == ROW:
                if self.numbering is None:
                    raise InputError(_NO_NUMBERS, setting=role)
                return ROW
            if found is None:
                raise missing_column.error(self, role, name, available, source)
            return found

        def usual(role: str) -> str | None:
            names = self.candidates(role)
            if names and getattr(self, role):
                return named(role, names[0])
            # score="y_pred" must not also read y_pred as labels.
            taken = {fold(name) for name in (self.true, self.pred, self.score) if name}
            found = (match(name, available, source) for name in names if name not in taken)
            return next((name for name in found if name is not None), None)

        true, pred, score = usual("true"), usual("pred"), usual("score")
        if true is None and self.carries not in ("predictions", "any") and self.labelled_as is None:
            raise missing_column.error(self, "true", None, available, source)
        if pred is None and score is None and self.carries != "truth" and not self.class_scores:
            raise missing_column.error(self, "pred", None, available, source)
        weight = named("weight", self.weight)
        lacking = self.time_optional and self.time and not match(self.time, available, source)
        time = None if lacking else named("time", self.time)
        by = tuple(named("where" if n in self.filtered else "by", n) or "" for n in self.by)
        ids = tuple(named(self.id_setting, name) or "" for name in self.id)
        elsewhere = any(not match(name, available, source) for name in self.optional)
        chance = None if elsewhere else named("sample_prob", self.sample_prob)
        unit = named("unit", self.unit)
        explain = tuple(named("explain", name) or "" for name in self.explain)
        found = Columns(true, pred, score, weight, time, ids, by, chance, unit, explain=explain)
        found = replace(found, costs=tuple(named(*each) or "" for each in self.costs))
        found = replace(found, challenger=named("challenger", self.challenger))
        has_threshold = found.challenger and self.challenger_threshold is not None
        if has_threshold and (pred or self.class_scores):
            raise InputError(
                "`challenger_threshold` is for a champion that predicts from its scores too. "
                "Give that its `threshold`, or leave this out."
            )
        return self._located(self._with_class_scores(found, available, source), available, source)

    def _located(self, found: Columns, available: Sequence[str], source: str) -> Columns:
        inside = (
            path_into(name, available, source) for name in found.names if name not in available
        )
        whole = (match(name, available, source) for name in self.whole)
        found = replace(found, numbered=ROW in found.names and ROW not in available)
        return replace(found, paths=tuple(filter(None, inside)), whole=tuple(filter(None, whole)))

    def absent(self, found: Columns) -> list[str]:
        """The default names that would have been read beside `found`, had the source had them."""
        roles = [role for role in DEFAULT_NAMES if getattr(found, role) is None]
        return [name for role in roles for name in self.candidates(role)]

    def fits(self, available: Sequence[str]) -> bool:
        """Whether `find` would succeed."""
        try:
            self.find(available, "")
        except InputError:
            return False
        return True

    def find_with(
        self, available: Sequence[str], extra: Mapping[str, str], source: str
    ) -> tuple[Columns, dict[str, str]]:
        """As `find`, with `extra` columns from folder names. The source's own columns win.

        An extra one is read only if the user names it, and never for its default name.
        """
        own = set(map(fold, available)) if extra else set()
        asked = {
            fold(name) for name in (self.true, self.pred, self.score, *self.other_names) if name
        }
        own |= {name for names in DEFAULT_NAMES.values() for name in names} - asked
        extra = {name: value for name, value in extra.items() if fold(name) not in own}
        found = self.find([*available, *extra], source)
        if self.score is None and found.score in extra:  # It was named, but as a group.
            found = replace(self, score="").find([*available, *extra], source)
        return found, extra

    def candidates(self, role: str) -> tuple[str, ...]:
        """The names under which the column for `true`, `pred` or `score` is looked for."""
        name: str | None = getattr(self, role)
        if name == "" or self.carries == ("predictions" if role == "true" else "truth"):
            return ()
        if role == "true" and self.labelled_as is not None:
            return ()
        return DEFAULT_NAMES[role] if name is None else (name,)


def has_spare_score(spec: Spec) -> bool:
    """Whether no setting asks for scores, so that rows with predictions can do without them."""
    return spec.score is None and spec.threshold is None and spec.reference is None
