"""What one raw value means as a label, a group value, an id or a number.

Each answer depends on the value alone, never on its neighbours or on the type of its column.
Saved tallies hold these answers, so changing one would stop old and new shards from adding up.
"""

from __future__ import annotations

import enum
import math
import re
import unicodedata
from datetime import datetime
from decimal import Decimal

import numpy as np

from streamtally.events.limits import MAX_VALUE_CHARS


class Fault(enum.Enum):
    """Why a value cannot be used."""

    MISSING = 1
    BAD = 2
    AMBIGUOUS = 3
    TOO_LARGE = 4


# "None" and "na" are left out: they are real classes more often than they are gaps.
NA_WORDS = frozenset(
    {"NA", "N/A", "n/a", "<NA>", "null", "Null", "NULL", "NaN", "nan", "NAN", "\\N"}
    | {"#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
)
_PADDING = " \t\n\v\f\r\0\ufeff\u200b"
_SPACES = dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000], " ")
_NUMERALS = {0x2212: "-"} | {0xFEE0 + ord(c): c for c in "0123456789.,+-%"}  # Full width.
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014", "''\"\"---")
_BOOLEANS = {"false": 0, "true": 1}
_INT64 = range(-(2**63), 2**63)

_PLAIN_INT = re.compile(r"0|-?[1-9][0-9]{0,18}")
# Codes such as 007 and 2E3 do not match: an exponent needs a point before it or a sign.
_LABEL_NUMBER = re.compile(
    r"[+-]?(?:0|[1-9][0-9]*)(?:\.[0-9]*(?:[eE][+-]?[0-9]{1,3})?|[eE][+-][0-9]{1,3})?"
)
_COMMA_NUMBER = re.compile(r"[+-]?[0-9]+,[0-9]+(?:[eE][+-]?[0-9]+)?")
_FLOATED_ID = re.compile(r"-?[0-9]+\.0+|-?[0-9](?:\.[0-9]+)?[eE]\+[0-9]{1,3}")
NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_NUMBER = re.compile(NUMBER)
_LIST_OF_ONE = re.compile(rf"\[++ *+({NUMBER}) *+\]++")
_GROUPED = re.compile(
    r"([+-]?[1-9][0-9]{0,2}([,. '\u2019])[0-9]{3}(?:\2[0-9]{3})*)(?:(?!\2)[.,]([0-9]+))?"
)
_DECIMAL = re.compile(r"[+-]?(?:[0-9]*|[0-9, ]+(?=\.)|[0-9. ]+(?=,))([.,])[0-9]+")
_EITHER_MARK = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def decode(data: bytes) -> str:
    """UTF-8. Any other byte is spelled out, so that unequal values stay unequal."""
    return data.decode(errors="backslashreplace")


def spell(value: object) -> str:
    """The value as a CSV file would hold it, trimmed. A null or a float NaN is ""."""
    if isinstance(value, bytes):
        value = decode(value)
    if isinstance(value, str):
        if value.isascii():
            return value.strip(_PADDING)
        value = value.encode(errors="replace").decode()  # No tally can save a lone surrogate.
        return unicodedata.normalize("NFC", value.translate(_SPACES).strip(_PADDING))
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value + 0.0)
    if isinstance(value, int):
        return str(Decimal(value))  # `str` refuses an int of many thousand digits.
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, (datetime, np.datetime64)):
        day, _, clock = str(value).replace("T", " ").partition(" ")
        clock = clock.rstrip("0").rstrip(".") if "." in clock else clock
        return day if clock in ("", "00:00:00") else f"{day} {clock}"
    return str(value)


def label(value: object, keep_na: bool = False, decimal_comma: bool = False) -> int | str | Fault:
    """An int for any spelling of a whole number or a boolean, and otherwise the text."""
    if type(value) is int and value in _INT64:
        return value
    text = spell(value)
    if not text or (text in NA_WORDS and not keep_na):
        return Fault.MISSING
    if len(text) > MAX_VALUE_CHARS:
        return Fault.TOO_LARGE
    if decimal_comma and _COMMA_NUMBER.fullmatch(text):
        text = text.replace(",", ".")
    if _LABEL_NUMBER.fullmatch(text):
        exact = Decimal(text)
        if exact == (whole := int(exact)) and whole in _INT64:
            return whole
    return _BOOLEANS.get(text.lower(), text)


def likeness(value: int | str) -> str:
    """A key shared by labels or groups that count apart but were probably meant as one.

    They differ in case, letter width, curly quotes or dashes, a full stop, or leading zeros.
    """
    text = unicodedata.normalize("NFKC", str(value)).translate(_TYPOGRAPHY).casefold().rstrip(".")
    return text.lstrip("0") or "0" if text.isdecimal() else " ".join(text.split())


def group(value: object) -> int | str | Fault | None:
    """None for an empty value, an int for an int's plain spelling, and otherwise the text."""
    text = spell(value)
    if len(text) > MAX_VALUE_CHARS:
        return Fault.TOO_LARGE
    whole = text.removesuffix(".0")  # as pandas writes integers once their column has a gap
    if _PLAIN_INT.fullmatch(whole) and int(whole) in _INT64:
        return int(whole)
    return text.lower() if text.lower() in _BOOLEANS else text or None


def identifier(value: object) -> str | Fault:
    """The id as text. A float serves only where it cannot have been rounded."""
    text = spell(value)
    if not text or text in NA_WORDS:
        return Fault.MISSING
    if len(text) > MAX_VALUE_CHARS:
        return Fault.TOO_LARGE
    if not _FLOATED_ID.fullmatch(text):
        return Fault.BAD if isinstance(value, float) else text
    exact = Decimal(text)
    _, digits, exponent = exact.as_tuple()
    if "+" not in text:  # Only a database's decimal has a second zero, and that is exact.
        return text.partition(".")[0] if len(digits) <= 16 or text.endswith("00") else Fault.BAD
    # R writes 100000 as 1e+05. Excel's 1.23457E+11 and C's 1.23457e+11 have lost digits.
    spelled_out = int(exponent) <= 0 or ("e" in text and len(digits) < 5)
    whole = spelled_out and abs(exact) < 10**15 and exact == int(exact)
    return str(int(exact)) if whole else Fault.BAD


def decimal_mark(text: str) -> str | None:
    """The point or comma in a number, if it can only be a decimal mark."""
    found = len(text) < 100 and not _EITHER_MARK.fullmatch(text) and _DECIMAL.fullmatch(text)
    return found[1] if found else None


def number(value: object, doubtful: str = "", thousands: str = "") -> float | Fault:
    """A finite float, from a decimal point or comma, thousands marks, or a percentage.

    In a text such as 1,234 the mark is decimal, unless it is `doubtful` or that for `thousands`.
    """
    text = spell(value).translate(_NUMERALS)
    if not text or text in NA_WORDS or text.lower() in ("nan", "-nan", "+nan"):
        return Fault.MISSING
    if text.lower() in _BOOLEANS:
        return float(_BOOLEANS[text.lower()])
    if alone := _LIST_OF_ONE.fullmatch(text):
        text, doubtful = alone[1], ""
    exponent = ""
    if text.endswith("%"):
        text, exponent = text[:-1].rstrip(), "e-2"  # Dividing would move 7% off 0.07.
    if _EITHER_MARK.fullmatch(text):
        if text[-4] in doubtful and isinstance(value, (str, bytes)):
            return Fault.AMBIGUOUS
        if text[-4] in thousands and isinstance(value, (str, bytes)):
            text = text.replace(text[-4], "")
    elif grouped := _GROUPED.fullmatch(text):
        text = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
    text = text.replace(",", ".") + exponent
    if not _NUMBER.fullmatch(text) or not math.isfinite(result := float(text)):
        return Fault.BAD
    return result
