"""The error for a column that a source lacks, with a guess at which one was meant."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from streamtally._errors import InputError, show
from streamtally.events.paths import fold

# These only ever go into a suggestion: a column is never chosen by them.
_HINTS = {
    "true": ("true", "truth", "actual", "target", "gold", "observed", "label", "class"),
    "pred": ("pred", "yhat", "y_hat", "output", "guess", "decision"),
    "score": ("score", "prob", "confidence", "logit"),
}
_NOUNS = {"true": "true labels", "pred": "predictions or scores"}


class Asked(Protocol):
    """What is needed of `Fields`."""

    @property
    def pred(self) -> str | None: ...

    @property
    def carries(self) -> str: ...

    def wanted(self) -> list[str]: ...

    def candidates(self, role: str) -> tuple[str, ...]: ...


def error(
    asked: Asked, role: str, name: str | None, available: Sequence[str], source: str
) -> InputError:
    """`role` is the setting that names the column. With no `name`, its default names failed."""
    if name is None and role == "pred" and asked.pred == "":
        problem = f"{source} has no column 'score' or 'y_score' to make predictions from."
        role = "score"
    elif name is None:
        usual = "'y_true'" if role == "true" else "'y_pred', 'score' or 'y_score'"
        problem = f"{source} has no column {usual} for the {_NOUNS[role]}."
    else:
        problem = f"{source} has no column {show(name)} for `{role}`."
    listed = ", ".join(show(column) for column in available[:40]) or "none"
    if len(available) > 40:
        listed += f" and {len(available) - 40} more"
    used = {fold(wanted) for wanted in asked.wanted()}
    free = [column for column in available if fold(column) not in used]
    likely = {role: _nearest(name, free)} if name else _likely(asked, available, free)
    options = [f"`{key}={show(value)}`" for key, value in likely.items() if value]
    if role == "where":
        mend = f"Try {show(likely[role])}." if likely[role] else "Filter on one of those."
    elif options:
        mend = f"Try {' '.join(options)}"
    else:
        mend = f"Name one with `{role}`{' or `score`' if role == 'pred' else ''}."
    if role == "id" and asked.carries == "truth":
        mend = mend.removesuffix(".") + ". If only the labels call it so, use `truth_id`."
    if role == "true" and asked.carries == "truth":
        mend = mend.removesuffix(".") + ". If all its rows have one label, pass `labelled_as`."
    return InputError(f"{problem} Its columns are {listed}. {mend}", setting=role)


def _likely(asked: Asked, available: Sequence[str], free: list[str]) -> dict[str, str | None]:
    present = {fold(column) for column in available}
    likely: dict[str, str | None] = {}
    # Truth goes last, so that its hint "label" does not take "predicted_label".
    for role in ("score", "pred", "true"):
        names = asked.candidates(role)
        if names and not present.intersection(map(fold, names)):
            hits = (name for hint in _HINTS[role] for name in free if hint in fold(name))
            likely[role] = next(hits, None)
            free = [name for name in free if name != likely[role]]
    return dict(reversed(likely.items()))


def _nearest(name: str, columns: Iterable[str]) -> str | None:
    import difflib

    folded = {fold(column): column for column in columns if len(column) < 200}
    nested = [column for column in folded if column.endswith("." + fold(name))]
    close = nested or difflib.get_close_matches(fold(name), folded, n=1)
    return folded[close[0]] if close else None
