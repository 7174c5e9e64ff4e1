"""The simulated logs behind the frozen files. Any change here would break that comparison.

Only `Random.random` is used, since Python promises that its sequence stays the same.
"""

import csv
import random
from pathlib import Path

START = 1_700_006_400  # a midnight in UTC
ROWS = 480  # in each log, one every 30 seconds
HALF = ROWS // 2  # Saved files and checkpoints hold the rows before this one.
FAULT = range(150, 270)  # The binary model misses most positives here, so HALF is in mid-alarm.


def _pick(rng, values):
    return values[int(rng.random() * len(values))]


def _common(rng, number):
    late = 1500 if number % 53 == 52 else 0
    return {
        "ts": START + 30 * number - late,
        "w": _pick(rng, [0, 0.25, 0.5, 1, 1, 1, 1.5, 2.3]),
        "site": _pick(rng, ["north", "north", "south"]),
        "version": _pick(rng, [1, 1, 1, 2]),
    }


def _binary():
    rng = random.Random(1)
    for number in range(ROWS):
        truth = int(rng.random() < 0.5)
        high = rng.random() < ((0.15 if number in FAULT else 0.97) if truth else 0.15)
        score = _pick(rng, [0.5, 0.7, 0.8125, 0.99] if high else [0.0123, 0.2, 0.4])
        row = {"id": f"e{number}", "y_true": truth, "y_pred": int(high), "score": score}
        yield row | _common(rng, number)


def _classes(seed, labels):
    rng = random.Random(seed)
    for number in range(ROWS):
        truth = _pick(rng, labels)
        right = rng.random() < (0.3 if number in FAULT else 0.9)
        row = {"y_true": truth, "y_pred": truth if right else _pick(rng, labels)}
        yield row | _common(rng, number)


def _without(rows, *columns):
    return [{name: value for name, value in row.items() if name not in columns} for row in rows]


def _spam(rows):
    names = ["ham", "spam"]
    return [row | {"y_true": names[row["y_true"]], "y_pred": names[row["y_pred"]]} for row in rows]


def _margins(rows):
    """Labels -1 and 1 with scores on the real scale, under names that are not the defaults."""
    return [
        {"label": 2 * row["y_true"] - 1, "margin": round(8 * row["score"] - 4, 2), "ts": row["ts"]}
        for row in rows
    ]


def _dirty(rows):
    faults = [
        {"y_true": ""},
        {"y_pred": "NA"},
        {"score": "high"},
        {"score": 1.5},
        {"w": -1},
        {"ts": "soon"},
        {"site": ""},
    ]
    return [row | faults[n // 10 % 7] if n % 10 == 9 else row for n, row in enumerate(rows)]


def _repeating(rows):
    """A few rows have the id of the row before them."""
    return [row | {"id": f"e{n - 1}"} if n % 80 == 0 and n else row for n, row in enumerate(rows)]


def _late_labels(predictions):
    """In time order. Some never come, come twice, conflict, are slow, or have no prediction."""
    rng, labels = random.Random(4), []
    for number, row in enumerate(predictions):
        delay = _pick(rng, [-20, 60, 60, 300, 900, 900, 2400])
        label = {"id": row["id"], "y_true": row["y_true"], "ts": row["ts"] + delay}
        if rng.random() < (0.9 if row["y_true"] else 0.6):
            labels.append(label)
            if number % 20 == 0:
                labels.append(label | {"ts": label["ts"] + 5})
            if number % 30 == 1:
                labels.append(label | {"ts": label["ts"] + 5, "y_true": 1 - row["y_true"]})
        if number % 60 == 2:
            labels.append(label | {"id": f"unknown{number}"})
    return sorted(labels, key=lambda label: label["ts"])


BINARY = list(_binary())
LOGS = {
    "binary.csv": BINARY,
    "labels-only.csv": _without(BINARY, "score"),
    "scores-only.csv": _without(BINARY, "y_pred"),
    "spam.csv": _spam(BINARY),
    "margins.csv": _margins(BINARY),
    "dirty.csv": _dirty(BINARY),
    "digits.csv": list(_classes(2, [0, 1, 2, 2, 10])),
    "animals.csv": list(_classes(3, ["cat", "cat", "dog", "émeu"])),
    "mixed.csv": list(_classes(5, [0, 1, 1, "other"])),
    "predictions.csv": _repeating(_without(BINARY, "y_true")),
    "truth.csv": _late_labels(BINARY),
}


def first_half(name):
    if name == "truth.csv":  # The labels that had come by then.
        return [row for row in LOGS[name] if row["ts"] < START + 30 * HALF]
    return LOGS[name][:HALF]


def second_half(name):
    return LOGS[name][len(first_half(name)) :]


def write(rows=LOGS.get):
    """Writes each log, or `rows(name)` of it, into the current folder."""
    for name, log in LOGS.items():
        with Path(name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(log[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows(name))


def append_second_halves():
    for name, log in LOGS.items():
        with Path(name).open("a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, list(log[0]), lineterminator="\n").writerows(second_half(name))


def columns(rows, *names):
    return [[row[name] for row in rows] for name in names]
