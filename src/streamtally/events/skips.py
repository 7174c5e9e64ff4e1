"""The account of the rows that could not be counted."""

from __future__ import annotations

from dataclasses import dataclass, field

from streamtally._errors import InputError

_NA_MEND = "Fill it in, or pass `keep_na` if NA or null is a real class."

# Every reason for which a row is skipped, with its usual mend. The keys are public: they
# appear in JSON output and as metric labels.
REASONS = {
    "malformed_row": "Give the row as many fields as the header, and close its quotes.",
    "malformed_json": "Write one JSON object a line or message.",
    "cut_off": "The file seems to end in mid-row. Read it again once whole, or end the line.",
    "tombstone": "A message without a value holds nothing to count.",
    "too_large": "Shorten it, or check that this is the right column.",
    "wrong_type": "Each field must hold one number, text or boolean, not a list or an object.",
    "unequal_lengths": "The lists that [*] goes through must be equally long in each record.",
    "missing_true": _NA_MEND,
    "bad_true": (
        "The scores are for 1 against 0 or -1. For other labels, pass `pos_label`, or `ignore` for "
        "one that stands for no label."
    ),
    "missing_pred": _NA_MEND,
    "bad_pred": "Write a set of labels as a list, or as a;b.",
    "missing_score": "Fill it in, or pass `score=''` to count without scores.",
    "bad_score": "A score is a finite number.",
    "score_out_of_range": "A probability lies between 0 and 1. Pass `scale='real'` for others.",
    "missing_weight": "Fill it in, or leave out `weight`.",
    "bad_weight": "A weight is a finite number, 0 or more.",
    "missing_sample_prob": "Give every labelled row its chance, in the column of `sample_prob`.",
    "bad_sample_prob": "A labelled row's chance is above 0 and at most 1: write 5% as 0.05.",
    "missing_cost": "Fill it in. A positive needs its `cost_fn`, and any other row its `cost_fp`.",
    "bad_cost": "A cost is a number from 0 to 1e18.",
    "missing_unit": "Fill it in. A row that shares nothing with others can have its own id there.",
    "bad_unit": "A float may have lost digits. Save the units as text or as integers.",
    "missing_time": "Fill it in, or leave out `time`.",
    "bad_time": "Write times as ISO 8601 (2026-01-31T12:00:00Z) or as epoch numbers.",
    "ambiguous_date": "Day and month could be either way round: pass `date_order` dmy or mdy.",
    "ambiguous_number": (
        "Its mark could be decimal or for thousands. Save the numbers without thousands marks, "
        "or with more than three decimals."
    ),
    "future_time": "It lies ahead of this machine's clock. A time without a zone is read as UTC.",
    "undecodable": "Check the message against what your decoder expects.",
    "needs_registry": "It is in Confluent's wire format. Pass `schema_registry`.",
    "unknown_schema": "The registry has no such schema. Check `schema_registry`, or the producer.",
    "schema_mismatch": "It does not fit the schema that it names. Check its producer.",
    "refused": "Give values that the tally takes.",
    "set_aside": "Its later messages count. To count these too, pass another `group`.",
    "missing_id": "Give every row an id.",
    "bad_id": "A float may have lost digits. Save the ids as text or as integers.",
}


@dataclass(frozen=True, slots=True)
class Example:
    """One skipped row. All three parts are escaped and short, so they are safe to print."""

    where: str
    value: str
    mend: str

    def __str__(self) -> str:
        return f"{self.where}: {self.value}. {self.mend}"


@dataclass(slots=True)
class Skips:
    """Skipped rows counted by reason, with the first example of each.

    `unread` has the default JSON fields that came too late to be read, and where each first stood.
    `cautions` has, by kind, what else the reader of a report must know of how rows were read.
    """

    counts: dict[str, int] = field(default_factory=dict)
    examples: dict[str, Example] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)
    cautions: dict[str, str] = field(default_factory=dict)
    ignored: int = 0  # rows left out for their truth, as asked. They are not among the skipped.

    def add(self, reason: str, count: int, where: str, value: str, mend: str | None = None) -> None:
        """Count rows under a key of REASONS. `value` must have been through `show`."""
        usual = REASONS[reason]
        if count:
            self.counts[reason] = self.counts.get(reason, 0) + count
            self.examples.setdefault(reason, Example(where, value, mend or usual))

    def merge(self, other: Skips) -> Skips:
        """Add `other`, whose rows came later, into this one and return it."""
        for reason, count in other.counts.items():
            self.counts[reason] = self.counts.get(reason, 0) + count
        for reason, example in other.examples.items():
            self.examples.setdefault(reason, example)
        for name, where in other.unread.items():
            self.unread.setdefault(name, where)
        for kind, text in other.cautions.items():
            self.cautions.setdefault(kind, text)
        self.ignored += other.ignored
        return self

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def __bool__(self) -> bool:
        return bool(self.counts)

    def refuse_ambiguous(self) -> None:
        """Raises for ambiguous values.

        Skipping them would keep only, say, the days after the 12th.
        """
        for reason in ("ambiguous_date", "ambiguous_number"):
            if reason in self.examples:
                raise InputError(str(self.examples[reason]))

    def refuse(self) -> None:
        """Raises for the first skipped row, if there is one, as `strict` asks."""
        for reason in self.counts:
            example = self.examples.get(reason, "")
            raise InputError(f"`strict` allows no skipped row ({reason}). {example}")
