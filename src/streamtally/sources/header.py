"""Finds the separator and the header of a table among its first lines."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from streamtally._errors import InputError, show
from streamtally.events.fields import Fields
from streamtally.events.limits import MAX_COLUMNS, MAX_LINES_ABOVE_HEADER
from streamtally.events.paths import fold
from streamtally.events.values import NUMBER, decode
from streamtally.sources.records import has_backslash_escapes

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 20
_NUMBER = re.compile(NUMBER)
_RULE = re.compile(r"(?=.*---)[-+: ,;\t|]++\r?\n")  # under the header, as database shells draw it


@dataclass(frozen=True, slots=True)
class Header:
    """How a delimited file is laid out. Its rows start after `lines` lines, or `size` bytes."""

    separator: str
    names: list[str]  # One for each field of a row; "" where the header gives none.
    lines: int
    size: int
    padded: bool  # Whether spaces stand between a separator and an opening quote.
    backslashes: bool = False  # Whether its first rows show that it escapes as Spark does.


def split(line: str, separator: str) -> list[str]:
    """The fields of one line."""
    if '"' not in line:
        return line.rstrip("\r\n").split(separator)
    try:
        rows = csv.reader([line], delimiter=separator, skipinitialspace=True)
        return next(rows)
    except csv.Error:
        return line.rstrip("\r\n").split(separator)


def rank(rows: Sequence[Sequence[str]], fields: Fields) -> tuple[tuple[int, int], int]:
    """How well the likeliest header among `rows` fits, and its index.

    That is the first row to name the labels, or else the first to hold most of the wanted names.
    If none holds any, it is the first to fill its cells, so that an error lists real columns.
    """
    wanted = set(map(fold, fields.outer_names()))
    hits = [len(wanted.intersection(map(fold, row))) for row in rows]
    filled = [sum(1 for cell in row if cell.strip()) for row in rows]
    if max(hits):
        labels = replace(fields, weight=None, sample_prob=None, unit=None, time=None, id=(), by=())
        labels = replace(labels, costs=())
        likely = [i for i, row in enumerate(rows) if hits[i] and labels.fits(numbered(row))]
        likely = likely or [i for i, n in enumerate(hits) if n == max(hits)]
        # A title such as "score" or a comment may hold names too.
        index = min(likely, key=lambda i: (filled[i] == 1, rows[i][0].startswith("# ")))
        return (hits[index], filled[index]), index
    usual = sorted(filled)[len(filled) // 2]
    return (0, usual), next(i for i, n in enumerate(filled) if n >= max(usual - 1, min(usual, 2)))


def numbered(names: Sequence[str]) -> list[str]:
    """The names, with each repeat numbered as pandas does it: score, score.1."""
    taken, repeats, result = set(names), Counter[str](), []
    for name in names:
        own = name
        while name and repeats[name] and own in taken:
            own = f"{name}.{repeats[name]}"
            repeats[name] += own in taken
        repeats[name] += 1
        taken.add(own)
        result.append(own)
    return result


def twins(names: Sequence[str], read: Sequence[str]) -> dict[str, str]:
    """The numbered names of the unread columns that repeat the name of a `read` one."""
    pairs = zip(numbered(names), names, strict=True)
    return {own: name for own, name in pairs if name in read and own not in read}


def about_twin(own: str, name: str, source: str) -> dict[str, str]:
    """The warning, for `Skips.cautions`, that two columns of one name have different values."""
    return {
        f"twin:{name}": f"{source} has several columns named {show(name)}, and they differ. The "
        f"first is read. To read the other, call it {show(own)}."
    }


def refuse_data(rows: Sequence[Sequence[str]], name: str) -> None:
    """Raises if the first of these rows, which names no wanted column, is like the rest."""
    first, *rest = ([cell.strip() for cell in row] for row in rows[: _SAMPLE_ROWS + 1])
    rest = [row for row in rest if len(row) == len(first)]
    numbers = [cell for cell in first if _NUMBER.fullmatch(cell)]
    recurs = any(
        a == b != "" for row in rest if row != first for a, b in zip(first, row, strict=True)
    )
    fractions = any("." in cell for cell in numbers)
    if (recurs or fractions or len(numbers) == len(first)) and not _names_numbers(first, rest):
        raise InputError(
            f"{name} has no header: its first row, {show(','.join(first))}, looks like data. "
            "Add a first row that names the columns, such as y_true,y_pred."
        )


def _names_numbers(first: Sequence[str], rest: Sequence[Sequence[str]]) -> bool:
    """Whether a text in the first row stands above nothing but numbers, as a name does."""
    return bool(rest) and any(
        top.strip() and not _NUMBER.fullmatch(top) and all(map(_NUMBER.fullmatch, below))
        for top, *below in zip(first, *rest, strict=True)
    )


def continued(data: bytes, earlier: Header, fields: Fields) -> Header | None:
    """The layout of an earlier file, if `data` starts with rows of it and has no header."""
    lines = data.split(b"\n", MAX_LINES_ABOVE_HEADER + 1)[: MAX_LINES_ABOVE_HEADER + 1]
    texts = [decode(line) for line in lines if line.strip()]
    wanted = set(map(fold, fields.wanted()))
    if any(wanted.intersection(map(fold, split(t, s))) for t in texts for s in _SEPARATORS + " "):
        return None
    rows = [row for t in texts if len(row := split(t, earlier.separator)) == len(earlier.names)]
    if not rows or _names_numbers(rows[0], rows[1:]):
        return None
    return replace(earlier, lines=0, size=0)


def find(data: bytes, fields: Fields, name: str) -> Header:
    """The layout of the file that starts with `data`."""
    found = islice(re.finditer(rb"[^\n]*\n|[^\n]+", data), MAX_LINES_ABOVE_HEADER + 1)
    raw = [match[0] for match in found]
    lines = [decode(line) for line in raw]
    if not any(name in fold(line) for line in lines[1:] for name in map(fold, fields.wanted())):
        lines[0] = lines[0].removeprefix("# ")  # NumPy's savetxt writes its header so.
    if declared := re.fullmatch(r'"?sep=([ -~\t])"?[ ,;]*\r?\n', lines[0], re.IGNORECASE):
        separators, lines[0] = declared[1].replace('"', ","), ""
    else:
        separators = "".join(s for s in _SEPARATORS if s.encode() in data) or ","
    if max(line.count(s) for line in lines for s in separators) >= MAX_COLUMNS:
        raise InputError(f"{name} has more than {MAX_COLUMNS:,} columns. Write one event a row.")
    ranks = {s: rank([split(line, s) for line in lines], fields) for s in separators}
    if not declared and not any(fit[0] for fit, _ in ranks.values()):
        spaced = rank([split(line, " ") for line in lines], fields)
        if spaced[0][0] > 1:  # R's write.table and NumPy's savetxt separate by a space.
            ranks = {" ": spaced}
    separator = max(ranks, key=lambda s: ranks[s][0])
    first = last = ranks[separator][1]
    if not ranks[separator][0][0]:
        refuse_data([split(line, separator) for line in lines[first:]], name)
    # A name may hold a line break, if it is quoted.
    while first and "".join(lines[first : last + 1]).count('"') % 2 and '"' in lines[first - 1]:
        first -= 1
    if "".join(lines[first : last + 1]).count('"') % 2:
        first = last
        closing = (i for i in range(last + 1, len(lines)) if lines[i].count('"') % 2)
        if re.search(f'(?:^|{re.escape(separator)})"[^"]*$', lines[last]):
            last = next(closing, last)
    header = "".join(lines[first : last + 1])
    names = [cell.strip() for cell in split(header, separator)]
    names[:1] = [cell.removeprefix("# ") for cell in names[:1]]
    if last + 1 < len(lines) and _RULE.fullmatch(lines[last + 1]):
        last += 1
    below = [line for line in lines[last + 1 :] if line.strip()][:_SAMPLE_ROWS]
    padded = separator != " " and any(_is_padded(line, separator) for line in [header, *below])
    padded = padded or (separator != " " and header.count(separator + " ") == len(names) - 1 > 0)
    size = sum(map(len, raw[: last + 1]))
    names = _fitted(names, below, separator)
    backslashes = has_backslash_escapes(data[size:], separator, len(names))
    return Header(separator, names, last + 1, size, padded, backslashes)


def _is_padded(line: str, separator: str) -> bool:
    mark = re.escape(separator)
    return bool(re.match(f'(?:(?:"[^"]*")+{mark}|[^"{mark}]*{mark})* +"', line))


def _fitted(names: list[str], below: list[str], separator: str) -> list[str]:
    """The names, lined up with rows that all have a field more or fewer than the header."""
    rows = [split(line, separator) for line in below]
    widths = {len(row) for row in rows}
    if len(widths) != 1:
        return names
    width = widths.pop()
    if width < len(names) and not any(names[width:]):
        return names[:width]
    if width == len(names) + 1:
        # R leaves its row names out of the header. Anything less sure than distinct quoted or
        # counting values could be an unquoted comma, and would shift every column.
        firsts = [row[0] for row in rows]
        quoted = all(line.startswith('"') for line in below) and len(set(firsts)) == len(rows)
        counting = len(rows) > 2 and firsts == [str(i + 1) for i in range(len(rows))]
        if not any(row[-1].strip() for row in rows):
            return [*names, ""]
        if quoted or counting:
            return ["", *names]
    return names
