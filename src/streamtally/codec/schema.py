"""The body of a saved file, as MessagePack holds it."""

from __future__ import annotations

from typing import Annotated, Any

import msgspec

Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**56)]


class SavedWindow(msgspec.Struct, forbid_unknown_fields=True):
    kind: str
    shape: dict[str, Int64]
    max_future: float


class SavedStore(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    group: tuple[int | float | str | None, ...] | None
    clock: Int64
    mark: Int64
    too_old: Count
    records: bytes


class SavedTally(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    kind: str
    settings: dict[str, int | str | list[int | str] | None]
    window: SavedWindow
    by: list[str] | None
    max_groups: int | None
    labels: list[int | str]
    stores: list[SavedStore]


class SavedFile(msgspec.Struct, forbid_unknown_fields=True):
    tallies: list[SavedTally]
    notes: dict[str, Any]
