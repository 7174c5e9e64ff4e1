"""Names for the metrics of groups, such as `model.v1/country.DE/f1`, that MLflow accepts.

MLflow takes up to 250 letters, digits, spaces and `_-./`, and a name must be a plain relative path.
"""

from __future__ import annotations

import re
from collections import Counter

from streamtally.tallies.state import Key

_UNSAFE = re.compile(r"[^\w.\- ]|^[. ]|[. ]$")
_LONGEST = 200  # in bytes, which leaves room for a digest and a metric's name


def group_prefixes(by: list[str], keys: list[Key]) -> list[str]:
    """A distinct prefix for each key.

    Where a key had to be altered, or reads like another (the text "1" and the number 1), a digest
    of the key is added. It is the same in every process.
    """
    written = [tuple(map("{}.{}".format, by, key)) for key in keys]
    uses = Counter(written)
    prefixes = []
    for key, parts in zip(keys, written, strict=True):
        safe = "/".join(_UNSAFE.sub("_", part) for part in parts)
        prefix = safe.encode()[:_LONGEST].decode(errors="ignore")
        if prefix != "/".join(parts) or uses[parts] > 1:
            import hashlib

            prefix += "-" + hashlib.blake2s(repr(key).encode(), digest_size=5).hexdigest()
        prefixes.append(prefix)
    return prefixes
