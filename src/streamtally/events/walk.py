"""Follows a path's steps through Python values, and through JSON that is held in text.

No value makes these raise. A step that finds nothing gives ABSENT, and one that meets a value of
the wrong kind gives an Unusable.
"""

from __future__ import annotations

import json
import math
import operator
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from streamtally._errors import show
from streamtally.events import literals, values
from streamtally.events.limits import MAX_PATH_STEPS, MAX_SPARSE_SIZE
from streamtally.events.objects import Unusable, plain
from streamtally.events.paths import EACH, Steps, fold
from streamtally.tallies.columns import as_array, is_from

ABSENT: Any = type("Absent", (), {})()
VECTOR_KEYS = frozenset({"type", "size", "indices", "values"})  # of Spark ML's vectors
SPECIAL_KEYS = VECTOR_KEYS | {"data"}  # Their meaning depends on the keys beside them.

_UNREADABLE = (ValueError, TypeError, RecursionError, MemoryError, msgspec.DecodeError)
_NUMPY_LIST = re.compile(rf"\[(?:\s*+(?>{values.NUMBER})(?![^\s\]]))++\s*\]")
_NO_WAY_IN = "The path goes on from there, so it must be a list or an object, or JSON of one."
_A_PLACE = "Name a place in it, as in 'probability[1]'."
_EACH_ROW = "Go through its rows with [*], as in 'outputs[0].data[*][1]'."
_fold = lru_cache(maxsize=4096)(fold)


class Tensor(list[Any]):
    """The `data` of a KServe v2 tensor, which holds its rows one after another."""

    __slots__ = ("sizes",)
    sizes: list[int]


def _shaped(data: Any, shape: Any) -> Any:
    """A Tensor, if `data` is flat and `shape` gives it several dimensions. Otherwise `data`."""
    flat, sizes = opened(data), opened(shape)
    if type(flat) is not list or type(sizes) is not list or not 1 < len(sizes) <= MAX_PATH_STEPS:
        return data
    with suppress(TypeError):
        sizes = list(map(operator.index, sizes))
        if min(sizes) > 0 and math.prod(sizes) == len(flat):
            tensor = Tensor(flat)
            tensor.sizes = sizes
            return tensor
    return data


def opened(value: Any) -> Any:
    """The value as a dict or a list, if it is or holds one. Otherwise ABSENT or an Unusable."""
    kind = type(value)
    if kind is dict or kind is list or kind is Unusable or value is ABSENT:
        return value
    if isinstance(value, str | bytes):
        return _parsed(value)
    if kind is Tensor and value.sizes[0] > 1:  # A place in it would leave out the other rows.
        return Unusable(f"in a batch of shape {value.sizes}", _EACH_ROW)
    try:
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, list | tuple):
            return list(value)
        if hasattr(value, "toArray"):  # a vector of PySpark's
            return list(value.toArray())
        if getattr(value, "ndim", 0):
            tensor = is_from(value, "torch", "Tensor")
            return list(as_array(value.cpu() if tensor else value, "It"))
    except Exception:  # The methods of a user's object may raise anything.
        return Unusable(f"of type {kind.__name__}", _NO_WAY_IN)
    return _dead_end(plain(value))


def _dead_end(value: Any) -> Any:
    if type(value) is Unusable:
        return value
    text = values.spell(value)
    return Unusable(show(text), _NO_WAY_IN) if text and text not in values.NA_WORDS else ABSENT


def _parsed(text: str | bytes) -> Any:
    """JSON, or a list or a dict as Python or NumPy prints it, which is how pandas saves one."""
    try:
        found = msgspec.json.decode(text)
    except _UNREADABLE:
        found = _loosely_parsed(values.spell(text))
    if type(found) is str:  # It was encoded twice.
        return _parsed(found)
    return found if type(found) in (dict, list) else _dead_end(text)


def _loosely_parsed(text: str) -> Any:
    if not text.startswith(("[", "{")):
        return None
    with suppress(*_UNREADABLE):
        return json.loads(text)  # It takes NaN.
    if _NUMPY_LIST.fullmatch(text):
        return text[1:-1].split()
    return literals.parse(text)


def member(value: Any, keys: str) -> Any:
    """What lies under dotted keys. An exact key wins; otherwise case and spaces don't count."""
    if type(value) is not dict:
        for _ in range(MAX_PATH_STEPS):
            if type(value := opened(value)) is not list or len(value) > 1:
                break
            value = value[0] if value else ABSENT
        if type(value) is list:
            return Unusable(f"inside a list of {len(value):,}", "Pick one with [0], or use [*].")
        if type(value) is not dict:
            return value
    if keys in value:
        return _held(value, keys) if keys in SPECIAL_KEYS else value[keys]
    for key, rest in _splits(keys):
        if key in value:
            return member(value[key], rest)
    alike = {_fold(str(key)): key for key in value}
    for key, rest in ((keys, ""), *_splits(keys)):
        if _fold(key) in alike:
            found = _held(value, alike[_fold(key)])
            return member(found, rest) if rest else found
    return ABSENT


def _held(value: dict[Any, Any], key: Any) -> Any:
    if key == "data" and "shape" in value:
        return _shaped(value[key], value["shape"])
    if key in VECTOR_KEYS and is_vector(value):  # The `values` of a sparse one lack its zeros.
        return listed(value) if key == "values" else Unusable("no score of the vector", _A_PLACE)
    return value[key]


@lru_cache(maxsize=4096)
def _splits(keys: str) -> tuple[tuple[str, str], ...]:
    return tuple((keys[:i], keys[i + 1 :]) for i in reversed(range(len(keys))) if keys[i] == ".")


def is_vector(value: Mapping[Any, Any]) -> bool:
    """Whether it is one of Spark ML's vectors, as Spark writes them to JSON and Parquet."""
    return (
        type(value.get("type")) is int
        and value["type"] in (0, 1)
        and type(value.get("values")) in (list, np.ndarray)
        and VECTOR_KEYS.issuperset(value)
    )


def _sparse(vector: dict[str, Any]) -> tuple[int, dict[Any, Any]] | None:
    """A sparse vector's size and its values by place, unless it is damaged."""
    with suppress(Exception):  # The methods of a user's object may raise anything.
        places = map(operator.index, vector["indices"])
        return int(vector["size"]), dict(zip(places, vector["values"], strict=True))
    return None


def listed(value: Any) -> Any:
    """As `opened`, and one of Spark ML's vectors is the list that it stands for."""
    if type(value := opened(value)) is not dict or not is_vector(value):
        return value
    if value["type"] == 1:
        return opened(value["values"])
    if (sparse := _sparse(value)) and sparse[0] <= MAX_SPARSE_SIZE:
        return [sparse[1].get(i, 0.0) for i in range(sparse[0])]
    return Unusable(f"a sparse vector that is damaged, or longer than {MAX_SPARSE_SIZE:,}")


def item(value: Any, index: int) -> Any:
    if type(value) is not list:
        value = opened(value)
        if type(value) is dict and is_vector(value) and value["type"] == 0:
            size, held = _sparse(value) or (0, {})
            return held.get(index % size, 0.0) if -size <= index < size else ABSENT
        if type(value := listed(value)) is dict:
            return Unusable("inside an object", "Name a key of it.")
        if type(value) is not list:
            return value
    return value[index] if -len(value) <= index < len(value) else ABSENT


def items(value: Any) -> list[Any] | None:
    """The members of a batch, or None if there is none. A lone value is a batch of one."""
    if type(value) is Tensor:
        width, inner = len(value) // value.sizes[0], value.sizes[1:]
        return [_shaped(value[at : at + width], inner) for at in range(0, len(value), width)]
    if type(found := listed(value)) is list:
        return found
    if found is ABSENT:
        return None
    broken = isinstance(value, str | bytes) and values.spell(value).startswith(("[", "{"))
    return [found if broken else value]


def pick(value: Any, steps: Steps, last: Any = None) -> Any:
    """What one value has at the end of the steps, with a list for each EACH.

    `last` is a function for what is found there.
    """
    for at, step in enumerate(steps):
        if step is EACH:
            batch = items(value)
            return ABSENT if batch is None else [pick(v, steps[at + 1 :], last) for v in batch]
        value = member(value, step) if isinstance(step, str) else item(value, step)
    return value if last is None or value is ABSENT else last(value)
