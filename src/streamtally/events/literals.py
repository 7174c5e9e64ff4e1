"""Lists and maps as Python or NumPy prints them, which is how pandas saves them in a CSV."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from typing import Any

from streamtally.events.limits import MAX_CONTAINER_CHARS

# NumPy writes no commas, and without them Python would read ['a' 'b'] as ['ab'].
_ITEM = re.compile(
    r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[^\s'",:\[{(]++)(\s++(?=[^,:\]})]))?""", re.DOTALL
)
_WRAPPERS = re.compile(r"set|frozenset|array|tensor|np\.(?:str_|bool_?|u?int\d+|float\d+)")
# Python's parser would print a warning for these.
_NOT_PYTHON = re.compile(r"""\\[^'"nrtxuU]|^[^'"]*\b\d+(?:and|or|i[fns]|else|for|not)""")
_WORDS = {"np.True_": True, "np.False_": False, "nan": None}


def parse(text: str) -> list[Any] | dict[Any, Any] | None:
    """The list or the map, or else None. This is slow, so try JSON first."""
    if len(text) > MAX_CONTAINER_CHARS or _NOT_PYTHON.search(text.replace("\\\\", "")):
        return None
    text = _ITEM.sub(lambda found: found[1] + "," * bool(found[2]), text)
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        if isinstance(found := _literal(ast.parse(text, mode="eval").body), list | dict):
            return found
    return None


def _literal(node: ast.expr | None) -> Any:
    """As `ast.literal_eval`, but it also reads `set()` and what NumPy 2 writes for a scalar."""
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return list(map(_literal, node.elts))
    if isinstance(node, ast.Dict):
        return dict(zip(map(_literal, node.keys), map(_literal, node.values), strict=True))
    if isinstance(node, ast.Call) and _WRAPPERS.fullmatch(ast.unparse(node.func)):
        return _literal(node.args[0]) if node.args else []
    if isinstance(node, ast.Attribute | ast.Name) and (word := ast.unparse(node)) in _WORDS:
        return _WORDS[word]
    if node is None or (found := ast.literal_eval(node)) is ...:
        raise ValueError("It is no plain value.")
    return found
