"""The settings. The command's options and `Monitor`'s arguments are both made from these."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from streamtally._errors import InputError, show
from streamtally.spec import functions, parse, requirements

if TYPE_CHECKING:
    from streamtally.windows import Window

DEFAULT_GROUP = "streamtally"
# The setting that holds each kind of window.
WINDOWS = {"last": "last", "sliding": "sliding", "tumbling": "tumbling", "decay": "half_life"}
COLUMN_SETTINGS = (
    *("true", "pred", "score", "weight", "sample_prob", "unit", "time", "id"),
    *("keep_na", "ignore", "decode", "date_order", "encoding"),
)
# Counts add up only if these are equal. Each has its name in messages.
COUNTING = {
    "window": "window",
    "pos_label": "positive label",
    "threshold": "threshold",
    "scale": "scale",
    "by": "grouping",
    "multilabel": "`multilabel`",
    "class_scores": "`class_scores`",
    "top_k": "`top_k`",
    "selection": "the selection",
}
# The settings that only ask a question of the counts, and change nothing in a store.
QUESTION = ("since", "until", "where", "every", "baseline", "metric")


@dataclass(frozen=True)
class Setting:
    """How one setting is read, and how the command's help presents it."""

    parse: parse.Parser
    panel: str
    placeholder: str | None  # None for a switch
    help: str
    repeats: bool = False
    commands: tuple[str, ...] = ("report", "watch")


_column = partial(Setting, parse.text, "Columns", "COL")
_of_watch = partial(Setting, commands=("watch",))
_WINDOW, _LATE, _STORE = "Window (of one kind)", "Late labels", "Checkpoints"
_HISTORY, _WHY = "History", "Explaining"
_VERSUS = "Comparing two models"


@dataclass(frozen=True, kw_only=True)
class Spec:
    """A monitor's settings, checked. Durations are in seconds."""

    true: Annotated[str | None, _column("The true label. Default: y_true.")] = None
    pred: Annotated[str | None, _column("The predicted label. Default: y_pred.")] = None
    score: Annotated[
        str | None, _column("The positive label's score. Default: score or y_score.")
    ] = None
    class_scores: Annotated[
        str | None, _column("A score for each class: a pattern like 'p*', or a list column.")
    ] = None
    classes: Annotated[
        tuple[Any, ...],
        Setting(parse.classes, "Columns", "A,B,C", "The classes, in the scores' order."),
    ] = ()
    multilabel: Annotated[
        bool, Setting(parse.flag, "Columns", None, "Truth and prediction are sets of labels.")
    ] = False
    weight: Annotated[str | None, _column("The weight of each row.")] = None
    sample_prob: Annotated[
        str | None, _column("Each row's chance of being labelled, if only a sample is.")
    ] = None
    unit: Annotated[str | None, _column("A user or session, whose rows are not independent.")] = (
        None
    )
    time: Annotated[str | None, _column("The time of each row.")] = None
    by: Annotated[
        tuple[str, ...],
        Setting(parse.texts, "Columns", "COL", "Group the report by it. Repeats.", repeats=True),
    ] = ()
    model: Annotated[
        str | None, _column("The model that made each row. Each model is a group.")
    ] = None
    keep_na: Annotated[
        bool, Setting(parse.flag, "Columns", None, "Read NA and null as labels, not as missing.")
    ] = False
    ignore: Annotated[
        tuple[Any, ...],
        Setting(
            parse.several,
            "Columns",
            "LABEL",
            "Leave out rows with this true label. Repeats.",
            repeats=True,
        ),
    ] = ()
    decode: Annotated[
        Any, Setting(functions.parse, "Columns", "MODULE:FUNCTION", "Your own message decoder.")
    ] = None
    date_order: Annotated[
        Literal["dmy", "mdy"] | None,
        Setting(parse.date_order, "Columns", "dmy|mdy", "How to read a date like 01/02/2026."),
    ] = None
    encoding: Annotated[
        str | None, Setting(parse.encoding, "Columns", "NAME", "A text file's encoding, as cp1251.")
    ] = None

    pos_label: Annotated[
        int | str | None,
        Setting(parse.as_given, "Metrics", "LABEL", "Score this label against the rest."),
    ] = None
    threshold: Annotated[
        float | None, Setting(parse.number, "Metrics", "X", "Predict positive where score >= X.")
    ] = None
    scale: Annotated[
        str, Setting(parse.scale, "Metrics", "SCALE", "probability (default), or real for logits.")
    ] = "probability"
    beta: Annotated[
        float | None, Setting(parse.positive, "Metrics", "B", "Add F-beta: 2 favours recall.")
    ] = None
    top_k: Annotated[
        int | None, Setting(parse.count, "Metrics", "K", "Add top-K accuracy. Needs class scores.")
    ] = None
    cost_fp: Annotated[
        float | str | None, Setting(parse.cost, "Metrics", "X|COL", "What a false positive costs.")
    ] = None
    cost_fn: Annotated[
        float | str | None, Setting(parse.cost, "Metrics", "X|COL", "What a missed positive costs.")
    ] = None
    require: Annotated[
        tuple[str, ...],
        Setting(requirements.rules, "Metrics", "RULE", "A gate, as 'f1>=0.85'. Repeats.", True),
    ] = ()

    last: Annotated["Window | None", Setting(parse.last, _WINDOW, "N", "The last N rows.")] = None
    sliding: Annotated[
        "Window | None",
        Setting(
            parse.windows, _WINDOW, "TIME", "The last TIME, such as 1h. Repeats.", repeats=True
        ),
    ] = None
    tumbling: Annotated[
        "Window | None", Setting(parse.tumbling, _WINDOW, "TIME", "Fixed periods, such as 1d.")
    ] = None
    half_life: Annotated[
        "Window | None", Setting(parse.decay, _WINDOW, "TIME", "Weights halve in this time.")
    ] = None

    since: Annotated[
        Any, Setting(parse.as_given, _HISTORY, "T", "From this time, date or age, such as 7d.")
    ] = None
    until: Annotated[Any, Setting(parse.as_given, _HISTORY, "T", "Up to this time.")] = None
    where: Annotated[
        tuple[tuple[str, Any], ...],
        Setting(
            parse.conditions,
            _HISTORY,
            "COL=VALUE",
            "Keep only matching rows. Repeats.",
            repeats=True,
        ),
    ] = ()
    every: Annotated[
        str | None,
        Setting(parse.step, _HISTORY, "STEP", "List periods: 15m, 1h, day, week, month..."),
    ] = None
    zone: Annotated[
        str, Setting(parse.zone, _HISTORY, "ZONE", "The time zone, such as Europe/Berlin.")
    ] = "UTC"
    baseline: Annotated[
        Any,
        Setting(
            parse.baseline,
            _HISTORY,
            "7d|FROM/TO|PATH",
            "An earlier range or a file to compare with.",
        ),
    ] = None
    metric: Annotated[
        str | None,
        Setting(parse.metric, _HISTORY, "NAME", "The metric to compare by. Default: f1."),
    ] = None
    explain: Annotated[
        tuple[str, ...],
        Setting(
            parse.few_texts,
            _WHY,
            "COL",
            "Search this column for bad slices. Repeats.",
            repeats=True,
        ),
    ] = ()
    examples: Annotated[
        int, Setting(parse.examples, _WHY, "N", "Keep N wrong events of each kind.")
    ] = 0
    retention: Annotated[
        float | None,
        _of_watch(parse.age, _HISTORY, "TIME", "How long to keep history. 0 keeps none."),
    ] = None

    challenger: Annotated[
        str | None,
        Setting(parse.column_or_model, _VERSUS, "COL", "A second model's predictions."),
    ] = None
    challenger_threshold: Annotated[
        float | None,
        Setting(parse.number, _VERSUS, "X", "The challenger's threshold. Default: `threshold`."),
    ] = None
    champion: Annotated[
        str | None,
        Setting(
            parse.column_or_model, _VERSUS, "MODEL", "The model to beat, if each has its own rows."
        ),
    ] = None

    truth_from: Annotated[
        str | None, Setting(parse.location, _LATE, "SOURCE", "Where the true labels come from.")
    ] = None
    id: Annotated[
        tuple[str, ...],
        Setting(parse.texts, _LATE, "COL", "The column to join on. Repeats.", repeats=True),
    ] = ()
    truth_id: Annotated[
        tuple[str, ...],
        Setting(
            parse.texts, _LATE, "COL", "The labels' id column, if not `id`. Repeats.", repeats=True
        ),
    ] = ()
    labelled_as: Annotated[
        int | str | None,
        Setting(parse.as_given, _LATE, "LABEL", "The truth of every id in the label source."),
    ] = None
    wait: Annotated[
        float | None, Setting(parse.seconds, _LATE, "TIME", "How long a label may take, as 48h.")
    ] = None
    unlabelled_as: Annotated[
        int | str | None,
        Setting(parse.as_given, _LATE, "LABEL", "The truth of predictions that get no label."),
    ] = None
    truth_time: Annotated[
        str | None, Setting(parse.text, _LATE, "COL", "The labels' time column. Default: `time`.")
    ] = None
    reference: Annotated[
        Any, Setting(parse.as_given, _LATE, "PATH", "Saved labelled scores, to estimate from.")
    ] = None

    alert: Annotated[
        tuple[str, ...],
        Setting(parse.texts, "Alerts", "RULE", "A floor, as 'recall<0.75'. Repeats.", repeats=True),
    ] = ()
    false_alarm_rate: Annotated[
        float,
        Setting(parse.number, "Alerts", "RATE", "The most false alarms per event. Default: 1e-5."),
    ] = 1e-5
    notify: Annotated[
        tuple[str, ...],
        _of_watch(parse.secrets, "Alerts", "URL", "Where to send notices. Repeats.", repeats=True),
    ] = field(default=(), repr=False)
    link: Annotated[
        str | None, _of_watch(parse.web, "Alerts", "URL", "The page's address, for notices.")
    ] = None
    no_data_after: Annotated[
        float,
        _of_watch(parse.seconds, "Alerts", "TIME", "Silence that means no data. Default: 1m."),
    ] = 60.0

    state: Annotated[
        str | None,
        _of_watch(parse.location, _STORE, "PATH|URL", "A SQLite file or a postgresql:// address."),
    ] = None
    name: Annotated[
        str | None, Setting(parse.text, _STORE, "NAME", "The default `group`.", commands=())
    ] = None
    monitor: Annotated[
        str | None,
        Setting(parse.text, _STORE, "NAME", "Which monitor of a store.", commands=("report",)),
    ] = None
    group: Annotated[
        str | None, Setting(parse.text, _STORE, "NAME", "The consumer group. Default: streamtally.")
    ] = None
    topic: Annotated[
        str | None,
        Setting(parse.text, _STORE, "NAME", "Which topic of a store.", commands=("report",)),
    ] = None
    accept_changes: Annotated[
        bool,
        _of_watch(parse.flag, _STORE, None, "Go on although settings differ from the store's."),
    ] = False
    until_end: Annotated[
        bool, _of_watch(parse.flag, _STORE, None, "Stop when caught up, and print the report.")
    ] = False
    kafka: Annotated[
        Mapping[str, str] | None,
        _of_watch(
            parse.pairs, "Kafka", "KEY=VALUE", "A librdkafka setting. Repeats.", repeats=True
        ),
    ] = None
    properties: Annotated[
        Path | None, _of_watch(parse.path, "Kafka", "FILE", "A file of such settings, one a line.")
    ] = None
    schema_registry: Annotated[
        str | None,
        _of_watch(parse.location, "Kafka", "URL", "For Avro, Protobuf and JSON Schema messages."),
    ] = field(default=None, repr=False)

    interval: Annotated[
        float,
        _of_watch(parse.positive, "Output", "SECONDS", "The time between updates. Default: 1."),
    ] = 1.0
    title: Annotated[str | None, Setting(parse.text, "Output", "TEXT", "The page's title.")] = None
    strict: Annotated[
        bool, Setting(parse.flag, "Output", None, "Fail on a row that cannot be counted.")
    ] = False

    # The rest are internal: the monitor sets them, and the user cannot.
    given: frozenset[str] = frozenset()  # the settings that were not left to their defaults
    other_windows: tuple["Window", ...] = ()  # the sliding ones before the last, shortest first
    history: Literal["none", "memory", "store"] = "none"  # where counts are kept by period
    selection: Any = None  # a Selection, if only the rows that a question is about are counted
    for_questions: bool = False  # whether `report()` may later be given a range or a filter
    among_many: bool = False  # whether it shares its process, and so must rest when idle
    for_page: bool = False  # whether to keep what only the page draws
    only_saved: bool = False  # whether to refuse a log, as a merge of saved tallies does
    for_growth: bool = False  # whether alerts test what these counts gained between two checks
    for_steps: bool = False  # whether alerts test them second by second, across partitions
    floors: Any = None  # {rule: {group: floor}}, once the baseline has been read
    baseline_labels: tuple[str, ...] = ()  # its labels, which decide the rules' average

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """The spec of these settings, where None stands for the default."""
        for name in settings.keys() - SETTINGS.keys():
            import difflib

            near = difflib.get_close_matches(name, SETTINGS, n=1)
            mend = f"Try `{near[0]}`." if near else f"The settings are {', '.join(SETTINGS)}."
            raise InputError(f"There is no setting {show(name)}. {mend}", setting=name)
        parsed = {n: SETTINGS[n].parse(v, n) for n, v in settings.items() if v is not None}
        # A switch that is off and an empty list are not given. False as a label is.
        off = {name for name, v in parsed.items() if v is False and not SETTINGS[name].placeholder}
        empty = {name for name, v in parsed.items() if isinstance(v, tuple) and not v}
        parsed = {name: v for name, v in parsed.items() if name not in off | empty}
        if "model" in parsed:
            parsed["by"] = tuple(dict.fromkeys((*parsed.get("by", ()), parsed["model"])))
        if "sliding" in parsed:
            *earlier, main = parsed["sliding"]
            parsed["sliding"] = main
            if others := _other_windows(main, earlier):
                parsed["other_windows"] = others
        spec = cls(**parsed, given=frozenset(parsed))
        spec._check()
        return spec

    def _check(self) -> None:
        windows = [name for name in WINDOWS.values() if name in self.given]
        if len(windows) > 1:
            raise InputError(f"`{windows[0]}` and `{windows[1]}` are two windows. Give one.")
        self._check_challenger()
        for name in ("id", "wait", "unlabelled_as", "truth_time", "truth_id", "labelled_as"):
            needs_no_join = name == "id" and (self.examples or self.champion)
            if name in self.given and self.truth_from is None and not needs_no_join:
                raise InputError(
                    f"`{name}` is for a join. Name the labels' source with `truth_from`."
                )
        if self.truth_id and self.id and len(self.truth_id) != len(self.id):
            raise InputError("`truth_id` needs a column for each one of `id`, in the same order.")
        if self.labelled_as is not None and self.true is not None:
            raise InputError("With `labelled_as`, no column holds the truth. Leave out `true`.")
        if self.sample_prob is not None and self.unlabelled_as is not None:
            raise InputError(
                "With `sample_prob`, labelled rows already stand for those that have no label. "
                "Leave out `unlabelled_as`, or `sample_prob`."
            )
        for name in self.given & {"explain", "examples"}:
            if self.multilabel:
                raise InputError(f"`{name}` needs one label an event. Leave out `multilabel`.")
            if unfit := self.given & {"last", "half_life"}:
                raise InputError(
                    f"`{name}` cannot follow `{min(unfit)}`. Use `sliding` or `tumbling`."
                )
        if self.truth_from is not None and not (self.id and all(self.id)):
            raise InputError("A join needs `id`, the column that both sources share.")

    def _check_challenger(self) -> None:
        if self.challenger is None:
            for name in sorted(self.given & {"champion", "challenger_threshold"}):
                raise InputError(f"`{name}` needs a `challenger` to compare with. Name one.")
        elif self.multilabel:
            raise InputError("`challenger` needs one label an event. Leave out `multilabel`.")
        elif self.champion is None:
            if self.id and not (self.truth_from or self.examples):
                raise InputError("To pair two models' rows by `id`, name the `champion` too.")
        elif not (self.model and self.id):
            raise InputError(
                "`champion` pairs two models' rows. Name the columns of `model` and `id`. If each "
                "row has both predictions, leave it out, and name a column with `challenger`."
            )
        elif self.champion == self.challenger:
            raise InputError("`champion` and `challenger` are the same model. Change one.")
        elif self.challenger_threshold is not None:
            raise InputError(
                "With `champion`, `threshold` serves both models. Leave out `challenger_threshold`."
            )

    @property
    def window(self) -> "Window | None":
        return self.last or self.sliding or self.tumbling or self.half_life

    @property
    def timed(self) -> bool:
        """Whether the window follows the events' times."""
        return self.window is not None and self.window._timed

    @property
    def cost_columns(self) -> dict[str, str]:
        """{setting: column}, for the costs that come from a column."""
        costs = {"cost_fp": self.cost_fp, "cost_fn": self.cost_fn}
        return {name: cost for name, cost in costs.items() if isinstance(cost, str)}

    @property
    def wait_nanos(self) -> int | None:
        return None if self.wait is None else round(self.wait * 1e6) * 1000

    @property
    def checkpoint_group(self) -> str:
        return self.group or self.name or DEFAULT_GROUP

    def asking(self, question: Mapping[str, Any]) -> Self:
        """A copy in which the question's settings replace these. None leaves one as it is."""
        if unknown := sorted(question.keys() - {*QUESTION, "zone", "require"}):
            raise InputError(
                f"A report takes no {show(unknown[0])}. It takes {', '.join(QUESTION)}, zone and "
                "require.",
                setting=unknown[0],
            )
        parsed = {n: SETTINGS[n].parse(v, n) for n, v in question.items() if v is not None}
        return replace(self, **parsed, given=self.given | parsed.keys())

    def with_window(self, window: "Window | None") -> Self:
        windows: dict[str, Any] = dict.fromkeys(WINDOWS.values())
        if window is not None:
            windows[WINDOWS[window._name]] = window
        return replace(self, **windows)

    def counting_like(self, other: Self) -> Self:
        """These settings, but with those of `other` that decide the counts."""
        same = {name: getattr(other, name) for name in COUNTING if name != "window"}
        if self.class_scores and other.class_scores:  # Each log has its own columns.
            del same["class_scores"]
        elif other.class_scores:
            same["classes"] = other.classes
        return replace(self.with_window(other.window), **same)

    def difference(self, other: Self, only_given: bool = False) -> tuple[str, str, str] | None:
        """The first setting that keeps their counts apart: its name, this value and the other's."""
        given = self.given | ({"window"} if self.given & set(WINDOWS.values()) else set())
        for name, words in COUNTING.items():
            mine, theirs = getattr(self, name), getattr(other, name)
            if (name in given or not only_given) and not _same(name, mine, theirs):
                return words, _in_words(mine), _in_words(theirs)
        return None

    def __deepcopy__(self, memo: object) -> Self:
        return self


SETTINGS: dict[str, Setting] = {
    name: kind.__metadata__[0]
    for name, kind in Spec.__annotations__.items()
    if hasattr(kind, "__metadata__")
}


def _other_windows(main: Any, windows: list[Any]) -> tuple["Window", ...]:
    """The sliding windows other than `main`, shortest first, all with its `max_future`."""
    shapes = sorted({(*window._shape().values(),): window._shape() for window in windows}.items())
    unlike = [shape for _, shape in shapes if shape != main._shape()]
    return tuple(main._from_shape(shape, main._max_future) for shape in unlike)


def _same(name: str, one: Any, other: Any) -> bool:
    if one is None or other is None:
        return one is other
    if name == "class_scores":
        return True
    if name == "window":
        return bool(one._same_counts(other))
    # 1 and "1" are one label: which of them a tally holds depends on its other labels.
    return str(one) == str(other) if name == "pos_label" else bool(one == other)


def _in_words(value: Any) -> str:
    if value is None or value == ():
        return "none"
    if isinstance(value, tuple):
        return ", ".join(map(show, value))
    return show(value) if isinstance(value, str) else str(value)
