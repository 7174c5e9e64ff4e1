"""The HTML around the page's data: styles, scripts, and a fallback without JavaScript."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Iterator
from functools import cache
from html import escape
from importlib import resources, util
from pathlib import Path
from typing import Any

import msgspec

from streamtally._errors import Error
from streamtally.outputs.text import printable

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)
_SLOT = re.compile(r"@(title|plain|data)\b")


def render(content: bytes) -> bytes:
    """The whole page for this JSON. Its Content-Security-Policy allows only its own scripts."""
    data = msgspec.json.decode(content)
    of_one = "monitors" not in data
    slots = {
        b"title": _text(data["standing"]["title"] if of_one else "Monitors").encode(),
        b"plain": "".join(_plain(data) if of_one else _plain_overview(data)).encode(),
        b"data": content,
    }
    return b"".join(slots.get(part, part) for part in _template(with_charts=of_one))


def _text(text: str) -> str:
    return escape(printable(text))


def _plain(data: Any) -> Iterator[str]:
    """The headline, for a reader without JavaScript."""
    standing, headline = data["standing"], data["headline"]
    state = standing["state"] and standing["state"]["text"]
    lines = [data.get("monitor", {}).get("failure"), state, standing["source"], data["note"]]
    lines += [f"{fact['name']}: {fact['value']}" for fact in standing["facts"]]
    lines += [standing["problem"], *standing["cautions"], *data["scope"]]
    lines += [headline["incomplete"], headline["empty"], *data["explanation"], *data["cost"]]
    lines += data["verdict"]
    lines += [own["text"] for own in data["requirements"]]
    yield from (f"<p>{_text(line)}</p>" for line in lines if line)
    yield '<div class="cards">'
    for card in headline["cards"]:
        notes = "".join(f"<small>{_text(note)}</small>" for note in card["notes"])
        yield f'<div class="card">{_text(card["name"])}<b>{card["value"]}</b>{notes}</div>'
    yield "</div>"


def _plain_overview(data: Any) -> Iterator[str]:
    for row in data["monitors"]:
        parts = row["state"]["text"], f"{row['metric']} {row['value']}", row["last_event"]
        link = f'<a href="{escape(row["link"])}">{_text(row["title"])}</a>'
        yield f"<p>{link}: {_text(' · '.join(filter(None, parts)))}</p>"


@cache
def _template(with_charts: bool) -> list[bytes]:
    """The page split at its slots: text, a slot's name, text, and so on."""
    files = resources.files(__package__)
    code = "".join(_modules("main.js", set()))
    scripts = [*([_plotly()] if with_charts else []), f'"use strict";\n{code}']
    digests = (base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts)
    fixed = {
        "hashes": " ".join(f"'sha256-{digest}'" for digest in digests),
        "style": "".join((files / name).read_text("utf-8") for name in ("page.css", "media.css")),
        "scripts": "".join(f"<script>{script}</script>" for script in scripts),
    }
    return [
        re.sub("@(hashes|style|scripts)", lambda found: fixed[found[1]], part).encode()
        for part in _SLOT.split((files / "page.html").read_text("utf-8"))
    ]


def _modules(name: str, done: set[str]) -> Iterator[str]:
    """A module's code, after that of its imports. All share one scope, so names must be unique."""
    if name not in done:
        done.add(name)
        code = (resources.files(__package__) / "scripts" / name).read_text("utf-8")
        for imported in _IMPORT.findall(code):
            yield from _modules(imported, done)
        yield re.sub(r"^export ", "", _IMPORT.sub("", code), flags=re.MULTILINE)


def _plotly() -> str:
    """plotly.js, from the files of its Python package, which itself is slow to import."""
    spec = util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise Error("The page needs the plotly package. Install streamtally's dependencies.")
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")
