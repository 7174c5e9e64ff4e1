"""Large checkpoints in pieces, so that the next one writes only the pieces that have changed.

Such a checkpoint's own row holds a list: a mark, then the digest of each piece. The pieces are cut
where the bytes themselves say, so one that is added moves only the cuts near it.

Every function here runs inside the transaction that writes or reads the checkpoint's row.
"""

from __future__ import annotations

from streamtally._core import native
from streamtally.store.databases import Database

TABLES = {
    "streamtally_pieces": """
        group_id TEXT NOT NULL, topic TEXT NOT NULL, part INTEGER NOT NULL,
        digest BYTEA NOT NULL, data BYTEA NOT NULL,
        PRIMARY KEY (group_id, topic, part, digest)""",
}
_OWN = "FROM streamtally_pieces WHERE group_id = ? AND topic = ? AND part = ?"
_MARK, _DIGEST_BYTES = b"\x89PIECE\r\n", 16
_SHORTEST, _LONGEST = 16_384, 65_536  # of a piece
_LONGEST_WHOLE = 262_144

Key = tuple[str, str, int]  # a group, a topic and a partition
Pieces = dict[bytes, memoryview]  # by digest


def cut(data: bytes) -> tuple[bytes, Pieces]:
    """What the checkpoint's row is to hold, and the pieces. Short data stays whole."""
    if len(data) <= _LONGEST_WHOLE:
        return data, {}
    import hashlib

    listed, pieces, start = [_MARK], {}, 0
    while start < len(data):
        end = native.next_cut(data, start + _SHORTEST, start + _LONGEST)
        piece, start = memoryview(data)[start:end], end
        listed.append(digest := hashlib.sha256(piece).digest()[:_DIGEST_BYTES])
        pieces[digest] = piece
    return b"".join(listed), pieces


def keep_only(database: Database, key: Key, pieces: Pieces) -> None:
    """Deletes the partition's other pieces, and writes those of these that it lacks."""
    stored = {bytes(digest) for (digest,) in database.execute(f"SELECT digest {_OWN}", key)}
    if stale := [(*key, digest) for digest in stored - pieces.keys()]:
        database.execute_many(f"DELETE {_OWN} AND digest = ?", stale)
    if new := [(*key, digest, piece) for digest, piece in pieces.items() if digest not in stored]:
        database.execute_many("INSERT INTO streamtally_pieces VALUES (?, ?, ?, ?, ?)", new)


def joined(database: Database, key: Key, held: bytes) -> bytes | None:
    """The data of a checkpoint whose row holds `held`, or None if a piece is missing."""
    if not held.startswith(_MARK):
        return held
    rows = database.execute(f"SELECT digest, data {_OWN}", key)
    stored = {bytes(digest): piece for digest, piece in rows}
    starts = range(len(_MARK), len(held), _DIGEST_BYTES)
    try:
        return b"".join(stored[held[at : at + _DIGEST_BYTES]] for at in starts)
    except (KeyError, TypeError):
        return None
