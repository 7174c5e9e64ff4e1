"""Simulated predictions: classes equally common, and the model right nine times in ten."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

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


def usual_blocks(rows, days=90, groups=50, start=T0):
    """The usual log, in order of time: an id, a country, 10% positives, a prediction, a score."""
    rng, countries = np.random.default_rng(0), pa.array([f"C{i:02}" for i in range(groups)])
    for first in range(0, rows, 50_000):
        number = np.arange(first, min(first + 50_000, rows))
        true = (rng.random(len(number)) < 0.1).astype(int)
        score = (1 / (1 + np.exp(-rng.normal(4 * true - 2.5, 1.5)))).round(4)
        yield pa.table(
            {
                "id": number,
                "ts": (start + number * (days * 86_400 / rows)).round(3),
                "country": countries.take(rng.integers(groups, size=len(number))),
                "y_true": true,
                "y_pred": (score >= 0.5).astype(int),
                "score": score,
            }
        )


def write_usual_csv(path, rows, **shape):
    """Appends to the file, if there is one."""
    with path.open("ab") as file:
        for block in usual_blocks(rows, **shape):
            options = pa.csv.WriteOptions(include_header=not file.tell(), quoting_style="none")
            pa.csv.write_csv(block, file, options)
    return path


def write_usual(path, rows):
    """The usual log as CSV, JSON Lines or Parquet, by the name's ending."""
    import polars as pl

    if path.suffix == ".csv":
        return write_usual_csv(path, rows)
    if path.suffix == ".parquet":
        pa.parquet.write_table(pa.concat_tables(usual_blocks(rows)), path)
        return path
    with path.open("wb") as file:
        for block in usual_blocks(rows):
            pl.from_arrow(block).write_ndjson(file)
    return path
