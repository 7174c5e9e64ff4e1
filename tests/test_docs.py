"""The Python in the README, the docs, the examples and the docstrings runs as written."""

import ast
import doctest
import importlib
import re
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import typer

import streamtally
from streamtally.cli import app

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
REFERENCE = [page for page in PAGES if page.parent.name != "guides"]  # tests/guides runs those.
BLOCK = re.compile(r"^ *```(?:python|py|pycon)\b[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
# These need Dask, Spark or torch, and run in tests/scaling.
ENGINES = ("scaling.md", "dask_", "spark_", "torch_")
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def without_engines(paths):
    return [path for path in sorted(paths) if not path.name.startswith(ENGINES)]


def each(name, paths):
    return pytest.mark.parametrize(name, paths, ids=lambda path: str(path.relative_to(ROOT)))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@each(
    "page", [page for page in without_engines(REFERENCE) if BLOCK.search(page.read_text("utf-8"))]
)
def test_the_python_blocks_of_a_page_run_in_order(page):
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        code, line = textwrap.dedent(block[1]), text.count("\n", 0, block.start(1))
        if code.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), line)
            assert not doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False).failed
            names = test.globs
        else:
            # The blank lines make a traceback point at the right line of the page.
            exec(compile("\n" * line + code, str(page), "exec"), names)


@each("page", PAGES)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)[^)\s]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_option_and_public_name_is_in_the_reference():
    commands = typer.main.get_command(app).commands.values()
    options = {name for own in commands for p in own.params for name in p.opts if name[0] == "-"}
    listed = re.findall(r"(?<![\w-])--?[\w-]+", (ROOT / "docs/command.md").read_text("utf-8"))
    assert options - set(listed) == set()
    shown = re.findall(r"^::: streamtally\.(\w+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.M)
    assert set(streamtally.__all__) - set(shown) == set()


@each("example", without_engines(ROOT.glob("examples/*.py")))
def test_an_example_runs(example):
    run = subprocess.run([sys.executable, example], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    assert run.stdout


def test_the_gunicorn_example_says_at_once_that_gunicorn_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "gunicorn", None)
    with pytest.raises(SystemExit, match="pip install gunicorn"):
        runpy.run_path(str(ROOT / "examples/gunicorn_server.py"), run_name="__main__")


@each("source", [p for p in sorted(ROOT.glob("src/**/*.py")) if ">>> " in p.read_text("utf-8")])
def test_docstrings(source):
    name = ".".join(source.relative_to(ROOT / "src").with_suffix("").parts)
    module = importlib.import_module(name.removesuffix(".__init__"))
    # Found through the module's names, a class whose `__module__` is "streamtally" would be missed.
    parser, runner = doctest.DocTestParser(), doctest.DocTestRunner(optionflags=FLAGS)
    for node in ast.walk(ast.parse(source.read_text("utf-8"))):
        documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if documented and (text := ast.get_docstring(node)):
            line = node.body[0].lineno - 1
            runner.run(parser.get_doctest(text, dict(vars(module)), name, str(source), line))
    assert runner.tries
    assert not runner.failures
