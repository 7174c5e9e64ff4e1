"""Where a topic is and how to reach it. Settings may hold secrets, so no message quotes a value."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streamtally._errors import InputError, show
from streamtally.spec.parse import CLIENT_SETTING

_ADDRESS = re.compile(r"kafka://([\w.:,\[\]-]+)/([A-Za-z0-9._-]{1,249})/?")
_SECRET = re.compile(r"password|passphrase|secret|token|jaas|\.key\.pem|oauthbearer\.config")

# Counting each event once rests on these.
_FIXED = {
    "isolation.level": "read_committed",
    "enable.auto.commit": "false",
    "enable.partition.eof": "true",
    "auto.offset.reset": "earliest",
}
_OF_CONSUMERS = re.compile(
    r"group\.|topic\.auto\.|session\.|heartbeat\.|partition\.assignment|(enable\.)?auto\.(commit|offset)|"
    r"max\.poll|max\.partition|fetch\.|queued\.|isolation\.|enable\.partition|check\.crcs|"
    r"coordinator\.|on_commit|stats_cb|statistics\.|logger|default\.topic|(key|value)\.deserializer"
)


def address(url: str) -> tuple[str, str]:
    """The brokers and the topic of `kafka://HOST:PORT/TOPIC`."""
    if match := _ADDRESS.fullmatch(url):
        return match[1], match[2]
    raise InputError(
        "A topic is written kafka://HOST:PORT/TOPIC. Give a login with `kafka` or `properties`."
    )


def read(given: Mapping[str, str], properties: Path | None) -> dict[str, str]:
    """Client settings from a file of `key=value` lines, and then those `given`."""
    found = []
    if properties is not None:
        lines = properties.read_bytes().decode("utf-8-sig", "replace").splitlines()
        found = [
            (line.strip(), f"Line {number} of {properties}")
            for number, line in enumerate(lines, 1)
            if line.strip() and not line.lstrip().startswith(("#", "!"))
        ]
    settings = {}
    for text, where in found:
        if not (match := CLIENT_SETTING.fullmatch(text)):
            raise InputError(f"{where} is not key=value, as in security.protocol=SASL_SSL.")
        settings[match[1]] = match[2]
    return {**settings, **given}


def for_watching(brokers: str, group: str, given: Mapping[str, str]) -> dict[str, Any]:
    """The settings of the command's own consumer."""
    for key, value in _FIXED.items():
        if value_of(given, key, value) != value:
            raise InputError(
                f"Counting each event once needs {key}={value}. Leave {show(key)} out."
            )
    usual: dict[str, Any] = {
        "client.id": "streamtally",
        "log_level": 0,
        "fetch.queue.backoff.ms": 5,  # the default of a second stalls a fast consumer
        "queued.max.messages.kbytes": 16_384,
        "reconnect.backoff.max.ms": 2000,
        "topic.metadata.refresh.interval.ms": 10_000,  # how soon new partitions are noticed
    }
    if not any(key.endswith((".max.bytes", ".fetch.bytes")) for key in given):
        # In a backlog, a fetch then holds a long run of one partition, which is counted as one
        # batch. The rest of it leaves room for the partitions that keep up.
        usual |= {"max.partition.fetch.bytes": 3 << 20, "fetch.max.bytes": 4 << 20}
    if value_of(given, "group.protocol") != "consumer":  # where the broker decides
        usual["session.timeout.ms"] = 10_000
        usual["heartbeat.interval.ms"] = 1000
    return {**usual, **given, **_FIXED, "bootstrap.servers": brokers, "group.id": group}


def for_admin(config: Mapping[str, Any]) -> dict[str, Any]:
    """A consumer's way of reaching the brokers, without what only a consumer takes."""
    return {key: value for key, value in config.items() if not _OF_CONSUMERS.match(key)}


def for_probing(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a consumer that joins no group, commits nothing, and fetches little ahead."""
    own = {key: value for key, value in for_admin(config).items() if key != "error_cb"}
    return (
        own
        | _FIXED
        | {
            "group.id": config["group.id"],  # The client needs one, and this one is allowed.
            "log_level": 0,
            "fetch.wait.max.ms": 10,
            "queued.min.messages": 1,
            "fetch.queue.backoff.ms": 10,
            "reconnect.backoff.max.ms": 1000,
        }
    )


def value_of(config: Mapping[str, Any], key: str, default: str = "") -> str:
    """A setting that names one of a few choices, in which the client ignores case."""
    return str(config.get(key, default)).lower()


def session_seconds(config: Mapping[str, Any]) -> float:
    """How long the group waits for a member that has gone without a word."""
    given = value_of(config, "session.timeout.ms")
    return int(given) / 1000 if given.isdigit() else 45.0


def is_incremental(config: Mapping[str, Any]) -> bool:
    """Whether a rebalance hands over only the partitions that move."""
    strategy = value_of(config, "partition.assignment.strategy")
    return value_of(config, "group.protocol") == "consumer" or "cooperative" in strategy


def redact(text: str, config: Mapping[str, Any]) -> str:
    """A client's message, without any secret that it may repeat."""
    for key, value in config.items():
        if isinstance(value, str) and value and _SECRET.search(key):
            text = text.replace(value, "***")
    return text
