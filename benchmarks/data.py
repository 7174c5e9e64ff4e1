"""Simulated predictions: classes equally common, and the model right nine times in ten."""

import numpy as np

T0 = 1_699_999_200  # A whole hour, in 2023.


def labels(rows, classes=2):
    rng = np.random.default_rng(0)
    true = rng.integers(classes, size=rows)
    wrong = (true + rng.integers(1, classes, size=rows)) % classes
    return true, np.where(rng.random(rows) < 0.9, true, wrong)


def events(rows, classes=2):
    return list(zip(*(column.tolist() for column in labels(rows, classes)), strict=True))


def names(classes):
    return [f"class_{i:02}" for i in range(classes)]


def write_csv(path, millions, classes):
    """A log of string labels, made of one block of a million rows written again and again."""
    name = names(classes)
    block = "".join(f"{name[y]},{name[p]}\n" for y, p in events(1_000_000, classes))
    with path.open("w") as file:
        file.write("y_true,y_pred\n")
        file.writelines([block] * millions)
