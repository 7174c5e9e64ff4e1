"""Follows a guide as a reader would, in the current folder.

A block with a `title` is a file to save. In a `console` block, a line that starts with `$ ` is a
command, and what follows is its output, where `...` stands for any lines. With REWRITE_GUIDES=1,
an output that no longer fits is replaced by the real one.
"""

import contextlib
import io
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from unittest import mock

from typer.testing import CliRunner

from streamtally.cli import app

GUIDES = Path(__file__).resolve().parents[2] / "docs" / "guides"
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)


def fits(shown, output):
    pieces = re.split(r"^\.\.\.\n", shown, flags=re.MULTILINE)
    return re.fullmatch(r"(?:.*\n)*?".join(map(re.escape, pieces)), output)


class Reader:
    """`addresses` maps those that the guide names to those of the test's own servers."""

    def __init__(self, addresses=None):
        self.addresses, self.status, self.commands = addresses or {}, 0, 0
        self.background = []

    def follow(self, name):
        page = GUIDES / name
        written = page.read_text("utf-8")
        try:
            real = BLOCK.sub(self._block, written)
        finally:
            for process in self.background:
                process.kill()
                process.wait()
        assert self.commands
        if os.environ.get("REWRITE_GUIDES"):
            page.write_text(real, "utf-8")
        else:
            assert real == written

    def _block(self, block):
        language, title, text = block.groups()
        if title:
            Path(title).write_text(self._here(text), "utf-8")
        if language != "console":
            return block[0]
        session, (_, *parts) = "", COMMAND.split(text)
        for command, shown in zip(parts[::2], parts[1::2], strict=True):
            output = self._run(command)
            session += f"$ {command}\n{shown if fits(shown, output) else output}"
        return f"```console\n{session}```"

    def _here(self, text):
        for named, own in self.addresses.items():
            text = text.replace(named, own)
        return text

    def _run(self, command):
        self.commands += 1
        command = self._here(command.replace("\\\n", " "))
        if command == "echo $?":
            return f"{self.status}\n"
        program, *arguments = shlex.split(command)
        if program == "streamtally":
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            self.status, output = result.exit_code, result.output
        elif arguments[-1] == "&":
            self.background.append(subprocess.Popen([sys.executable, *arguments[:-1]]))
            output = ""
        elif program == "python":
            self.status, output = 0, self._python(arguments)
        else:
            self.status, output = 0, subprocess.check_output([program, *arguments], text=True)
        for named, own in self.addresses.items():
            output = output.replace(own, named)
        return output

    def _python(self, arguments):
        with (
            mock.patch.object(sys, "argv", arguments),
            contextlib.redirect_stdout(io.StringIO()) as printed,
        ):
            runpy.run_path(arguments[0], run_name="__main__")
        return printed.getvalue()
