"""Lets the same links work in the repository and on the site.

The README becomes the home page. Any other file outside docs/ that a page links to gets a page of
its own, under repository/, which shows its text.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")


def source_of(uri):
    """A page's path in the repository."""
    return "README.md" if uri == "index.md" else f"docs/{uri}"


def target_of(link, uri):
    """The path in the repository that a link on that page leads to."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(source_of(uri)), link))


def uri_of(path):
    """The page that shows a path of the repository."""
    if path == "README.md":
        return "index.md"
    return path.removeprefix("docs/") if path.startswith("docs/") else f"repository/{path}.md"


def on_files(files, config):
    files.append(File.generated(config, "index.md", abs_src_path=str(ROOT / "README.md")))
    waiting = [
        target_of(link, page.src_uri)
        for page in files.documentation_pages()
        for link in LINK.findall(page.content_string)
    ]
    while waiting:
        path = waiting.pop()
        uri, own = uri_of(path), ROOT / path
        if not uri.startswith("repository/") or uri in files.src_uris or not own.exists():
            continue
        if own.is_dir():
            names = sorted(each.name for each in own.glob("[!._]*"))
            waiting += [f"{path}/{name}" for name in names]
            text = "".join(f"- [{name}]({own.name}/{name}.md)\n" for name in names)
        else:
            text = f"````{own.suffix[1:]}\n{own.read_text('utf-8')}````\n"
        files.append(File.generated(config, uri, content=f"# {path}\n\n{text}"))
    return files


def on_page_markdown(markdown, page, **_):
    uri = page.file.src_uri
    if uri.startswith("repository/"):
        return markdown
    markdown = markdown.replace(r"\|", "|")  # In a table's code, only GitHub needs the escape.
    folder = posixpath.dirname(uri) or "."
    return LINK.sub(
        lambda link: posixpath.relpath(uri_of(target_of(link[0], uri)), folder), markdown
    )
