"""Reads and checks a file of monitors."""

from __future__ import annotations

import difflib
import os
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

from streamtally._errors import Error, InputError, show
from streamtally.events.question import Question
from streamtally.monitor import floors, gate, opening, settings
from streamtally.monitor.many import variables
from streamtally.report import Report
from streamtally.spec import SETTINGS, Spec
from streamtally.spec.settings import WINDOWS
from streamtally.store import databases
from streamtally.trackers.shard import Shard

MAX_MONITORS, MAX_BYTES = 1000, 1_000_000
_TOP = ("state", "serve", "link", "defaults", "monitors")
_KEYS = ("source", *(n for n, s in SETTINGS.items() if "watch" in s.commands and n != "until_end"))
_PATHS = ("source", "state", "truth_from", "reference", "properties")
_OF_KAFKA = ("kafka", "properties", "schema_registry")


@dataclass(frozen=True)
class Entry:
    """One monitor. Any part may hold a secret."""

    source: str = field(repr=False)
    settings: Mapping[str, Any] = field(repr=False)
    variables: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True)
class Plan:
    serve: str | None
    monitors: Mapping[str, Entry]


def read(path: Path) -> Plan:
    """The file's monitors, with paths relative to it. An error names the place of the mistake."""
    with _within(str(path)):
        with path.open("rb") as file:
            if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise InputError(f"It is over {MAX_BYTES:,} bytes. Is it a file of monitors?")
        try:
            top = tomllib.loads(text := data.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise InputError(f"It is not TOML in UTF-8: {error}.") from None
        values = variables.named_in(text)
        try:
            found = _plan(top, path.absolute().parent)
        except Error as error:
            raise InputError(variables.hidden(str(error), values)) from None
    entries = {name: replace(own, variables=values) for name, own in found.monitors.items()}
    return replace(found, monitors=entries)


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        # A TOML key is spelled like the library's keyword, so it must not become a flag.
        message = str(error).replace("`", "'")
        raise InputError(f"{place}: {message}") from None


def _plan(top: dict[str, Any], folder: Path) -> Plan:
    _check_keys(top, _TOP)
    with _within("[defaults]"):
        defaults = _table(top.get("defaults", {}), _KEYS)
    shared = {name: _expanded(top[name], name) for name in ("state", "link") if name in top}
    tables = top.get("monitors")
    if not isinstance(tables, dict) or not 0 < len(tables) <= MAX_MONITORS:
        raise InputError(f"Give from 1 to {MAX_MONITORS:,} tables such as [monitors.fraud].")
    monitors, streams = {}, dict[Any, str]()
    for name, table in tables.items():
        with _within(f"monitor {show(name)}"):
            if not name.strip():
                raise InputError("Give it a name.")
            entry = monitors[name] = _entry(name, shared | defaults, _table(table, _KEYS), folder)
            stream = entry.source, entry.settings.get("group", name)
            if streams.setdefault(stream, name) != name:
                raise InputError(f"It has the source and `group` of {show(streams[stream])}.")
    return Plan(str(_expanded(top["serve"], "serve")) if "serve" in top else None, monitors)


def _check_keys(table: Mapping[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            near = difflib.get_close_matches(key.lower().strip("-")[:100], known, n=1, cutoff=0.5)
            mend = f"Try `{near[0]}`." if near else f"The keys are {', '.join(known)}."
            mend = "Put it under [defaults] or a monitor." if key in _KEYS else mend
            raise InputError(f"There is no key {show(key)} here. {mend}")


def _table(table: Any, known: Collection[str]) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError("Give a table of settings.")
    _check_keys(table, known)
    return {key: _expanded(value, key) for key, value in table.items()}


def _expanded(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        return dict(_flat({name: _expanded(each, key) for name, each in value.items()}))
    if isinstance(value, list):
        return [_expanded(each, key) for each in value]
    if isinstance(value, date):
        return value.isoformat()
    return variables.expanded(value, key) if isinstance(value, str) else value


def _flat(table: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Joins nested keys with dots, since TOML reads a bare `security.protocol` as two tables."""
    for name, value in table.items():
        inner = _flat(value) if isinstance(value, dict) else [("", value)]
        yield from ((f"{name}.{rest}" if rest else name, each) for rest, each in inner)


def _entry(name: str, defaults: dict[str, Any], own: dict[str, Any], folder: Path) -> Entry:
    given = defaults | own
    sources = given.get("source"), given.get("truth_from")
    if not isinstance(sources[0], str) or "-" in sources:
        raise InputError("Give its `source`: kafka://HOST:PORT/TOPIC, a file or a folder.")
    # Defaults that do not apply: a window if it has its own, and Kafka's if it reads no topic.
    unfit = set(WINDOWS.values()) if own.keys() & WINDOWS.values() else set()
    if not any("://" in str(source) for source in sources):
        unfit.update(_OF_KAFKA)
    given = {key: value for key, value in given.items() if key in own or key not in unfit}
    baseline = Question.of(Spec.of({"baseline": given.get("baseline")})).baseline
    for key in (*_PATHS, *["baseline"] * bool(baseline and baseline.path)):
        if isinstance(value := given.get(key), str) and "://" not in value:
            given[key] = str(folder / os.path.expanduser(value))
    if "truth_from" in given and "state" not in own and "state" in given:
        given["state"] = databases.of_join(given["state"], name)  # A join needs a file of its own.
    source, given["name"] = given.pop("source"), name
    spec = settings.resolved(Spec.of(given))
    opening.check(spec, source)
    gate.check(spec, Report())
    Shard(floors.at_path(spec) if floors.needed(spec) else spec)  # Trackers check their settings.
    return Entry(source, given)
